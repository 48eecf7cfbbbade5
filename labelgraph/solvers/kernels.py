"""The geometry of the support vector machines: feature scaling, and kernels."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from labelgraph._base.compile import plain
from labelgraph._base.types import Array, Matrix

KERNELS = ("linear", "poly", "rbf")
#: The most kernel values held at once while predicting.
_CHUNK_VALUES = 2**22


class Scaling(NamedTuple):
    """The map from x to (x - shift)·factor."""

    shift: Array  #: (d,)
    factor: Array  #: (d,)

    @classmethod
    def identity(cls, n_features: int) -> Self:
        """Return the scaling that changes nothing."""
        return cls(np.zeros(n_features), np.ones(n_features))

    @classmethod
    def fit(cls, X: Matrix) -> Self:
        """Give all features the same range, and the rows a mean squared length of 1.

        Only features that are mostly non-zero are centred, so sparse rows stay sparse.
        """
        X = _as_float64(X)
        ranges = _flat(X.max(axis=0)) - _flat(X.min(axis=0))
        mostly_set = 2 * _flat((X != 0).sum(axis=0)) > X.shape[0]
        shift = np.where(mostly_set, _flat(X.mean(axis=0)), 0.0)
        factor = np.divide(1, ranges, out=np.zeros(len(ranges)), where=ranges > 1e-300)
        length = np.sqrt(row_norms(cls(shift, factor).apply(X), squared=True).mean())
        return cls(shift, factor / (length or 1.0))

    def apply(self, X: Matrix) -> Matrix:
        """Return the scaled rows in a new float64 array or CSR matrix."""
        X = _as_float64(X)
        if not sparse.issparse(X):
            return (X - self.shift) * self.factor
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.shift[None])
        X.data *= self.factor[X.indices]
        return X


class Kernel(NamedTuple):
    """(gamma·a·b + coef0)^degree for ``"poly"``, or exp(-gamma·‖a - b‖²) for ``"rbf"``."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def __call__(self, A: Matrix, B: Matrix) -> Array:
        """Return the kernel's value for each row of A with each row of B."""
        if self.name == "rbf":
            values = squared_distances(A, B)
            values *= -self.gamma
            return np.exp(values, out=values)
        values = inner_products(A, B)
        values *= self.gamma
        values += self.coef0
        try:
            with np.errstate(over="raise"):
                return np.power(values, self.degree, out=values)
        except FloatingPointError:
            raise ValueError(
                f"The polynomial kernel overflows at degree={self.degree}, gamma={self.gamma:g}."
            ) from None

    def expand(self, X: Matrix, basis: Matrix, coef: Array) -> Array:
        """Return ``self(X, basis) @ coef``, a few rows at a time."""
        step = max(_CHUNK_VALUES // max(len(coef), 1), 1)
        starts = range(0, X.shape[0], step)
        return np.vstack([self(X[start : start + step], basis) @ coef for start in starts])


def natural_gamma(X: Matrix) -> float:
    """Return one over the sum of the features' variances."""
    mean = _flat(X.mean(axis=0))
    mean_square = row_norms(X, squared=True).mean()
    variance = mean_square - mean @ mean
    return float(1 / variance) if variance > 1e-14 * mean_square else 1.0


def inner_products(A: Matrix, B: Matrix) -> Array:
    """Return ``A @ B.T`` as a dense array."""
    return plain(safe_sparse_dot(A, B.T, dense_output=True))


def squared_distances(A: Matrix, B: Matrix) -> Array:
    """Return the squared distance from each row of A to each row of B."""
    values = inner_products(A, B)
    values *= -2
    values += row_norms(A, squared=True)[:, None]
    values += row_norms(B, squared=True)
    return np.maximum(values, 0, out=values)


def with_ones(X: Matrix) -> Matrix:
    """Return X with a last column of ones."""
    return _with_column(X, np.ones((X.shape[0], 1)))


def directions(X: Matrix) -> Matrix:
    """Return rows of length 1. Rows of zeros get a direction of their own, in a last column."""
    lengths = row_norms(X)[:, None]
    return _with_column(X * (1 / np.where(lengths, lengths, 1)), lengths == 0)


def _with_column(X: Matrix, column: Array) -> Matrix:
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(column)], format="csr")
    return np.hstack([X, column])


def _as_float64(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        return plain(X)
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    return X


def _flat(values: Any) -> Array:
    return np.ravel(values.toarray() if sparse.issparse(values) else values)
