"""The nodes and edges of the interactive graph."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.graph.ancestry import descendants
from labelgraph.plot.graph_layout.contents import contents
from labelgraph.plot.graph_layout.static import Layout, arrange
from labelgraph.plot.graph_layout.stress import SPACING, spread
from labelgraph.plot.graph_layout.subgraph import Excerpt
from labelgraph.plot.graph_layout.taxonomy import Taxonomy, fanned, last_levels, taxonomy_of
from labelgraph.plot.report.sections.pairs import Pairs
from labelgraph.plot.report.study import Study
from labelgraph.plot.text import shortened

#: The page holds this many of the strongest edges, and each label's own strongest besides.
MAX_EDGES, MAX_NEIGHBOURS = 2000, 15
#: Up to this many labels are laid out as in ``plot.graph``.
_FEW = 16


def network(study: Study, pairs: Pairs) -> dict[str, Any]:
    """Return the model's graph, or the data's Chow-Liu forest for a model that has none."""
    if taxonomy := taxonomy_of(study.estimator):
        return _of_taxonomy(study, taxonomy)
    n_labels = len(study.names)
    if study.has_graph:
        _, _, edges, weights, directed, note, _ = contents(study.estimator, "weight")
    else:
        (edges, weights), directed, note = pairs.forest(), False, ""
    order = np.argsort(-np.abs(weights), kind="stable")
    kept = order[_strongest(edges[order])]
    if n_labels <= _FEW:
        part = Excerpt(
            list(range(n_labels)), None, edges[kept], weights[kept], [], directed, None, ""
        )
        layout = arrange(part, np.full(n_labels, 90.0), 50.0)
        places, curves = layout.nodes * (1, -1), _curves(layout, part.edges)
    else:
        places = spread(n_labels, edges[kept])
        is_two_way = np.isin(edges[kept] @ (n_labels, 1), edges[kept] @ (1, n_labels))
        curves = 0.15 * is_two_way
    return {
        "places": places.round(1).tolist(),
        "edges": edges[kept].tolist(),
        "weights": weights[kept].round(4).tolist(),
        "curves": curves.round(2).tolist(),
        "degrees": np.bincount(edges.ravel(), minlength=n_labels).tolist(),
        "total": len(edges),
        "ranked": min(len(edges), MAX_EDGES),
        "neighbours": MAX_NEIGHBOURS,
        "directed": bool(directed),
        "note": note,
        "taxonomy": None,
    }


def _of_taxonomy(study: Study, taxonomy: Taxonomy) -> dict[str, Any]:
    """Put parents above their children, or with many nodes inside them. Common labels lead."""
    graph, edges, _, ranked = taxonomy
    n_nodes, n_labels = graph.n_labels, len(study.names)
    edges = edges[np.argsort(np.argsort(ranked)[edges[:, 1]], kind="stable")]
    depths, across = fanned(n_nodes, edges)
    if is_small := n_nodes <= _FEW:
        places = np.column_stack([90.0 * across, 90.0 * depths])
    else:
        depths, n_leaves = depths + (np.sum(depths == 0) > 1), across.max() + 1
        step = max(2 * SPACING, 1.5 * SPACING * n_leaves / (2 * np.pi * depths.max()))
        points = step * depths * np.exp(2j * np.pi * across / n_leaves)
        places = np.column_stack([points.real, points.imag])
    members = descendants(edges, n_nodes)[n_labels:, :n_labels]
    counts = np.count_nonzero((study.all_truth == 1) @ members.T, axis=0).tolist()
    groups = [
        {"name": str(name), "rows": count, "frequency": count / len(study.all_truth)}
        for name, count in zip(graph.labels[n_labels:], counts, strict=True)
    ]
    where = "above" if is_small else "nearer the middle than"
    return {
        "places": places.round(1).tolist(),
        "edges": edges.tolist(),
        "weights": [0] * len(edges),
        "curves": [0] * len(edges),
        "degrees": np.bincount(edges.ravel(), minlength=n_nodes).tolist(),
        "total": len(edges),
        "ranked": min(len(edges), MAX_EDGES),
        "neighbours": n_nodes,
        "directed": True,
        "note": f"This is the model’s taxonomy. A parent stands {where} its children.",
        "taxonomy": {
            "groups": groups,
            "short": list(map(shortened, last_levels(graph.labels, edges))),
        },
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
