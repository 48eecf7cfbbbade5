"""Classifiers down a hierarchy of the labels."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags, check_scalar

from labelgraph._base.parallel.jobs import run_jobs
from labelgraph._base.seeds import spawn_seeds
from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision, Reference
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import below_ancestors
from labelgraph.inference import Engine
from labelgraph.learners._core.base import LabelGraphEstimator
from labelgraph.learners._core.margins import (
    calibration_folds,
)
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners._core.repeated_rows import reference_without_copies
from labelgraph.learners._core.taxonomy_potentials import (
    each_on_its_own,
    reachable,
    with_marginals,
)
from labelgraph.learners._core.wrapping import (
    check_classifier,
    with_input_tags,
)
from labelgraph.learners.hierarchical._branches import (
    Branch,
    branch_jobs,
    branch_probabilities,
    following_predict,
)
from labelgraph.learners.hierarchical._hierarchy import (
    learned_hierarchy,
    meta_labels,
)
from labelgraph.learners.hierarchical._node_forest import forest_bytes
from labelgraph.potentials import Potentials
from labelgraph.potentials.conditionals import CERTAIN
from labelgraph.potentials.taxonomy import given_hierarchy, label_graph
from labelgraph.solvers.constant_labels import constant_log_odds
from labelgraph.solvers.linalg.empty_columns import Columns
from labelgraph.solvers.packed_forest import tree_features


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
        As in ``Implies.from_hierarchy``. Its nodes need not be labels, and a label that is left
        out hangs from the root. By default, hierarchies are learned by balanced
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

    @property
    def hierarchy_(self) -> LabelGraph | None:
        """The taxonomy that was given, over the labels and then any groups."""
        return None if self.hierarchy is None else self.hierarchies_[0]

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
        inputs = self._inputs(X)
        self._fit_branches(inputs, Y, seeds, calibration_folds(self.estimator, X, Y, self.seed_))
        if self._wraps_:
            return None
        return reference_without_copies(self, X, Y) or self._held_out(
            partial(self._out_of_bag, inputs, Y), len(Y)
        )

    def _fit_branches(self, X: Matrix, Y: Array, seeds: list[int], folds: Array | None) -> None:
        n_trees = -(-self.n_estimators // len(self.hierarchies_))
        jobs = [
            branch_jobs(self.estimator, X, Y, hierarchy, n_trees, seed, folds)
            for hierarchy, seed in zip(self.hierarchies_, seeds, strict=False)
        ]
        fitted = iter(
            run_jobs(
                [job for own in jobs for job in own],
                self.n_jobs,
                releases_gil=not self._wraps_,
                description="Fitting nodes",
                verbose=self.verbose,
            )
        )
        self.branches_ = tuple(tuple(next(fitted) for _ in own) for own in jobs)

    def _inputs(self, X: Matrix) -> Matrix:
        if self._columns_ is None:
            return X
        return tree_features(Columns(self._columns_, self.n_features_in_).narrowed(X))

    def _potentials(self, X: Matrix) -> Potentials:
        return with_marginals(self.graph_, self._marginals(X))

    def _known_marginals(self, X: Matrix) -> Array:
        return reachable(self.graph_, self._marginals(X))

    def _marginals(self, X: Matrix) -> Array:
        return self._path_products(X, branch_probabilities).clip(expit(-CERTAIN), expit(CERTAIN))

    def _choices(self, X: Matrix) -> Potentials:
        ask = following_predict if self._wraps_ else branch_probabilities
        return each_on_its_own(self.graph_, self._path_products(X, ask))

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
            marginals = below_ancestors(self.graph_.edge_index, marginals)
        return marginals

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)
