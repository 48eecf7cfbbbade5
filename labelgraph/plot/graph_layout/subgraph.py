"""Choosing the part of a label graph that fits in a picture."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from labelgraph._base.types import Array
from labelgraph.graph.ancestry import descendants
from labelgraph.plot.graph_layout.communities import communities
from labelgraph.plot.graph_layout.contents import contents
from labelgraph.plot.graph_layout.taxonomy import Taxonomy, taxonomy_of
from labelgraph.plot.text import counted, shortened

_MOST_EDGES = 100
#: This many labels fit on a ring with upright names.
FEW_LABELS = 16
#: The fewest edges in a star that the caption stands for, and the most such stars.
_LEAST_STAR, _MOST_LONERS = 8, 3


@dataclass(frozen=True)
class Excerpt:
    """What to draw. Edges, cliques and the focus are positions in ``labels``."""

    labels: list[Hashable]
    frequencies: Array | None
    edges: Array  # (E, 2)
    weights: Array  # (E,), NaN where unknown
    cliques: list[tuple[int, ...]]  # the factors on three or more labels
    directed: bool
    focus: int | None
    caption: str
    marginals: Array | None = None  # one row's, to shade the nodes by
    is_taxonomy: bool = False  # a node with no frequency is then a group
    is_residual: bool = False  # whether the edges are what a model has beyond noise

    @cached_property
    def communities(self) -> Array:
        """Each label's community, or -1."""
        return communities(len(self.labels), self.edges, self.weights)


def excerpt(
    model_or_graph: Any,
    around: Hashable | None,
    max_labels: int,
    max_edges: int | None,
    show: str = "residual",
) -> Excerpt:
    """Keep the strongest edges, or those around one label, and say what was left out."""
    if max_labels < 2 or (max_edges is not None and max_edges < 1):
        raise ValueError("max_labels must be at least 2, and max_edges at least 1.")
    if taxonomy := taxonomy_of(model_or_graph):
        return _of_taxonomy(taxonomy, around, max_labels)
    graph, frequencies, edges, weights, directed, note, errors = contents(model_or_graph, show)
    if errors is not None and around is None:
        edges, weights, errors, loners = _without_loners(graph.labels, edges, weights, errors)
        note = f"{note} {loners}".strip()
    cliques = [] if graph.directed else [scope for scope in graph.clique_index if len(scope) > 2]
    if frequencies is not None and list(map(len, cliques)) == [graph.n_labels]:
        cliques, note = [], f"One factor joins all the labels. {note}"
    max_cliques = (max_edges or _MOST_EDGES) // 3
    is_given = max_edges is not None
    if max_edges is None:
        max_edges = _MOST_EDGES
        if frequencies is not None and (cliques or directed != graph.directed):
            max_edges = min(2 * graph.n_labels, 40)  # spokes or two-way arrows need the room
    focus = None if around is None else graph.index(around)
    is_weighted = bool(np.isfinite(weights).any())
    is_crowded = errors is not None and graph.n_labels > FEW_LABELS
    if errors is not None and is_crowded:
        # Among many labels, pairs that exclude each other are common, and would crowd out the rest.
        ranked = np.lexsort((-np.abs(weights) / errors.clip(1e-12), weights < 0))
        max_edges = max_edges if is_given else min(max_edges, max_labels)
    elif is_weighted:
        ranked = np.argsort(-np.abs(weights), kind="stable")
    else:
        ranked = _outwards_from_hub(edges, graph.n_labels)

    leading = ranked if focus is None else ranked[(edges[ranked] == focus).any(axis=1)]
    shown = set() if focus is None else {focus}
    for pair in edges[leading[:max_edges]].tolist():
        if len(shown.union(pair)) > max_labels:
            break
        shown.update(pair)
    is_whole = focus is None and graph.n_labels <= max_labels
    if is_whole or (focus is None and not shown):
        common_first = (
            range(graph.n_labels)
            if frequencies is None
            else np.argsort(-frequencies, kind="stable")
        )
        shown = set(map(int, common_first[:max_labels]))
    columns = sorted(shown)
    position = np.full(graph.n_labels, -1)
    position[columns] = np.arange(len(columns))

    kept_cliques = [
        tuple(position[list(scope)].tolist()) for scope in cliques if shown >= set(scope)
    ][:max_cliques]
    is_inside = (position[edges[ranked]] >= 0).all(axis=1)
    kept = ranked[is_inside]
    if focus is not None:
        kept = kept[np.argsort((edges[kept] != focus).all(axis=1), kind="stable")]
    kept = kept[:max_edges]

    counts = [
        counted(len(columns), graph.n_labels, "label"),
        counted(len(kept), len(edges), "edge"),
    ]
    if cliques:
        counts.append(counted(len(kept_cliques), len(cliques), "clique"))
    caption = ", ".join(counts)
    if focus is not None:
        caption += ": the neighbourhood of the label in bold"
    elif len(kept) < len(edges):
        why = "the most strongly coupled" if is_weighted else "around the busiest label"
        caption += ": the surest, attractions first" if is_crowded else f": {why}"
    elif not is_whole:
        is_by_frequency = frequencies is not None and not len(edges)
        caption += ": the commonest" if is_by_frequency else ": the rest have no edges"
    return Excerpt(
        labels=[graph.labels[column] for column in columns],
        frequencies=None if frequencies is None else frequencies[columns],
        edges=position[edges[kept]],
        weights=weights[kept],
        cliques=kept_cliques,
        directed=directed,
        focus=None if focus is None else int(position[focus]),
        caption=f"{caption}. {note}" if note else caption,
        is_residual=errors is not None,
    )


