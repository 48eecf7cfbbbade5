"""Kernel ridge regression with leave-one-out predictions in closed form.

Up to ``MAX_EXACT_ROWS`` it is exact. Beyond, the kernel is expanded on a fixed number of landmark
rows (Williams and Seeger 2001), and the cost is linear in the rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from labelgraph._base.compile import lean, plain
from labelgraph._base.threads import stop_if_interrupted
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.kernels import squared_distances

MAX_EXACT_ROWS = 6000
N_LANDMARKS = 3000
#: Fitting takes large blocks for its triangular products; prediction's stay in the cache.
_BLOCK_VALUES, _CACHED_VALUES = 2**23, 2**20
_JITTER = 0.01


class KernelRidgeBank(NamedTuple):
    """Several regressions on one distance d, each with the kernel 1 + exp(-gamma·d)."""

    manhattan: bool  # or else the squared Euclidean distance
    basis: Matrix  # (m, d)
    gammas: Array  # (K,)
    coefs: Array  # (K, m, L)

    def __call__(self, X: Matrix) -> Array:
        """Return the (K, n, L) predictions."""
        scores = np.empty((len(self.gammas), X.shape[0], self.coefs.shape[2]))
        for rows, distances in _distance_blocks(X, self.basis, self.manhattan, _CACHED_VALUES):
            for own, gamma, coef in zip(scores, self.gammas, self.coefs, strict=True):
                own[rows] = _kernel(distances, gamma, np.float64) @ coef
        return scores


def fit_kernel_ridge_bank(
    X: Matrix, targets: Array, manhattan: bool, settings: Sequence[tuple[float, float]], seed: int
) -> tuple[KernelRidgeBank, Array]:
    """Return the bank and its (K, n, L) leave-one-out predictions.

    Each setting is gamma, in units of one over the mean distance, and the ridge penalty.
    """
    n_rows, targets = X.shape[0], plain(targets, np.float32)
    exact = n_rows <= MAX_EXACT_ROWS
    basis = X if exact else X[np.random.default_rng(seed).permutation(n_rows)[:N_LANDMARKS]]
    distances = np.empty((basis.shape[0], basis.shape[0]), np.float32)
    for rows, block in _distance_blocks(basis, basis, manhattan):
        distances[rows] = block
    gammas = np.array([gamma for gamma, _ in settings]) / max(distances.mean(dtype=float), 1e-6)
    coefs = np.empty((len(settings), basis.shape[0], targets.shape[1]))
    held_out = np.empty((len(settings), *targets.shape), np.float32)
    for index, (gamma, (_, ridge)) in enumerate(zip(gammas, settings, strict=True)):
        root = _inverse_root(_kernel(distances, gamma, np.float32), ridge if exact else _JITTER)
        if exact:
            coefs[index] = root.T @ (root @ targets)
            held_out[index] = targets - coefs[index] / np.einsum("ij,ij->j", root, root)[:, None]
        else:
            landmarks = _Landmarks(X, basis, manhattan, gamma)
            coefs[index] = landmarks.solve(root, targets, ridge, held_out[index])
    basis = np.asarray(basis, np.float32, order="F") if manhattan else basis  # as it is read
    return KernelRidgeBank(manhattan, basis, gammas, coefs), held_out


class _Landmarks(NamedTuple):
    X: Matrix
    basis: Matrix
    manhattan: bool
    gamma: float

    def features(self, root: Array) -> Iterator[tuple[slice, Array]]:
        """Yield (m, rows) blocks of the kernel's values, multiplied by a triangular matrix."""
        for rows, distances in _distance_blocks(self.X, self.basis, self.manhattan):
            values = _kernel(distances, self.gamma, np.float32).T
            yield rows, blas.strmm(1.0, root, values, lower=True, overwrite_b=True)

    def solve(self, whiten: Array, targets: Array, ridge: float, held_out: Array) -> Array:
        """Return the landmarks' coefficients, and fill in the leave-one-out predictions."""
        gram, moments = np.zeros(whiten.shape), np.zeros((len(whiten), targets.shape[1]))
        for rows, features in self.features(whiten):
            gram += features @ features.T
            moments += features @ targets[rows]
        # Rounding grows with the number of rows, and must not outweigh the penalty.
        inverse_root = _inverse_root(gram, ridge + 1e-6 * len(targets))
        root = np.asfortranarray(inverse_root @ whiten, np.float32)
        weights = (inverse_root @ moments).astype(np.float32)
        for rows, features in self.features(root):
            leverage = np.einsum("ij,ij->j", features, features).clip(max=0.99)[:, None]
            held_out[rows] = (features.T @ weights - leverage * targets[rows]) / (1 - leverage)
        return root.T.astype(np.float64) @ weights


def _inverse_root(matrix: Array, ridge: float) -> Array:
    """Return the lower-triangular T with TᵀT = (matrix + ridge·I)⁻¹, using up the matrix."""
    matrix.flat[:: len(matrix) + 1] += ridge
    factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    (invert,) = lapack.get_lapack_funcs(["trtri"], [factor])
    return invert(factor, lower=True, overwrite_c=True)[0]


def _kernel(distances: Array, gamma: float, dtype: type) -> Array:
    values = np.multiply(distances, -gamma, dtype=dtype)
    np.exp(values, out=values)
    values += 1  # an intercept that leave-one-out accounts for
    return values


def _distance_blocks(
    X: Matrix, basis: Matrix, manhattan: bool, n_values: int = _BLOCK_VALUES
) -> Iterator[tuple[slice, Array]]:
    step = max(1, n_values // basis.shape[0])
    for start in range(0, X.shape[0], step):
        stop_if_interrupted()
        rows = slice(start, start + step)
        if manhattan:
            distances = np.empty((len(X[rows]), len(basis)), np.float32)
            _manhattan(plain(X[rows], np.float32), plain(basis.T, np.float32), distances)
            yield rows, distances
        else:
            yield rows, squared_distances(X[rows], basis)


@lean
def _manhattan(X: Array, columns: Array, distances: Array) -> None:
    """``columns`` is (d, m). Its rows are taken a strip at a time, which then stays in cache."""
    for start in range(0, columns.shape[1], 512):
        for row in range(len(X)):
            totals = distances[row, start : start + 512]
            totals.fill(0.0)
            n_fours = len(columns) // 4 * 4
            for first in range(0, n_fours, 4):  # four at once, so the totals are stored less often
                x, strips = X[row, first:], columns[first:]
                a, b, c, d = x[0], x[1], x[2], x[3]
                A, B = strips[0, start:], strips[1, start:]
                C, D = strips[2, start:], strips[3, start:]
                for i in range(len(totals)):
                    totals[i] += (abs(a - A[i]) + abs(b - B[i])) + (abs(c - C[i]) + abs(d - D[i]))
            for feature in range(n_fours, len(columns)):
                value, strip = X[row, feature], columns[feature, start:]
                for other in range(len(totals)):
                    totals[other] += abs(value - strip[other])
