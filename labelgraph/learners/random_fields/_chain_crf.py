"""A linear-chain CRF on sequences that are made from a network's logits."""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.inference import ForwardBackward
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.objective import CRFObjective, CRFWeights
from labelgraph.solvers.lbfgs import descend
from labelgraph.solvers.linalg.design import Design, diagonal_preconditioner
from labelgraph.solvers.linalg.preconditioner import Preconditioner
from labelgraph.solvers.linalg.products import linear_scores

SEQUENCE_INPUTS = ("logit", "logit+projection", "projection")


def shared_vectors(logits: Array, X: Matrix, sequence_input: str) -> Matrix:
    """Return the (n, k) vectors v for which position j of a row's sequence is z_j·v.

    v is [1] for the logit, x/‖z‖ for the projection, and [x/‖z‖, 1] for both.
    """
    ones = np.ones((len(logits), 1))
    if sequence_input == "logit":
        return ones
    norms = np.linalg.norm(logits, axis=1).clip(min=1e-12)
    projected = sparse.diags_array(1 / norms) @ X
    if sequence_input == "projection":
        return projected
    return sparse.hstack([projected, ones], "csr") if sparse.issparse(X) else np.c_[projected, ones]


def state_scores(logits: Array, vectors: Matrix, coef: Array, intercept: Array) -> Array:
    """Return the (n, L) scores z_j·v·w_j + b_j, for (k, L) weights."""
    return logits * linear_scores(vectors, coef, np.zeros(len(intercept))) + intercept


class Sequences(Design):
    """The design of a chain whose position j sees z_j·v. The products are never formed."""

    def __init__(self, logits: Array, X: Matrix, sequence_input: str) -> None:
        # Design's own set-up would work out a Gram matrix, which is of no use here.
        self.X, self.sample_weight = shared_vectors(logits, X, sequence_input), np.ones(len(logits))
        self.logits, self.has_logit = logits, sequence_input != "projection"

    def take(self, rows: slice) -> Self:
        block = super().take(rows)
        block.logits = self.logits[rows]
        return block

    def scores(self, weights: Array) -> Array:
        return state_scores(self.logits, self.X, weights[:-1], weights[-1])

    def gradient(self, residuals: Array) -> Array:
        gradient = super().gradient(residuals * self.logits)
        gradient[-1] = self.sample_weight @ residuals
        return gradient

    def suited_preconditioner(self, curvatures: Array, C: Array) -> Preconditioner:
        curvature = curvatures.mean(axis=0)
        # Rows count by how unsure the network is of them: the others hardly bend the loss.
        doubts = expit(self.logits) * expit(-self.logits) + 1e-3
        curvatures, totals = doubts * (curvature / doubts.mean(axis=0)), curvature * len(doubts)
        means = np.ascontiguousarray((self.gradient(curvatures)[:-1] / totals).T)
        squares = self._gram_diagonals(curvatures * self.logits**2, 0 * means)
        spreads = np.maximum(squares - totals[:, None] * means**2, 0)
        return diagonal_preconditioner(means, totals, spreads, np.broadcast_to(C, len(totals)))


class ChainProblem(CRFObjective):
    """-Σ log P(y | sequence) + (the squares of all state and transition weights)/C.

    That is CRFsuite's objective with c2 = 1/C, except that each position has a free intercept.
    The intercepts take over three of the four degrees of freedom of a 2 × 2 transition table. What
    is left is one coupling θ = T00 - T01 - T10 + T11, and the least table with it costs θ²/(4C).

    Parameters
    ----------
    sequences : Sequences
    Y : ndarray of shape (n, L)
        No column is constant.
    order : ndarray of shape (L,)
        The columns along the chain.
    C : float
    tied : bool
        Whether all adjacent pairs share one table.
    """

    def __init__(self, sequences: Sequences, Y: Array, order: Array, C: float, tied: bool) -> None:
        self.sequences, self.Y, self.order, self.C, self.tied = sequences, Y, order, C, tied
        graph = LabelGraph.from_index(len(order), np.c_[order[:-1], order[1:]])
        blank = Potentials.pairwise(graph, np.zeros((1, len(order))), np.zeros(len(order) - 1))
        loss_of = loss_of_rows(blank, Y, np.ones(len(Y)), ForwardBackward())
        # A tied coupling is stored once for each pair, and must be paid for only once.
        copies = max(len(order) - 1, 1) if tied else 1
        super().__init__(sequences, blank, loss_of, np.full(len(order), C), 2 * C * copies)

    def value(self, weights: CRFWeights) -> float:
        """Return the objective."""
        return self(np.append(weights.linear, weights.pairs))[0]

    def solve(self, max_iter: int, tol: float) -> tuple[CRFWeights, int]:
        """Return the best weights, by L-BFGS and forward-backward, and the iterations."""
        start = np.zeros(len(self.penalty))
        linear = self.unpack(start).linear
        if self.sequences.has_logit:  # begin with the network's own answer
            linear[-2] = 1.0
        else:
            linear[-1] = logit(self.Y.mean(axis=0))
        precondition = self.preconditioner(self.Y, expit(self.sequences.scores(linear)))
        vector, n_iter = descend(
            self, start, lambda step: self._tie(precondition(self._tie(step))), max_iter, tol
        )
        return self.unpack(vector), n_iter

    def _tie(self, step: Array) -> Array:
        """Return the nearest step that keeps tied couplings equal."""
        if self.tied and len(self.order) > 1:
            step = step.copy()
            pairs = self.unpack(step).pairs
            pairs[:] = pairs.mean()
        return step
