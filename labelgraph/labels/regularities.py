"""The pairs of labels that imply, exclude or duplicate each other, beyond chance.

Only pairs that could pass a test are ever counted, so nothing has the size labels × labels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, gammaln, logit, pdtr

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import UNKNOWN

#: Two labels are near-duplicates from this correlation.
DUPLICATE_CORRELATION = 0.85
#: Pairs are counted for this many first labels at a time.
_BLOCK = 256
_N_SWEEPS = 40


class Pairs(NamedTuple):
    """p pairs of labels, and how well a statement about each one holds."""

    labels: Array  #: (p, 2)
    support: Array  #: the rows that could have contradicted it
    exceptions: Array  #: those that do
    expected: Array  #: how many would by chance
    p_value: Array  #: multiplied by the number of tests

    def take(self, chosen: Array) -> "Pairs":
        """Return some of the pairs."""
        return Pairs(*(values[chosen] for values in self))


class Regularities(NamedTuple):
    """All that hold, also those that follow from others."""

    implications: Pairs  #: from the first label to the second
    duplicates: Pairs
    exclusions: Pairs


def regularities(Y: Matrix, min_support: int, tolerance: float, alpha: float) -> Regularities:
    """Find them in (n, L) CSR labels. ``suggest_constraints`` describes the parameters."""
    on, unknown = (sparse.csc_array(value == Y, dtype=np.int32) for value in (1, UNKNOWN))
    counts, n_known = on.sum(axis=0), Y.shape[0] - unknown.sum(axis=0)
    tested = np.flatnonzero(counts >= min_support)
    # Each pair is tested for two implications and one exclusion.
    n_tests = max(3 * len(tested) * (len(tested) - 1) // 2, 1)

    def judged(pairs: Array, exceptions: Array, kept: Array, beside: Array, rest: Array) -> Pairs:
        support, total = exceptions + kept, exceptions + kept + beside + rest
        expected = support * (exceptions + beside) / total.clip(1)
        p_values = n_tests * _lower_tail(exceptions, kept, beside, rest)
        return Pairs(pairs, support, exceptions, expected, p_values)

    def passing(found: Pairs, share: float) -> Pairs:
        holds = (found.support >= min_support) & (found.exceptions <= share * found.support)
        return found.take(holds & (found.p_value <= alpha))

    together = _often_together(on, unknown, tested, min_support * (1 - tolerance), tolerance)
    both, first, second, neither = _tables(on, unknown, together)
    alike = judged(together, first, both, neither, second)
    implications = passing(alike, tolerance)
    spread = np.sqrt((both + first) * (neither + second) * (both + second) * (neither + first))
    is_alike = both * neither - first * second >= DUPLICATE_CORRELATION * spread
    is_alike |= (first <= tolerance * (both + first)) & (second <= tolerance * (both + second))
    alike = alike._replace(
        support=both + first + second,
        exceptions=first + second,
        expected=2 * alike.expected + second - first,
    )
    duplicates = passing(alike.take(is_alike & (together[:, 0] < together[:, 1])), 1.0)

    apart = _expected_together(counts, n_known, tested, np.log(n_tests / alpha) / 2)
    both, first, second, neither = _tables(on, unknown, apart)
    tables = both, np.minimum(first, second), np.maximum(first, second), neither
    exclusions = passing(judged(apart, *tables), tolerance)
    if len(exclusions.labels):
        by_sizes = _expected_from_sizes(on, exclusions.labels)
        p_values = np.maximum(exclusions.p_value, n_tests * pdtr(exclusions.exceptions, by_sizes))
        expected = np.minimum(exclusions.expected, by_sizes)
        exclusions = passing(exclusions._replace(expected=expected, p_value=p_values), tolerance)
    return Regularities(implications, duplicates, exclusions)


def _often_together(
    on: Matrix, unknown: Matrix, tested: Array, least: float, tolerance: float
) -> Array:
    """Return the (p, 2) ordered pairs in which the second label may go with the first."""
    pairs, columns = [np.empty((0, 2), np.int64)], on[:, tested].tocsr()
    counts, n_unknown = on.sum(axis=0)[tested], unknown.sum(axis=0)[tested]
    for start in range(0, len(tested), _BLOCK):
        block = (on[:, tested[start : start + _BLOCK]].T @ columns).tocoo()
        first, second = block.row + start, block.col
        # The correlation cannot exceed the root of this share.
        share = min(1 - tolerance, DUPLICATE_CORRELATION**2)
        is_often = block.data >= share * (counts[first] - n_unknown[second])
        kept = is_often & (block.data >= DUPLICATE_CORRELATION**2 * least) & (first != second)
        pairs.append(tested[np.column_stack([first[kept], second[kept]])])
    return np.concatenate(pairs)


def _expected_together(counts: Array, n_known: Array, tested: Array, least: float) -> Array:
    """Return the (p, 2) pairs that would share at least so many rows if they were independent."""
    rates = counts[tested] / n_known[tested]
    order = np.argsort(-rates, kind="stable")
    n_partners = np.searchsorted(-rates[order], -least / counts[tested], side="right")
    places = np.arange(n_partners.sum()) - np.repeat(np.cumsum(n_partners) - n_partners, n_partners)
    pairs = np.sort(np.column_stack([tested.repeat(n_partners), tested[order[places]]]), axis=1)
    keys = np.unique(pairs[pairs[:, 0] < pairs[:, 1]] @ [len(counts), 1])
    return np.column_stack(np.divmod(keys, len(counts)))


def _tables(on: Matrix, unknown: Matrix, pairs: Array) -> tuple[Array, Array, Array, Array]:
    """Count the rows with both labels, the first alone, the second alone and neither, if known."""
    both, (first, second) = _in_common(on, on, pairs), on.sum(axis=0)[pairs.T]
    n_rows = np.full(len(pairs), float(on.shape[0]))
    if unknown.nnz:
        first = first - _in_common(on, unknown, pairs)
        second = second - _in_common(unknown, on, pairs)
        n_rows += _in_common(unknown, unknown, pairs) - unknown.sum(axis=0)[pairs].sum(axis=1)
    return both, first - both, second - both, n_rows - first - second + both


def _in_common(left: Matrix, right: Matrix, pairs: Array) -> Array:
    """Return the entries of ``left.T @ right`` at (p, 2) places."""
    (firsts, rows), (seconds, columns) = (np.unique(own, return_inverse=True) for own in pairs.T)
    counts, others = np.zeros(len(pairs)), right[:, seconds].tocsr()
    for start in range(0, len(firsts), _BLOCK):
        block = (left[:, firsts[start : start + _BLOCK]].T @ others).sorted_indices()
        inside = np.flatnonzero((start <= rows) & (rows < start + _BLOCK))
        counts[inside] = block[rows[inside] - start, columns[inside]]
    return counts


def _lower_tail(cell: Array, right: Array, below: Array, opposite: Array) -> Array:
    """Return Fisher's p-value for a 2 × 2 table's cell being so small.

    It is exact for a cell of 0 or 1. Otherwise it is slightly more, since the terms of the tail
    fall faster than those of the geometric series that stands for them.
    """

    def log_ways(some: Array, others: Array) -> Array:
        return gammaln(some + others + 1) - gammaln(some + 1) - gammaln(others + 1)

    ways = log_ways(cell, right) + log_ways(below, opposite)
    own = np.exp(ways - log_ways(cell + below, right + opposite))
    ratio = (cell * opposite / ((right + 1) * (below + 1))).clip(max=1 - 1e-9)
    return np.where(ratio < 0.999, own * (1 - ratio ** (cell + 1)) / (1 - ratio), 1.0).clip(max=1)


def _expected_from_sizes(on: Matrix, pairs: Array) -> Array:
    """Return how many rows would have both labels if labels only competed for each row's places.

    A row with s labels has label j with probability σ(weight_j + level_s), which matches each
    label's count and each row's size (Rasch 1960). Beside one label, s − 1 places are left.
    """
    sizes, n_rows = np.unique(on.sum(axis=1), return_counts=True)
    counts, kinds, n_labels = np.unique(on.sum(axis=0), return_inverse=True, return_counts=True)
    wanted, shares = np.r_[sizes, sizes - 1].clip(0), np.r_[n_rows, 0 * n_rows] / n_rows.sum()

    def log_odds(share: Array) -> Array:
        return logit(share.clip(1e-12, 1 - 1e-12))

    weights, levels = log_odds(counts / n_rows.sum()), np.zeros((len(wanted), 1))
    for _ in range(_N_SWEEPS):
        reached = expit(weights + levels) @ n_labels
        levels += (log_odds(wanted / on.shape[1]) - log_odds(reached / on.shape[1]))[:, None]
        weights += log_odds(counts / n_rows.sum()) - log_odds(shares @ expit(weights + levels))
    full, left = np.split(expit(weights + levels), 2)
    expected = (n_rows * full.T) @ left  # between labels of each count
    return np.minimum(expected, expected.T)[*kinds[pairs].T]
