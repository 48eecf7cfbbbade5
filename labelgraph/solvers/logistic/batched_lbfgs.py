"""Preconditioned L-BFGS for a batch of logistic regressions.

Each problem has its own history and step lengths. The batch advances in lock step only so that
the two products with X in an iteration serve all of it.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import kernel
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.preconditioner import Preconditioner, precondition
from labelgraph.solvers.linalg.products import linear_scores, transposed_product
from labelgraph.solvers.linalg.vectors import add_multiple, dot
from labelgraph.solvers.logistic.objective import Batch, search_lines

MEMORY = 10
_BATCH_BYTES = 2**29
_MAX_BATCH = 16
_ROUND_LENGTH = 30
_MAX_ITERATIONS = 10_000
_STALLED_SLOPE = 1e-4  # share of the objective; to stall on a steeper slope is a failure


class Tolerance(NamedTuple):
    """A problem is solved once both of these are below the given share of its objective."""

    expected: float  #: the decrease that the quadratic model predicts for the next step
    bound: float  #: C |gradient|² / 2, which by strong convexity bounds the decrease that is left


class _History(NamedTuple):
    """The last steps of k problems, in rings indexed by iteration."""

    steps: Array  #: (k, MEMORY, d + 1)
    changes: Array  #: (k, MEMORY, d + 1), what each step added to the gradient
    scales: Array  #: (k, MEMORY), 1 / (step · change), or 0 to ignore the pair


def batches(problems: Array, n: int, d: int) -> list[Array]:
    """Split problems into batches whose state fits in the memory budget."""
    bytes_each = 8 * (5 * n + (2 * MEMORY + 8) * d)
    size = min(max(_BATCH_BYTES // bytes_each, 1), _MAX_BATCH)
    return [problems[start : start + size] for start in range(0, len(problems), size)]


def minimise(design: Design, batch: Batch, C: Array, tolerance: Tolerance) -> bool:
    """Move a batch to its optima, in place, and return whether every problem converged.

    The first round of iterations uses the design's shared preconditioner. In each later round
    the problems that are left get their own, from their current curvatures.
    """
    k, size = batch.weights.shape
    rings = k, MEMORY, size
    history = _History(np.empty(rings), np.empty(rings), np.empty((k, MEMORY)))
    residuals = batch.evaluate(C)
    # Curvature falls as the fit improves, so aim below where it starts.
    curvature = batch.curvatures.sum(axis=1) / batch.sample_weight.sum() / 2
    matrices = design.preconditioner(curvature + 1e-100, C)
    active = owners = np.arange(k)
    before, slopes = np.full(k, np.inf), np.zeros(k)
    round_ends = _round_ends(design)
    round_end, full = next(round_ends)
    converged = True
    for iteration in count():
        stop_if_interrupted()
        gradients = transposed_product(design.X, residuals[: len(active)].T, "F").T
        if iteration == round_end:
            # Rounding errors may keep the tolerance out of reach; then a whole round gains nothing.
            objective = batch.objective[active]
            moving = before[active] > objective * (1 + max(tolerance.expected / 1000, 1e-14))
            converged &= bool((moving | (abs(slopes) <= _STALLED_SLOPE * objective)).all())
            if not moving.any() or iteration >= _MAX_ITERATIONS:
                return converged and not moving.any()
            before = batch.objective.copy()
            active = owners = active[moving]
            gradients = gradients[moving]
            curvatures = batch.curvatures[active].T + 1e-100
            matrices = design.local_preconditioner(curvatures, C[active], full)
            round_end, full = next(round_ends)
        steps, slopes, unsolved = _choose_steps(
            batch, C, active, gradients, history, iteration,
            matrices, owners.searchsorted(active), tolerance,
        )  # fmt: skip
        if not unsolved.all():
            active, steps, slopes = active[unsolved], steps[unsolved], slopes[unsolved]
            if not len(active):
                break
        changes = linear_scores(design.X, steps.T[:-1], steps.T[-1], "F").T
        search_lines(batch, C, active, steps, changes, slopes, residuals)
        history.steps[active, iteration % MEMORY] = steps
    return converged


def _round_ends(design: Design) -> Iterator[tuple[int, bool]]:
    """Yield the iterations at which rounds end, and whether whole Hessians are then worth forming.

    They are, rather than their diagonals, whenever the iterations have cost as much as they do.
    """
    end, full = 0, design.uses_gram
    while True:
        end += max(_ROUND_LENGTH, int(design.gram_cost)) if full else _ROUND_LENGTH
        full = full or end >= design.gram_cost
        yield end, full


@kernel
def _choose_steps(
    batch: Batch,
    C: Array,
    active: Array,
    gradients: Array,
    history: _History,
    iteration: int,
    matrices: Preconditioner,
    matrix_of: Array,
    tolerance: Tolerance,
) -> tuple[Array, Array, Array]:
    """Return the active problems' next steps, the slopes along them, and which are unsolved.

    ``gradients`` holds the gradients of their losses, and is used up.
    """
    k, size = gradients.shape
    chosen, slopes, unsolved = np.empty((k, size)), np.empty(k), np.empty(k, np.bool_)
    shares = np.empty(MEMORY)
    for place in range(k):
        j, gradient, step = active[place], gradients[place], chosen[place]
        steps, changes, scales = history.steps[j], history.changes[j], history.scales[j]
        free = batch.free[j]
        add_multiple(gradient, 1 / C[j], batch.weights[j], size - 1)
        for i in range(size):
            gradient[i] *= free[i]
            step[i] = -gradient[i]
        if iteration:
            m = (iteration - 1) % MEMORY
            add_multiple(changes[m], 1.0, gradient, size)
            product = dot(steps[m], changes[m], size)
            scales[m] = 1 / product if product > 1e-300 else 0.0

        remembered = min(iteration, MEMORY)
        for age in range(remembered):
            m = (iteration - 1 - age) % MEMORY
            shares[m] = scales[m] * dot(steps[m], step, size)
            add_multiple(step, -shares[m], changes[m], size)
        precondition(matrices, matrix_of[place], step, free)
        for age in range(remembered):
            m = (iteration - remembered + age) % MEMORY
            add_multiple(step, shares[m] - scales[m] * dot(changes[m], step, size), steps[m], size)
        slopes[place] = dot(gradient, step, size)

        # The next iteration adds its gradient, which completes the change.
        change, centre = changes[iteration % MEMORY], matrices.centre[matrix_of[place]]
        for i in range(size):
            change[i] = -gradient[i]
        # The bound needs the gradient at the best intercept, which centring gives to first order.
        for i in range(size - 1):
            gradient[i] += centre[i] * change[size - 1] * free[i]
        bound = C[j] * dot(gradient, gradient, size - 1) / 2
        unsolved[place] = not (
            abs(slopes[place]) / 2 <= tolerance.expected * batch.objective[j]
            and bound <= tolerance.bound * batch.objective[j]
        )
    return chosen, slopes, unsolved
