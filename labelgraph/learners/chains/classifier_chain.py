"""Classifier chains, decoded greedily or exactly."""

from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.graph.chain_graph import chain_graph
from labelgraph.inference import Engine
from labelgraph.learners._core.memory_estimate import LINEAR
from labelgraph.learners._core.per_label import PerLabelEstimator
from labelgraph.potentials import LogisticLinks, Potentials


class ClassifierChain(PerLabelEstimator):
    """Each label is predicted from x and the labels before it, greedily.

    The conditionals define P(y | x) = Π_j P(y_j | x, parents of j), so ``predict_proba`` gives true
    marginals, and any other engine can decode the same fit.

    Parameters
    ----------
    estimator : classifier, optional
        By default, the built-in L2 logistic regression, which fits all labels together. Any other
        gets X with its parents appended; in a DataFrame they are named ``"label=<name>"``.
    order : "natural", "random", "frequency", "learned" or list, optional
        A list holds label names or column numbers; ``"frequency"`` puts common labels first, and
        ``"learned"`` puts dependent labels next to each other. By default it is the column order,
        or for a sparser ``graph`` one that keeps it narrow.
    graph : LabelGraph, networkx graph or str, default="full"
        Limits the parents of each label. An undirected graph is directed along the order.
        ``"learned"`` searches for a directed one, which respects ``order`` if that is given.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty; ``"cv"`` chooses one for each label.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar while wrapped classifiers are fitted.

    Attributes
    ----------
    order_ : ndarray of shape (L,)
        Column numbers, in the order of the chain. All outputs keep Y's own column order.
    coef_ : ndarray of shape (L, d)
    intercept_ : ndarray of shape (L,)
    label_coef_ : ndarray of shape (L, L)
        The weights, if the classifiers are linear; ``[k, j]`` is that of label k on label j.
    estimators_ : tuple of L classifiers
        In column order, if ``estimator`` was given.

    References
    ----------
    Read, Pfahringer, Holmes and Frank (2009), Classifier chains for multi-label classification.

    Examples
    --------
    >>> from labelgraph import ClassifierChain
    >>> X, Y = [[0], [1], [2], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]
    >>> ClassifierChain(order=[1, 0]).fit(X, Y).predict([[0], [3]]).tolist()
    [[0, 1], [1, 0]]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        order: Any = None,
        graph: Any = "full",
        C: float | str = 1.0,
        engine: str | Engine = "greedy",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.order = order
        self.graph = graph
        self.C = C
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> None:
        graph = "full" if self.graph is None else self.graph
        # Dense features are copied with the labels beside them, and a full graph lists its edges.
        is_full = isinstance(graph, str) and graph == "full"
        cell = LINEAR.cell + 8 * (is_full and not sparse.issparse(X))
        LINEAR._replace(cell=cell, pair=50 if is_full else 10).check(self, X, Y)
        self.graph_, self.order_ = chain_graph(
            self.order, graph, Y, self._labels, sample_weight, self.seed_
        )
        if (label_coef := self._fit_conditionals(X, Y, sample_weight)) is not None:
            self.label_coef_ = label_coef if len(label_coef) else np.zeros((Y.shape[1],) * 2)

    def _potentials(self, X: Matrix) -> Potentials:
        if not hasattr(self, "coef_"):
            return Potentials.classifiers(self.graph_, X, self._classifiers)
        scores, weights = self._linear_scores(X), self.label_coef_
        if (sigmoids := self._sigmoids) is None:
            conditionals = LogisticLinks(self.graph_, scores, weights)
        else:
            thresholds = np.asarray(sigmoids.intercept)
            conditionals = LogisticLinks(
                self.graph_, sigmoids(scores), weights * sigmoids.slope, thresholds
            )
        return Potentials.from_links(conditionals, X.shape[0])


class ProbabilisticClassifierChain(ClassifierChain):
    """A classifier chain that predicts the most probable whole set.

    The fit and the parameters are those of ``ClassifierChain``. The published method enumerates
    all 2**L sets; branch and bound finds the same set, usually after a few nodes per label. A
    row that exhausts the search's budget gets the best set found, and an ``ApproximationWarning``.

    References
    ----------
    Dembczyński, Cheng and Hüllermeier (2010), Bayes optimal multilabel classification via
    probabilistic classifier chains.

    Examples
    --------
    >>> from labelgraph import ProbabilisticClassifierChain, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> posterior = ProbabilisticClassifierChain().fit(X, Y).posterior(X[:1])
    >>> posterior.map().tolist() == Y[:1].tolist(), posterior.is_exact("map")
    (True, True)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        order: Any = None,
        graph: Any = "full",
        C: float | str = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "map",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            order=order,
            graph=graph,
            C=C,
            engine=engine,
            decision=decision,
            constraints=constraints,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
