"""Fitting a random field whose scores are linear in the features."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.likelihoods import Loss, LossOfRows, entry_counts
from labelgraph.solvers.lbfgs import Preconditioner
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.pair_sums import pair_sums

#: The objective is summed over blocks of rows with about this many scores.
BLOCK_SCORES = 2**18


class CRFWeights(NamedTuple):
    """The parameters of a field."""

    #: (d + 1, L), intercepts last; followed by a column for each pair, if couplings depend on x.
    linear: Array
    #: (E,), or empty if couplings depend on x.
    pairs: Array
    cells: Array


class Block(NamedTuple):
    """Some of the training rows, and their loss."""

    rows: slice
    loss: Callable[[Potentials], Loss]


def crf_potentials(shape: Potentials, scores: Array, pairs: Array, cells: Array) -> Potentials:
    """Fill the pairs and terms of ``shape`` with values; ``scores`` is (n, L) or (n, L + E)."""
    n_labels, ends = shape.n_labels, np.cumsum([factor.values.shape[-1] for factor in shape.terms])
    values = np.split(cells, ends[:-1].astype(int))
    return replace(
        shape,
        unary=scores[:, :n_labels],
        weights=pairs if scores.shape[1] == n_labels else scores[:, n_labels:],
        terms=tuple(
            replace(factor, values=own) for factor, own in zip(shape.terms, values, strict=False)
        ),
    )


class CRFObjective:
    """A loss plus |weights|²/(2C), over the parameters in one flat vector.

    ``C`` (L,) goes with each label's feature weights, and ``coupling_C`` with all that joins
    labels. Only the labels' intercepts are free of penalty.
    """

    def __init__(
        self,
        design: Design,
        shape: Potentials,
        loss_of: LossOfRows,
        C: Array,
        coupling_C: float,
        n_jobs: int | None = None,
    ) -> None:
        self.design, self.shape, self.n_jobs = design, shape, n_jobs
        n_own = len(shape.pairs) if shape.weights.ndim == 2 else 0
        self.column_C, self.coupling_C = np.append(C, np.full(n_own, coupling_C)), coupling_C
        self.linear_shape = design.X.shape[1] + 1, len(self.column_C)
        n_pairs = len(shape.pairs) - n_own
        self.ends = np.cumsum([np.prod(self.linear_shape), n_pairs, shape.entry_values().shape[1]])
        self.penalty = np.full(self.ends[-1], 1 / coupling_C)
        linear = self.unpack(self.penalty).linear
        linear[:-1], linear[-1, : len(C)] = 1 / self.column_C, 0.0
        self.observe(loss_of)

    def observe(self, loss_of: LossOfRows) -> None:
        """Set the loss. The blocks do not depend on ``n_jobs``, so neither does the rounding."""
        # Each block has a gradient of its own, which should be small beside its scores.
        most = max(BLOCK_SCORES // len(self.column_C), 4 * self.linear_shape[0])
        blocks = even_blocks(self.design.X.shape[0], most)
        self.blocks = [Block(rows, loss_of(rows)) for rows in blocks]

    def unpack(self, vector: Array) -> CRFWeights:
        """Return views of the parts of a flat vector."""
        linear, pairs, cells = np.split(vector, self.ends[:-1])
        return CRFWeights(linear.reshape(self.linear_shape), pairs, cells)

    def potentials(self, vector: Array, rows: slice = slice(None)) -> Potentials:
        """Return the potentials of training rows."""
        linear, pairs, cells = self.unpack(vector)
        return crf_potentials(self.shape, self.design.take(rows).scores(linear), pairs, cells)

    def _loss(self, vector: Array, block: Block) -> Loss:
        return block.loss(self.potentials(vector, block.rows))

    def __call__(self, vector: Array) -> tuple[float, Array]:
        def by_weights(block: Block) -> tuple[float, CRFWeights]:
            value, scores, pairs, cells = self._loss(vector, block)
            if pairs.ndim == 2:
                scores, pairs = np.hstack([scores, pairs]), np.empty(0)
            return value, CRFWeights(self.design.take(block.rows).gradient(scores), pairs, cells)

        value, gradient = self._penalty(vector)
        for own_value, parts in run_threaded(by_weights, self.blocks, self.n_jobs):
            value += own_value
            for total, part in zip(self.unpack(gradient), parts, strict=True):
                total += part
        return value, gradient

    def _penalty(self, vector: Array) -> tuple[float, Array]:
        gradient = self.penalty * vector
        return gradient @ vector / 2, gradient

    def preconditioner(self, Y: Array, probabilities: Array) -> Preconditioner:
        """Return an approximate inverse Hessian, from (n, L) probabilities of the labels.

        A constant label keeps its weights, and its pairs keep theirs.
        """
        row_weights, n_labels = self.design.sample_weight, self.shape.n_labels
        (first, second), total = self.shape.pairs.T, row_weights.sum()
        varies = varying_labels(Y, row_weights)
        pair_varies = varies[first] & varies[second]

        def filled(rows: slice) -> Array:
            return np.where(Y[rows] >= 0, Y[rows], probabilities[rows])

        blocks = [block.rows for block in self.blocks]
        centres, means = self._centres(sum(row_weights[r] @ filled(r) for r in blocks) / total)
        variances = np.empty(Y.shape)

        def measure(rows: slice) -> tuple[Array, Array]:
            own, labels = probabilities[rows], filled(rows)
            variances[rows] = own * (1 - own) * row_weights[rows, None] * (Y[rows] >= 0)
            offsets = labels - np.broadcast_to(centres, Y.shape)[rows]
            spreads = pair_sums(variances[rows], offsets**2, self.shape.pairs) / 2
            return spreads, entry_counts(self.shape, labels > 0.5, row_weights[rows])

        spreads, counts = zip(*run_threaded(measure, blocks, self.n_jobs), strict=True)
        pair_curvature, seen = np.sum(spreads, axis=0) + 1 / self.coupling_C, np.sum(counts, axis=0)
        entry_curvature = seen * (1 - seen / total) + 1 / self.coupling_C
        shared = self.shape.weights.ndim == 1
        moves = varies if shared else np.append(varies, pair_varies)
        solve_linear = self._linear_solver(
            variances, pair_curvature[: 0 if shared else None], moves
        )

        def precondition(vector: Array) -> Array:
            gradient, result = self.unpack(vector), np.empty_like(vector)
            step = self.unpack(result)
            step.linear[:] = solve_linear(gradient.linear)
            step.cells[:] = gradient.cells / entry_curvature
            if shared:
                # Work on centred labels: otherwise every pair weight also acts as two intercepts.
                pulls = gradient.linear[-1]
                centred = (
                    gradient.pairs - means[second] * pulls[first] - means[first] * pulls[second]
                )
                step.pairs[:] = centred / pair_curvature * pair_varies
                step.linear[-1] -= np.bincount(first, means[second] * step.pairs, n_labels)
                step.linear[-1] -= np.bincount(second, means[first] * step.pairs, n_labels)
            return result

        return precondition

    def _centres(self, means: Array) -> tuple[Array, Array]:
        """Return what pairs measure the labels from, and the (L,) part that intercepts make up."""
        return means, means

    def _linear_solver(
        self, variances: Array, pair_curvature: Array, moves: Array
    ) -> Preconditioner:
        """Return the preconditioner of the linear weights, of which only some columns move."""
        shares = self.design.sample_weight[:, None] / self.design.sample_weight.sum()
        variances += 1e-9 * shares
        if len(pair_curvature):
            variances = np.hstack([variances, shares * pair_curvature])
        solve = self.design.suited_preconditioner(variances, self.column_C)
        return lambda gradient: solve(gradient) * moves


def varying_labels(Y: Array, row_weights: Array) -> Array:
    """Return (L,): whether each label is known to be on in some row, and off in another."""
    counted = Y[row_weights > 0]
    return (counted == 1).any(axis=0) & (counted == 0).any(axis=0)
