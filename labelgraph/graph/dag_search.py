"""Learning a directed graph of labels with pgmpy's hill climbing."""

import warnings
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.utils import check_scalar

from labelgraph._base.types import Array, Matrix
from labelgraph.graph.label_graph import LabelGraph
from labelgraph.graph.label_order import learned_order
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.labels.names import Labels
from labelgraph.labels.pair_statistics import cooccurrence, row_weights

#: Each score counts a table whose size doubles with the number of parents.
MAX_PARENTS = 16
#: Every step of pgmpy's search visits all pairs of its labels, so more are searched in groups.
_MAX_TOGETHER = 16
_GROUP_SIZE = 4
#: The price of an edge against the order. It decides directions that the data leaves open.
_BACKWARD = 1e-6


def learned_dag(
    Y: Matrix,
    sample_weight: Array | None = None,
    labels: Labels | None = None,
    *,
    order: Array | None = None,
    max_parents: int = 4,
    n_candidates: int = 8,
) -> LabelGraph:
    """Learn a directed acyclic graph by hill climbing on BIC. The result is deterministic.

    Up to 16 labels are searched together. More are taken four at a time along ``learned_order``:
    edges inside a group may point either way, and edges between groups point forward.

    Parameters
    ----------
    Y : label matrix of shape (n, L), in any form that ``fit`` takes
    sample_weight : array of shape (n,), optional
        BIC takes the sum of the weights as the number of rows.
    labels : list of names, optional
    order : array of shape (L,), optional
        Column positions. If given, every parent comes before its child in it.
    max_parents : int, default=4
    n_candidates : int, default=8
        A label's parents are sought among this many: those with most mutual information.

    References
    ----------
    Friedman, Nachman and Pe'er (1999), Learning Bayesian network structure from massive datasets:
    the "sparse candidate" algorithm.

    Examples
    --------
    >>> rows = [["rain", "wet"], ["hose", "wet"], ["hose", "rain", "wet"], []]
    >>> learned_dag(rows * 50).edges
    (('hose', 'wet'), ('rain', 'wet'))
    """
    check_scalar(max_parents, "max_parents", Integral, min_val=0, max_val=MAX_PARENTS)
    check_scalar(n_candidates, "n_candidates", Integral, min_val=1)
    matrix, names = as_label_matrix(Y, labels=labels)
    statistics, n_labels = cooccurrence(matrix, sample_weight, names), matrix.shape[1]
    path = learned_order(matrix, sample_weight) if order is None else np.asarray(order)
    if sorted(path) != list(range(n_labels)):
        raise ValueError(f"order must hold each of the {n_labels} column positions once.")

    # From here on, a label is its place on the path.
    places = np.arange(n_labels)
    groups = places // (n_labels if n_labels <= _MAX_TOGETHER else _GROUP_SIZE)
    tiers = groups if order is None else places
    information = statistics.mutual_information[np.ix_(path, path)] * (tiers[:, None] <= tiers)
    candidates = _candidate_edges(information, n_candidates)
    score = _TableBIC(matrix[:, path], row_weights(sample_weight, len(matrix)))
    group_of = groups[candidates[:, 1]]
    edges = [
        edge
        for group in np.unique(group_of)
        for edge in _climb(candidates[group_of == group], score, max_parents)
    ]
    positions = np.unique(path[np.array(edges, np.int64).reshape(-1, 2)], axis=0)
    return LabelGraph.from_index(statistics.labels, positions, directed=True)


def _candidate_edges(information: Array, n_candidates: int) -> Array:
    """Return (E, 2) edges into each label from those with the largest values in its column."""
    information = information.round(10) * ~np.eye(len(information), dtype=bool)
    parents = np.argsort(-information, axis=0, kind="stable")[:n_candidates]
    rank, child = np.nonzero(np.take_along_axis(information, parents, axis=0))
    return np.column_stack([parents[rank, child], child])


class _TableBIC:
    """The BIC of one label's table given its parents. Unlike pgmpy's own, it takes row weights."""

    def __init__(self, Y: Array, weights: Array) -> None:
        self.columns, self.weights = np.ascontiguousarray(Y.T), weights
        self.parameter_cost = np.log(max(weights.sum(), 2.0)) / 2

    def __call__(self, label: int, parents: tuple[int, ...]) -> float:
        entries = 2 ** np.arange(len(parents) + 1) @ self.columns[[label, *sorted(parents)]]
        table = np.bincount(entries, self.weights, 2 << len(parents)).reshape(-1, 2)
        likelihood = entr(table.sum(axis=1)).sum() - entr(table).sum()
        n_backward = sum(parent > label for parent in parents)
        return likelihood - self.parameter_cost * len(table) - _BACKWARD * n_backward


def _climb(candidates: Array, score: _TableBIC, max_parents: int) -> list[tuple[int, int]]:
    """Return the edges that pgmpy picks from (E, 2) candidates."""
    import pandas as pd

    search_class, knowledge_class, score_class = _pgmpy_classes()
    # The score holds the data, and pgmpy needs only the labels. As integers they hash alike in
    # every process, which fixes the order in which it meets tied moves.
    blank = pd.DataFrame(0, index=[0, 1], columns=np.unique(candidates).tolist())
    search = search_class(
        score_class(score),
        tabu_length=0,
        max_indegree=max_parents,
        expert_knowledge=knowledge_class(search_space=set(map(tuple, candidates.tolist()))),
        return_type="dag",
        show_progress=False,
    )
    return list(search.fit(blank).causal_graph_.edges())


@cache
def _pgmpy_classes() -> tuple[Any, Any, Any]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
        from pgmpy.structure_score import BaseStructureScore

    class GivenScore(BaseStructureScore):
        def __init__(self, score: _TableBIC) -> None:
            self.local_score = cache(score)

    return HillClimbSearch, ExpertKnowledge, GivenScore
