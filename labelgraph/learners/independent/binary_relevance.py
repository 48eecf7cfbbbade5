"""One classifier for each label."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.learners._core.memory_estimate import LINEAR
from labelgraph.learners._core.per_label import PerLabelEstimator
from labelgraph.potentials import Potentials
from labelgraph.potentials.conditionals import classifier_log_odds


class BinaryRelevance(PerLabelEstimator):
    """Independent labels: one binary classifier each, on a graph with no edges.

    NaN in Y leaves that row out for that label.

    Parameters
    ----------
    estimator : classifier, optional
        By default, the built-in L2 logistic regression, which solves all labels together. A
        classifier that has no ``predict_proba`` is calibrated on held-out rows. The ``"own"``
        decision follows the classifier's own ``predict``, and so any threshold that it has.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty; ``"cv"`` chooses one for each label.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar while wrapped classifiers are fitted.

    Attributes
    ----------
    coef_ : ndarray of shape (L, d)
    intercept_ : ndarray of shape (L,)
        The weights, if the classifiers are linear.
    estimators_ : tuple of L classifiers
        If ``estimator`` was given.

    References
    ----------
    Zhang, Li, Liu and Geng (2018), Binary relevance for multi-label learning: an overview.

    Examples
    --------
    >>> from labelgraph import BinaryRelevance
    >>> X, Y = [[0], [1], [2], [3]], [["low"], ["low"], ["high"], ["high"]]
    >>> model = BinaryRelevance().fit(X, Y)
    >>> model.label_names_.tolist(), model.predict([[0], [3]]).tolist()
    (['high', 'low'], [[0, 1], [1, 0]])
    """

    _learns_from_partial_labels = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        C: float | str = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> None:
        LINEAR.check(self, X, Y)
        self.graph_ = LabelGraph.independent(self._labels)
        self._fit_conditionals(X, Y, sample_weight)

    def _potentials(self, X: Matrix) -> Potentials:
        if hasattr(self, "coef_"):
            scores, sigmoids = self._linear_scores(X), self._sigmoids
            return Potentials(self.graph_, scores if sigmoids is None else sigmoids(scores))
        return Potentials(self.graph_, self._ask_each(X, classifier_log_odds))

    def _choices(self, X: Matrix) -> Array | None:
        return None if self._is_logistic else self._own_predictions(X)

    @property
    def _is_logistic(self) -> bool:
        """Whether the linear scores are the log-odds, so that the likelier class is picked."""
        return hasattr(self, "coef_") and not any(getattr(self, "calibrations_", ()))

    def _own_predictions(self, X: Matrix) -> Array:
        if hasattr(self, "coef_"):
            return self._linear_scores(X) > 0
        return self._ask_each(X, lambda fitted, X: fitted.predict(X)) > 0

    def _ask_each(self, X: Matrix, ask: Any) -> Array:
        if not X.shape[0]:
            return np.empty((0, len(self.estimators_)))
        return np.column_stack([ask(fitted, X) for fitted in self._classifiers])
