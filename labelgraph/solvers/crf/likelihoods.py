"""The losses of a random field, with their gradients by its potentials."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.fast_math import sigmoid, softplus
from labelgraph._base.jit import plain, reduction
from labelgraph._base.types import Array
from labelgraph.inference import Engine
from labelgraph.inference.derived.conditioning import clamped
from labelgraph.inference.expectations import expect
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.solvers.linalg.pair_sums import pair_sums
from labelgraph.solvers.linalg.products import linear_scores, transposed_product


class Loss(NamedTuple):
    """A weighted total over the rows, and its derivatives."""

    value: float
    unary: Array  # (n, L)
    weights: Array  # shaped like the pair weights
    cells: Array  # (cells,)


#: Returns the loss of a block of rows, as a function of their potentials.
LossOfRows = Callable[[slice], Callable[[Potentials], Loss]]


def loss_of_rows(
    shape: Potentials,
    Y: Array,
    row_weights: Array,
    engine: Engine | None = None,
    n_jobs: int | None = None,
) -> LossOfRows:
    """Return the likelihood by an exact engine, or without one the pseudo-likelihood."""
    if engine is None:
        return lambda rows: PseudoLikelihood(shape, Y[rows], row_weights[rows])
    return lambda rows: Likelihood(shape, Y[rows], row_weights[rows], engine, n_jobs)


def entry_counts(shape: Potentials, Y: Array, row_weights: Array) -> Array:
    """Return the weight of the rows that fall in each cell of each term."""
    counts = [
        np.bincount(factor.cells(Y[:, factor.scope]), row_weights, factor.values.shape[-1])
        for factor in shape.terms
    ]
    return np.concatenate([[], *counts])


class Likelihood:
    """-Σ log P(y | x). Its gradient is the expected features minus the observed ones.

    ``shape`` is any potentials with the pairs and the terms that will be scored. Where Y is -1
    the label is summed out: what is observed is then an expectation given the known labels.
    """

    def __init__(
        self, shape: Potentials, Y: Array, row_weights: Array, engine: Engine, n_jobs: int | None
    ) -> None:
        self.engine, self.row_weights, self.n_jobs = engine, row_weights, n_jobs
        self.partial = np.flatnonzero((Y == UNKNOWN).any(axis=1))
        self.clamps = Y[self.partial]
        Y, row_weights = Y.clip(0), row_weights * (Y != UNKNOWN).all(axis=1)
        (first, second), labels = shape.pairs.T, Y * row_weights[:, None]
        #: Where the labels that are on stand in a flat (n, L) array, and their rows' weights.
        self.places, self.labels = np.flatnonzero(labels), labels[labels > 0]
        if shape.weights.ndim == 1:
            self.pairs = pair_sums(labels, Y.astype(np.float64), shape.pairs) / 2
        else:
            self.pairs = labels[:, first] * Y[:, second]
        self.cells = entry_counts(shape, Y, row_weights)

    def __call__(self, potentials: Potentials) -> Loss:
        value, unary, pairs, cells = self._log_partition(potentials, self.row_weights)
        value -= self.labels @ potentials.unary.take(self.places)
        value -= np.vdot(self.pairs, potentials.weights) + self.cells @ potentials.entry_values()[0]
        unary.ravel()[self.places] -= self.labels
        pairs, cells = pairs - self.pairs, cells - self.cells
        if len(rows := self.partial):
            given = self._log_partition(
                clamped(potentials, rows, self.clamps), self.row_weights[rows]
            )
            value, cells = value - given.value, cells - given.cells
            unary[rows] -= given.unary
            pairs[rows if pairs.ndim == 2 else slice(None)] -= given.weights
        return Loss(value, unary, pairs, cells)

    def _log_partition(self, potentials: Potentials, row_weights: Array) -> Loss:
        expected, by_row = (
            expect(self.engine, potentials, row_weights, self.n_jobs),
            row_weights[:, None],
        )
        pairs = expected.pairs * by_row if expected.pairs.ndim == 2 else expected.pairs
        value = float(row_weights @ expected.log_partition)
        return Loss(
            value, np.multiply(expected.marginals, by_row, order="C"), pairs, expected.cells
        )


class PseudoLikelihood:
    """-Σ_j log P(y_j | x, the other true labels), which needs no inference (Besag 1975)."""

    def __init__(self, shape: Potentials, Y: Array, row_weights: Array) -> None:
        """Y may have -1 for unknown only where no pair or term reads it."""
        self.Y, self.row_weights = plain(Y, np.int8), plain(row_weights)
        self.labels = sparse.csr_array(Y == 1, dtype=np.float64)
        self.flips = _flip_matrix(shape, Y) if shape.terms else None
        edges, ones = np.arange(len(shape.pairs)), np.ones(len(shape.pairs))
        size = len(edges), Y.shape[1]
        self.ends = [sparse.csr_array((ones, (edges, labels)), size) for labels in shape.pairs.T]

    def __call__(self, potentials: Potentials) -> Loss:
        residuals = plain(potentials.unary + self._from_pairs(potentials))
        if self.flips is not None:
            residuals += (self.flips @ potentials.entry_values()[0]).reshape(residuals.shape)
        value = _log_loss_in_place(residuals, self.Y, self.row_weights)
        cells = np.empty(0) if self.flips is None else residuals.ravel() @ self.flips
        return Loss(value, residuals, self._to_pairs(potentials, residuals), cells)

    def _from_pairs(self, potentials: Potentials) -> Array | float:
        """Return what the other labels add to each label's log-odds."""
        if not len(potentials.pairs):
            return 0.0
        if potentials.weights.ndim == 1:
            matrix = potentials.coupling_matrix()[0]
            return linear_scores(self.labels, matrix, np.zeros(len(matrix)))
        first, second = (potentials.weights * self.Y[:, end] for end in potentials.pairs.T)
        return second @ self.ends[0] + first @ self.ends[1]

    def _to_pairs(self, potentials: Potentials, residuals: Array) -> Array:
        """Return the derivatives by the pair weights, from those by the log-odds."""
        first, second = potentials.pairs.T
        if not len(first):
            return np.empty(0)
        if potentials.weights.ndim == 1:
            products = transposed_product(self.labels, residuals)
            return products[first, second] + products[second, first]
        return residuals[:, first] * self.Y[:, second] + residuals[:, second] * self.Y[:, first]


