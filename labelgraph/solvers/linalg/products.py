"""Products of a dense or CSR feature matrix with a few columns, in float64."""

from typing import Literal

import numpy as np

from labelgraph._base.jit import HAS_AVX512
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.linalg import simd

Order = Literal["C", "F"]


def linear_scores(X: Matrix, coef: Array, intercept: Array, order: Order = "C") -> Array:
    """Return ``X @ coef + intercept``.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n, d)
    coef : ndarray of shape (d, L)
    intercept : ndarray of shape (L,)
    order : {"C", "F"}
        The memory layout of the result.

    Returns
    -------
    float64 ndarray of shape (n, L)

    Examples
    --------
    >>> linear_scores(np.array([[1.0, 2.0]]), np.eye(2), np.array([10.0, 20.0]))
    array([[11., 22.]])
    """
    (n, d), L = X.shape, coef.shape[1]
    if len(coef) != d:
        raise ValueError(f"X has {d} features, but there are weights for {len(coef)}.")
    scores = np.empty((n, L), order=order)
    dense = isinstance(X, np.ndarray)
    if _suits_simd(X, L) and (dense or X.nnz >= 4 * d):  # enough work to repay packing the weights
        simd.multiply(X if dense else X.tocsr(), coef, intercept, scores)
    elif dense:
        np.matmul(X, coef, out=scores)
        scores += intercept
    else:
        np.add(X @ coef, intercept, out=scores)
    return scores


def transposed_product(X: Matrix, values: Array, order: Order = "C") -> Array:
    """Return ``X.T @ values`` above the column sums of the values: (n, L) to (d + 1, L)."""
    (n, d), L = X.shape, values.shape[1]
    if len(values) != n:
        raise ValueError(f"X has {n} rows, but there are values for {len(values)}.")
    product = np.empty((d + 1, L), order=order)
    if _suits_simd(X, L):
        simd.multiply_transposed(X, values, product)
    else:
        product[:-1], product[-1] = X.T @ values, values.sum(axis=0)
    return product


def _suits_simd(X: Matrix, n_columns: int) -> bool:
    """Return whether a product is sparse, or else narrow and long enough to beat BLAS."""
    if not isinstance(X, np.ndarray):
        return True
    if not HAS_AVX512:  # the sums of a dense tile do not fit in narrower registers
        return False
    is_plain = X.dtype == np.float64 and X.flags.carray
    return is_plain and 1 < n_columns <= 2 * simd.WIDTH and len(X) >= 256 and X.size >= 2**15
