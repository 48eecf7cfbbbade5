"""The nodes and edges of the interactive graph."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.plot.graph_layout.contents import contents
from labelgraph.plot.graph_layout.static import Layout, arrange
from labelgraph.plot.graph_layout.stress import spread
from labelgraph.plot.graph_layout.subgraph import Excerpt
from labelgraph.plot.report.sections.pairs import Pairs
from labelgraph.plot.report.study import Study

#: The page holds this many of the strongest edges, and each label's own strongest besides.
MAX_EDGES, MAX_NEIGHBOURS = 2000, 15
#: Up to this many labels are laid out as in ``plot.graph``.
_FEW = 16


def network(study: Study, pairs: Pairs) -> dict[str, Any]:
    """Return the model's graph, or the data's Chow-Liu forest for a model that has none."""
    n_labels = len(study.names)
    if study.has_graph:
        _, _, edges, weights, directed, note = contents(study.estimator)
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
