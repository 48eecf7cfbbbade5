"""Kernel ridge regression with held-out predictions in closed form (An, Liu and Venkatesh 2007).

Up to ``MAX_EXACT_ROWS`` it is exact. Beyond, the kernel is expanded on a fixed number of landmark
rows (Williams and Seeger 2001), and the cost is linear in the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack, solve
from sklearn.utils.extmath import row_norms

from labelgraph._base.jit import lean, plain
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._stacking.base_learner import spread_sample
from labelgraph.solvers.kernel_functions import squared_distances

MAX_EXACT_ROWS = 6000
N_LANDMARKS = 3000
#: Fitting takes large blocks for its triangular products; prediction's stay in the cache.
_BLOCK_VALUES, _CACHED_VALUES = 2**23, 2**20
_JITTER = 0.01
#: A larger group is held out by taking it out of the landmarks' normal equations.
_LARGE_GROUP = 2048


class Rows(NamedTuple):
    """The training rows' targets and weights, and how they are held out."""

    targets: Array  #: (n, L)
    weights: Array  #: (n,), positive
    groups: Array  #: (n,); each row is predicted without its group, ...
    singles: Array  #: ... and these (m,) once more, without only themselves


@dataclass(eq=False)
class KernelRidgeBank:
    """Several regressions on one distance d, each with the kernel 1 + exp(-gamma·d)."""

    manhattan: bool  # or else the squared Euclidean distance
    basis: Matrix  # (m, d)
    gammas: Array  # (K,)
    coefs: Array  # (K, m, L)

    def __call__(self, X: Matrix) -> Array:
        """Return the (K, n, L) predictions."""
        scores = np.empty((len(self.gammas), X.shape[0], self.coefs.shape[2]))
        blocks = _distance_blocks(X, self.basis, self.manhattan, _CACHED_VALUES, self._norms)
        for rows, distances in blocks:
            for own, gamma, coef in zip(scores, self.gammas, self.coefs, strict=True):
                own[rows] = _kernel(distances, gamma, np.float64) @ coef
        return scores

    @cached_property
    def _norms(self) -> Array | None:
        """For one row, these would take longer than the distances."""
        return None if self.manhattan else row_norms(self.basis, squared=True)


def fit_kernel_ridge_bank(
    X: Matrix, rows: Rows, manhattan: bool, settings: Sequence[tuple[float, float]], seed: int
) -> tuple[KernelRidgeBank, Array]:
    """Return the bank and its (K, n + m, L) held-out predictions.

    Each setting is gamma, in units of one over the mean distance, and the ridge penalty.
    """
    n_rows, targets = X.shape[0], plain(rows.targets, np.float32)
    rows, exact = rows._replace(targets=targets), n_rows <= MAX_EXACT_ROWS
    basis = X if exact else X[spread_sample(rows.groups, seed)[:N_LANDMARKS]]
    distances = np.empty((basis.shape[0], basis.shape[0]), np.float32)
    for part, block in _distance_blocks(basis, basis, manhattan):
        distances[part] = block
    gammas = np.array([gamma for gamma, _ in settings]) / max(distances.mean(dtype=float), 1e-6)
    coefs = np.empty((len(settings), basis.shape[0], targets.shape[1]))
    held_out = np.empty((len(settings), n_rows + len(rows.singles), targets.shape[1]), np.float32)
    for index, (gamma, (_, ridge)) in enumerate(zip(gammas, settings, strict=True)):
        ridges = np.clip(ridge / rows.weights, _JITTER, 1e6) if exact else _JITTER
        root = _inverse_root(_kernel(distances, gamma, np.float32), ridges)
        if exact:
            coefs[index] = _solve_exactly(root, rows, held_out[index])
        else:
            landmarks = _Landmarks(X, basis, manhattan, gamma, rows)
            coefs[index] = landmarks.solve(root, ridge, held_out[index])
    basis = np.asarray(basis, np.float32, order="F") if manhattan else basis  # as it is read
    return KernelRidgeBank(manhattan, basis, gammas, coefs), held_out


