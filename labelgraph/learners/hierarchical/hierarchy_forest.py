"""Classifiers down a hierarchy of the labels."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags, check_scalar

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.rows import take_rows
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.margins import (
    Calibrated,
    calibrated,
    calibration_folds,
    fit_and_calibrate,
)
from labelgraph.learners._core.memory_estimate import Footprint, forest_bytes
from labelgraph.learners._core.repeated_rows import reference_without_copies
from labelgraph.learners._core.wrapping import (
    ConstantClassifier,
    check_classifier,
    with_input_tags,
)
from labelgraph.learners.hierarchical._hierarchy import (
    families,
    given_hierarchy,
    label_graph,
    learned_hierarchy,
    meta_labels,
)
from labelgraph.learners.hierarchical._node_forest import NodeForest
from labelgraph.learners.hierarchical._potentials import each_on_its_own, with_marginals
from labelgraph.potentials import Potentials
from labelgraph.potentials.conditionals import CERTAIN, classifier_log_odds
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.packed_forest import tree_features

#: One forest serves at most this many children: its trees hold a value for each in every node.
_CHILDREN_A_FOREST = 8


class Branch(NamedTuple):
    """A model of some of a node's children, given that the node is on."""

    parent: int  #: a position in the hierarchy, or -1 for the root
    children: Array
    model: Any  #: a ``NodeForest``, or the classifier of a single child


