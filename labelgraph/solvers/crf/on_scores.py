"""A CRF whose unary potentials combine other models' scores for each label."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array
from labelgraph.potentials import Potentials
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.crf.likelihoods import Loss, LossOfRows
from labelgraph.solvers.crf.objective import CRFObjective, RowBlock, varying_labels
from labelgraph.solvers.lbfgs import Preconditioner
from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.pair_sums import pair_sums

#: The precision of the shared weights' Gaussian prior.
SHARED_PENALTY = 5.0
# A held-out score lacks its own row's label, so it leans the other way by about 1/n. On few rows,
# or with no signal, a free fit would learn to read the label from that. Two things prevent it:
#: below about this many rows the prior takes over, ...
FEW_ROWS = 100
#: ... and a score that hardly varies is not blown up: least spreads of log-odds and probabilities.
LEAST_SPREADS = 1.0, 0.1


class ScoreDesign(Design):
    """Label j sees only its own K scores, standardised. Weights are (K + 1, L), intercepts last.

    ``features`` is (K, n, L): log-odds and probabilities by turns. A constant label sees nothing.
    """

    def __init__(self, features: Array, Y: Array, row_weights: Array) -> None:
        self.sample_weight, self.varies = row_weights, varying_labels(Y, row_weights)
        shares = row_weights / row_weights.sum()
        self.centre = np.array([shares @ feature for feature in features])
        self.features = np.empty(features.shape, np.float32 if features.size > 2**24 else float)
        self.spread = np.empty((len(features), 1))
        for index, feature in enumerate(features):
            centred = (feature - self.centre[index]) * self.varies
            self.spread[index] = max(
                np.sqrt((shares @ centred**2).mean()), LEAST_SPREADS[index % 2]
            )
            self.features[index] = centred / self.spread[index]
        self.X = self.features[:, :, 0].T
        few_rows = FEW_ROWS / np.count_nonzero(row_weights)
        self.prior_pull = SHARED_PENALTY + Y.shape[1] * few_rows**2

    def take(self, rows: slice) -> Self:
        block = super().take(rows)
        block.features = self.features[:, rows]
        return block

    def scores(self, weights: Array) -> Array:
        return np.einsum("knl,kl->nl", self.features, weights[:-1]) + weights[-1]

    def gradient(self, residuals: Array) -> Array:
        return np.vstack([np.einsum("knl,nl->kl", self.features, residuals), residuals.sum(axis=0)])

    def base_rates(self, Y: Array) -> Array:
        """Return the (L,) log-odds of each label in the known rows."""
        on, off = (self.sample_weight @ (value == Y) for value in (1, 0))
        constant = constant_log_odds(Y, self.sample_weight)
        return np.where(self.varies, logit((on + 0.5) / (on + off + 1)), constant)

    def hessians(self, curvatures: Array) -> Array:
        """Return each label's (L, K + 1, K + 1) Hessian, for (n, L) curvatures of the loss."""
        rows = [self.gradient(curvatures * feature) for feature in (*self.features, 1.0)]
        return np.array(rows).transpose(2, 0, 1)


class Combination(NamedTuple):
    """Turns (K, n, L) scores into (n, L) unary potentials."""

    weights: Array  # (K, L)
    intercept: Array  # (L,)

    @classmethod
    def of(cls, design: ScoreDesign, linear: Array) -> Self:
        """Return the combination of raw scores that equals weights on standardised ones."""
        weights = linear[:-1] * design.varies / design.spread
        return cls(weights, linear[-1] - (weights * design.centre).sum(axis=0))

    def __call__(self, features: Array) -> Array:
        return np.einsum("knl,kl->nl", features, self.weights) + self.intercept


def centred_on(potentials: Potentials, probabilities: Array) -> Potentials:
    """Turn each θ·y_j·y_k into θ·(y_j - p_j)·(y_k - p_k), up to a constant."""
    unary, pairs = np.array(potentials.unary, float, order="C"), plain(potentials.pairs, np.int64)
    _subtract_expected(pairs, plain(potentials.weights), plain(probabilities), unary)
    return replace(potentials, unary=unary)


