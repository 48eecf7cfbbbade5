"""Splitting potentials into groups of labels that do not interact."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.potentials.factors import Count, Term
from labelgraph.potentials.potentials import NO_PAIRS, Potentials


def component_of_each_label(n_labels: int, edges: Array, scopes: list[Array]) -> Array:
    """Return (L,) component numbers, for labels joined by (E, 2) edges and by scopes."""
    paths = [np.column_stack([scope[:-1], scope[1:]]) for scope in scopes]
    ends = np.concatenate([NO_PAIRS, edges, *paths]).T
    adjacency = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (n_labels, n_labels))
    return connected_components(adjacency, directed=False)[1]


def components(potentials: Potentials) -> list[Array]:
    """Return the positions of the labels in each connected component."""
    edges = potentials.graph.edge_index if potentials.links else potentials.pairs
    scopes = [factor.scope for factor in potentials.terms]
    numbers = component_of_each_label(potentials.n_labels, edges, scopes)
    return [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]


def select_labels(potentials: Potentials, labels: Array) -> Potentials:
    """Return the potentials of whole components, given their labels' ascending positions."""
    moved = np.full(potentials.n_labels, -1)
    moved[labels] = np.arange(len(labels))
    edges, pairs = moved[potentials.graph.edge_index], moved[potentials.pairs]
    names = [potentials.graph.labels[label] for label in labels]
    graph = LabelGraph.from_index(names, edges[(edges >= 0).all(axis=1)], potentials.graph.directed)
    return Potentials(
        graph,
        potentials.unary[:, labels],
        pairs[pairs[:, 0] >= 0],
        potentials.weights[..., pairs[:, 0] >= 0],
        tuple(
            _renumbered(factor, moved) for factor in potentials.terms if moved[factor.scope[0]] >= 0
        ),
        potentials.links and potentials.links.select(labels, graph),
        None if potentials.clamps is None else potentials.clamps[:, labels],
    )


def _renumbered(factor: Term, moved: Array) -> Term:
    if isinstance(factor, Count):
        parts = tuple(replace(part, scope=moved[part.scope]) for part in factor.parts)
        return replace(factor, scope=moved[factor.scope], parts=parts)
    return replace(factor, scope=moved[factor.scope])
