"""Figures. Each function takes ``ax=``, returns the axes, and changes no global settings."""

from labelgraph.plot.figures.cooccurrence import cooccurrence
from labelgraph.plot.figures.engines import engines
from labelgraph.plot.figures.errors import calibration, confusion
from labelgraph.plot.figures.explain import explain
from labelgraph.plot.figures.graph import graph
from labelgraph.plot.figures.models import critical_difference, models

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
