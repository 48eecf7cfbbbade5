"""Graphs over labels: building them, learning them, and the statistics behind that."""

from labelgraph.graph.elimination import Elimination, elimination_order
from labelgraph.graph.label_graph import LabelGraph
from labelgraph.graph.label_matrix import as_label_matrix
from labelgraph.graph.resolve import resolve_graph
from labelgraph.graph.statistics import Cooccurrence, cooccurrence

__all__ = [
    "Cooccurrence",
    "Elimination",
    "LabelGraph",
    "as_label_matrix",
    "cooccurrence",
    "elimination_order",
    "resolve_graph",
]
