"""Posing Rank-SVM's dual to the coordinate ascent, on features or on a kernel."""

import numpy as np
from sklearn.utils.extmath import row_norms

from labelgraph._base.types import Array, Matrix
from labelgraph.learners.rankers._dual_ascent import (
    HingeFit,
    Rows,
    Stopping,
    solve_hinge,
)
from labelgraph.solvers.kernel_functions import inner_products

#: Plain ascent is quick while C times a row's squared length stays below this.
_STIFFNESS = 10.0
#: With more features than this, they are damped one by one rather than along principal axes.
_MAX_ROTATED = 512


def solve_kernel(
    gram: Array, Y: Array, bounds: Array, stopping: Stopping, verbose: bool
) -> HingeFit:
    """Return a fit whose weights are those of the kernel's values, and then the bias."""
    gram += 1  # the constant feature
    fit = solve_hinge(Rows.gram(gram), Y, bounds, stopping, verbose=verbose)
    return fit._replace(weights=np.column_stack([fit.dual_coef.T, fit.dual_coef.sum(axis=0)]))


def solve_linear(
    X: Matrix, Y: Array, C: float, bounds: Array, stopping: Stopping, verbose: bool
) -> HingeFit:
    """Return the fit on features. A stiff problem is solved by proximal steps."""
    n_rows, width = X.shape
    if C * row_norms(X, squared=True).mean() <= _STIFFNESS:
        return solve_hinge(Rows.of(X), Y, bounds, stopping, verbose=verbose)
    # A rotation changes no norm, and gathers each large direction into one column to damp.
    axes = np.linalg.eigh(inner_products(X.T, X.T))[1] if width <= _MAX_ROTATED else None
    X = X if axes is None else X @ axes
    rows = Rows.of(X, metric=_damping(C * (X * X).sum(axis=0) / n_rows))
    fit = solve_hinge(rows, Y, bounds, stopping, proximal=True, verbose=verbose)
    return fit if axes is None else fit._replace(weights=fit.weights @ axes.T)


def _damping(stiffness: Array) -> Array:
    """Return the factors that cap the columns' stiffness at one level, to a total of _STIFFNESS."""
    ranked = np.sort(stiffness)
    below = np.append(0, ranked[:-1].cumsum())
    level = ((_STIFFNESS - below) / np.arange(len(ranked), 0, -1)).max()
    return level / np.maximum(stiffness, level)
