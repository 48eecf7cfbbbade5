"""The nodes and edges of the interactive graph."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph.ancestry import descendants
from labelgraph.plot.graph_layout.communities import communities
from labelgraph.plot.graph_layout.contents import contents
from labelgraph.plot.graph_layout.static import Layout, arrange
from labelgraph.plot.graph_layout.stress import SPACING, spread
from labelgraph.plot.graph_layout.subgraph import Excerpt
from labelgraph.plot.graph_layout.taxonomy import Taxonomy, fanned, last_levels, taxonomy_of
from labelgraph.plot.report.sections.pairs import Pairs
from labelgraph.plot.report.study import Study
from labelgraph.plot.text import counted, short_names, shortened
from labelgraph.potentials.conditionals import CERTAIN

#: The page holds this many of the strongest edges, and each label's own strongest besides ...
MAX_EDGES, MAX_NEIGHBOURS = 2000, 15
#: ... among this many labels, whose layout takes the square of their number.
MAX_NODES = 600
#: Up to this many labels are laid out as in ``plot.graph``.
_FEW = 16
#: Up to this many labels are all drawn. Among more, one without an edge would be only clutter.
_ALL_DRAWN = 30


def network(study: Study, pairs: Pairs) -> dict[str, Any]:
    """Return the model's graph, or the data's Chow-Liu forest for a model that has none."""
    if taxonomy := taxonomy_of(study.estimator):
        return _of_taxonomy(study, taxonomy)
    n_labels = len(study.names)
    if study.has_graph:
        found = contents(study.estimator)
        edges, weights, directed, note = found.edges, found.weights, found.directed, found.note
        is_tested = found.errors is not None
    else:
        (edges, weights), directed, note, is_tested = pairs.forest(), False, "", False
    order = np.argsort(-np.abs(weights), kind="stable")
    edges, weights = edges[order], np.nan_to_num(weights[order], posinf=CERTAIN, neginf=-CERTAIN)
    linked = edges.ravel()[np.sort(np.unique(edges, return_index=True)[1])]
    is_whole = n_labels <= _ALL_DRAWN or not len(edges)
    nodes = np.sort(study.commonest[:_ALL_DRAWN] if is_whole else linked[:MAX_NODES])
    kept = np.flatnonzero(np.isin(edges, nodes).all(axis=1))
    kept = kept[_strongest(edges[kept])]
    ends = np.searchsorted(nodes, edges[kept])
    groups = communities(len(nodes), ends, weights[kept])
    places, curves = _laid_out(len(nodes), ends, weights[kept], directed, groups)
    why = "the commonest" if is_whole else "the rest have no edge to draw"
    why = "those with the strongest edges" if len(linked) > len(nodes) else why
    return _drawing(nodes, places, edges, kept, why, n_labels) | {
        "names": short_names(study.names[node] for node in nodes),
        "weights": weights[kept].round(4).tolist(),
        "curves": curves.round(2).tolist(),
        "communities": groups.tolist() if groups.max() > 0 else None,
        "neighbours": MAX_NEIGHBOURS,
        "directed": bool(directed),
        "note": note,
        "is_tested": is_tested,
        "taxonomy": None,
    }


def _drawing(
    nodes: Array, places: Array, edges: Array, kept: Array, why: str, n_labels: int
) -> dict[str, Any]:
    """Return what every kind of graph has. Edges join columns, and ``why`` explains the choice."""
    n_drawn = int(np.sum(nodes < n_labels))
    linked, degrees = np.unique(edges, return_counts=True)
    return {
        "nodes": nodes.tolist(),
        "places": places.round(1).tolist(),
        "edges": edges[kept].tolist(),
        "degrees": dict(zip(linked.tolist(), degrees.tolist(), strict=True)),
        "total": len(edges),
        "ranked": min(len(kept), MAX_EDGES),
        "left_out": f"{counted(n_drawn, n_labels, 'label')}: {why}" if n_drawn < n_labels else "",
    }


def _laid_out(
    n_nodes: int, edges: Array, weights: Array, directed: bool, groups: Array
) -> tuple[Array, Array]:
    """Return the (nodes, 2) places, and how far each edge bends."""
    if n_nodes <= _FEW:
        part = Excerpt(list(range(n_nodes)), None, edges, weights, [], directed, None, "")
        layout = arrange(part, np.full(n_nodes, 90.0), 50.0)
        return layout.nodes * (1, -1), _curves(layout, edges)
    # The first edges decide the layout, so those within a community lead.
    is_within = (weights > 0) & (groups[edges[:, 0]] == groups[edges[:, 1]])
    places = spread(n_nodes, edges[np.lexsort((weights < 0, ~is_within))])
    return places, 0.15 * np.isin(edges @ (n_nodes, 1), edges @ (1, n_nodes))


def _of_taxonomy(study: Study, taxonomy: Taxonomy) -> dict[str, Any]:
    """Put parents above their children, or with many nodes inside them. Common labels lead."""
    graph, edges, _, ranked = taxonomy
    nodes, n_labels = np.sort(ranked[:MAX_EDGES]), len(study.names)
    edges = edges[np.argsort(np.argsort(ranked)[edges[:, 1]], kind="stable")]
    kept = np.flatnonzero(np.isin(edges, nodes).all(axis=1))
    ends = np.searchsorted(nodes, edges[kept])
    depths, across = fanned(len(nodes), ends)
    if is_small := len(nodes) <= _FEW:
        places = np.column_stack([90.0 * across, 90.0 * depths])
    else:
        depths, n_leaves = depths + (np.sum(depths == 0) > 1), across.max() + 1
        step = max(2 * SPACING, 1.5 * SPACING * n_leaves / (2 * np.pi * depths.max()))
        points = step * depths * np.exp(2j * np.pi * across / n_leaves)
        places = np.column_stack([points.real, points.imag])
    inner = nodes[nodes >= n_labels]
    members = descendants(edges, graph.n_labels)[inner][:, :n_labels]
    counts = (((study.all_truth == 1) @ members.T) > 0).sum(axis=0).tolist()
    n_rows = study.all_truth.shape[0]
    groups = {
        node: {"name": str(graph.labels[node]), "rows": count, "frequency": count / n_rows}
        for node, count in zip(inner.tolist(), counts, strict=True)
    }
    where = "above" if is_small else "nearer the middle than"
    return _drawing(nodes, places, edges, kept, "the commonest", n_labels) | {
        "names": list(map(shortened, last_levels([graph.labels[node] for node in nodes], ends))),
        "weights": [0] * len(kept),
        "curves": [0] * len(kept),
        "communities": None,
        "neighbours": len(nodes),
        "directed": True,
        "note": f"This is the model’s taxonomy. A parent stands {where} its children.",
        "taxonomy": {"groups": groups},
    }


def _curves(layout: Layout, edges: Array) -> Array:
    """Return how far each edge bends to its left, as a share of its length."""
    start, end = layout.nodes[edges.T] @ (1, 1j)
    return ((layout.bends @ (1, 1j) - start) / (end - start)).imag.clip(-0.6, 0.6)


def _strongest(edges: Array) -> Array:
    """Return which of the edges, given strongest first, go into the page."""
    ends = edges.ravel()
    order = np.argsort(ends, kind="stable")
    rank_at_label = np.empty(len(ends), int)
    rank_at_label[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    is_near = (rank_at_label.reshape(-1, 2) < MAX_NEIGHBOURS).any(axis=1)
    return is_near | (np.arange(len(edges)) < MAX_EDGES)
