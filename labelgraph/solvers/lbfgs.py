"""Preconditioned L-BFGS for one smooth objective (Liu and Nocedal 1989).

SciPy's version takes no preconditioner, which is what makes badly scaled features converge.
"""

import warnings
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.progress import progress
from labelgraph._base.types import Array

Objective = Callable[[Array], tuple[float, Array]]
Preconditioner = Callable[[Array], Array]

_MEMORY = 10
_SUFFICIENT_DECREASE = 1e-4
#: Rounding can hide a gain of this share of the value, where features are in single precision.
_ROUNDING = 1e-6


def descend(
    objective: Objective,
    start: Array,
    precondition: Preconditioner,
    max_iter: int,
    tol: float,
    verbose: bool = False,
) -> tuple[Array, int]:
    """Return the minimiser of a function that gives its value and gradient, and the iterations.

    It stops when the next step expects to gain less than ``tol`` times the value, twice running.
    It warns if it runs out of iterations, or if no step gives the gain that the gradient predicts.
    """
    point, (value, gradient) = start, objective(start)
    n_small, first_value = 0, value
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for iteration in progress(range(max_iter), "Fitting", verbose):
        stop_if_interrupted()
        direction = _direction(gradient, history, precondition)
        slope = float(gradient @ direction)
        n_small = n_small + 1 if -slope <= tol * max(abs(value), 1e-12) else 0
        if n_small == 2 and slope <= 0:
            return point, iteration
        if (found := _line_search(objective, point, value, direction, slope)) is None:
            if not abs(slope) <= max(tol, _ROUNDING) * max(abs(value), abs(first_value), 1e-12):
                message = (
                    f"The fit stopped short of its optimum after {iteration} iterations: the line "
                    "search found no step that lowers the loss. Check for extreme values in X."
                )
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
            return point, iteration
        trial, trial_value, trial_gradient = found
        step, change = trial - point, trial_gradient - gradient
        if step @ change > 0:
            history.append((step, change, step @ change))
        point, value, gradient = trial, trial_value, trial_gradient
    message = f"The fit did not converge in max_iter={max_iter} iterations."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return point, max_iter


def _line_search(
    objective: Objective, point: Array, value: float, direction: Array, slope: float
) -> tuple[Array, float, Array] | None:
    """Backtrack to a point that gains enough, and return it with its value and gradient."""
    length = 1.0
    while slope < 0:
        trial = point + length * direction
        trial_value, trial_gradient = objective(trial)
        if trial_value <= value + _SUFFICIENT_DECREASE * length * slope:
            return trial, trial_value, trial_gradient
        if -length * slope < 1e-15 * abs(value) or length < 1e-20:
            break
        curvature = trial_value - value - length * slope
        length *= np.clip(np.nan_to_num(-length * slope / (2 * curvature)), 0.1, 0.5)
    return None


def _direction(
    gradient: Array, history: deque[tuple[Array, Array, float]], precondition: Preconditioner
) -> Array:
    """The two-loop recursion, from the preconditioner scaled to fit the latest step."""
    rest, shares = gradient.copy(), []
    for step, change, curvature in reversed(history):
        shares.append(step @ rest / curvature)
        rest = daxpy(change, rest, a=-shares[-1])
    direction = precondition(rest)
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / (change @ precondition(change))
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction = daxpy(step, direction, a=share - change @ direction / curvature)
    return -direction