class HierarchyForest(LabelGraphEstimator):
    """Random forests down a hierarchy of the labels, after HOMER (reconstructed).

    A node is on when any label at or below it is. Each node learns which of its children are on,
    from the rows in which it is on itself. A label's probability is the product along its path,
    averaged over the hierarchies, and a label implies those above it. ``predict`` picks the labels
    above 0.5.

    Parameters
    ----------
    estimator : classifier, optional
        Replaces the forests, with one copy for each child. Where its ``predict`` goes against its
        probability, the ``"own"`` decision follows ``predict``.
    hierarchy : mapping, LabelGraph or networkx.DiGraph, optional
        As in ``Implies.from_hierarchy``. Leaves must be labels; other nodes need not be. A label
        that is left out hangs from the root. By default, hierarchies are learned by balanced
        k-means on the columns of Y.
    n_hierarchies : int, default=5
    n_children : int, default=3
        How many hierarchies are learned, and how many children their nodes have.
    n_estimators : int, default=75
        The trees at each step of a label's path, shared out among the hierarchies.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    hierarchies_ : tuple of directed LabelGraph
        Their nodes are the labels and then the groups; those with no parent hang from the root.
    branches_ : tuple of tuples of (parent, children, model)
        For each hierarchy, its fitted models from the top down.
    graph_ : LabelGraph
        An edge from each label to the nearest labels above it.

    References
    ----------
    Tsoumakas, Katakis and Vlahavas (2008), Effective and efficient multilabel classification in
    domains with large number of labels.

    Examples
    --------
    >>> from labelgraph import HierarchyForest
    >>> X, Y = [[0], [1], [2]] * 10, [["animal", "cat"], ["animal"], ["oak"]] * 10
    >>> model = HierarchyForest(hierarchy={"animal": ["cat"], "plant": ["oak"]}, n_estimators=10)
    >>> model.fit(X, Y).graph_.edges, model.predict([[0], [2]]).tolist()
    ((('animal', 'cat'),), [[1, 1, 0], [0, 0, 1]])
    """

    _block_rows = 2**10

    def __init__(
        self,
        estimator: Any = None,
        *,
        hierarchy: Any = None,
        n_hierarchies: int = 5,
        n_children: int = 3,
        n_estimators: int = 75,
        engine: str | Engine = "auto",
        decision: Decision = "own",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.hierarchy = hierarchy
        self.n_hierarchies = n_hierarchies
        self.n_children = n_children
        self.n_estimators = n_estimators
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_features_as_given(self) -> bool:
        return self._wraps_ if self.__sklearn_is_fitted__() else self.estimator is not None

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> Reference | None:
        for name, least in ("n_hierarchies", 1), ("n_children", 2), ("n_estimators", 1):
            check_scalar(getattr(self, name), name, Integral, min_val=least)
        self._wraps_ = self.estimator is not None
        if self._wraps_:
            check_classifier(self.estimator)
        trees = 0.0 if self._wraps_ else forest_bytes(Y, self.n_children, self.n_estimators)
        footprint = Footprint(cell=4 + 2 * self.n_hierarchies)
        footprint.check(self, X, Y, trees, "estimator=LogisticRegression()")
        seeds = spawn_seeds(self.seed_, self.n_hierarchies)
        self.hierarchies_ = (
            tuple(learned_hierarchy(Y, self._labels, self.n_children, seed) for seed in seeds)
            if self.hierarchy is None
            else (given_hierarchy(self.hierarchy, self._labels),)
        )
        self.graph_ = label_graph(self.hierarchies_[0], Y.shape[1])
        closed = meta_labels(self.hierarchies_[0], Y)[: Y.shape[1]].T
        self._constant_log_odds_ = constant_log_odds(closed.view(np.int8))

        self._columns_ = None if self._wraps_ else Columns.of(X).used
        inputs, width = self._inputs(X), 1 if self._wraps_ else _CHILDREN_A_FOREST
        n_trees = -(-self.n_estimators // len(self.hierarchies_))
        folds, jobs, counts = calibration_folds(self.estimator, X, Y, self.seed_), [], []
        for hierarchy, seed in zip(self.hierarchies_, seeds, strict=False):
            on = meta_labels(hierarchy, Y)
            parts = [
                (parent, some)
                for parent, children in families(hierarchy)
                for some in np.array_split(children, -(-len(children) // width))
            ]
            counts.append(len(parts))
            jobs += [
                partial(_fit_branch, self.estimator, inputs, on, *part, n_trees, own_seed, folds)
                for part, own_seed in zip(parts, spawn_seeds(seed, len(parts)), strict=True)
            ]
        fitted = iter(
            run_jobs(
                jobs,
                self.n_jobs,
                releases_gil=not self._wraps_,
                description="Fitting nodes",
                verbose=self.verbose,
            )
        )
        self.branches_ = tuple(tuple(next(fitted) for _ in range(count)) for count in counts)
        if self._wraps_:
            return None
        return reference_without_copies(self, X, Y) or self._held_out(
            partial(self._out_of_bag, inputs, Y), len(Y)
        )

    def _inputs(self, X: Matrix) -> Matrix:
        if self._columns_ is None:
            return X
        return tree_features(Columns(self._columns_, self.n_features_in_).narrowed(X))

    def _potentials(self, X: Matrix) -> Potentials:
        return with_marginals(self.graph_, self._known_marginals(X))

    def _known_marginals(self, X: Matrix) -> Array:
        return self._path_products(X, _probabilities).clip(expit(-CERTAIN), expit(CERTAIN))

    def _choices(self, X: Matrix) -> Potentials:
        products = self._path_products(X, _following_predict if self._wraps_ else _probabilities)
        return each_on_its_own(self.graph_, products)

    def _path_products(self, X: Matrix, ask: Callable[[Any, Matrix], Array]) -> Array:
        X = self._inputs(X)
        return self._along_paths(X.shape[0], lambda _, branch: ask(branch.model, X))

    def _out_of_bag(self, inputs: Matrix, Y: Array, rows: Array) -> Potentials:
        X, metas = inputs[rows], [meta_labels(each, Y) for each in self.hierarchies_]

        def out_of_bag(hierarchy: int, branch: Branch) -> Array:
            trained_on = metas[hierarchy][branch.parent]
            return branch.model.probabilities(
                X, np.where(trained_on, trained_on.cumsum() - 1, -1)[rows]
            )

        return with_marginals(self.graph_, self._along_paths(X.shape[0], out_of_bag))

    def _along_paths(self, n_rows: int, ask: Callable[[int, Branch], Array]) -> Array:
        """Multiply the (n, c) probabilities that ``ask`` gives down each hierarchy, into (n, L)."""
        n_labels = self.graph_.n_labels
        total = np.zeros((n_rows, n_labels))
        for index, hierarchy in enumerate(self.hierarchies_ if n_rows else ()):
            paths = np.ones((hierarchy.n_labels + 1, n_rows))
            for branch in self.branches_[index]:
                # A node with several parents is no likelier than its least likely path says.
                through = paths[branch.parent] * ask(index, branch).T
                paths[branch.children] = np.minimum(paths[branch.children], through)
            total += paths[:n_labels].T
        marginals = np.minimum(total / len(self.hierarchies_), 1)
        if (constant := self._constant_log_odds_ != 0).any():
            marginals[:, constant] = expit(self._constant_log_odds_[constant])
            directed = LabelGraph.from_index(n_labels, self.graph_.edge_index, directed=True)
            for parent, children in families(directed)[1:]:
                marginals[:, children] = np.minimum(marginals[:, children], marginals[:, [parent]])
        return marginals

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)


def _fit_branch(
    estimator: Any,
    X: Matrix,
    on: Array,
    parent: int,
    children: Array,
    n_trees: int,
    seed: int,
    folds: Array | None,
) -> Branch:
    rows = np.flatnonzero(on[parent])
    X, targets = take_rows(X, rows), on[np.ix_(children, rows)].T
    if estimator is None:
        model: Any = NodeForest.grow(X, targets, n_trees, seed)
    elif len(rows):
        y, folds = targets[:, 0].astype(np.int8), None if folds is None else folds[rows]
        model = calibrated(*fit_and_calibrate(estimator, X, y, None, seed, folds))
    else:
        model = ConstantClassifier(0)
    return Branch(parent, children, model)


def _probabilities(model: Any, X: Matrix) -> Array:
    if isinstance(model, NodeForest):
        return model.probabilities(X)
    if isinstance(model, ConstantClassifier):  # its node follows the parent
        return model.predict(X)[:, None]
    return expit(classifier_log_odds(model, X))[:, None]


def _following_predict(classifier: Any, X: Matrix) -> Array:
    """Return the probabilities, or the classifier's prediction where it goes against them."""
    if isinstance(classifier, Calibrated):  # the rule is that of the bare margins
        classifier = classifier.classifier
    probabilities, chosen = _probabilities(classifier, X), classifier.predict(X).reshape(-1, 1)
    return np.where((probabilities > 0.5) == chosen, probabilities, chosen)
