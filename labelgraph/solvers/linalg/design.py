"""The design matrix of a linear model."""

from copy import copy
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsyrk

from labelgraph._base.jit import kernel, plain
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.linalg.preconditioner import Preconditioner, inverse_root
from labelgraph.solvers.linalg.products import linear_scores, transposed_product

_MAX_GRAM_FEATURES = 2048
_MAX_GRAM_WORK_PER_ENTRY = 4000  # multiplications; about what a few dozen iterations cost
_CHUNK_VALUES, _LEAST_CHUNK_ROWS = 2**15, 256  # centred rows should stay in the cache


class Design:
    """A feature matrix with an implicit last column of ones, for fitting linear models.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n, d)
        Finite features. They are never modified.
    sample_weight : ndarray of shape (n,), optional
        Row weights. Only the preconditioners use them; the products are unweighted.

    Examples
    --------
    For least squares the preconditioner is the inverse Hessian, so one step fits y = 2x + 1:

    >>> design = Design(np.array([[0.0], [1.0], [2.0]]))
    >>> y = np.array([[1.0], [3.0], [5.0]])
    >>> weights = design.preconditioner(np.ones(1), C=4.0**10)(design.gradient(y))
    >>> design.scores(weights).round(3).ravel()
    array([1., 3., 5.])
    """

    def __init__(self, X: Matrix, sample_weight: Array | None = None) -> None:
        n, d = X.shape
        self.X: Matrix = X.tocsr() if sparse.issparse(X) else plain(X)
        self.sample_weight = np.ones(n) if sample_weight is None else plain(sample_weight)
        self.uses_gram = d <= _MAX_GRAM_FEATURES and d * d * (n + d) <= max(
            _MAX_GRAM_WORK_PER_ENTRY * X.size, 10**7
        )
        #: Roughly how many iterations of one label cost as much as a factorised Gram matrix.
        self.gram_cost = np.inf
        if d <= _MAX_GRAM_FEATURES:
            entries = X.size * (8 if sparse.issparse(X) else 1) + 20 * (n + d)
            self.gram_cost = d * d * (n + d) / (4 * entries)
        self._roots: dict[float, Array] = {}
        (self._total,), (self.mean,) = self._means(self.sample_weight[:, None])
        with np.errstate(over="ignore", invalid="ignore"):
            if self.uses_gram:
                self._spread = self._gram(self.sample_weight, self.mean)
            else:
                self._spread = self._gram_diagonals(self.sample_weight[:, None], self.mean)
        if not np.isfinite(self._spread).all():
            raise ValueError("X has values so large that their squares overflow. Scale it down.")

    def take(self, rows: slice) -> Self:
        """Return the design of some rows, for its products alone."""
        block = copy(self)
        block.X, block.sample_weight = take_rows(self.X, rows), self.sample_weight[rows]
        return block

    def scores(self, weights: Array) -> Array:
        """Return ``X @ weights[:-1] + weights[-1]``: (d + 1, L) to (n, L)."""
        return linear_scores(self.X, weights[:-1], weights[-1])

    def gradient(self, residuals: Array) -> Array:
        """Return ``X.T @ residuals`` above the residuals' column sums: (n, L) to (d + 1, L)."""
        return transposed_product(self.X, residuals)

    def preconditioner(self, curvature: Array, C: float | Array) -> Preconditioner:
        """Approximate the inverse Hessians of losses that curve equally in every row.

        Parameters
        ----------
        curvature : ndarray of shape (L,)
            Each label's typical second derivative of one row's loss by its score; positive.
        C : float or ndarray of shape (L,)
            The penalty is ``|w|² / (2 C)``, without the intercept.

        Returns
        -------
        callable
            Maps a (d + 1, L) gradient to a step. On the centred features Xc it is near the
            inverse of ``curvature[j] * Xc.T @ Xc + I / C``, or of its diagonal if X is too wide.
        """
        C = np.full(len(curvature), C, dtype=np.float64)
        means = np.tile(self.mean, (len(C), 1))
        totals = curvature * self._total
        if not self.uses_gram:
            return diagonal_preconditioner(means, totals, curvature[:, None] * self._spread, C)
        # A factor of two hardly matters, so similar labels share one factorisation.
        strengths, root_of = np.unique(
            4.0 ** np.round(np.log2(curvature * C) / 2), return_inverse=True
        )
        for strength in strengths:
            if strength not in self._roots:
                self._roots[strength] = inverse_root(self._spread, strength)
        return _factored(means, totals, [self._roots[each] for each in strengths], root_of, C)

    def suited_preconditioner(self, curvatures: Array, C: Array) -> Preconditioner:
        """Return the better of the two cheap preconditioners, for weighted (n, L) curvatures."""
        if self.uses_gram:
            return self.preconditioner(curvatures.sum(axis=0) / self._total, C)
        return self.local_preconditioner(curvatures, C, full=False)

    def local_preconditioner(self, curvatures: Array, C: Array, full: bool) -> Preconditioner:
        """Invert the Hessians, or only their diagonals, given weighted row curvatures (n, L)."""
        totals, means = self._means(curvatures)
        if not full:
            return diagonal_preconditioner(
                means, totals, self._gram_diagonals(curvatures, means), C
            )
        roots = [
            inverse_root(self._gram(weight, mean), strength)
            for weight, mean, strength in zip(curvatures.T, means, C, strict=True)
        ]
        return _factored(means, totals, roots, np.arange(len(C)), C)

    def _means(self, weights: Array) -> tuple[Array, Array]:
        """Return the totals (L,) and the features' means (L, d) under row weights (n, L)."""
        sums = transposed_product(self.X, weights, "F")
        return sums[-1], plain((sums[:-1] / sums[-1]).T)

    def _gram(self, weight: Array, mean: Array) -> Array:
        """Return the lower triangle of ``Xc.T @ diag(weight) @ Xc``."""
        # A constant feature must not look like one that varies by the rounding error of its mean.
        gram = np.diag(weight.sum() * (1e-12 * mean) ** 2)
        if not len(mean):
            return gram
        step = max(_CHUNK_VALUES // len(mean), _LEAST_CHUNK_ROWS)
        for start in range(0, len(weight), step):
            rows = slice(start, start + step)
            chunk = self.X[rows].toarray() if sparse.issparse(self.X) else self.X[rows]
            centred = _centred(plain(chunk), plain(mean), plain(weight[rows]))
            gram = dsyrk(1.0, centred.T, 1.0, gram.T, overwrite_c=True).T
        return gram

    def _gram_diagonals(self, weights: Array, means: Array) -> Array:
        """Return the diagonal of `_gram`, (L, d), for each column of row weights (n, L)."""
        X = self.X
        if sparse.issparse(X):
            squared = np.square(X.data, dtype=np.float64)
            squares = sparse.csr_array((squared, X.indices, X.indptr), shape=X.shape)
        else:
            squares = np.square(X)
        sums = transposed_product(squares, weights, "F").T
        return np.maximum(sums[:, :-1] - sums[:, -1:] * means**2, 1e-14 * sums[:, :-1])


def diagonal_preconditioner(
    means: Array, totals: Array, spreads: Array, C: Array
) -> Preconditioner:
    """Return the preconditioner of (L, d) means and centred spreads, and (L,) total curvatures."""
    scale = plain(1 / np.column_stack([spreads + 1 / C[:, None], totals]))
    return Preconditioner(means, scale, np.empty((0, 0, 0)), np.empty(0, np.intp))


def _factored(
    means: Array, totals: Array, roots: list[Array], root_of: Array, C: Array
) -> Preconditioner:
    scale = np.empty((len(C), means.shape[1] + 1))
    scale[:, :-1], scale[:, -1] = C[:, None], 1 / totals
    return Preconditioner(means, scale, np.array(roots), root_of)


@kernel
def _centred(X: Array, mean: Array, weight: Array) -> Array:
    """Return ``(X - mean) * sqrt(weight)`` in one pass; NumPy's two take as long as the product."""
    centred = np.empty(X.shape)
    for row in range(len(X)):
        scale = np.sqrt(weight[row])
        for column in range(X.shape[1]):
            centred[row, column] = (X[row, column] - mean[column]) * scale
    return centred
