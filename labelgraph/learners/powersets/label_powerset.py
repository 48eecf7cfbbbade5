"""One class for each label set."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.inference import Engine
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.powersets._base import CliqueEstimator
from labelgraph.potentials import Listed, Potentials


class LabelPowerset(CliqueEstimator):
    """One multi-class classifier, whose classes are the label sets seen in training.

    The graph is a single clique, and any other set has probability 0, except that a label with one
    class in training may take its other value, whatever the rest do. The limits are 8,192 sets,
    2**27 training rows × sets, and for the built-in learner 2**24 features × sets.

    Parameters
    ----------
    estimator : classifier, optional
        By default, the built-in L2 multinomial logistic regression. A classifier that has no
        ``predict_proba`` is calibrated on held-out rows. The ``"own"`` decision follows
        the classifier's own ``predict``.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    label_sets_ : ndarray of shape (S, L)
        The classes.
    coef_ : ndarray of shape (S, d)
    intercept_ : ndarray of shape (S,)
    C_ : ndarray of shape (1,)
        The built-in learner's weights, and the C that it used.
    estimators_ : tuple of one classifier
        If ``estimator`` was given.

    References
    ----------
    Tsoumakas and Katakis (2007), Multi-label classification: an overview.

    Examples
    --------
    >>> from labelgraph import LabelPowerset
    >>> X, Y = [[0], [1], [2], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> model = LabelPowerset().fit(X, Y)
    >>> model.label_sets_.tolist(), model.predict([[0], [3]]).tolist()
    ([[0, 1], [1, 0]], [[0, 1], [1, 0]])
    """

    _alternative = "RAkEL, which fits small subsets of the labels, or BinaryRelevance"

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
        Footprint(cell=4, pair=32).check(self, X, Y)  # the graph lists every pair
        self._fit_cliques(X, Y, sample_weight, [range(Y.shape[1])])

    def _from_scores(self, scores: list[Array]) -> Potentials:
        unary = np.broadcast_to(self._constant_log_odds_, (len(scores[0]), self.graph_.n_labels))
        factors = tuple(
            Listed(scope, scores[0], sets) for _, scope, sets in self._varying_cliques()
        )
        return Potentials(self.graph_, unary, terms=factors)
