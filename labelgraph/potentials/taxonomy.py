"""A taxonomy that the user gives, lined up with the labels.

It is a directed ``LabelGraph`` from parents to children. Its first L nodes are the labels, in
column order; any others are groups.
"""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from labelgraph._base.suggestions import nearest
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.graph.ancestry import descendants, without_shortcuts
from labelgraph.labels.names import Names, listing
from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.constraints import Implies

#: A label that is not in the taxonomy is taken for a misspelling of a node this much like it.
ALIKE = 0.8
#: So many of the labels that it leaves out are compared with its other nodes.
MAX_COMPARED = 200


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
    _check_spelling([label for label in labels if label not in named], nodes[len(labels) :])
    if edges and len(nodes) == len(labels) + len(named):
        raise ValueError(
            f"The hierarchy names none of the labels. It has {listing(list(named))}, and the "
            f"labels are {listing(labels)}."
        )
    kept = descendants(whole.edge_index, len(nodes))[:, : len(labels)].sum(axis=1) > 0
    places, inside = np.cumsum(kept) - 1, kept[whole.edge_index[:, 1]]
    names = [node for node, is_kept in zip(nodes, kept, strict=True) if is_kept]
    return LabelGraph.from_index(names, places[whole.edge_index[inside]], directed=True)


def _check_spelling(left_out: list[Hashable], unused: Names) -> None:
    """Refuse a label that seems to be in the taxonomy under another spelling."""
    by_number: dict[tuple[str, ...], dict[str, Hashable]] = {}
    for node in unused:
        by_number.setdefault(_numbers(node), {})[_letters(node)] = node
    for label in left_out[:MAX_COMPARED]:
        rivals = by_number.get(_numbers(label), {})  # another number means another thing
        for near in nearest(_letters(label), rivals, ALIKE):
            raise ValueError(
                f"The hierarchy has {rivals[str(near)]!r}, which is not a label. Did you mean "
                f"{label!r}? If they differ, put {label!r} in the hierarchy too."
            )


def _numbers(name: Hashable) -> tuple[str, ...]:
    return tuple(digits.lstrip("0") for digits in re.findall(r"\d+", str(name)))


def _letters(name: Hashable) -> str:
    return re.sub(r"[\W\d_]", "", str(name))


def label_graph(hierarchy: LabelGraph, n_labels: int) -> LabelGraph:
    """Join each label to the nearest labels above it, as (ancestor, label)."""
    below = descendants(hierarchy.edge_index, hierarchy.n_labels)[:n_labels, :n_labels]
    pairs = np.column_stack(below.T.tocsr().nonzero()[::-1]).astype(np.int64)
    edges = without_shortcuts(pairs[pairs[:, 0] != pairs[:, 1]], n_labels)
    return LabelGraph.from_index(hierarchy.labels[:n_labels], edges)


def with_ancestors(graph: LabelGraph, Y: Array) -> Array:
    """Turn on the ancestors of each label that is on; an unknown label below one off is off."""
    below = descendants(graph.edge_index, graph.n_labels)
    is_on = (Y == 1) @ below.T > 0
    if not (is_unknown := (Y == UNKNOWN) & ~is_on).any():
        return is_on.astype(np.int8)
    is_unknown &= ((Y == 0) & ~is_on) @ below == 0
    return np.where(is_unknown, UNKNOWN, is_on).astype(np.int8)