@lean
def _subtract_expected(pairs: Array, weights: Array, probabilities: Array, unary: Array) -> None:
    for row in range(len(unary)):
        for edge in range(len(pairs)):
            one, other = pairs[edge, 0], pairs[edge, 1]
            unary[row, one] -= weights[edge] * probabilities[row, other]
            unary[row, other] -= weights[edge] * probabilities[row, one]


class ScoreObjective(CRFObjective):
    """A CRF in which each label's weights w_j are shrunk towards weights w that all labels share.

        loss + (shrinkage·Σ_j |w_j - w|² + prior_pull·|w - prior|² + |θ, φ|²/coupling_C) / 2

    So a rare label borrows its calibration from the others. The shared weights are not stored:
    their best value is a weighted mean of the labels' weights and of ``prior`` (K,).

    A score is already a marginal: it includes what the other labels' scores imply. So a pairwise
    weight acts on each label's residual from its ``probabilities`` (n, L), not on the label itself.
    ``pair_C`` (E,) gives each pairwise weight a prior variance of its own.
    """

    design: ScoreDesign

    def __init__(
        self,
        design: ScoreDesign,
        template: Potentials,
        loss_of: LossOfRows,
        prior: Array,
        shrinkage: float,
        coupling_C: float,
        probabilities: Array | None = None,
        n_jobs: int | None = None,
        pair_C: Array | None = None,
    ) -> None:
        self.probabilities = probabilities
        super().__init__(
            design, template, loss_of, np.full(template.n_labels, np.inf), coupling_C, n_jobs
        )
        if pair_C is not None:
            self.pair_C, self.unpack(self.penalty).pairs[:] = pair_C, 1 / pair_C
        self.prior, self.shrinkage = prior * design.spread[:, 0], shrinkage
        self.prior_pull = design.prior_pull

    def potentials(self, vector: Array, rows: slice = slice(None)) -> Potentials:
        plain = super().potentials(vector, rows)
        return plain if self.probabilities is None else centred_on(plain, self.probabilities[rows])

    def _loss(self, vector: Array, block: RowBlock) -> Loss:
        loss = super()._loss(vector, block)
        if self.probabilities is None:
            return loss
        shifts = pair_sums(self.probabilities[block.rows], loss.unary, self.template.pairs)
        return loss._replace(pairwise=loss.pairwise - shifts)

    def _centres(self, means: Array) -> tuple[Array, Array]:
        centres = np.zeros(1) if self.probabilities is None else self.probabilities
        return centres, np.zeros(len(means))

    def _penalty(self, vector: Array) -> tuple[float, Array]:
        value, gradient = super()._penalty(vector)
        slopes = self.unpack(vector).linear[:-1]
        pulled = self.shrinkage * slopes.sum(axis=1) + self.prior_pull * self.prior
        shared = pulled / (self.shrinkage * slopes.shape[1] + self.prior_pull)
        deviations = slopes - shared[:, None]
        self.unpack(gradient).linear[:-1] = self.shrinkage * deviations
        squares = self.shrinkage * np.sum(deviations**2)
        squares += self.prior_pull * np.sum((shared - self.prior) ** 2)
        return value + squares / 2, gradient

    def _linear_solver(
        self, variances: Array, pair_curvature: Array, moves: Array
    ) -> Preconditioner:
        """Invert the independent model's Hessian, eliminating the shared weights."""
        n_slopes, pull = len(self.prior), self.shrinkage
        ridge = np.diag(np.append(np.full(n_slopes, pull), 1e-3))
        inverses = np.linalg.inv(self.design.hessians(variances) + ridge)
        inverses[~moves, -1, -1] = 0.0
        own = inverses[:, :-1, :-1].sum(axis=0)
        shared = np.linalg.inv(
            (pull * len(moves) + self.prior_pull) * np.eye(n_slopes) - pull**2 * own
        )

        def solve(gradient: Array) -> Array:
            alone = np.einsum("lij,jl->il", inverses, gradient)
            together = pull**2 * shared @ alone[:-1].sum(axis=1)
            return alone + (inverses[:, :, :-1] @ together).T

        return solve
