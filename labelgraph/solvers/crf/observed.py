"""The score and the features of each row's true label set, in one pass over a small batch."""

import numpy as np

from labelgraph._base.jit import plain, reduction
from labelgraph._base.types import Array
from labelgraph.potentials import UNKNOWN, Count, Potentials


def packed_factors(potentials: Potentials) -> tuple[Array, Array, Array]:
    """Return the first arguments of ``subtract_observed``; constraints must be the last factors.

    They are the pairs; the (label, stride) of all factors' labels; and for each factor where its
    labels end, its entry when all are off, its last entry, and its least and greatest allowed one.
    """
    steps, rows, end = [np.empty((0, 2), np.int64)], [], 0
    for factor in potentials.terms:
        steps.append(np.column_stack([factor.scope, factor.strides]))
        end, last = end + len(factor.scope), factor.values.shape[-1] - 1
        allowed = factor.bounds if isinstance(factor, Count) else (0, len(factor.values))
        rows.append((end, np.count_nonzero(factor.strides < 0), last, *allowed))
    factors = np.array(rows, np.int64).reshape(-1, 5)
    return plain(potentials.pairs, np.int64), plain(np.concatenate(steps), np.int64), factors


@reduction
def subtract_observed(
    pairs: Array,
    strides: Array,
    factors: Array,
    unary: Array,
    shared: Array,
    Y: Array,
    losses: Array,
    derivatives: Array,
) -> Array:
    """Turn log Z into the loss, and the features' probabilities into its derivatives, in place.

    Rows with an unknown label are left as they are, and their numbers are returned.
    """
    partial, n_labels = np.zeros(len(Y), np.bool_), Y.shape[1]
    for row in range(len(Y)):
        y, by_unary, by_shared = Y[row], derivatives[row], derivatives[row, n_labels:]
        n_unknown = 0
        for label in range(n_labels):
            n_unknown += y[label] == UNKNOWN
        if n_unknown:
            partial[row] = True
            continue
        score = 0.0
        for label in range(n_labels):
            score += y[label] * unary[row, label]
            by_unary[label] -= y[label]
        for edge in range(len(pairs)):
            both = y[np.uint64(pairs[edge, 0])] & y[np.uint64(pairs[edge, 1])]
            score += both * shared[edge]
            by_shared[edge] -= both
        start, first_entry = 0, len(pairs)
        for factor in range(len(factors)):
            end, entry, last = factors[factor, 0], factors[factor, 1], factors[factor, 2]
            for place in range(np.uint64(start), np.uint64(end)):
                entry += strides[place, 1] * y[np.uint64(strides[place, 0])]
            if not factors[factor, 3] <= entry <= factors[factor, 4]:
                losses[row] = np.inf
            if first_entry < len(shared):  # a learned factor
                score += shared[first_entry + min(entry, last)]
                by_shared[first_entry + min(entry, last)] -= 1.0
            start, first_entry = end, first_entry + last + 1
        losses[row] -= score
    return np.flatnonzero(partial)
