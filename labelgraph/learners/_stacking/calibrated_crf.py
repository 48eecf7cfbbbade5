"""A CRF on scores, fitted in two steps: each label alone, and then all together."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.learners._stacking.base_learner import trust_equally
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.on_scores import (
    FEW_ROWS,
    Combination,
    ScoreDesign,
    ScoreObjective,
    centred_on,
)
from labelgraph.solvers.crf.template import blank_potentials, crf_potentials
from labelgraph.solvers.crf.trainer import CRFFit, CRFTrainer
from labelgraph.solvers.lbfgs import descend

#: How many features ``_with_context`` adds.
N_CONTEXT = 4
#: A fit that only prepares another ends with about this share of the loss left to gain.
ROUGH = 5e-3


class ScoreField(NamedTuple):
    """From (K, n, L) scores to potentials."""

    #: The calibrated log-odds of each label on its own.
    alone: Combination
    #: The unary potentials beside the couplings; ``None`` if there are none.
    together: Combination | None
    #: The pair weights and the factors, on one blank row.
    couplings: Potentials

    def unary(self, features: Array) -> Array:
        """Return the (n, L) unary potentials."""
        log_odds = self.alone(features)
        if self.together is None:
            return log_odds
        probabilities = expit(log_odds)
        unary = self.together(_with_context(features, probabilities))
        return centred_on(self.potentials(unary), probabilities).unary

    def potentials(self, unary: Array) -> Potentials:
        """Return the potentials that have these unary scores."""
        couplings = self.couplings
        return crf_potentials(couplings, unary, couplings.weights, couplings.entry_values()[0])


class Calibration(NamedTuple):
    """Each label's log-odds on its own, as fitted."""

    combination: Combination
    fit: CRFFit
    probabilities: Array  #: (n, L), of the training rows


def fit_calibration(
    features: Array, trainer: CRFTrainer, prior: Array, shrinkage: float
) -> Calibration:
    """Fit independent labels to (K, n, L) held-out scores, given (K,) weights to start from."""
    Y, design = trainer.Y, ScoreDesign(features, trainer.Y, trainer.row_weights)
    shape = blank_potentials(LabelGraph.independent(Y.shape[1]))
    loss = loss_of_rows(shape, Y, trainer.row_weights)
    problem = ScoreObjective(design, shape, loss, prior, shrinkage, trainer.coupling_C)
    linear = np.vstack([np.tile(problem.prior[:, None], Y.shape[1]) / 2, design.base_rates(Y)])
    for tol in 1e-2, trainer.tol:  # the curvature is worth measuring again near the optimum
        precondition = problem.preconditioner(Y, expit(design.scores(linear)))
        vector, n_iter = descend(problem, linear.ravel(), precondition, trainer.max_iter, tol)
        linear = problem.unpack(vector).linear
    fit = CRFFit(problem.unpack(vector), "likelihood", n_iter)
    return Calibration(Combination.of(design, linear), fit, expit(design.scores(linear)))


class FieldFitter:
    """Calibrates (K, n, L) held-out scores, and then fits CRFs of any shape to them."""

    def __init__(self, features: Array, trainer: CRFTrainer, shrinkage: float) -> None:
        self.features, self.trainer, self.shrinkage = features, trainer, shrinkage
        self.prior = trust_equally(len(features))
        self.alone, self.first, self.probabilities = fit_calibration(
            features, trainer, self.prior, shrinkage
        )

    @cached_property
    def design(self) -> ScoreDesign:
        """The scores, and what the other labels' scores say."""
        features = _with_context(self.features, self.probabilities)
        if features.shape[1] < FEW_ROWS:  # too few to tell a bend from noise
            features[-2:] = 0.0
        return ScoreDesign(features, self.trainer.Y, self.trainer.row_weights)

    def objective(self, pair_C: Array | None = None) -> Callable[..., ScoreObjective]:
        """Return what builds the objective from a shape and a loss."""
        prior = np.append(self.prior, np.zeros(N_CONTEXT))
        settings = prior, self.shrinkage, self.trainer.coupling_C, self.probabilities
        return lambda shape, loss, n_jobs: ScoreObjective(
            self.design, shape, loss, *settings, n_jobs, pair_C
        )

    def fit(
        self,
        shape: Potentials,
        pair_C: Array | None = None,
        start: CRFFit | None = None,
        is_rough: bool = False,
    ) -> CRFFit:
        """Fit a shape, from the calibration or from an earlier fit, with or without the edges."""
        if not (len(shape.pairs) or shape.terms):
            return self.first
        weights = (start or self.first).weights
        linear = weights.linear
        if weights is self.first.weights:
            linear = np.insert(linear, [-1] * N_CONTEXT, 0.0, axis=0)
        trainer = replace(self.trainer, tol=ROUGH) if is_rough else self.trainer
        return trainer.fit(self.objective(pair_C), shape, linear, self.probabilities, weights)

    def potentials(self, shape: Potentials, fit: CRFFit) -> Potentials:
        """Return the training rows' potentials under a fit."""
        if not (len(shape.pairs) or shape.terms):
            return replace(shape, unary=self.alone(self.features))
        linear, pairs, entries = fit.weights
        plain = crf_potentials(shape, self.design.scores(linear), pairs, entries)
        return centred_on(plain, self.probabilities)

    def field(self, shape: Potentials, fit: CRFFit) -> ScoreField:
        """Return the fitted CRF."""
        if not (len(shape.pairs) or shape.terms):
            return ScoreField(self.alone, None, shape)
        linear, pairs, entries = fit.weights
        couplings = crf_potentials(shape, shape.unary, pairs.copy(), entries.copy())
        return ScoreField(self.alone, Combination.of(self.design, linear), couplings)


def _with_context(features: Array, probabilities: Array) -> Array:
    """Add, for each label, the total and the largest of the other labels' probabilities.

    Two functions of its own probability follow, with which its calibration can bend.
    """
    extended = np.empty((len(features) + N_CONTEXT, *probabilities.shape), features.dtype)
    extended[: len(features)] = features
    total, largest, spread, skew = extended[len(features) :]
    np.subtract(probabilities.sum(axis=1, keepdims=True), probabilities, out=total)
    first = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    largest[:] = probabilities
    largest[first] = 0.0
    second = largest.max(axis=1)
    largest[:] = probabilities[first][:, None]
    largest[first] = second
    np.multiply(4 * probabilities, 1 - probabilities, out=spread)
    np.multiply(spread, probabilities - 0.5, out=skew)
    np.sqrt(4 * spread, out=spread)
    return extended
