"""How often a label is on although the shortlist lacks it."""

import numpy as np
from scipy.special import logit

from labelgraph._base.types import Array, Matrix
from labelgraph.potentials.shortlist.shortlist import sets_of_slots

#: The rate is a power of the label's frequency, with one of these exponents.
EXPONENTS = np.linspace(0, 1, 11)
MOST_RATE = 0.25


def tail_log_odds(support: Array, columns: Array, Y: Matrix, weights: Array) -> Array:
    """Return (L,) log-odds, from labels' (L,) counts and held-out rows' (n, m) shortlists."""
    listed = sets_of_slots(columns, columns >= 0, len(support))
    missed = weights @ ((Y == 1) > listed)
    n_unlisted = (weights.sum() - weights @ listed).clip(0)
    rates = (support + 0.5) ** EXPONENTS[:, None]
    rates *= ((missed.sum() + 0.5) / (rates @ n_unlisted + 1))[:, None]
    likelihoods = np.log(rates) @ missed - rates @ n_unlisted  # Poisson
    return logit(rates[likelihoods.argmax()].clip(max=MOST_RATE))
