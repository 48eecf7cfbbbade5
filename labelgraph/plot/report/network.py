"""The nodes and edges of the interactive graph."""

from typing import Any

import numpy as np

from labelgraph._base.types import Array
from labelgraph.plot.excerpt import excerpt
from labelgraph.plot.layout import arrange
from labelgraph.plot.report.pairs import Pairs
from labelgraph.plot.report.positions import spread
from labelgraph.plot.report.study import Study

#: The page holds this many of the strongest edges, and each label's own strongest besides.
MAX_EDGES, MAX_NEIGHBOURS = 2000, 15
#: Up to this many labels are laid out as in ``plot.graph``.
_FEW = 16


def network(study: Study, pairs: Pairs) -> dict[str, Any]:
    """Return the model's graph, or the data's Chow-Liu forest for a model that has none."""
    n_labels, model = len(study.names), study.estimator
    if study.has_graph:
        table = model.couplings()
        ends = [model.graph_.indices(table[end].tolist()) for end in ("source", "target")]
        edges, weights = np.column_stack(ends).astype(int), table["weight"].to_numpy(float)
    else:
        edges, weights = pairs.forest()
    kept = _strongest(edges)
    if study.has_graph and n_labels <= _FEW:
        part = excerpt(model, None, _FEW, _FEW**2)
        layout = arrange(part, np.full(n_labels, 90.0), 50.0)
        places = layout.nodes * (1, -1)
        is_bent = ~np.isclose(layout.bends, layout.nodes[part.edges].mean(axis=1)).all()
    else:
        places, is_bent = spread(n_labels, edges[kept]), False
    return {
        "places": places.round(1).tolist(),
        "edges": edges[kept].tolist(),
        "weights": weights[kept].round(4).tolist(),
        "degrees": np.bincount(edges.ravel(), minlength=n_labels).tolist(),
        "total": len(edges),
        "ranked": min(len(edges), MAX_EDGES),
        "neighbours": MAX_NEIGHBOURS,
        "directed": bool(study.has_graph and model.graph_.directed),
        "curved": bool(is_bent),
    }


def _strongest(edges: Array) -> Array:
    """Return which of the edges, given strongest first, go into the page."""
    ends = edges.ravel()
    order = np.argsort(ends, kind="stable")
    rank_at_label = np.empty(len(ends), int)
    rank_at_label[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    is_near = (rank_at_label.reshape(-1, 2) < MAX_NEIGHBOURS).any(axis=1)
    return is_near | (np.arange(len(edges)) < MAX_EDGES)
