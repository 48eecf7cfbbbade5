"""The design matrix of a linear model."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.products import linear_scores


class Design:
    """A feature matrix with a last column of ones; weights have shape (d + 1, L)."""

    def __init__(self, X: Matrix, sample_weight: Array | None = None) -> None:
        self.X = X = X.astype(np.float64, copy=False)
        weight = np.ones(X.shape[0]) if sample_weight is None else sample_weight
        self.total = weight.sum()
        self.mean = X.T @ weight / self.total
        self.axes = None
        if sparse.issparse(X):
            self.spread = np.maximum(X.power(2).T @ weight - self.total * self.mean**2, 0)
        else:
            centred = (X - self.mean) * np.sqrt(weight)[:, None]
            _, singular, self.axes = np.linalg.svd(centred, full_matrices=len(X) < X.shape[1])
            self.spread = np.pad(singular**2, (0, X.shape[1] - len(singular)))

    def scores(self, weights: Array) -> Array:
        """Return ``X @ weights[:-1] + weights[-1]``, of shape (n, L)."""
        return linear_scores(self.X, weights[:-1], weights[-1])

    def gradient(self, residuals: Array) -> Array:
        """Return ``X.T @ residuals`` above the column sums of the residuals: (d + 1, L)."""
        return np.vstack([self.X.T @ residuals, residuals.sum(axis=0)])

    def preconditioner(self, curvature: Array, C: float | Array) -> Callable[[Array], Array]:
        """Return a function that multiplies a (d + 1, L) gradient by a rough inverse Hessian."""
        scale = 1 / (self.spread[:, None] * curvature + 1 / C)

        def apply(gradient: Array) -> Array:
            centred = gradient[:-1] - np.outer(self.mean, gradient[-1])
            if self.axes is None:
                step = scale * centred
            else:
                step = self.axes.T @ (scale * (self.axes @ centred))
            return np.vstack([step, gradient[-1] / (curvature * self.total) - self.mean @ step])

        return apply
