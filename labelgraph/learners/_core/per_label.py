"""Models made of one binary classifier for each label."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.graph import LabelGraph
from labelgraph.learners._core.base import WeightedEstimator
from labelgraph.learners._core.folds import folds_for
from labelgraph.learners._core.margins import calibrated, calibration_folds, fit_and_calibrate
from labelgraph.learners._core.wrapping import ConstantClassifier, check_classifier, with_input_tags
from labelgraph.potentials import UNKNOWN
from labelgraph.potentials.conditionals import parents_of, with_label_columns
from labelgraph.solvers.calibration import Sigmoids
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.solvers.logistic.fit import fit_logistic

#: Classifiers whose margin is ``X @ coef_ + intercept_``, and whose rule is their sign.
_LINEAR = ("LogisticRegression", "LogisticRegressionCV", "LinearSVC")


class PerLabelEstimator(WeightedEstimator):
    """Fits each label's conditional on x and the true values of its parents in ``graph_``.

    Linear ones, built-in or wrapped, end up as ``coef_``, ``intercept_`` and ``label_coef_``,
    which the compiled engines work on. Wrapped classifiers are kept in ``estimators_``, and
    the calibration of each that has no probabilities in ``calibrations_``.
    """

    estimator: Any
    C: float | str
    verbose: bool
    #: Whether a classifier's margins are calibrated, or else taken as log-odds.
    _calibrates = True

    @property
    def _takes_features_as_given(self) -> bool:
        if self.__sklearn_is_fitted__():
            return not hasattr(self, "coef_")
        kind = type(self.estimator)
        linear = kind.__name__ in _LINEAR and kind.__module__.startswith("sklearn.")
        return self.estimator is not None and not linear

    def _fit_conditionals(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Array | None:
        """Fit all labels. If linear, return their parents' weights: (L, L), or (0, L) if none."""
        if self.estimator is not None:
            return self._fit_wrapped(X, Y, sample_weight)
        parents = None
        if len(self.graph_.edge_index):
            parents = np.zeros((Y.shape[1], Y.shape[1]), bool)
            parents[*self.graph_.edge_index.T] = True
        fit = fit_logistic(
            X,
            Y,
            C=self.C,
            sample_weight=sample_weight,
            parents=parents,
            n_jobs=self.n_jobs,
            folds=folds_for(self.C, X, Y, self.seed_),
        )
        self.coef_, self.intercept_, self.C_ = fit.coef.T, fit.intercept, fit.C
        return fit.label_coef

    def _fit_wrapped(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Array | None:
        check_classifier(self.estimator)
        if X.ndim != 2 and len(self.graph_.edge_index):
            raise ValueError(
                "A chain appends labels to X, so X must be a table. Vectorise the texts first, in "
                "a Pipeline that ends with the chain."
            )
        folds = calibration_folds(self.estimator, X, Y, self.seed_) if self._calibrates else None
        jobs = [
            partial(
                _fit_conditional,
                self.estimator,
                X,
                Y,
                self.graph_,
                label,
                sample_weight,
                seed,
                folds,
            )
            for label, seed in enumerate(spawn_seeds(self.seed_, Y.shape[1]))
        ]
        fitted = run_jobs(jobs, self.n_jobs, description="Fitting labels", verbose=self.verbose)
        self.estimators_, self.calibrations_ = zip(*fitted, strict=True)
        return None if self._takes_features_as_given else self._read_weights(X.shape[1])

    def _read_weights(self, n_features: int) -> Array:
        n_labels = len(self.estimators_)
        coef = np.zeros((n_features, n_labels))
        label_coef = np.zeros((n_labels if len(self.graph_.edge_index) else 0, n_labels))
        self.coef_, self.intercept_ = coef.T, np.zeros(n_labels)
        for label, fitted in enumerate(self.estimators_):
            if isinstance(fitted, ConstantClassifier):
                self.intercept_[label] = fitted.log_odds
                continue
            weights = np.ravel(
                fitted.coef_.toarray() if sparse.issparse(fitted.coef_) else fitted.coef_
            )
            coef[:, label], self.intercept_[label] = weights[:n_features], np.sum(fitted.intercept_)
            label_coef[_parents(self.graph_, label), label] = weights[n_features:]
        return label_coef

    def _linear_scores(self, X: Matrix) -> Array:
        return linear_scores(X, self.coef_.T, self.intercept_)

    @property
    def _sigmoids(self) -> Sigmoids | None:
        """The map from all labels' linear scores to log-odds; None if they are log-odds already."""
        each = getattr(self, "calibrations_", ())
        if not any(each):
            return None
        return Sigmoids(*np.hstack([[[1.0], [0.0]] if own is None else own for own in each]))

    @property
    def _classifiers(self) -> tuple[Any, ...]:
        return tuple(map(calibrated, self.estimators_, self.calibrations_))

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)


def _parents(graph: LabelGraph, label: int) -> Array:
    return parents_of(graph, label) if graph.directed else np.empty(0, np.int64)


def _fit_conditional(
    estimator: Any,
    X: Matrix,
    Y: Array,
    graph: LabelGraph,
    label: int,
    sample_weight: Array | None,
    seed: int,
    folds: Array | None,
) -> tuple[Any, Any]:
    parents = _parents(graph, label)
    inputs = with_label_columns(X, Y[:, parents], [graph.labels[parent] for parent in parents])
    rows: Any = (
        np.flatnonzero(Y[:, label] != UNKNOWN) if Y[:, label].min() == UNKNOWN else slice(None)
    )
    weights = None if sample_weight is None else sample_weight[rows]
    inputs, folds = take_rows(inputs, rows), None if folds is None else folds[rows]
    return fit_and_calibrate(estimator, inputs, Y[rows, label], weights, seed, folds)
