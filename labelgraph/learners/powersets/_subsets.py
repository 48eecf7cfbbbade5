"""Choosing the subsets of labels that RAkEL fits."""

from math import comb
from typing import Any

import numpy as np

from labelgraph._base.limits import check_limit
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph, resolve_graph
from labelgraph.graph.edges import check_edge_count
from labelgraph.graph.label_graph import Scopes
from labelgraph.labels.names import Names
from labelgraph.labels.pair_statistics import cooccurrence

MAX_SUBSETS = 10_000


def random_subsets(n_labels: int, k: int, n_subsets: int | None, seed: int) -> Scopes:
    """Return distinct subsets of k labels that cover all labels about equally often."""
    wanted = min(2 * n_labels if n_subsets is None else n_subsets, comb(n_labels, k))
    if wanted * k < n_labels:
        raise ValueError(
            f"n_subsets={n_subsets} subsets of k={k} labels cannot cover {n_labels} labels; "
            f"that takes {-(-n_labels // k)}."
        )
    check_count(wanted)
    check_edge_count(wanted * comb(k, 2), "a smaller k")
    rng = np.random.default_rng(seed)
    subsets: dict[tuple[int, ...], None] = {}
    while len(subsets) < wanted:
        # Deal out a shuffled deck; the last hand is made up from the first.
        hands = np.resize(rng.permutation(n_labels), (-(-n_labels // k), k))
        subsets.update(dict.fromkeys(map(tuple, np.sort(hands).tolist())))
    return tuple(subsets)[:wanted]


def random_partition(n_labels: int, k: int, seed: int) -> Scopes:
    """Return disjoint subsets of k labels, and one of the labels left over."""
    order = np.random.default_rng(seed).permutation(n_labels).tolist()
    return tuple(sorted(tuple(sorted(order[at : at + k])) for at in range(0, n_labels, k)))


def graph_subsets(
    graph: Any, Y: Array, labels: Names, weights: Array | None, k: int, disjoint: bool
) -> Scopes:
    """Return the subsets that an estimator's ``graph=`` asks for. A label in none stands alone."""
    if isinstance(graph, str) and graph == "sparse" and not disjoint:
        subsets = _learned_cliques(Y, weights, k)
    else:
        resolved = resolve_graph(graph, Y, labels, weights)
        subsets = _partition(resolved, Y, weights, k) if disjoint else resolved.clique_index
    alone = set(range(len(labels))).difference(*subsets)
    return subsets + tuple((label,) for label in sorted(alone))


def check_count(n_subsets: int) -> None:
    """Refuse more subsets than a model can hold."""
    instead = "a smaller n_subsets, a sparser graph, disjoint=True, or BinaryRelevance"
    check_limit("RAkEL", n_subsets, "subsets", MAX_SUBSETS, instead)


def _learned_cliques(Y: Array, weights: Array | None, k: int) -> Scopes:
    """Return the maximal cliques of a learned chordal graph; none has more than k labels."""
    if k == 1:
        return ()
    import networkx

    chordal = LabelGraph.bounded_treewidth(Y, k - 1, weights).to_networkx()
    return tuple(sorted(tuple(sorted(clique)) for clique in networkx.find_cliques(chordal)))


def _partition(graph: LabelGraph, Y: Array, weights: Array | None, k: int) -> Scopes:
    """Merge groups along the edges, the most informative first, while they stay within k."""
    information = cooccurrence(Y, weights).mutual_information[*graph.edge_index.T]
    groups: list[tuple[int, ...]] = [(label,) for label in range(graph.n_labels)]
    for a, b in graph.edge_index[np.argsort(-information, kind="stable")].tolist():
        if groups[a] != groups[b] and len(merged := groups[a] + groups[b]) <= k:
            for label in merged:
                groups[label] = tuple(sorted(merged))
    return tuple(dict.fromkeys(groups))
