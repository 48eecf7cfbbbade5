"""How often labels occur together."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import entr

from labelgraph._base.types import Array, Matrix
from labelgraph.graph.label_matrix import as_label_matrix
from labelgraph.graph.names import Labels, Names, as_names

_SPARSE_BELOW = 0.05  # the share of ones under which a sparse product does less work
_ROUNDING = 1e-12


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
        on, both = self.frequencies, self.counts / self.total
        entropy = _entropy_term(on) + _entropy_term(1 - on)
        only_one = _entropy_term(on - both)
        neither = 1 - np.add.outer(on, on) + both
        joint_entropy = _entropy_term(both) + (only_one + only_one.T) + _entropy_term(neither)
        information = np.add.outer(entropy, entropy) - joint_entropy
        return np.where(information > _ROUNDING, information, 0.0)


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
    matrix, names = as_label_matrix(Y, labels=labels)
    weights = row_weights(sample_weight, len(matrix))
    if np.count_nonzero(matrix) < _SPARSE_BELOW * matrix.size:
        rows = sparse.csr_array(matrix)
        counts = (rows.T @ rows.multiply(weights[:, None])).toarray()
    else:
        counts = matrix.T @ (matrix * weights[:, None])
    # Weighted sums can round differently on the two sides of the diagonal.
    counts = counts.astype(np.int64) if sample_weight is None else np.maximum(counts, counts.T)
    return Cooccurrence(names or as_names(matrix.shape[1]), counts, float(weights.sum()))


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


def _entropy_term(probability: Array) -> Array:
    return entr(np.maximum(probability, 0.0))
