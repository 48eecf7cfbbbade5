"""Kernels and distances between rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from labelgraph._base.jit import plain
from labelgraph._base.types import Array, Matrix

KERNELS = ("linear", "poly", "rbf")
#: The most kernel values held at once while predicting.
_CHUNK_VALUES = 2**22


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
    mean = np.ravel(X.mean(axis=0))
    mean_square = row_norms(X, squared=True).mean()
    variance = mean_square - mean @ mean
    return float(1 / variance) if variance > 1e-14 * mean_square else 1.0


def inner_products(A: Matrix, B: Matrix) -> Array:
    """Return ``A @ B.T`` as a dense array."""
    return plain(safe_sparse_dot(A, B.T, dense_output=True))


def squared_distances(A: Matrix, B: Matrix, norms: Array | None = None) -> Array:
    """Return the squared distance from each row of A to each of B, with B's squared ``norms``."""
    values = inner_products(A, B)
    values *= -2
    values += row_norms(A, squared=True)[:, None]
    values += row_norms(B, squared=True) if norms is None else norms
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
