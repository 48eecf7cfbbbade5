"""From a gain for each label to the best set that the evidence and the constraints allow."""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.inference import Posterior
from labelgraph.inference.derived.k_best import TIE
from labelgraph.potentials import Term


def best_allowed(
    posterior: Posterior, gains: Array, wanted: Array | None = None, *factors: Term
) -> Array:
    """Return the allowed (n, L) sets with the largest total gain, plus that of any ``factors``.

    ``wanted`` is the answer without any constraints; by default, the labels whose gain is positive.
    Only the rows in which it breaks one are searched.
    """
    sets = (gains > TIE if wanted is None else wanted).astype(np.int8)
    if (forbidden := np.isneginf(posterior.potentials.unary)).any():
        sets[forbidden], gains = 0, np.where(forbidden, -np.inf, gains)
    if posterior.potentials.conditioned:
        broken = np.flatnonzero(~posterior.potentials.obeyed_by(sets[:, None])[:, 0])
        rest = posterior.potentials.under_same_constraints(gains).take(broken).with_terms(*factors)
        sets[broken] = posterior.search_rows(broken, rest)
    return sets
