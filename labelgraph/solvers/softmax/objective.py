"""The objective and derivatives of a batch of softmax regressions on the same rows.

The classes of all problems stand side by side, so one product with X serves the whole batch.
Scores are held as (classes, rows): the loops run along rows and vectorise whatever the classes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.fast_math import exp_negative
from labelgraph._base.jit import kernel, plain, reduction
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.linalg.products import linear_scores


class Features:
    """Products with [X, 1], in float32 or float64.

    A dense X is centred first. A sparse one keeps only the columns ``used``: the weights of an
    empty column are zero.
    """

    def __init__(self, X: Matrix, sample_weight: Array) -> None:
        columns = Columns.of(X)
        self.used, X = columns.used, columns.narrowed(X)
        if sparse.issparse(X):
            self.shift, self.spread = np.zeros(X.shape[1]), np.inf
        else:
            self.shift = sample_weight @ X / sample_weight.sum()
            X = X - self.shift
            self.spread = sample_weight @ np.einsum("nd,nd->n", X, X)
        self.design = Design(X, sample_weight)

    def suits_float32(self, C: float) -> bool:
        """Whether float32's rounding errors in the Hessian stay below the penalty's curvature."""
        return bool(max(C, 1e-6) * self.spread < 2**23)

    @cached_property
    def _float32(self) -> Array:
        X = self.design.X
        return np.hstack([X, np.ones((len(X), 1))], dtype=np.float32)

    def scores(self, weights: Array, float32: bool) -> Array:
        """Map (d + 1, classes) weights to (classes, n) scores."""
        if float32:
            return weights.T.astype(np.float32) @ self._float32.T
        return linear_scores(self.design.X, weights[:-1], weights[-1], "F").T

    def gradient(self, residuals: Array) -> Array:
        """Map (classes, n) derivatives by the scores to (d + 1, classes) ones by the weights."""
        if residuals.dtype == np.float32:
            return plain((residuals @ self._float32).T)
        return self.design.gradient(residuals.T)


class Point(NamedTuple):
    """Where G problems with M classes in all stand."""

    weights: Array  #: (d + 1, M), the intercepts last
    objective: Array  #: (G,), the loss plus |w|² / (2 C)
    probabilities: Array  #: (M, n)
    curvature: Array  #: (M,), the weighted loss's second derivatives, summed over the rows
    residuals: Array  #: (M, n), its derivatives by the scores


class SoftmaxBatch:
    """G problems, given their (G, n) classes and row weights and their (G,) values of C."""

    def __init__(
        self, features: Features, targets: Array, row_weights: Array, C: Array, exact: bool
    ) -> None:
        self.features = features
        self.targets, self.row_weights = plain(targets, np.int32), plain(row_weights)
        self.sizes = targets.max(axis=1).astype(np.int64) + 1
        self.starts = np.append(0, self.sizes.cumsum())
        self.C = self.for_classes(C)
        self.float32 = not exact and features.suits_float32(C.max())

    def for_classes(self, values: Array) -> Array:
        """Repeat a value of each problem for each of its classes, along the last axis."""
        return np.repeat(values, self.sizes, axis=-1)

    def dots(self, a: Array, b: Array) -> Array:
        """Return each problem's inner product of two arrays shaped like the weights."""
        return np.add.reduceat(np.einsum("dm,dm->m", a, b), self.starts[:-1])

    def intercepts_only(self) -> Array:
        """Return the best weights that ignore the features."""
        weights = np.zeros((len(self.features.shift) + 1, len(self.C)))
        columns = self.targets + self.starts[:-1, None]
        weights[-1] = np.log(np.bincount(columns.ravel(), self.row_weights.ravel()))
        return self._zero_sum(weights)

    def losses(self, weights: Array) -> Array:
        """Return the (G, n) log-loss of every row, unweighted."""
        return self._softmax(weights)[0]

    def at(self, weights: Array) -> Point:
        """Evaluate the objectives."""
        losses, *state = self._softmax(weights)
        penalty = self.dots(weights[:-1], weights[:-1]) / (2 * self.C[self.starts[:-1]])
        return Point(weights, np.einsum("gn,gn->g", losses, self.row_weights) + penalty, *state)

    def gradient(self, point: Point) -> Array:
        """Return the objectives' derivatives by the weights."""
        return self._penalised(point.residuals, point.weights)

    def lean_to_truth(self, probabilities: Array, shares: Array) -> None:
        """Move a share of each problem's probabilities to the true classes, in place."""
        rows = np.arange(probabilities.shape[1])
        for own, truth, share in zip(
            self._by_problem(probabilities), self.targets, shares, strict=True
        ):
            own *= 1 - float(share)
            own[truth, rows] += share

    def hessian_times(self, probabilities: Array, direction: Array) -> Array:
        """Return how the gradient changes along a direction."""
        changes = self.features.scores(direction, self.float32)
        _curve(changes, probabilities, self.starts, self.row_weights)
        return self._penalised(changes, direction)

    def preconditioner(self, probabilities: Array, curvature: Array) -> Callable[[Array], Array]:
        """Return a rough inverse Hessian, which treats each class as if it were alone."""
        design = self.features.design
        if design.uses_gram:
            solve = design.preconditioner(curvature / design.sample_weight.sum() + 1e-100, self.C)
        else:
            curvatures = np.subtract(1, probabilities, dtype=np.float64)
            curvatures *= probabilities
            for own, weights in zip(self._by_problem(curvatures), self.row_weights, strict=True):
                own *= weights
            curvatures += 1e-100
            solve = design.local_preconditioner(curvatures.T, self.C, full=False)
        return lambda gradient: self._zero_sum(solve(gradient))

    def _by_problem(self, values: Array) -> list[Array]:
        return np.split(values, self.starts[1:-1])

    def _softmax(self, weights: Array) -> tuple[Array, Array, Array, Array]:
        scores = self.features.scores(weights, self.float32)
        probabilities, curvature = np.empty_like(scores), np.empty(len(scores))
        totals, losses = np.zeros((2, *self.targets.shape))
        _exponentiate(scores, self.starts, self.targets, probabilities, totals, losses)
        _normalise(
            probabilities, self.starts, self.targets, self.row_weights, totals, scores, curvature
        )
        losses += np.log(totals, out=totals)
        return losses, probabilities, curvature, scores

    def _penalised(self, residuals: Array, weights: Array) -> Array:
        gradient = self.features.gradient(residuals)
        gradient[:-1] += weights[:-1] / self.C
        return self._zero_sum(gradient)

    def _zero_sum(self, weights: Array) -> Array:
        """Remove, in place, what a problem's classes have in common: the loss cannot see it."""
        weights -= self.for_classes(np.add.reduceat(weights, self.starts[:-1], axis=1) / self.sizes)
        return weights


