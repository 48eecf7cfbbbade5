"""Bringing features to a common scale, without filling in a sparse matrix."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from labelgraph._base.jit import plain
from labelgraph._base.types import Array, Matrix

#: From this share of non-zero values on, an array takes about the memory of a CSR matrix.
DENSE_SHARE = 0.5
#: This share of the mostly zero features gets one scale, which keeps weights such as TF-IDF.
COMMON_SCALE = 0.9


class Scaling(NamedTuple):
    """Maps X to ``(X[:, columns] - centre) / spread``.

    Examples
    --------
    >>> X = np.array([[1000.0, 7.0, 1e-6], [1002.0, 7.0, 3e-6]])
    >>> Scaling.fit(X)(X).round(6)
    array([[-1., -1.],
           [ 1.,  1.]])
    """

    columns: Array  #: the features that are kept
    centre: Array
    spread: Array
    dense: bool

    @classmethod
    def fit(cls, X: Matrix, standardise: bool = True) -> Self:
        """Standardise the features, or else divide each by its largest absolute value.

        Where X is mostly zeros, only the features that are mostly not zero are standardised. The
        others share one divisor, except that none is left above 1. The values decide between an
        array and a CSR matrix, so the form of X changes nothing.
        """
        counts = np.ravel((X != 0).sum(axis=0))
        dense = bool(counts.sum() >= DENSE_SHARE * X.shape[0] * X.shape[1])
        X = _as_array(X) if dense else sparse.csc_array(X, dtype=np.float64)
        low, high = _as_array(X.min(axis=0)).ravel(), _as_array(X.max(axis=0)).ravel()
        centre, spread = np.zeros(len(low)), np.maximum(high, -low)
        full = (high > low) & (dense | (counts >= DENSE_SHARE * X.shape[0]))
        if (scarce := (high > low) & ~full).any():
            spread[scarce] = spread[scarce].clip(np.quantile(spread[scarce], COMMON_SCALE))
        if standardise:
            bounded = _as_array(X[:, full]) / spread[full]  # so that no square overflows
            centre[full] = bounded.mean(axis=0) * spread[full]
            spread[full] *= bounded.std(axis=0)
        columns = np.flatnonzero((high > low) & (spread > 0))
        return cls(columns, centre[columns], spread[columns], dense)

    @classmethod
    def identity(cls, X: Matrix) -> Self:
        """Return the scaling that keeps the values and the form of X."""
        n_features = X.shape[1]
        return cls(
            np.arange(n_features), np.zeros(n_features), np.ones(n_features), not sparse.issparse(X)
        )

    @classmethod
    def by_range(cls, X: Matrix) -> Self:
        """Give all features the same range, and the rows a mean squared length of 1.

        Only features that are mostly not zero are centred, and X keeps its form and its width.
        """
        same = cls.identity(X)
        X = _as_array(X) if same.dense else same(X)
        ranges = _as_array(X.max(axis=0)).ravel() - _as_array(X.min(axis=0)).ravel()
        mostly_set = 2 * np.ravel((X != 0).sum(axis=0)) > X.shape[0]
        centre = np.where(mostly_set, np.ravel(X.mean(axis=0)), 0.0)
        ranged = same._replace(centre=centre, spread=np.where(ranges > 1e-300, ranges, np.inf))
        length = np.sqrt(row_norms(ranged(X), squared=True).mean())
        return ranged._replace(spread=ranged.spread * (length or 1.0))

    def __call__(self, X: Matrix) -> Matrix:
        """Return the scaled features in float64."""
        if self.dense:
            kept = X if len(self.columns) == X.shape[1] else X[:, self.columns]
            scaled = _as_array(kept) - self.centre
            scaled /= self.spread
            return scaled
        scaled = sparse.csr_array(X[:, self.columns], dtype=np.float64)
        if self.centre.any():
            ones = sparse.csr_array(np.ones((X.shape[0], 1)))
            scaled = scaled - ones @ sparse.csr_array(self.centre[None])
        scaled.eliminate_zeros()
        scaled.sum_duplicates()
        scaled.data /= self.spread[scaled.indices]
        return scaled


def _as_array(X: Matrix) -> Array:
    return plain(X.toarray() if sparse.issparse(X) else X)
