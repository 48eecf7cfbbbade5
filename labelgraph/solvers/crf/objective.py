"""The L2-penalised objective of a CRF whose potentials are linear in the features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.likelihoods import Loss, LossOfRows, entry_counts
from labelgraph.solvers.crf.template import crf_potentials
from labelgraph.solvers.lbfgs import Preconditioner
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.pair_sums import pair_sums

#: The objective is summed over blocks of rows with about this many scores.
BLOCK_SCORES = 2**18


class CRFWeights(NamedTuple):
    """The parameters of a CRF."""

    #: (d + 1, L), intercepts last; then one column per edge, if pairwise potentials depend on x.
    linear: Array
    #: (E,), or empty if pairwise potentials depend on x.
    pairs: Array
    #: The table entries of all higher-order factors, side by side.
    entries: Array


class RowBlock(NamedTuple):
    """Some of the training rows, and their loss."""

    rows: slice
    loss: Callable[[Potentials], Loss]


class CRFObjective:
    """The negative log-likelihood plus |weights|²/(2C), over the parameters in one flat vector.

    ``C`` (L,) goes with each label's unary weights, and ``coupling_C`` with the pairwise and
    higher-order ones. Only the labels' intercepts are free of penalty.
    """

    def __init__(
        self,
        design: Design,
        template: Potentials,
        loss_of: LossOfRows,
        C: Array,
        coupling_C: float,
        n_jobs: int | None = None,
    ) -> None:
        self.design, self.template, self.n_jobs = design, template, n_jobs
        n_conditional = len(template.pairs) if template.weights.ndim == 2 else 0
        self.column_C = np.append(C, np.full(n_conditional, coupling_C))
        self.coupling_C = coupling_C
        self.pair_C: Array | float = coupling_C
        self.linear_shape = design.X.shape[1] + 1, len(self.column_C)
        n_pairs = len(template.pairs) - n_conditional
        self.ends = np.cumsum(
            [np.prod(self.linear_shape), n_pairs, template.entry_values().shape[1]]
        )
        self.penalty = np.full(self.ends[-1], 1 / coupling_C)
        linear = self.unpack(self.penalty).linear
        linear[:-1], linear[-1, : len(C)] = 1 / self.column_C, 0.0
        self.observe(loss_of)

    def observe(self, loss_of: LossOfRows) -> None:
        """Set the loss. The blocks do not depend on ``n_jobs``, so neither does the rounding."""
        # Each block has a gradient of its own, which should be small beside its scores.
        most = max(BLOCK_SCORES // len(self.column_C), 4 * self.linear_shape[0])
        blocks = even_blocks(self.design.X.shape[0], most)
        self.blocks = [RowBlock(rows, loss_of(rows)) for rows in blocks]

    def unpack(self, vector: Array) -> CRFWeights:
        """Return views of the parts of a flat vector."""
        linear, pairs, entries = np.split(vector, self.ends[:-1])
        return CRFWeights(linear.reshape(self.linear_shape), pairs, entries)

    def potentials(self, vector: Array, rows: slice = slice(None)) -> Potentials:
        """Return the potentials of training rows."""
        linear, pairs, entries = self.unpack(vector)
        return crf_potentials(self.template, self.design.take(rows).scores(linear), pairs, entries)

    def _loss(self, vector: Array, block: RowBlock) -> Loss:
        return block.loss(self.potentials(vector, block.rows))

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """Return the objective and its gradient."""

        def loss_and_gradient(block: RowBlock) -> tuple[float, CRFWeights]:
            value, scores, pairs, entries = self._loss(vector, block)
            if pairs.ndim == 2:
                scores, pairs = np.hstack([scores, pairs]), np.empty(0)
            return value, CRFWeights(self.design.take(block.rows).gradient(scores), pairs, entries)

        value, gradient = self._penalty(vector)
        for own_value, parts in run_threaded(loss_and_gradient, self.blocks, self.n_jobs):
            value += own_value
            for total, part in zip(self.unpack(gradient), parts, strict=True):
                total += part
        return value, gradient

    def _penalty(self, vector: Array) -> tuple[float, Array]:
        gradient = self.penalty * vector
        return gradient @ vector / 2, gradient

    def preconditioner(self, Y: Array, probabilities: Array) -> Preconditioner:
        """Return an approximate inverse Hessian, from (n, L) probabilities of the labels.

        It is block diagonal, with the pairwise features centred so that they hardly interact with
        the intercepts. A constant label keeps its weights, and its edges keep theirs.
        """
        row_weights, n_labels = self.design.sample_weight, self.template.n_labels
        (first, second), total = self.template.pairs.T, row_weights.sum()
        varies = varying_labels(Y, row_weights)
        pair_varies = varies[first] & varies[second]

        def completed(rows: slice) -> Array:
            return np.where(Y[rows] >= 0, Y[rows], probabilities[rows])

        blocks = [block.rows for block in self.blocks]
        centres, means = self._centres(sum(row_weights[r] @ completed(r) for r in blocks) / total)
        variances = np.empty(Y.shape)

        def measure(rows: slice) -> tuple[Array, Array]:
            own, labels = probabilities[rows], completed(rows)
            variances[rows] = own * (1 - own) * row_weights[rows, None] * (Y[rows] >= 0)
            offsets = labels - np.broadcast_to(centres, Y.shape)[rows]
            spreads = pair_sums(variances[rows], offsets**2, self.template.pairs) / 2
            return spreads, entry_counts(self.template, labels > 0.5, row_weights[rows])

        spreads, counts = zip(*run_threaded(measure, blocks, self.n_jobs), strict=True)
        pair_curvature, seen = np.sum(spreads, axis=0) + 1 / self.pair_C, np.sum(counts, axis=0)
        entry_curvature = seen * (1 - seen / total) + 1 / self.coupling_C
        shared = self.template.weights.ndim == 1
        moves = varies if shared else np.append(varies, pair_varies)
        solve_linear = self._linear_solver(
            variances, pair_curvature[: 0 if shared else None], moves
        )

        def precondition(vector: Array) -> Array:
            gradient, result = self.unpack(vector), np.empty_like(vector)
            step = self.unpack(result)
            step.linear[:] = solve_linear(gradient.linear)
            step.entries[:] = gradient.entries / entry_curvature
            if shared:
                # Work on centred labels: otherwise every pair weight also acts as two intercepts.
                by_intercept = gradient.linear[-1]
                centred = (
                    gradient.pairs
                    - means[second] * by_intercept[first]
                    - means[first] * by_intercept[second]
                )
                step.pairs[:] = centred / pair_curvature * pair_varies
                step.linear[-1] -= np.bincount(first, means[second] * step.pairs, n_labels)
                step.linear[-1] -= np.bincount(second, means[first] * step.pairs, n_labels)
            return result

        return precondition

    def _centres(self, means: Array) -> tuple[Array, Array]:
        """Return the centres of the labels in pairwise features, and the (L,) intercepts' part."""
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