@kernel
def _exponentiate(
    scores: Array, starts: Array, targets: Array, powers: Array, totals: Array, losses: Array
) -> None:
    """Fill in e**(score - best score), its totals, and the true class's deficit as ``losses``."""
    n_rows = scores.shape[1]
    best = np.empty(n_rows, scores.dtype)
    for problem in range(len(targets)):
        first, last = starts[problem], starts[problem + 1]
        for row in range(n_rows):
            best[row] = scores[first, row]
        for column in range(first + 1, last):
            for row in range(n_rows):
                best[row] = scores[column, row] if scores[column, row] > best[row] else best[row]
        for column in range(first, last):
            for row in range(n_rows):
                power = exp_negative(scores[column, row] - best[row])
                powers[column, row] = power
                totals[problem, row] += power
        for row in range(n_rows):
            losses[problem, row] = best[row] - scores[first + targets[problem, row], row]


@reduction
def _normalise(
    probabilities: Array,
    starts: Array,
    targets: Array,
    row_weights: Array,
    totals: Array,
    residuals: Array,
    curvature: Array,
) -> None:
    """Divide the powers by their totals, and fill in the last two arrays."""
    shares = np.empty(probabilities.shape[1])
    for problem in range(len(targets)):
        weights, truth = row_weights[problem], targets[problem]
        for row in range(len(shares)):
            shares[row] = 1.0 / totals[problem, row]
        for column in range(starts[problem], starts[problem + 1]):
            own, total = column - starts[problem], 0.0
            for row in range(len(shares)):
                probability = probabilities[column, row] * shares[row]
                probabilities[column, row] = probability
                residuals[column, row] = weights[row] * (probability - (truth[row] == own))
                total += weights[row] * probability * (1.0 - probability)
            curvature[column] = total


@kernel
def _curve(changes: Array, probabilities: Array, starts: Array, row_weights: Array) -> None:
    """Turn changes of the scores into changes of the residuals, in place."""
    n_rows = changes.shape[1]
    for problem in range(len(row_weights)):
        mean, weights = np.zeros(n_rows), row_weights[problem]
        for column in range(starts[problem], starts[problem + 1]):
            for row in range(n_rows):
                mean[row] += np.float64(probabilities[column, row]) * changes[column, row]
        for column in range(starts[problem], starts[problem + 1]):
            for row in range(n_rows):
                excess = changes[column, row] - mean[row]
                changes[column, row] = weights[row] * probabilities[column, row] * excess
