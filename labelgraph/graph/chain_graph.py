"""The directed graph of a chain, from its ``order=`` and ``graph=``."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph, resolve_graph
from labelgraph.graph.dag_search import learned_dag
from labelgraph.graph.label_order import learned_order

ORDERS = ("natural", "random", "frequency", "learned")
GRAPHS = ("full", "chain", "independent", "tree", "sparse", "learned")


def chain_graph(
    order: Any, graph: Any, Y: Array, labels: tuple[Any, ...], weights: Array | None, seed: int
) -> tuple[LabelGraph, Array]:
    """Return the conditionals' directed graph, and an order of the columns that respects it."""
    name = graph if isinstance(graph, str) else None
    if name not in (None, *GRAPHS):
        raise ValueError(
            f"graph must be a LabelGraph, a networkx graph or one of {GRAPHS}; got {graph!r}."
        )
    if name == "learned":
        blank = LabelGraph.independent(labels)
        fixed = None if order is None else _order(order, blank, Y, weights, seed)
        dag = learned_dag(Y, weights, labels, order=fixed)
        return dag, dag.topological_order if fixed is None else fixed
    skeleton = resolve_graph(graph, Y, labels, weights)
    if skeleton.directed and order is None:
        return skeleton, skeleton.topological_order
    if order is None and name not in ("full", "chain"):
        positions = _most_connected_first(skeleton)
    else:
        positions = _order(order, skeleton, Y, weights, seed)
    edges, rank = skeleton.edge_index, np.argsort(positions)
    if name == "chain":
        edges = positions[edges]
    backward = rank[edges[:, 0]] > rank[edges[:, 1]]
    if skeleton.directed and backward.any():
        parent, child = skeleton.edges[backward.argmax()]
        raise ValueError(f"order puts {child!r} before its parent {parent!r} in graph.")
    edges = np.where(backward[:, None], edges[:, ::-1], edges)
    return LabelGraph.from_index(labels, edges, directed=True), positions


def is_directed(graph: Any) -> bool:
    """Whether ``graph=`` is a LabelGraph or a networkx graph whose edges have directions."""
    if isinstance(graph, LabelGraph):
        return graph.directed
    return hasattr(graph, "is_directed") and graph.is_directed()


def _order(order: Any, graph: LabelGraph, Y: Array, weights: Array | None, seed: int) -> Array:
    if order is None or isinstance(order, str):
        if order not in (None, *ORDERS):
            raise ValueError(f"order must be a list of labels or one of {ORDERS}; got {order!r}.")
        if order == "random":
            return np.random.default_rng(seed).permutation(graph.n_labels)
        if order == "frequency":
            return np.argsort(-np.average(Y, axis=0, weights=weights), kind="stable")
        if order == "learned":
            return learned_order(Y, weights)
        return np.arange(graph.n_labels)
    listed = list(order)
    by_position = set(listed) != set(graph.labels) and set(listed) <= set(range(graph.n_labels))
    positions = np.array(listed, np.int64) if by_position else graph.indices(listed)
    if sorted(positions) != list(range(graph.n_labels)):
        raise ValueError(f"order must list each of the {graph.n_labels} labels once; got {listed}.")
    return positions


def _most_connected_first(graph: LabelGraph) -> Array:
    """Order by maximum cardinality search, so that directing a chordal graph does not widen it."""
    adjacent = np.zeros((graph.n_labels, graph.n_labels), bool)
    adjacent[*graph.edge_index.T] = adjacent[*graph.edge_index.T[::-1]] = True
    n_placed_neighbours, order = np.zeros(graph.n_labels), []
    for _ in range(graph.n_labels):
        order.append(n_placed_neighbours.argmax())
        n_placed_neighbours += adjacent[order[-1]]
        n_placed_neighbours[order[-1]] = -np.inf
    return np.array(order)
