"""Reading the edges and weights to draw from a graph or a fitted model."""

from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.graph import LabelGraph
from labelgraph.inference import infer
from labelgraph.learners._core.couplings import has_edge_weights
from labelgraph.potentials import Potentials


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
    if hasattr(model, "dependencies") and hasattr(model.second_stage_, "coef_"):
        matrix = model.dependencies().to_numpy()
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
    potentials = getattr(model, "_coupled_potentials", None)
    note = weights_note(potentials) if potentials and len(edges) else ""
    return Contents(graph, frequencies, edges, weights, graph.directed, note)


def weights_note(potentials: Potentials) -> str:
    """Say what an edge shows, where the model has no weight of its own for it."""
    if has_edge_weights(potentials):
        return ""
    is_exact = infer(potentials.take(slice(1))).is_exact("pair_marginals")
    return f"An edge is the pair's {'' if is_exact else 'approximate '}log odds ratio given x."
