"""Truncated Newton's method for a batch of softmax regressions.

Unlike L-BFGS it keeps no history, which for thousands of classes would take gigabytes. Each
problem has its own step lengths; the batch moves in lock step only to share the products with X.

Where a row's true class has a tiny probability p, Newton's step raises its score by 1/p instead of
log(1/p). So the Hessian is taken at probabilities that lean towards the truth, less and less as
the optimum nears. With rare classes that saves more than half of the passes.
"""

from collections.abc import Callable

import numpy as np

from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.solvers.softmax.objective import Point, SoftmaxBatch

_MAX_LEAN = 0.2
_MAX_STEPS = 200
_MAX_CONJUGATE_STEPS = 500
_MAX_TRIALS = 30
_SUFFICIENT_DECREASE = 1e-4
_FASTEST_RATE = 0.04  # the next gain is never assumed to be a smaller share of the last


def minimise(batch: SoftmaxBatch, weights: Array, tolerance: float) -> tuple[Array, bool]:
    """Return the best weights from a start, and whether every problem converged.

    A problem is solved when its next step should gain less than ``tolerance`` times its objective.
    """
    point, active = batch.at(weights), np.ones(len(batch.sizes), bool)
    last_predicted, rounding = np.zeros(len(active)), 1e-14 * batch.row_weights.sum(axis=1)
    # With a Gram matrix the preconditioner inverts the first Hessian as it is, so lean less.
    lean = np.full(len(active), _MAX_LEAN / 4 if batch.features.design.uses_gram else _MAX_LEAN)
    for _ in range(_MAX_STEPS):
        gradient = batch.gradient(point)
        weights, objective, probabilities, curvature = point[:4]
        del point  # the residuals are as large as the probabilities, and no longer needed
        batch.lean_to_truth(probabilities, lean)
        precondition = batch.preconditioner(probabilities, curvature)
        step = _newton_step(batch, probabilities, gradient, precondition, objective, active)
        slope = batch.dots(gradient, step)
        del probabilities, gradient, precondition
        predicted = -slope / 2  # the decrease of the quadratic model
        active &= predicted > np.maximum(tolerance * objective * _FASTEST_RATE, rounding)
        if not active.any():
            return weights + step, True
        point = _search_lines(batch, weights, step, objective, slope, active)
        # Where the step did as predicted, expect the gains to go on shrinking at the same rate.
        rate = _ratio(predicted, np.maximum(last_predicted, predicted), active).clip(_FASTEST_RATE)
        as_predicted = abs(objective - point.objective - predicted) < predicted / 4
        active &= ~(as_predicted & (predicted * rate <= tolerance * objective))
        last_predicted, lean = predicted, np.clip(predicted / objective, 0, _MAX_LEAN)
        if not active.any():
            return point.weights, True
        if not (point.objective < objective)[active].any():
            break
    return point.weights, False


def _newton_step(
    batch: SoftmaxBatch,
    probabilities: Array,
    gradient: Array,
    precondition: Callable[[Array], Array],
    objective: Array,
    active: Array,
) -> Array:
    """Solve Hessian · step = -gradient by conjugate gradients, more closely near the optimum."""
    step, rest = np.zeros(gradient.shape), -gradient
    direction = precondition(rest)
    size = batch.dots(rest, direction)
    goal = size * np.sqrt(abs(size) / objective).clip(1e-6, 0.25)
    moving = active & (size > 0)
    for _ in range(_MAX_CONJUGATE_STEPS):
        stop_if_interrupted()
        change = batch.hessian_times(probabilities, direction)
        curvature = batch.dots(direction, change)
        moving &= curvature > 0
        length = batch.for_classes(_ratio(size, curvature, moving))
        step += length * direction
        change *= length
        rest -= change
        scaled = precondition(rest)
        previous, size = size, batch.dots(rest, scaled)
        if not (size > goal)[moving].any():
            break
        moving &= size > goal * 1e-4
        direction *= batch.for_classes(_ratio(size, previous, moving))
        direction += scaled
    return step


def _ratio(above: Array, below: Array, where: Array) -> Array:
    return np.divide(above, below, out=np.zeros(len(above)), where=where)


def _search_lines(
    batch: SoftmaxBatch, weights: Array, step: Array, objective: Array, slope: Array, active: Array
) -> Point:
    """Shorten each active problem's step until its objective falls enough."""
    length = np.ones(len(slope))
    for _ in range(_MAX_TRIALS):
        point = batch.at(weights + batch.for_classes(length) * step)
        gain, predicted = objective - point.objective, -length * slope
        too_long = active & ~(gain >= _SUFFICIENT_DECREASE * predicted)
        if not too_long.any():
            return point
        del point
        lowest = np.nan_to_num(_ratio(predicted, 2 * (predicted - gain), too_long))  # of a parabola
        length[too_long] *= lowest[too_long].clip(0.1, 0.5)
    return batch.at(weights + batch.for_classes(length * ~too_long) * step)
