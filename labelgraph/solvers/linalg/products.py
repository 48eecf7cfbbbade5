"""Products of a dense or CSR feature matrix with a few columns, in float64."""

from typing import Literal

import numpy as np

from labelgraph._base.jit import kernel
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.linalg import tiles
from labelgraph.solvers.linalg.lanes import WIDTH, add_scaled, load, panels, store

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
    if dense and not _suits_tiles(X, L):
        np.matmul(X, coef, out=scores)
        scores += intercept
        return scores
    if not dense and X.nnz < 4 * d:  # too little work to repay packing the weights
        return np.add(X @ coef, intercept, out=scores)
    weights = panels(d + 1, L)
    for first, panel in zip(range(0, L, WIDTH), weights, strict=True):
        panel[:-1, : L - first] = coef[:, first : first + WIDTH]
        panel[-1, : L - first] = intercept[first : first + WIDTH]
    if dense:
        tiles.multiply(X, weights, scores)
    else:
        X = X.tocsr()
        for first, panel in zip(range(0, L, WIDTH), weights, strict=True):
            _gather(X.indptr, X.indices, X.data, panel, scores, first)
    return scores


def transposed_product(X: Matrix, values: Array, order: Order = "C") -> Array:
    """Return ``X.T @ values`` above the column sums of the values: (n, L) to (d + 1, L)."""
    (n, d), L = X.shape, values.shape[1]
    if len(values) != n:
        raise ValueError(f"X has {n} rows, but there are values for {len(values)}.")
    product = np.empty((d + 1, L), order=order)
    dense = isinstance(X, np.ndarray)
    if dense and not _suits_tiles(X, L):
        np.matmul(X.T, values, out=product[:-1])
        product[-1] = values.sum(axis=0)
        return product
    totals = panels(d + 1, L)
    if dense:
        tiles.multiply_transposed(X, values, totals)
    else:
        for index, panel in enumerate(totals):
            _scatter(X.indptr, X.indices, X.data, panel, values, index * WIDTH)
    for first, panel in zip(range(0, L, WIDTH), totals, strict=True):
        product[:, first : first + WIDTH] = panel[:, : L - first]
    return product


def _suits_tiles(X: Array, n_columns: int) -> bool:
    """Return whether a dense product is narrow and long enough for tiles to beat BLAS."""
    is_plain = X.dtype == np.float64 and X.flags.carray
    return is_plain and 1 < n_columns <= 2 * WIDTH and len(X) >= 256 and X.size >= 2**15


@kernel
def _gather(
    indptr: Array, indices: Array, data: Array, panel: Array, scores: Array, first: int
) -> None:
    """Write [X, 1] @ panel to the columns of ``scores`` from ``first`` on."""
    buffer = np.zeros((1, WIDTH))
    zero = load(buffer, 0)
    for row in range(len(scores)):
        # Two sums take turns, so that an addition need not wait for the one before.
        total, other = load(panel, len(panel) - 1), zero
        # Unsigned indices spare the test for counting from the end.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total, other = other, add_scaled(total, data[entry], load(panel, indices[entry]))
        store(buffer, 0, add_scaled(total, 1.0, other))
        for lane in range(min(WIDTH, scores.shape[1] - first)):
            scores[row, np.uint64(first + lane)] = buffer[0, lane]


@kernel
def _scatter(
    indptr: Array, indices: Array, data: Array, panel: Array, values: Array, first: int
) -> None:
    """Add [X, 1].T @ (the columns of ``values`` from ``first`` on) to a panel."""
    buffer = np.zeros((1, WIDTH))
    ones = len(panel) - 1
    for row in range(len(values)):
        for lane in range(min(WIDTH, values.shape[1] - first)):
            buffer[0, lane] = values[row, np.uint64(first + lane)]
        lanes = load(buffer, 0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            feature = indices[entry]
            store(panel, feature, add_scaled(load(panel, feature), data[entry], lanes))
        store(panel, ones, add_scaled(load(panel, ones), 1.0, lanes))
