"""Finding groups of labels that come on only together, which no random start leads to."""

import numpy as np
from scipy.special import entr, expit

from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import too_many_labels
from labelgraph.potentials import UNKNOWN, Potentials

#: The most labels in such a group. Random starts fall into larger ones by themselves.
MAX_GROUP = 24
#: A chain seldom gets through sets that score this much below those on both sides of them.
BARRIER = 4.0


def best_group(potentials: Potentials) -> Array:
    """Return (n, L): the best set that rivals the empty one from behind a barrier; else empty.

    Each label is joined by the others one by one, in the order of how strongly it attracts them.
    Only the scores of labels and pairs are read.
    """
    unary, (n_rows, n_labels) = potentials.unary, potentials.unary.shape
    sets = np.zeros(unary.shape, np.int8)
    if not len(potentials.pairs) or too_many_labels(potentials):
        return sets
    couplings = potentials.coupling_matrix()
    size, rows = min(MAX_GROUP, n_labels), np.arange(n_rows)[:, None]
    rank = -couplings
    rank[:, np.arange(n_labels), np.arange(n_labels)] = -np.inf
    order = np.argpartition(rank, size - 1)[..., :size]
    order = np.take_along_axis(order, np.take_along_axis(rank, order, 2).argsort(), 2)
    own = np.arange(len(couplings))[:, None, None, None]
    from_earlier = np.tril(couplings[own, order[..., None], order[..., None, :]], -1).sum(axis=3)
    scores = (unary[rows[..., None], order] + from_earlier).cumsum(axis=2)
    is_rival = np.minimum.accumulate(scores, axis=2) < np.minimum(scores, 0) - BARRIER
    scores = np.where(is_rival & (scores > -BARRIER), scores, -np.inf).reshape(n_rows, -1)
    first, last = np.divmod(scores.argmax(axis=1), size)
    is_in = (np.arange(size) <= last[:, None]) & (scores.max(axis=1, keepdims=True) > -np.inf)
    sets[rows, order[rows[:, 0] % len(order), first]] = is_in
    # A label may attract the first one, and yet be repelled by the group as a whole.
    log_odds = unary + (sets[:, None] @ couplings.clip(-1e100))[:, 0]
    return sets * (log_odds > 0)


def misses_a_group(potentials: Potentials, marginals: Array, log_partition: Array) -> Array:
    """Return (n,): where the best group is provably more probable than these estimates allow."""
    known, groups = potentials.known_labels(), best_group(potentials) == 1
    groups &= known == UNKNOWN
    if not groups.any():
        return np.zeros(potentials.n_rows, bool)
    sets = (groups | (known == 1)).view(np.int8)
    least = potentials.score_sets(sets[:, None])[:, 0]
    if not potentials.terms:
        least = np.fmax(least, _mean_field_bound(potentials, sets, groups | (known != UNKNOWN)))
    room = marginals.min(axis=1, where=groups, initial=1.0)
    return np.asarray(groups.any(axis=1) & (least > log_partition + np.log(2 * room + 0.002)))


def _mean_field_bound(potentials: Potentials, sets: Array, is_held: Array) -> Array:
    """Bound from below log Σ exp(score) over the sets that agree on the held labels, or NaN."""
    unary, couplings, means = potentials.unary, potentials.coupling_matrix(), sets.astype(float)
    with np.errstate(invalid="ignore"):
        for _ in range(10):
            updated = expit(unary + (means[:, None] @ couplings)[:, 0])
            means = np.where(is_held, sets, (means + updated) / 2)
        energy = means * (unary + (means[:, None] @ couplings)[:, 0] / 2)
    return np.asarray((energy + entr(means) + entr(1 - means)).sum(axis=1))
