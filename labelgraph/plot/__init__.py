"""Figures. Each function takes ``ax=``, returns the axes, and changes no global settings."""

from labelgraph.plot.cooccurrence_figure import cooccurrence
from labelgraph.plot.engines_figure import engines
from labelgraph.plot.error_figures import calibration, confusion
from labelgraph.plot.explain_figure import explain
from labelgraph.plot.graph_figure import graph
from labelgraph.plot.models_figure import critical_difference, models

__all__ = [
    "calibration",
    "confusion",
    "cooccurrence",
    "critical_difference",
    "engines",
    "explain",
    "graph",
    "models",
]
