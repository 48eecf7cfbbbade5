"""Classification with heterogeneous features: binary relevance stacked on itself."""

from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Tags

from labelgraph._base.fast_math import sigmoids
from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.inference import Engine
from labelgraph.learners._core.base import WeightedEstimator
from labelgraph.learners._core.folds import MIN_ROWS, N_CALIBRATION_FOLDS
from labelgraph.learners._core.margins import calibrate_together, calibration_folds
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners._core.wrapping import is_linear_classifier, with_input_tags
from labelgraph.learners.independent._two_stage import StackedEstimator
from labelgraph.learners.independent._uncalibrated import UncalibratedRelevance
from labelgraph.learners.independent.binary_relevance import BinaryRelevance
from labelgraph.potentials import Potentials
from labelgraph.potentials.conditionals import with_label_columns
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.splits.inner import inner_folds


class CHF(StackedEstimator, WeightedEstimator):
    """Fit binary relevance, append its L probabilities to x, and fit it again.

    Parameters
    ----------
    estimator : classifier, optional
        For both stages; by default, the built-in L2 logistic regression. In a DataFrame the
        appended columns are named ``"label=<name>"``.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty; ``"cv"`` chooses one for each label of each stage.
    cv : "auto", int, splitter, list of (train, test) or None, default="auto"
        The folds of the first stage's probabilities, on which the second is trained; a number means
        stratified folds that keep related rows together. With None they are in-sample, as
        published. ``"auto"`` is None for a linear classifier, and 4 for any other, which
        would trust in-sample probabilities too much.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar while wrapped classifiers are fitted.

    Attributes
    ----------
    first_stage_, second_stage_ : BinaryRelevance
        Both are fitted on all rows.

    References
    ----------
    Godbole and Sarawagi (2004), Discriminative methods for multi-labeled classification.

    Examples
    --------
    >>> from labelgraph import CHF
    >>> X, Y = [[0], [1], [2], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> model = CHF().fit(X, Y)
    >>> model.predict([[0], [3]]).tolist(), model.second_stage_.coef_.shape
    ([[0, 1], [1, 0]], (2, 3))
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        C: float | str = 1.0,
        cv: Any = "auto",
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.cv = cv
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_features_as_given(self) -> bool:
        stage = getattr(self, "first_stage_", None) or BinaryRelevance(self.estimator)
        return stage._takes_features_as_given

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        if X.ndim != 2:
            raise ValueError(
                "CHF appends probabilities to X, so X must be a table. Vectorise the texts first, "
                "in a Pipeline that ends with CHF."
            )
        Footprint(cell=60, weight=16, pair=8).check(self, X, Y)
        self.first_stage_ = self._new_stage(UncalibratedRelevance).fit(X, Y, sample_weight)
        if (cv := self._chosen_cv(len(Y))) is None:
            self._fit_in_sample(X, Y, sample_weight)
            if (folds := calibration_folds(self.estimator, X, Y, self.seed_)) is not None:
                self._calibrate(X, Y, sample_weight, folds)
            return None
        inputs = self._appended(X, self._out_of_fold(X, Y, sample_weight, self._folds(cv, X, Y)))
        self._fit_second_stage(inputs, Y, sample_weight)
        return self._held_out_on(inputs, sample_weight)

    def _chosen_cv(self, n_rows: int) -> Any:
        if not (isinstance(self.cv, str) and self.cv == "auto"):
            return self.cv
        is_linear = all(map(is_linear_classifier, getattr(self.first_stage_, "estimators_", ())))
        return None if is_linear or n_rows < MIN_ROWS else N_CALIBRATION_FOLDS

    def _fit_in_sample(self, X: Matrix, Y: Array, weights: Array | None) -> None:
        self._fit_second_stage(self._second_inputs(X), Y, weights, UncalibratedRelevance)

    def _calibrate(self, X: Matrix, Y: Array, weights: Array | None, folds: Array) -> None:
        """Calibrate the second stage's margins on rows that neither stage of a copy saw."""

        def margins_of(kept: Array, held: Array) -> Array:
            twin, seen = copy(self), (take_rows(X, kept), Y[kept])
            own_weights = None if weights is None else weights[kept]
            twin.first_stage_ = self._new_stage(UncalibratedRelevance).fit(*seen, own_weights)
            twin._fit_in_sample(*seen, own_weights)
            return twin._potentials(take_rows(X, held)).unary

        self.second_stage_.calibrations_ = calibrate_together(margins_of, Y, weights, folds)

    def _folds(self, cv: Any, X: Matrix, Y: Array) -> list[tuple[Array, Array]]:
        from sklearn.model_selection import PredefinedSplit, check_cv

        if isinstance(cv, Integral):
            if not 2 <= int(cv) <= len(Y):
                raise ValueError(f"cv={cv} must be from 2 to the number of rows, {len(Y)}.")
            cv = PredefinedSplit(inner_folds(X, Y, int(cv), self.seed_))
        folds = list(check_cv(cv).split(X, Y))
        if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), range(len(Y))):
            raise ValueError("cv must hold out every row exactly once.")
        return folds

    def _out_of_fold(
        self, X: Matrix, Y: Array, weights: Array | None, folds: list[tuple[Array, Array]]
    ) -> Array:
        log_odds = np.empty(Y.shape)
        for train, test in folds:
            fold_weights = None if weights is None else weights[train]
            stage = self._new_stage(UncalibratedRelevance)
            stage.fit(take_rows(X, train), Y[train], fold_weights)
            log_odds[test] = stage.potentials(take_rows(X, test)).unary
        return log_odds

    def _potentials(self, X: Matrix) -> Potentials:
        second = self.second_stage_
        if not self._is_logistic:
            return super()._potentials(X)
        # A linear stage needs no copy of X with the probabilities beside it.
        probabilities = sigmoids(self.first_stage_._potentials(X).unary)
        n_features = X.shape[1]
        scores = linear_scores(X, second.coef_.T[:n_features], second.intercept_)
        return Potentials(self.graph_, scores + probabilities @ second.coef_.T[n_features:])

    def _second_inputs(self, X: Matrix) -> Matrix:
        return self._appended(X, self.first_stage_._potentials(X).unary)

    def _appended(self, X: Matrix, log_odds: Array) -> Matrix:
        return with_label_columns(X, sigmoids(log_odds), self._labels)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)
