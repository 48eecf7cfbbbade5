"""Checks and orderings on (E, 2) arrays of label positions."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array
from labelgraph.labels.names import Names


def check_edge_count(n_edges: int, instead: str) -> None:
    """Refuse to list more edges than fit in memory while they are checked and sorted."""
    check_memory(f"A graph of {n_edges:,} edges", 64 * n_edges, instead)


def pairs_within(scopes: Iterable[Sequence[int]]) -> Array:
    """Return the (E, 2) pairs inside each scope, scope by scope."""
    pairs = [np.empty((0, 2), np.int64)]
    for size, alike in groupby(scopes, len):
        ends = np.column_stack(np.triu_indices(size, 1))
        pairs.append(np.array(list(alike), np.int64)[:, ends].reshape(-1, 2))
    return np.concatenate(pairs)


def edge_codes(edges: Array, n_labels: int, directed: bool) -> Array:
    """Return one integer per edge, equal for edges that are the same."""
    first, second = edges.T
    if not directed:
        first, second = np.minimum(first, second), np.maximum(first, second)
    return first * n_labels + second


def checked_edges(edge_index: Array, names: Names, directed: bool) -> Array:
    """Return a copy without repeats, refusing anything that is not an edge between two labels."""
    edges = np.asarray(edge_index)
    if edges.size == 0:
        return np.empty((0, 2), dtype=np.int64)
    if edges.shape[1:] != (2,) or edges.dtype.kind not in "iu":
        raise ValueError(
            f"edge_index must hold integers in shape (E, 2), not {edges.dtype} in {edges.shape}."
        )
    if edges.min() < 0 or edges.max() >= len(names):
        stray = edges.min() if edges.min() < 0 else edges.max()
        raise ValueError(f"edge_index has position {stray}, but there are {len(names)} labels.")
    if (loops := edges[:, 0] == edges[:, 1]).any():
        raise ValueError(f"Label {names[edges[loops.argmax(), 0]]!r} has a self-loop.")
    edges = edges.astype(np.int64)
    codes = edge_codes(edges, len(names), directed)
    if (codes[1:] > codes[:-1]).all():
        return edges
    return edges[np.sort(np.unique(codes, return_index=True)[1])]


def grouped(keys: Array, values: Array, n_labels: int) -> list[Array]:
    """Return, for each label, the values whose key it is, in their given order."""
    ends = np.bincount(keys, minlength=n_labels).cumsum()
    return np.split(values[np.argsort(keys, kind="stable")], ends[:-1])


def parents_first(edges: Array, names: Names) -> Array:
    """Return the topological order that always takes the lowest column it can."""
    parent, child = edges.T
    if (parent < child).all():
        return np.arange(len(names), dtype=np.int64)
    children = grouped(parent, child, len(names))
    waiting = np.bincount(child, minlength=len(names))
    ready, order = np.flatnonzero(waiting == 0).tolist(), []
    while ready:
        order.append(heapq.heappop(ready))
        below = children[order[-1]]
        waiting[below] -= 1
        for label in below[waiting[below] == 0].tolist():
            heapq.heappush(ready, label)
    if len(order) < len(names):
        cycle = " -> ".join(repr(names[label]) for label in _cycle(edges[waiting[parent] > 0]))
        raise ValueError(f"A directed label graph cannot have a cycle: {cycle}.")
    return np.array(order, dtype=np.int64)


def _cycle(edges: Array) -> list[int]:
    """Return a closed walk, given edges in which every parent is also a child."""
    parent_of = {child: parent for parent, child in edges.tolist()}
    path = [min(parent_of)]
    while path[-1] not in path[:-1]:
        path.append(parent_of[path[-1]])
    return path[path.index(path[-1]) :][::-1]
