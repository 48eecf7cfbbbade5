"""The meaning of an estimator's ``graph=`` parameter."""

from collections.abc import Callable
from typing import Any

from labelgraph._base.limits import check_limit
from labelgraph._base.types import Array, Matrix
from labelgraph.graph.label_graph import LabelGraph
from labelgraph.labels.names import Labels, as_names

#: No engine decodes a fully connected model of more labels.
MAX_FULL_LABELS = 5000

_Builders = dict[str, Callable[..., LabelGraph]]
_FIXED: _Builders = {
    "independent": LabelGraph.independent,
    "chain": LabelGraph.chain,
    "full": LabelGraph.full,
}
_LEARNED: _Builders = {"tree": LabelGraph.chow_liu, "sparse": LabelGraph.bounded_treewidth}


def resolve_graph(
    graph: Any, Y: Matrix, labels: Labels, sample_weight: Array | None = None
) -> LabelGraph:
    """Return the graph that ``graph=`` asks for, over exactly ``labels`` in that order.

    Parameters
    ----------
    graph : LabelGraph, networkx graph or {"independent", "chain", "full", "tree", "sparse"}
    Y : label matrix of shape (n, L)
        What ``"tree"`` and ``"sparse"`` are learned from.
    labels : list of L names, or int
    sample_weight : array of shape (n,), optional

    Examples
    --------
    >>> resolve_graph("tree", [[1, 1], [0, 0]], ["sea", "sand"]).edges
    (('sea', 'sand'),)
    """
    if isinstance(graph, LabelGraph):
        return graph.reordered(labels)
    if hasattr(graph, "is_directed"):
        return LabelGraph.from_networkx(graph, labels)
    if isinstance(graph, str) and graph in _FIXED:
        if graph == "full":
            instead = 'graph="chain" with engine="auto", or BinaryRelevance'
            check_limit('graph="full"', len(as_names(labels)), "labels", MAX_FULL_LABELS, instead)
        return _FIXED[graph](labels)
    if isinstance(graph, str) and graph in _LEARNED:
        return _LEARNED[graph](Y, sample_weight=sample_weight, labels=labels)
    raise ValueError(
        f"graph must be a LabelGraph, a networkx graph or one of {[*_FIXED, *_LEARNED]}, "
        f"not {graph!r}."
    )
