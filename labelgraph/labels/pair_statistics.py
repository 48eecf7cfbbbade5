"""How often labels occur together."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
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
        on, information = self.frequencies, np.empty(self.counts.shape)
        entropy = _entropy_term(on) + _entropy_term(1 - on)
        for rows in _blocks(len(on), len(on)):
            both, own = self.counts[rows] / self.total, on[rows, None]
            only_one = _entropy_term(on - both) + _entropy_term(own - both)
            joint_entropy = _entropy_term(both) + only_one + _entropy_term(1 - (own + on) + both)
            gain = (entropy[rows, None] + entropy) - joint_entropy
            information[rows] = np.where(gain > _ROUNDING, gain, 0.0)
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
    (n_rows, n_labels), weights = on.shape, row_weights(sample_weight, on.shape[0])
    check_memory(
        f"Relating every pair of {n_labels:,} labels",
        _PAIR_BYTES * n_labels**2,
        "the commoner labels only, or a model that learns no structure, such as BinaryRelevance",
    )
    if on.nnz < _SPARSE_BELOW * n_rows * n_labels:
        counts = (on.T @ on.multiply(weights[:, None])).toarray()
    else:
        counts = np.zeros((n_labels, n_labels))
        for rows in _blocks(n_rows, n_labels):
            block = on[rows].toarray()
            counts += block.T @ (block * weights[rows, None])
    # Weighted sums can round differently on the two sides of the diagonal.
    counts = counts.astype(np.int64) if sample_weight is None else np.maximum(counts, counts.T)
    return Cooccurrence(names or as_names(n_labels), counts, float(weights.sum()))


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


def _blocks(n_rows: int, width: int) -> list[slice]:
    step = max(1, _BLOCK_VALUES // max(width, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _entropy_term(probability: Array) -> Array:
    return entr(np.maximum(probability, 0.0))
