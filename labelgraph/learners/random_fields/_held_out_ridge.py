"""Ridge regression of all labels, with out-of-fold predictions, for dense or sparse features."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.lbfgs import descend
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.logistic.cv import C_GRID

_MAX_ITER = 2000
_TOLERANCE, _FOLD_TOLERANCE = 1e-8, 1e-4


class RidgeFit(NamedTuple):
    """The minimiser of ‖Xw + b - Y‖² + alpha·‖w‖²."""

    coef: Array  #: (d, L)
    intercept: Array  #: (L,)
    held_out: Array  #: (n, L), each row predicted without its fold
    alpha: float


def fit_ridge(X: Matrix, Y: Array, alpha: float | str, folds: list[Array]) -> RidgeFit:
    """Fit a ridge regression to two or more rows, without forming a wide X's Gram matrix.

    ``alpha="cv"`` goes down the powers of ten from 1000 to 0.01, for as long as the squared error
    falls on the ``folds``, which list the rows that are held out together.

    Examples
    --------
    >>> X, Y = np.array([[-1.0], [1.0]]), np.array([[0], [1]])
    >>> fit = fit_ridge(X, Y, alpha=2.0, folds=[np.array([0]), np.array([1])])
    >>> fit.coef.round(3), fit.intercept.round(3), fit.held_out.round(3).ravel().tolist()
    (array([[0.25]]), array([0.5]), [1.0, 0.0])
    """
    design, targets = Design(X), Y.astype(np.float64)
    weights = np.zeros((len(folds), X.shape[1] + 1, Y.shape[1]))
    weights[:, -1] = targets.mean(axis=0)
    least_error = np.inf
    for strength in 1 / np.array(C_GRID) if isinstance(alpha, str) else [alpha]:
        predictions = np.empty(Y.shape)
        for own, rows in zip(weights, folds, strict=True):
            own[:] = _solve(design, targets, strength, own, rows, _FOLD_TOLERANCE)
            predictions[rows] = design.scores(own)[rows]
        error = np.square(predictions - targets).sum()
        if error > least_error:
            break
        least_error, chosen, held_out, start = error, strength, predictions, weights.mean(axis=0)
    final = _solve(design, targets, chosen, start, np.arange(0), _TOLERANCE)
    return RidgeFit(final[:-1], final[-1], held_out, float(chosen))


def _solve(
    design: Design, targets: Array, alpha: float, start: Array, left_out: Array, tol: float
) -> Array:
    def objective(vector: Array) -> tuple[float, Array]:
        weights = vector.reshape(start.shape)
        residuals = design.scores(weights) - targets
        residuals[left_out] = 0.0
        gradient = design.gradient(residuals)
        gradient[:-1] += alpha * weights[:-1]
        value = np.vdot(residuals, residuals) + alpha * np.vdot(weights[:-1], weights[:-1])
        return float(value) / 2, gradient.ravel()

    inverse = design.preconditioner(np.ones(targets.shape[1]), 1 / alpha)

    def precondition(vector: Array) -> Array:
        return inverse(vector.reshape(start.shape)).ravel()

    return descend(objective, start.ravel(), precondition, _MAX_ITER, tol)[0].reshape(start.shape)
