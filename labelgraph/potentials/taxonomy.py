"""A taxonomy that the user gives, lined up with the labels.

It is a directed ``LabelGraph`` from parents to children. Its first L nodes are the labels, in
column order; any others are groups.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from labelgraph._base.suggestions import misspellings
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import descendants, with_ancestors, without_shortcuts
from labelgraph.labels.names import Names, listing
from labelgraph.potentials.constraints import Implies


def given_hierarchy(hierarchy: Any, labels: Names) -> LabelGraph:
    """Read any form that ``Implies.from_hierarchy`` takes, dropping branches without a label."""
    if not (hasattr(hierarchy, "items") or hasattr(hierarchy, "edges")):
        raise TypeError(
            f"hierarchy must be a mapping from parents to children, a directed graph or None; "
            f"got {hierarchy!r}."
        )
    edges = [(rule.labels or ())[::-1] for rule in Implies.from_hierarchy(hierarchy)]
    named = dict.fromkeys([*(parent for parent, _ in edges), *(child for _, child in edges)])
    nodes = tuple(dict.fromkeys([*labels, *named]))
    whole = LabelGraph.from_edges(nodes, edges, directed=True)
    placed = {*named, *_nodes(hierarchy)}
    for label, node in misspellings([n for n in labels if n not in placed], nodes[len(labels) :]):
        raise ValueError(
            f"The hierarchy has {node!r}, which is not a label. Did you mean {label!r}? If they "
            f"differ, put {label!r} in the hierarchy too."
        )
    if edges and len(nodes) == len(labels) + len(named):
        raise ValueError(
            f"The hierarchy names none of the labels. It has {listing(list(named))}, and the "
            f"labels are {listing(labels)}."
        )
    kept = descendants(whole.edge_index, len(nodes))[:, : len(labels)].sum(axis=1) > 0
    places, inside = np.cumsum(kept) - 1, kept[whole.edge_index[:, 1]]
    names = [node for node, is_kept in zip(nodes, kept, strict=True) if is_kept]
    return LabelGraph.from_index(names, places[whole.edge_index[inside]], directed=True)


def _nodes(hierarchy: Any) -> Iterator[Any]:
    """Return names among which are all that have no edge."""
    if isinstance(hierarchy, LabelGraph):
        return iter(hierarchy.labels)
    return iter(hierarchy if isinstance(hierarchy, Mapping) else hierarchy.nodes)


def label_graph(hierarchy: LabelGraph, n_labels: int) -> LabelGraph:
    """Join each label to the nearest labels above it, as (ancestor, label)."""
    below = descendants(hierarchy.edge_index, hierarchy.n_labels)[:n_labels, :n_labels]
    pairs = np.column_stack(below.T.tocsr().nonzero()[::-1]).astype(np.int64)
    edges = without_shortcuts(pairs[pairs[:, 0] != pairs[:, 1]], n_labels)
    return LabelGraph.from_index(hierarchy.labels[:n_labels], edges)


def label_edges(hierarchy: Any, labels: Names) -> Array:
    """Return the (E, 2) edges of ``label_graph``, for a hierarchy as the user gives it."""
    return label_graph(given_hierarchy(hierarchy, labels), len(labels)).edge_index


def implied_labels(hierarchy: Any, labels: Names, Y: Array) -> Array:
    """Return (n, L) labels of 0, 1 and ``UNKNOWN`` with their ancestors, if there are any."""
    return Y if hierarchy is None else with_ancestors(label_edges(hierarchy, labels), Y)
