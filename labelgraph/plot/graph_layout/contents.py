"""Reading the edges and weights to draw from a graph or a fitted model."""

from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.evaluation.unwrap import final_estimator
from labelgraph.graph import LabelGraph
from labelgraph.inference.couplings import beyond_noise

#: The columns of ``couplings()`` that a picture can show.
SHOWN = "residual", "weight"


class Contents(NamedTuple):
    """All that a picture of the graph could show."""

    graph: LabelGraph
    frequencies: Array | None
    edges: Array  # (E, 2)
    weights: Array  # (E,), NaN where unknown
    directed: bool
    note: str = ""  # what the weights are, unless they are plain couplings
    #: (E,) standard errors, if the weights are residuals. The edges are then those beyond noise.
    errors: Array | None = None


def contents(source: Any, show: str = "residual") -> Contents:
    """Return the contents of a LabelGraph, or of a model that may be in a pipeline or a search."""
    if show not in SHOWN:
        raise ValueError(f'show must be "residual" or "weight"; got {show!r}.')
    if isinstance(source, LabelGraph):
        unknown = np.full(len(source.edge_index), np.nan)
        return Contents(source, None, source.edge_index, unknown, source.directed)
    model = final_estimator(source)
    if not hasattr(model, "graph_"):
        raise TypeError(
            f"Expected a LabelGraph or a fitted model, but this {type(model).__name__} has no "
            "graph_. If it is a model, call fit first."
        )
    graph, frequencies = model.graph_, None
    if hasattr(model, "label_frequencies_"):
        frequencies = np.asarray(model.label_frequencies_, dtype=float)
    else:  # a network's layer keeps no rows, by which to tell its weights from noise
        show = "weight"
    if (matrix := _dependencies(model)) is not None:
        edges = np.argwhere((matrix != 0) & ~np.eye(len(matrix), dtype=bool))
        note = (
            "Labels are independent given x. An arrow from a to b is what b gains if all of a "
            "row's nearest neighbours have a; loops are left out."
        )
        return Contents(graph, frequencies, edges, matrix[*edges.T], True, note)
    couplings = model.couplings(edges_only=show == "weight")
    edges = np.column_stack(
        [graph.indices(couplings[end].tolist()) for end in ("source", "target")]
    )
    weights = couplings[show].to_numpy(dtype=float)
    if show == "weight" or not len(edges):
        note = weights_note(couplings.attrs.get("measure", "weight"))
        return Contents(graph, frequencies, edges, weights, graph.directed, note)
    errors = couplings["standard_error"].to_numpy(dtype=float)
    kept = np.flatnonzero(beyond_noise(weights, errors, graph.n_labels))
    kept = kept[np.argsort(-np.abs(weights[kept]), kind="stable")]
    note = _residuals_note(couplings.attrs, len(edges) - len(kept))
    return Contents(
        graph, frequencies, edges[kept], weights[kept], graph.directed, note, errors[kept]
    )


def _residuals_note(attrs: dict[str, Any], n_noise: int) -> str:
    """Say what all pairs share, and how many edges were left out as noise."""
    shared, measure = round(attrs["shared"], 2), attrs["measure"]
    note = weights_note(measure)
    if shared:
        unit = "log odds ratio" if measure == "weight" else measure
        note = (
            f"Given x, all labels {'compete' if shared < 0 else 'rise together'}: the {unit} of a "
            f"typical pair is {shared:+.2f}. An edge is what a pair has beyond that."
        ).replace("-", "\N{MINUS SIGN}")
    if n_noise:
        note += f" {n_noise:,} {'edge is' if n_noise == 1 else 'edges are'} left out as noise."
    return note.strip()


def _dependencies(model: Any) -> Array | None:
    """Return IBLR's (L, L) weights on the neighbours' labels; with some classifiers it has none."""
    try:
        return model.dependencies().to_numpy() if hasattr(model, "dependencies") else None
    except ValueError:
        return None


def weights_note(measure: str) -> str:
    """Say what an edge shows, where the model has no weight of its own for it."""
    return "" if measure == "weight" else f"An edge is the pair's {measure} given x."
