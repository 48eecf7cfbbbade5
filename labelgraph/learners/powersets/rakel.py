"""Label powersets on small subsets of the labels."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.decisions import Decision
from labelgraph.graph import LabelGraph
from labelgraph.inference import Engine
from labelgraph.labels.sets import all_sets
from labelgraph.learners._core.memory_estimate import Footprint
from labelgraph.learners.powersets._base import CliqueEstimator
from labelgraph.learners.powersets._subsets import (
    check_count,
    graph_subsets,
    random_partition,
    random_subsets,
)
from labelgraph.potentials import Listed, Potentials, Table, Term
from labelgraph.potentials.conditionals import CERTAIN

#: Where subsets form cycles: the least log-odds of the best assignment against an unseen one.
UNSEEN_PENALTY = 5.0
#: A subset's table also holds its unseen assignments if it has at most this many labels, ...
SMALL_SUBSET = 4
#: ... or if all tables together then have at most this many entries.
MAX_DENSE_ENTRIES = 8192


class RAkEL(CliqueEstimator):
    """Random k-labelsets: a label powerset on each of many small subsets of the labels.

    The published rule, ``decision="vote"``, turns a label on when more than half of its subsets
    pick it. Every other rule and query uses the joint distribution of the subsets' tables, which
    are weighted so that each label's evidence counts once however many subsets it is in.

    Parameters
    ----------
    estimator : classifier, optional
        As in ``LabelPowerset``.
    k : int, default=3
        The size of a subset; at most L is used.
    n_subsets : int, optional
        How many overlapping random subsets; by default 2L. No more are drawn than exist.
    disjoint : bool, default=False
        Partition the labels instead.
    graph : LabelGraph, networkx graph or str, optional
        Take the subsets from a graph and not at random: they are its ``cliques``, whatever their
        size. ``"tree"`` gives the edges of the Chow-Liu tree, and ``"sparse"`` the cliques, of up
        to k labels, of a learned chordal graph. With ``disjoint``, labels are grouped along the
        graph's edges, up to k at a time.
    C : float or "cv", default=1.0
        The built-in learner's inverse penalty; ``"cv"`` chooses one for each subset.
    engine, decision, constraints, n_jobs, random_state
        See ``LabelGraphEstimator``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    graph_ : LabelGraph
        Its ``cliques`` are the m subsets.
    clique_sets_ : tuple of m arrays of shape (S, k)
        Each subset's classes: the assignments seen in training.
    clique_weights_ : ndarray of shape (m,)
        The weight of each subset's table in the joint distribution.
    coef_ : ndarray of shape (classes, d)
    intercept_ : ndarray of shape (classes,)
    C_ : ndarray of shape (m,)
        The built-in learner's weights, subset after subset, and the C that it used for each.
    estimators_ : tuple of m classifiers
        If ``estimator`` was given.

    References
    ----------
    Tsoumakas, Katakis and Vlahavas (2011), Random k-labelsets for multilabel classification.

    Examples
    --------
    >>> from labelgraph import RAkEL, load_segments
    >>> X, Y = load_segments(return_X_y=True)
    >>> model = RAkEL().fit(X[::2], Y[::2])
    >>> len(model.graph_.cliques), model.predict(X[1:2], decision="map").shape
    (14, (1, 7))
    """

    _alternative = "smaller or fewer subsets, fewer features, or BinaryRelevance"

    def __init__(
        self,
        estimator: Any = None,
        *,
        k: int = 3,
        n_subsets: int | None = None,
        disjoint: bool = False,
        graph: Any = None,
        C: float | str = 1.0,
        engine: str | Engine = "auto",
        decision: Decision = "vote",
        constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.k = k
        self.n_subsets = n_subsets
        self.disjoint = disjoint
        self.graph = graph
        self.C = C
        self.engine = engine
        self.decision = decision
        self.constraints = constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Matrix, Y: Array, sample_weight: Array | None) -> None:
        n_labels = Y.shape[1]
        k = min(int(check_scalar(self.k, "k", Integral, min_val=1)), n_labels)
        check_scalar(self.disjoint, "disjoint", (bool, np.bool_))
        if self.n_subsets is not None:
            check_scalar(self.n_subsets, "n_subsets", Integral, min_val=1)
            if self.disjoint or self.graph is not None:
                raise ValueError(
                    f"n_subsets={self.n_subsets} counts overlapping random subsets; leave it out "
                    "with disjoint=True or a graph."
                )
        if self.graph is not None:
            scopes = graph_subsets(self.graph, Y, self._labels, sample_weight, k, self.disjoint)
        elif self.disjoint:
            scopes = random_partition(n_labels, k, self.seed_)
        else:
            scopes = random_subsets(n_labels, k, self.n_subsets, self.seed_)
        check_count(len(scopes))
        classes = 2 * len(scopes) * len(Y)
        Footprint(cell=4).check(self, X, Y, classes, "a smaller n_subsets")
        self._fit_cliques(X, Y, sample_weight, scopes)
        self.clique_weights_ = _spanning_shares(self.graph_)

    @property
    def _largest_dense(self) -> int:
        """The most labels in a subset whose table has an entry for every assignment."""
        sizes = [sets.shape[1] for sets in self.clique_sets_]
        return max(sizes) if sum(2**size for size in sizes) <= MAX_DENSE_ENTRIES else SMALL_SUBSET

    @property
    def _n_entries(self) -> int:
        largest = self._largest_dense
        shapes = (sets.shape for sets in self.clique_sets_)
        return sum(2**size if size <= largest else n_sets for n_sets, size in shapes)

    def _from_scores(self, scores: list[Array]) -> Potentials:
        """P(y) ∝ Π_j mean_c P_c(y_j) · Π_c (P_c(y_c) / Π_j P_c(y_j))**weight_c."""
        largest, constant = self._largest_dense, self._constant_log_odds_
        unary, on_total, off_total = np.zeros((3, self.graph_.n_labels, len(scores[0])))
        factors: list[Term] = []
        for place, scope, sets in self._varying_cliques():
            weight = self.clique_weights_[place]
            log_probs, on, off = _normalise(scores[place].T, sets)
            on_total[scope] += on
            off_total[scope] += off
            unary[scope] -= weight * np.log(on / off)
            if len(scope) > largest:
                factors.append(Listed(scope, weight * log_probs.T, sets))
            else:
                penalty = CERTAIN if weight == 1 else UNSEEN_PENALTY
                table = _with_unseen(log_probs, sets, on, off, penalty)
                factors.append(Table(scope, weight * table.T))
        on_total[constant != 0] = off_total[constant != 0] = 1.0
        unary += np.log(on_total / off_total) + constant[:, None]
        return Potentials(self.graph_, unary.T.copy(), terms=tuple(factors))


def _normalise(scores: Array, sets: Array) -> tuple[Array, Array, Array]:
    """Make (S, n) scores log-probabilities, and add (k, n) marginals of labels on and off."""
    scores -= scores.max(axis=0)
    powers = np.exp(scores)
    total = powers.sum(axis=0)
    scores -= np.log(total)
    probabilities = np.vstack([sets.T, 1 - sets.T], dtype=np.float64) @ powers
    probabilities /= total
    np.maximum(probabilities, np.exp(-CERTAIN), out=probabilities)
    return scores, probabilities[: sets.shape[1]], probabilities[sets.shape[1] :]


def _with_unseen(log_probs: Array, sets: Array, on: Array, off: Array, penalty: float) -> Array:
    """Return all (2**k, n) entries. Unseen ones are unlikely, and ranked by the marginals."""
    every = all_sets(sets.shape[1])
    if len(sets) == len(every):
        return log_probs
    table = every @ np.log(on) + (1 - every) @ np.log(off) + (log_probs.max(axis=0) - penalty)
    table[sets @ (1 << np.arange(sets.shape[1])[::-1])] = log_probs
    return table


def _spanning_shares(graph: LabelGraph) -> Array:
    """Return, for each clique, the share of its component's cliques that a spanning tree needs.

    It is 1 where the cliques form no cycle, and the joint distribution is then the exact one.
    """
    edges, n_labels = graph.edge_index, graph.n_labels
    adjacency = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (n_labels, n_labels))
    component_of = connected_components(adjacency, directed=False)[1]
    components = component_of[[scope[0] for scope in graph.clique_index]]
    joins = np.bincount(components, [len(scope) - 1 for scope in graph.clique_index])
    needed = np.bincount(component_of) - 1
    return np.divide(needed, joins, out=np.ones(len(joins)), where=joins > 0)[components]
