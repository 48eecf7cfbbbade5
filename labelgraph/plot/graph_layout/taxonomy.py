"""Showing a taxonomy as one: parents come before their children, and an edge has no weight."""

import re
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.evaluation.unwrap import final_estimator, hierarchy_of
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import descendants, top_down, without_shortcuts

#: A path this short is a code, such as 1/2/7, and is shown whole.
_SHORT = 8
_AFTER_PARENT = re.compile(r"\s*(?:[/>|;\\]|::)+\s*(\S.*)")


class Taxonomy(NamedTuple):
    """A model's taxonomy. Its nodes are the labels, and then the groups."""

    graph: LabelGraph
    edges: Array  # (E, 2), from parent to child
    frequencies: Array  # (nodes,), NaN for a group
    #: The nodes by the frequency of the commonest label at or below them; so parents come first.
    ranked: Array


def taxonomy_of(source: Any) -> Taxonomy | None:
    """Return the taxonomy of a fitted model, if it has one with an edge."""
    graph = hierarchy_of(source)
    if graph is None or not len(graph.edge_index):
        return None
    own = np.asarray(final_estimator(source).label_frequencies_, float)
    below = descendants(graph.edge_index, graph.n_labels)
    reach = (below[:, : len(own)] * own).max(axis=1).toarray().ravel()
    frequencies = np.r_[own, np.full(graph.n_labels - len(own), np.nan)]
    edges = without_shortcuts(graph.edge_index, graph.n_labels)
    return Taxonomy(graph, edges, frequencies, np.lexsort((-np.diff(below.indptr), -reach)))


def last_levels(labels: Any, edges: Array) -> list[str]:
    """Return each name without its parent's, where it is a path that starts with that."""
    names = list(map(str, labels))
    short = names.copy()
    for parent, child in edges.tolist():
        rest = names[child].removeprefix(names[parent])
        if (
            len(names[child]) > _SHORT
            and rest != names[child]
            and (found := _AFTER_PARENT.fullmatch(rest))
        ):
            short[child] = found[1]
    return short


class Outline(NamedTuple):
    """The nodes as in a table of contents. Each stands under the last of its parents."""

    order: Array  # (nodes,), from the top
    depths: Array  # (nodes,)
    homes: Array  # (nodes,), the parent under which each stands, or -1


def outline(n_nodes: int, edges: Array) -> Outline:
    """Walk down the taxonomy, taking a node only once all its parents have been taken."""
    children: list[list[int]] = [[] for _ in range(n_nodes)]
    for parent, child in sorted(edges.tolist(), reverse=True):
        children[parent].append(child)
    waiting, order = np.bincount(edges[:, 1], minlength=n_nodes), []
    depths, homes = np.zeros(n_nodes, int), np.full(n_nodes, -1)
    # Nodes with neither parent nor child come last.
    stack = sorted(
        np.flatnonzero(waiting == 0).tolist(), key=lambda top: (bool(children[top]), -top)
    )
    while stack:
        order.append(node := stack.pop())
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                depths[child], homes[child] = depths[node] + 1, node
                stack.append(child)
    return Outline(np.array(order), depths, homes)


def fanned(n_nodes: int, edges: Array) -> tuple[Array, Array]:
    """Return each node's level, which is below all its parents', and its place across."""
    order, depths, homes = outline(n_nodes, edges)
    for parent, child in top_down(edges, n_nodes).tolist():
        depths[child] = max(depths[child], depths[parent] + 1)
    is_leaf = ~np.isin(order, homes)
    first, last = np.zeros((2, n_nodes))
    first[order] = last[order] = np.cumsum(is_leaf) - is_leaf
    for node in order[homes[order] >= 0][::-1].tolist():
        last[homes[node]] = max(last[homes[node]], last[node])
    return depths, (first + last) / 2