def _group_batches(groups: Array, n_rows: int) -> Iterator[Array]:
    """Yield (groups, size) arrays of rows: groups of one size, about so many rows at a time."""
    sizes = np.bincount(groups)[groups]
    order = np.lexsort((groups, sizes))
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        members = rows.reshape(-1, sizes[rows[0]])
        step = max(1, n_rows // members.shape[1])
        yield from np.split(members, range(step, len(members), step))


def _grams(columns: Array, members: Array) -> Array:
    """Return the (groups, size, size) inner products within each group, of (m, rows) columns."""
    vectors = columns.T.reshape(*members.shape, -1)
    if members.shape[1] == 1:
        return np.vecdot(vectors, vectors)[..., None].astype(np.float64)
    return (vectors @ vectors.transpose(0, 2, 1)).astype(np.float64)


def _divided(matrices: Array, values: Array) -> Array:
    return values / matrices if matrices.shape[1] == 1 else np.linalg.solve(matrices, values)


def _solve_exactly(root: Array, rows: Rows, held_out: Array) -> Array:
    """Return the coefficients, and fill in the held-out predictions.

    A group's held-out residuals are its coefficients over its block of the inverse matrix.
    """
    coefs, n_rows = root.T @ (root @ rows.targets), len(root)
    for members in _group_batches(rows.groups, _BLOCK_VALUES // n_rows):
        blocks = _grams(root[:, members.ravel()], members)
        held_out[members] = rows.targets[members] - _divided(blocks, coefs[members])
    if len(rows.singles):
        diagonal = np.einsum("ij,ij->j", root, root)[rows.singles, None]
        held_out[n_rows:] = rows.targets[rows.singles] - coefs[rows.singles] / diagonal
    return coefs


class _Landmarks(NamedTuple):
    X: Matrix
    basis: Matrix
    manhattan: bool
    gamma: float
    rows: Rows

    def features(self, root: Array, asked: Array) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of rows, and their (m, rows) kernel values times a triangular matrix.

        Each row is multiplied by the root of its weight.
        """
        step = _BLOCK_VALUES // len(root)
        for part in np.split(asked, range(step, len(asked), step)):
            ((_, distances),) = _distance_blocks(self.X[part], self.basis, self.manhattan)
            values = _kernel(distances, self.gamma, np.float32).T
            values *= self._scales(part).T
            yield part, blas.strmm(1.0, root, values, lower=True, overwrite_b=True)

    def _scales(self, part: Array) -> Array:
        return np.sqrt(self.rows.weights[part, None], dtype=np.float32)

    def _normal_equations(self, root: Array, asked: Array) -> tuple[Array, Array]:
        gram, moments = np.zeros(root.shape), np.zeros((len(root), self.rows.targets.shape[1]))
        for part, features in self.features(root, asked):
            gram += features @ features.T
            moments += features @ (self._scales(part) * self.rows.targets[part])
        return gram, moments

    def solve(self, whiten: Array, ridge: float, held_out: Array) -> Array:
        """Return the landmarks' coefficients, and fill in the held-out predictions."""
        targets, _, groups, singles = self.rows
        gram, moments = self._normal_equations(whiten, np.arange(len(targets)))
        # Rounding grows with the number of rows, and must not outweigh the penalty.
        gram.flat[:: len(gram) + 1] += ridge + 1e-6 * len(targets)
        inverse_root = _inverse_root(gram.copy(), 0.0)
        root = np.asfortranarray(inverse_root @ whiten, np.float32)
        coefs = (inverse_root @ moments).astype(np.float32)
        step = _BLOCK_VALUES // len(root)
        for members in _group_batches(groups, step):
            if members.shape[1] <= min(step, _LARGE_GROUP):
                held_out[members] = self._without(members, root, coefs)
                continue
            for group in members:
                own_gram, own_moments = self._normal_equations(whiten, group)
                rest = solve(gram - own_gram, moments - own_moments, assume_a="pos")
                for part, features in self.features(whiten, group):
                    held_out[part] = features.T @ rest.astype(np.float32) / self._scales(part)
        for start in range(0, len(singles), step):
            alone = self._without(singles[start : start + step, None], root, coefs)
            held_out[len(targets) + start :][:step] = alone[:, 0]
        return root.T.astype(np.float64) @ coefs

    def _without(self, members: Array, root: Array, coefs: Array) -> Array:
        """Return the (groups, size, L) predictions of each group by the fit without it."""
        ((_, features),) = self.features(root, members.ravel())
        scales, targets = self._scales(members), self.rows.targets[members]
        residuals = scales * targets - (features.T @ coefs).reshape(targets.shape)
        slack = (1 + 1e-5) * np.eye(members.shape[1]) - _grams(features, members)
        return targets - _divided(slack, residuals) / scales


def _inverse_root(matrix: Array, ridge: Array | float) -> Array:
    """Return the lower-triangular T with TᵀT = (matrix + diag(ridge))⁻¹, using up the matrix."""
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
    X: Matrix,
    basis: Matrix,
    manhattan: bool,
    n_values: int = _BLOCK_VALUES,
    norms: Array | None = None,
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
            yield rows, squared_distances(X[rows], basis, norms)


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
