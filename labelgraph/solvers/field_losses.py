"""The losses of a random field, with their gradients by its potentials."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.compile import plain, reduction
from labelgraph._base.elementary import sigmoid, softplus
from labelgraph._base.types import Array
from labelgraph.inference import Engine
from labelgraph.inference.expectations import expect
from labelgraph.potentials import Potentials
from labelgraph.solvers.products import linear_scores, transposed_product


class Loss(NamedTuple):
    """A weighted total over the rows, and its derivatives."""

    value: float
    unary: Array  # (n, L)
    weights: Array  # shaped like the pair weights
    cells: Array  # (cells,)


class Likelihood:
    """-Σ log P(y | x). Its gradient is the expected features minus the observed ones.

    ``shape`` is any potentials with the pairs and the terms that will be scored.
    """

    def __init__(
        self, shape: Potentials, Y: Array, row_weights: Array, engine: Engine, n_jobs: int | None
    ) -> None:
        self.engine, self.row_weights, self.n_jobs = engine, row_weights, n_jobs
        first, second = shape.pairs.T
        self.labels = Y * row_weights[:, None]
        if shape.weights.ndim == 1:
            self.pairs = (self.labels.T @ Y.astype(np.float64))[first, second]
        else:
            self.pairs = self.labels[:, first] * Y[:, second]
        counts = [
            np.bincount(term.cells(Y[:, term.scope]), row_weights, term.values.shape[-1])
            for term in shape.terms
        ]
        self.cells = np.concatenate([[], *counts])

    def __call__(self, potentials: Potentials) -> Loss:
        expected = expect(self.engine, potentials, self.row_weights, self.n_jobs)
        observed = (
            np.vdot(self.labels, potentials.unary)
            + np.vdot(self.pairs, potentials.weights)
            + self.cells @ potentials.cell_values()[0]
        )
        by_row = self.row_weights[:, None]
        return Loss(
            self.row_weights @ expected.log_partition - observed,
            expected.marginals * by_row - self.labels,
            (expected.pairs * by_row if expected.pairs.ndim == 2 else expected.pairs) - self.pairs,
            expected.cells - self.cells,
        )


class PseudoLikelihood:
    """-Σ_j log P(y_j | x, the other true labels), which needs no inference (Besag 1975)."""

    def __init__(self, shape: Potentials, Y: Array, row_weights: Array) -> None:
        self.Y, self.row_weights = plain(Y, np.int8), plain(row_weights)
        self.labels = sparse.csr_array(Y.astype(np.float64))
        self.flips = _flip_matrix(shape, Y) if shape.terms else None
        edges, ones = np.arange(len(shape.pairs)), np.ones(len(shape.pairs))
        size = len(edges), Y.shape[1]
        self.ends = [sparse.csr_array((ones, (edges, labels)), size) for labels in shape.pairs.T]

    def __call__(self, potentials: Potentials) -> Loss:
        first, second = potentials.pairs.T
        if shared := potentials.weights.ndim == 1:
            matrix = potentials.coupling_matrix()[0]
            log_odds = linear_scores(self.labels, matrix, np.zeros(len(matrix)))
        else:
            log_odds = (potentials.weights * self.Y[:, second]) @ self.ends[0]
            log_odds += (potentials.weights * self.Y[:, first]) @ self.ends[1]
        residuals = plain(log_odds + potentials.unary)
        if self.flips is not None:
            residuals += (self.flips @ potentials.cell_values()[0]).reshape(residuals.shape)
        value = _log_loss_in_place(residuals, self.Y, self.row_weights)
        if shared:
            products = transposed_product(self.labels, residuals)
            weights = products[first, second] + products[second, first]
        else:
            weights = (
                residuals[:, first] * self.Y[:, second] + residuals[:, second] * self.Y[:, first]
            )
        cells = np.empty(0) if self.flips is None else residuals.ravel() @ self.flips
        return Loss(value, residuals, weights, cells)


def _flip_matrix(shape: Potentials, Y: Array) -> sparse.csr_array:
    """Return the (n·L, cells) matrix from cell values to what they add to each label's log-odds."""
    blocks = []
    for term in shape.terms:
        values = Y[:, term.scope].astype(np.int64)
        here = (values == getattr(term, "counted", 1)) @ np.abs(term.strides)
        off = here[:, None] - values * term.strides
        places = (np.arange(len(Y))[:, None] * Y.shape[1] + term.scope).ravel()
        size = Y.size, term.values.shape[-1]
        on_cells, off_cells = (
            sparse.csr_array(
                (np.ones(len(places)), (places, cells.clip(max=size[1] - 1).ravel())), size
            )
            for cells in (off + term.strides, off)
        )
        blocks.append(on_cells - off_cells)
    return sparse.hstack(blocks, format="csr")


@reduction
def _log_loss_in_place(log_odds: Array, Y: Array, row_weights: Array) -> float:
    """Return the weighted log-loss, and leave its derivatives in place of the log-odds."""
    total = 0.0
    for row in range(len(Y)):
        weight, scores, values = row_weights[row], log_odds[row], Y[row]
        for label in range(len(values)):
            score = scores[label]
            total += weight * (softplus(score) - values[label] * score)
            scores[label] = weight * (sigmoid(score) - values[label])
    return total