def _without_loners(
    labels: tuple[Hashable, ...], edges: Array, weights: Array, errors: Array
) -> tuple[Array, Array, Array, str]:
    """Put in words the star around a label that only repels, as "neutral" or "other" does."""
    n_repelled, n_attracted = (
        np.bincount(edges[side].ravel(), minlength=len(labels))
        for side in (weights < 0, weights > 0)
    )
    loners = np.flatnonzero((n_repelled >= max(_LEAST_STAR, len(labels) / 3)) & (n_attracted == 0))
    loners = loners[: 0 if len(loners) > _MOST_LONERS else None]
    kept = ~np.isin(edges, loners).any(axis=1)
    words = (
        f"“{shortened(labels[label])}” repels {n_repelled[label]} labels, which is not drawn."
        for label in loners
    )
    return edges[kept], weights[kept], errors[kept], " ".join(words)


def _of_taxonomy(taxonomy: Taxonomy, around: Hashable | None, max_labels: int) -> Excerpt:
    """Keep the commonest labels and all above them, or those above and below one label."""
    graph, edges, frequencies, ranked = taxonomy
    focus = None if around is None else graph.index(around)
    if focus is not None:
        below = descendants(edges, graph.n_labels)
        above = ranked[below[:, [focus]].toarray().ravel()[ranked] > 0]
        lower = ranked[np.isin(ranked, below[[focus]].indices) & (ranked != focus)]
        ranked = np.r_[above[-max_labels:], lower]
    nodes = np.sort(ranked[:max_labels])
    kept = np.searchsorted(nodes, edges[np.isin(edges, nodes).all(axis=1)])
    is_label = ~np.isnan(frequencies)
    caption = f"A taxonomy; {counted(int(is_label[nodes].sum()), int(is_label.sum()), 'label')}"
    if focus is not None:
        caption += ": above and below the one in bold"
    elif len(nodes) < graph.n_labels:
        caption += ": the commonest"
    return Excerpt(
        labels=[graph.labels[node] for node in nodes],
        frequencies=frequencies[nodes],
        edges=kept,
        weights=np.full(len(kept), np.nan),
        cliques=[],
        directed=True,
        focus=None if focus is None else int(np.searchsorted(nodes, focus)),
        caption=f"{caption}. An arrow runs from a parent to its child.",
        is_taxonomy=True,
    )


def _outwards_from_hub(edges: Array, n_labels: int) -> Array:
    """Rank edges so that the first few form one connected piece around the busiest label."""
    adjacency = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(n_labels, n_labels))
    hub = np.bincount(edges.ravel(), minlength=n_labels).argmax()
    steps = shortest_path(adjacency, "D", directed=False, indices=hub)
    turn = np.argsort(np.argsort(steps, kind="stable"))
    return np.argsort(turn[edges].max(axis=1), kind="stable")
