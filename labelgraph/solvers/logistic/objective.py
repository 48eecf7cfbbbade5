"""A batch of logistic regressions on the same rows, and their line search.

Scores are linear in the weights, so trying another step length takes no product with X.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import exp_negative, log1p_unit
from labelgraph._base.jit import kernel, plain, reduction
from labelgraph._base.types import Array
from labelgraph.solvers.linalg.vectors import add_multiple, dot

_MAX_TRIALS = 50


class Batch(NamedTuple):
    """The state of k problems on n rows and d features."""

    targets: Array  #: (k, n) int8: 0, 1, or -1 to leave the row out
    sample_weight: Array  #: (n,)
    free: Array  #: (k, d + 1): 1 for the weights that may move, else 0
    weights: Array  #: (k, d + 1), the intercept last
    scores: Array  #: (k, n), kept up to date with the weights
    curvatures: Array  #: (k, n), second derivatives of the weighted loss by the scores
    objective: Array  #: (k,), the loss plus |w|² / (2 C)

    @classmethod
    def start(cls, targets: Array, sample_weight: Array, free: Array) -> "Batch":
        """Return the best intercept-only models. Each problem must have both classes."""
        log_odds = np.log((targets == 1) @ sample_weight) - np.log((targets == 0) @ sample_weight)
        weights = np.zeros(free.shape)
        weights[:, -1] = log_odds
        scores = np.repeat(log_odds[:, None], len(sample_weight), axis=1)
        state = weights, scores, np.zeros(scores.shape), np.zeros(len(scores))
        return cls(plain(targets, np.int8), sample_weight, plain(free), *state)

    def evaluate(self, C: Array) -> Array:
        """Bring the objective and curvatures up to date, and return the residuals, (k, n)."""
        k, residuals = len(C), np.zeros(self.scores.shape)
        no_steps = np.zeros(self.weights.shape)
        search_lines(self, C, np.arange(k), no_steps, self.scores, np.zeros(k), residuals)
        return residuals


@kernel
def search_lines(
    batch: Batch,
    C: Array,
    active: Array,
    steps: Array,
    changes: Array,
    slopes: Array,
    residuals: Array,
) -> None:
    """Move each active problem to near the lowest point along its step, by Newton's method.

    The last four arrays have a row for each entry of ``active``. ``changes`` and ``slopes`` are
    the derivatives of the scores and of the objective along the steps. ``residuals`` receives the
    loss's derivatives by the new scores, and ``steps`` is scaled to the steps taken.
    """
    d = steps.shape[1] - 1
    for place in range(len(active)):
        j, step, change = active[place], steps[place], changes[place]
        weights, scores, curvatures = batch.weights[j], batch.scores[j], batch.curvatures[j]
        penalty = dot(weights, weights, d) / (2 * C[j])
        penalty_slope = dot(weights, step, d) / C[j]
        penalty_curvature = dot(step, step, d) / C[j]
        length, low, high = 0.0, 0.0, np.inf
        slope, value = slopes[place], 0.0
        for trial in range(_MAX_TRIALS, -1, -1):
            if slopes[place] < 0 and trial:
                length -= slope / (_weighted_square(curvatures, change) + penalty_curvature)
                length = min(length, 1e3 * max(low, 1.0))
                if not low < length < high:
                    length = low + (high - low) / 4 if high < np.inf else low
            else:
                length = low
            value, slope = _evaluate(
                batch.targets[j], batch.sample_weight, scores, length, change,
                residuals[place], curvatures,
            )  # fmt: skip
            value += penalty + length * (penalty_slope + length * penalty_curvature / 2)
            slope += penalty_slope + length * penalty_curvature
            # Next to the optimum, only the slope still tells better from worse.
            no_worse = value <= batch.objective[j] * (1 + 1e-13)
            if length == low or (no_worse and abs(slope) <= -slopes[place] / 2):
                break
            if no_worse and slope < 0:
                low = length
            else:
                high = length
        batch.objective[j] = value
        add_multiple(scores, length, change, len(scores))
        for i in range(d + 1):
            step[i] *= length
            weights[i] += step[i]


@reduction
def _weighted_square(weights: Array, values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += weights[i] * values[i] * values[i]
    return total


@reduction
def _evaluate(
    targets: Array,
    sample_weight: Array,
    scores: Array,
    length: float,
    change: Array,
    residuals: Array,
    curvatures: Array,
) -> tuple[float, float]:
    """Return the loss and its slope at ``scores + length * change``; fill the last two arrays."""
    loss = slope = 0.0
    for i in range(len(scores)):
        weight = sample_weight[i] * (targets[i] >= 0)
        sign = 1.0 - 2.0 * targets[i]
        error = sign * (scores[i] + length * change[i])
        odds = exp_negative(-abs(error))
        likelier = 1.0 / (1.0 + odds)
        residual = weight * sign * (likelier if error > 0.0 else odds * likelier)
        loss += weight * ((error if error > 0.0 else 0.0) + log1p_unit(odds))
        slope += residual * change[i]
        residuals[i] = residual
        curvatures[i] = weight * odds * likelier * likelier
    return loss, slope
