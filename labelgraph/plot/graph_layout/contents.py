"""Reading the edges and weights to draw from a graph or a fitted model."""

from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.graph import LabelGraph


class Contents(NamedTuple):
    """All that a picture of the graph could show."""

    graph: LabelGraph
    frequencies: Array | None
    edges: Array  # (E, 2)
    weights: Array  # (E,), NaN where unknown
    directed: bool
    note: str = ""  # what the weights are, unless they are plain couplings


def contents(source: Any) -> Contents:
    """Return the contents of a LabelGraph, or of a model that may be in a pipeline or a search."""
    if isinstance(source, LabelGraph):
        unknown = np.full(len(source.edge_index), np.nan)
        return Contents(source, None, source.edge_index, unknown, source.directed)
    model = final_estimator(source)
    if not hasattr(model, "graph_"):
        raise TypeError(
            f"Expected a LabelGraph or a fitted model, but this {type(model).__name__} has no "
            "graph_. If it is a model, call fit first."
        )
    graph, frequencies = model.graph_, np.asarray(model.label_frequencies_, dtype=float)
    if (matrix := _dependencies(model)) is not None:
        edges = np.argwhere((matrix != 0) & ~np.eye(len(matrix), dtype=bool))
        note = (
            "Labels are independent given x. An arrow from a to b is what b gains if all of a "
            "row's nearest neighbours have a; loops are left out."
        )
        return Contents(graph, frequencies, edges, matrix[*edges.T], True, note)
    couplings = model.couplings()
    edges = np.column_stack(
        [graph.indices(couplings[end].tolist()) for end in ("source", "target")]
    )
    weights = couplings["weight"].to_numpy(dtype=float)
    note = weights_note(couplings.attrs.get("measure", "weight"))
    return Contents(graph, frequencies, edges, weights, graph.directed, note)


def _dependencies(model: Any) -> Array | None:
    """Return IBLR's (L, L) weights on the neighbours' labels; with some classifiers it has none."""
    try:
        return model.dependencies().to_numpy() if hasattr(model, "dependencies") else None
    except ValueError:
        return None


def weights_note(measure: str) -> str:
    """Say what an edge shows, where the model has no weight of its own for it."""
    return "" if measure == "weight" else f"An edge is the pair's {measure} given x."
