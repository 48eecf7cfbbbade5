"""Figures. Each function takes ``ax=``, returns the axes, and changes no global settings."""

from labelgraph.plot.cooccurrence_figure import cooccurrence
from labelgraph.plot.graph_figure import graph

__all__ = ["cooccurrence", "graph"]
