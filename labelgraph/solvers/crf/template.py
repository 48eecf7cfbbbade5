"""The structure of a CRF, as a template: one row of zero potentials on all of its factors."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from labelgraph._base.limits import check_limit
from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph, resolve_graph
from labelgraph.potentials import UNKNOWN, Potentials, Table

MAX_CLIQUE = 14


def undirected_graph(
    graph: Any, Y: Array, probabilities: Array, labels: tuple[Any, ...], weights: Array | None
) -> LabelGraph:
    """Return the graph that ``graph=`` asks for; an unknown label counts as its likelier value."""
    resolved = resolve_graph(graph, np.where(Y == UNKNOWN, probabilities > 0.5, Y), labels, weights)
    return LabelGraph.from_index(labels, resolved.edge_index) if resolved.directed else resolved


def blank_potentials(graph: LabelGraph, conditional: bool = False, n_sizes: int = 0) -> Potentials:
    """Return one row of zeros on a graph's pairs and larger cliques, and on the set's size."""
    cliques = [scope for scope in graph.clique_index if len(scope) > 2]
    largest = max(map(len, cliques), default=0)
    job = f"A clique that needs a table of 2^{largest} weights"
    check_limit(job, largest, "labels", MAX_CLIQUE, "its pairs as edges instead")
    unary, weights = np.zeros((1, graph.n_labels)), np.zeros((1, len(graph.edge_index)))
    tables = tuple(Table(np.array(scope), np.zeros(2 ** len(scope))) for scope in cliques)
    blank = Potentials(
        graph, unary, graph.edge_index, weights if conditional else weights[0], tables
    )
    return blank.with_size_scores(np.zeros(n_sizes)) if n_sizes else blank


def crf_potentials(template: Potentials, scores: Array, pairs: Array, entries: Array) -> Potentials:
    """Fill a template with values. ``scores`` is (n, L), or (n, L + E) with pairwise ones."""
    n_labels = template.n_labels
    ends = accumulate((factor.values.shape[-1] for factor in template.terms), initial=0)
    values = (entries[start:stop] for start, stop in pairwise(ends))
    return replace(
        template,
        unary=scores[:, :n_labels],
        weights=pairs if scores.shape[1] == n_labels else scores[:, n_labels:],
        terms=tuple(
            replace(factor, values=own) for factor, own in zip(template.terms, values, strict=False)
        ),
    )
