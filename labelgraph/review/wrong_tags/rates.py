"""How often each kind of slip happens, estimated from the given labels alone.

EM on the slips' likelihood ratios tells the kinds apart, but finds half of the slips or fewer: the
model was fitted to the same noisy labels, and so expects the others. Their number therefore comes
from decoys, which are slips planted in a sample of the rows and scored by the same held-out
potentials. If a third of the decoys pass a threshold that 30 real rows pass, then about 90 real
rows have slipped. This is mixture proportion estimation (Blanchard, Lee and Scott 2010).
"""

import warnings

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.review.wrong_tags.slips import KINDS

#: The prior of EM is worth this many slips among this many rows.
PRIOR_SLIPS, PRIOR_ROWS = 4, 40
N_STEPS = 60
#: The shares of the decoys at which the threshold is tried. A smaller one rests on too few rows.
RECALLS = np.linspace(1 / 3, 0.95, 32)
#: If the decoys put a larger share of the rows in doubt, the model is too weak to count by them.
MOST_SLIPPED = 0.4
#: The four named kinds are equally likely.
_PRIOR = np.array([1 / KINDS.count(name) for name in KINDS]) / len(set(KINDS))


def slips_by_em(ratios: Array) -> tuple[Array, Array]:
    """Return each kind's share of the slips, and its count, from (n, kinds) likelihood ratios."""
    rates = _PRIOR * PRIOR_SLIPS / PRIOR_ROWS
    for _ in range(N_STEPS):
        counts = rates * (1 / (1 - rates.sum() + ratios @ rates) @ ratios)
        rates = (counts + PRIOR_SLIPS * _PRIOR) / (len(ratios) + PRIOR_ROWS)
    return rates / rates.sum(), counts


def count_slips(ratios: Array, decoy_ratios: Array, least: float) -> float:
    """Return how many of n rows have slipped, from their (n,) likelihood ratios and the decoys'.

    A high threshold rests on few rows, and right rows pass a low one. A model that has learned the
    noise makes rate·ratio the probability of a slip, so the threshold is where that falls to 1/2.
    """
    if not (len(ratios) and len(decoy_ratios)):
        return least
    thresholds = np.quantile(decoy_ratios, 1 - RECALLS, method="lower")
    real, decoys = (
        1 - np.searchsorted(np.sort(each), thresholds) / len(each)
        for each in (ratios, decoy_ratios)
    )
    rates = real / decoys
    rate = rates[np.flatnonzero(rates * thresholds >= 0.5).max(initial=0)]
    if rate <= MOST_SLIPPED:
        return max(least, float(rate) * len(ratios))
    warnings.warn(
        "The model can hardly tell the given tags from tags with a planted slip, so the number of "
        "wrong rows is a guess. The features may not predict the labels, the rows may be too few, "
        "or most of the tags may be wrong.",
        stacklevel=3,
    )
    return least


def tempered(ratios: Array, decoy_ratios: Array) -> Array:
    """Return (n,) likelihood ratios in the same order, but bounded: a model can misread a row.

    The more decoys it takes for right rows, the more right rows it takes for wrong ones. The square
    of that share is a heuristic for the latter, and leaves a model that finds every decoy as it is.
    """
    n_missed = np.count_nonzero(decoy_ratios < 1)
    return ratios / (1 + ratios * (n_missed / max(len(decoy_ratios), 1)) ** 2)


def probabilities_of_slips(ratios: Array, n_slips: float) -> Array:
    """Return (n,) probabilities by Bayes' rule, under the prior that makes their sum n_slips."""
    probabilities, can_slip = np.zeros(len(ratios)), ratios > 0
    if can_slip.any():
        # With half a slip at least, the rows keep their order even in data that has none.
        logs, total = np.log(ratios[can_slip]), np.clip(n_slips, 0.5, can_slip.sum() - 0.5)
        prior = brentq(lambda prior: expit(logs + prior).sum() - total, -1000, 1000)
        probabilities[can_slip] = expit(logs + prior)
    return probabilities