def _flip_matrix(shape: Potentials, Y: Array) -> sparse.csr_array:
    """Return the (n·L, cells) matrix from cell values to what they add to each label's log-odds."""
    blocks = []
    for factor in shape.terms:
        values = Y[:, factor.scope].astype(np.int64)
        here = (values == getattr(factor, "counted", 1)) @ np.abs(factor.strides)
        off = here[:, None] - values * factor.strides
        places = (np.arange(len(Y))[:, None] * Y.shape[1] + factor.scope).ravel()
        size = Y.size, factor.values.shape[-1]
        on_cells, off_cells = (
            sparse.csr_array(
                (np.ones(len(places)), (places, cells.clip(max=size[1] - 1).ravel())), size
            )
            for cells in (off + factor.strides, off)
        )
        blocks.append(on_cells - off_cells)
    return sparse.hstack(blocks, format="csr")


@reduction
def _log_loss_in_place(log_odds: Array, Y: Array, row_weights: Array) -> float:
    """Return the weighted log-loss, and leave its derivatives in place of the log-odds."""
    total = 0.0
    for row in range(len(Y)):
        row_weight, scores, values = row_weights[row], log_odds[row], Y[row]
        for label in range(len(values)):
            score, weight = scores[label], row_weight if values[label] >= 0 else 0.0
            total += weight * (softplus(score) - values[label] * score)
            scores[label] = weight * (sigmoid(score) - values[label])
    return total
