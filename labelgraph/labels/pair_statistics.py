"""How often labels occur together."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import labels_on
from labelgraph.labels.names import Labels, Names, as_names

_SPARSE_BELOW = 0.05  # the share of ones under which a sparse product does less work
_ROUNDING = 1e-12
_BLOCK_VALUES = 2**21
#: The counts, one statistic, and the two copies that a search for a structure makes of that.
_PAIR_BYTES = 32


class PairTables(NamedTuple):
    """The 2×2 tables of some pairs of labels, as counts of rows that broadcast together."""

    both: Array
    #: The rows with the first label, whatever the second is; and the other way round.
    first: Array
    second: Array
    total: Array

    def at(self, pairs: Array) -> "PairTables":
        """Return, from (L, L) tables, those of the (E, 2) pairs."""
        return PairTables(*(counts[*pairs.T] for counts in np.broadcast_arrays(*self)))

    def expected(self) -> Array:
        """Return the rows that would have both labels, were they independent."""
        return self.first * self.second / self._divisor()

    def correlation(self) -> Array:
        """Return the φ coefficient; 0 where a label is constant."""
        both, first, second = self._shares()
        spread = np.sqrt(np.maximum(first * (1 - first) * second * (1 - second), 0))
        return np.divide(both - first * second, spread, out=np.zeros_like(both), where=spread > 0)

    def log_odds_ratio(self) -> Array:
        """Return the log odds ratio, kept finite by half a row more in each entry."""
        only_first, only_second = self.first - self.both, self.second - self.both
        neither = self.total - self.first - only_second
        agreeing = (self.both + 0.5) * (neither + 0.5)
        return np.log(agreeing / ((only_first + 0.5) * (only_second + 0.5)))

    def mutual_information(self) -> Array:
        """Return the mutual information in nats; 0 where it is within rounding of that."""
        both, first, second = self._shares()
        only_one = _entropy(second - both) + _entropy(first - both)
        joint = _entropy(both) + only_one + _entropy(1 - (first + second) + both)
        apart = (_entropy(first) + _entropy(1 - first)) + (_entropy(second) + _entropy(1 - second))
        gain = apart - joint
        return np.where(gain > _ROUNDING, gain, 0.0)

    def _shares(self) -> tuple[Array, Array, Array]:
        total = self._divisor()
        return self.both / total, self.first / total, self.second / total

    def _divisor(self) -> Array:
        return np.where(self.total > 0, self.total, 1)


@dataclass(frozen=True, eq=False)
class Cooccurrence:
    """Pairwise statistics of a label matrix, as returned by :func:`cooccurrence`.

    Attributes
    ----------
    labels : tuple of L names
    counts : array of shape (L, L)
        Rows that have both labels, or their total weight. The diagonal counts each label.
    total : float
        The number of rows, or their total weight.
    """

    labels: Names
    counts: Array = field(repr=False)
    total: float

    @property
    def frequencies(self) -> Array:
        """The share of rows that have each label, of shape (L,)."""
        return self.counts.diagonal() / self.total

    @cached_property
    def lift(self) -> Array:
        """P(a, b) / (P(a) P(b)), of shape (L, L); 1 where a label never occurs."""
        by_chance = np.outer(self.frequencies, self.frequencies) * self.total
        return np.divide(self.counts, by_chance, out=np.ones_like(by_chance), where=by_chance > 0)

    @cached_property
    def mutual_information(self) -> Array:
        """Mutual information in nats, of shape (L, L); the diagonal is each label's entropy."""
        on, information = self.counts.diagonal(), np.empty(self.counts.shape)
        for rows in _blocks(len(on), len(on)):
            tables = PairTables(self.counts[rows], on[rows, None], on, np.array(self.total))
            information[rows] = tables.mutual_information()
        return information


def cooccurrence(
    Y: Matrix, sample_weight: Array | None = None, labels: Labels | None = None
) -> Cooccurrence:
    """Count how often each pair of labels occurs together.

    Parameters
    ----------
    Y : label matrix of shape (n, L), in any form that ``fit`` takes
    sample_weight : array of shape (n,), optional
        A row of weight 2 counts as two rows.
    labels : list of names, optional
        By default the names in Y, or else the column numbers.

    Returns
    -------
    Cooccurrence
        With ``labels`` and the (L, L) arrays ``counts``, ``lift`` and ``mutual_information``.

    Examples
    --------
    >>> statistics = cooccurrence([["sand", "sea"], ["sand", "sea"], ["sea"], []])
    >>> statistics.counts
    array([[2, 2],
           [2, 3]])
    >>> print(statistics.lift[0, 1].round(2))
    1.33
    """
    on, names = labels_on(Y, labels=labels)
    n_labels, weights = on.shape[1], row_weights(sample_weight, on.shape[0])
    check_memory(
        f"Relating every pair of {n_labels:,} labels",
        _PAIR_BYTES * n_labels**2,
        "the commoner labels only, or a model that learns no structure, such as BinaryRelevance",
    )
    counts = _count_together(on, on, weights)
    # Weighted sums can round differently on the two sides of the diagonal.
    counts = counts.astype(np.int64) if sample_weight is None else np.maximum(counts, counts.T)
    return Cooccurrence(names or as_names(n_labels), counts, float(weights.sum()))


def known_pair_tables(on: Matrix, unknown: Matrix) -> PairTables:
    """Return the (L, L) tables of all pairs, each over the rows in which both labels are known.

    ``on`` and ``unknown`` are (n, L) masks.
    """
    statistics = cooccurrence(on)
    first, total = statistics.counts.diagonal()[:, None], np.array(statistics.total)
    if unknown.sum():
        on, unknown, ones = sparse.csr_array(on), sparse.csr_array(unknown), np.ones(on.shape[0])
        first = first - _count_together(on, unknown, ones)
        neither_known = _count_together(unknown, unknown, ones)
        n_unknown = neither_known.diagonal()
        total = total - n_unknown[:, None] - n_unknown + neither_known
    return PairTables(statistics.counts, first, first.T, total)


def strongest_pairs(strengths: Array, count: int) -> Array:
    """Return the (at most ``count``, 2) pairs whose (L, L) strength is highest and above 0."""
    pairs = np.argwhere(np.triu(strengths > 0, 1))
    return pairs[np.argsort(-strengths[*pairs.T], kind="stable")[:count]]


def row_weights(sample_weight: Array | None, n_rows: int) -> Array:
    """Return checked weights, of shape (n,)."""
    if n_rows == 0:
        raise ValueError("Y has no rows.")
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but Y has {n_rows} rows.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite, non-negative and not all zero.")
    return weights


def _count_together(left: sparse.csr_array, right: sparse.csr_array, weights: Array) -> Array:
    """Return (L, L): the weight of the rows that have a column of one mask and one of the other."""
    n_rows, n_labels = left.shape
    if left.nnz * right.nnz < (_SPARSE_BELOW * n_rows * n_labels) ** 2:
        return (left.T @ right.multiply(weights[:, None])).toarray()
    counts = np.zeros((n_labels, n_labels))
    for rows in _blocks(n_rows, n_labels):
        block = left[rows].toarray()
        other = block if right is left else right[rows].toarray()
        counts += block.T @ (other * weights[rows, None])
    return counts


def _blocks(n_rows: int, width: int) -> list[slice]:
    step = max(1, _BLOCK_VALUES // max(width, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _entropy(probability: Array) -> Array:
    return entr(np.maximum(probability, 0.0))
