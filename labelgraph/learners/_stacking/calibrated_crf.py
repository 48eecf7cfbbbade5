"""A CRF on scores, fitted in two steps: each label alone, and then all together."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.learners._stacking.base_learner import trust_equally
from labelgraph.potentials import Potentials
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.on_scores import Combination, ScoreDesign, ScoreObjective, centred_on
from labelgraph.solvers.crf.template import blank_potentials, crf_potentials
from labelgraph.solvers.crf.trainer import CRFFit, CRFTrainer
from labelgraph.solvers.lbfgs import descend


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


def fit_calibrated_crf(
    features: Array,
    trainer: CRFTrainer,
    choose_shape: Callable[[Array], Potentials],
    shrinkage: float,
) -> tuple[ScoreField, CRFFit]:
    """Fit to (K, n, L) held-out scores. ``choose_shape`` gets the labels' own probabilities."""
    Y, prior = trainer.Y, trust_equally(len(features))
    alone, first, probabilities = fit_calibration(features, trainer, prior, shrinkage)
    shape = choose_shape(probabilities)
    if not (len(shape.pairs) or shape.terms):
        return ScoreField(alone, None, shape), first
    design = ScoreDesign(_with_context(features, probabilities), Y, trainer.row_weights)
    build = partial(
        ScoreObjective,
        design,
        prior=np.append(prior, [0.0, 0.0]),
        shrinkage=shrinkage,
        coupling_C=trainer.coupling_C,
        probabilities=probabilities,
    )
    start = np.insert(first.weights.linear, [-1, -1], 0.0, axis=0)
    fit = trainer.fit(build, shape, start, probabilities)
    couplings = crf_potentials(
        shape, shape.unary, fit.weights.pairs.copy(), fit.weights.entries.copy()
    )
    return ScoreField(alone, Combination.of(design, fit.weights.linear), couplings), fit


def _with_context(features: Array, probabilities: Array) -> Array:
    """Add, for each label, the total and the largest of the other labels' probabilities."""
    padded = np.hstack([np.zeros((len(probabilities), 1)), probabilities])
    second, first = np.partition(padded, -2, axis=1)[:, -2:].T[..., None]
    context = (
        probabilities.sum(axis=1, keepdims=True) - probabilities,
        np.where(probabilities == first, second, first),
    )
    return np.concatenate([features, context], dtype=features.dtype)
