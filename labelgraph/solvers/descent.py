"""Preconditioned L-BFGS for one smooth objective (Liu and Nocedal 1989).

SciPy's version takes no preconditioner, which is what makes badly scaled features converge.
"""

import warnings
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy
from sklearn.exceptions import ConvergenceWarning

from labelgraph._base.progress import progress
from labelgraph._base.threads import stop_if_interrupted
from labelgraph._base.types import Array

Objective = Callable[[Array], tuple[float, Array]]
Preconditioner = Callable[[Array], Array]

_MEMORY = 10
_SUFFICIENT_DECREASE = 1e-4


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
    """
    point, (value, gradient) = start, objective(start)
    n_small = 0
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for iteration in progress(range(max_iter), "Fitting", verbose):
        stop_if_interrupted()
        direction = _direction(gradient, history, precondition)
        slope, length = gradient @ direction, 1.0
        n_small = n_small + 1 if -slope <= tol * max(abs(value), 1e-12) else 0
        if n_small == 2 or slope >= 0:
            return point, iteration
        while True:
            trial = point + length * direction
            trial_value, trial_gradient = objective(trial)
            if trial_value <= value + _SUFFICIENT_DECREASE * length * slope:
                break
            if -length * slope < 1e-15 * abs(value) or length < 1e-20:
                return point, iteration  # rounding hides any further gain
            curvature = trial_value - value - length * slope
            length *= np.clip(np.nan_to_num(-length * slope / (2 * curvature)), 0.1, 0.5)
        step, change = trial - point, trial_gradient - gradient
        if step @ change > 0:
            history.append((step, change, step @ change))
        point, value, gradient = trial, trial_value, trial_gradient
    message = f"The fit did not converge in max_iter={max_iter} iterations."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return point, max_iter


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
