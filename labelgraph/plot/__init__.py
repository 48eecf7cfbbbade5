"""Figures. Each function takes ``ax=``, returns the axes, and changes no global settings."""

from labelgraph.plot.figures.acceptance import acceptance
from labelgraph.plot.figures.calibration import calibration
from labelgraph.plot.figures.confusion import confusion
from labelgraph.plot.figures.cooccurrence import cooccurrence
from labelgraph.plot.figures.critical_difference import critical_difference
from labelgraph.plot.figures.engines import engines
from labelgraph.plot.figures.explain import explain
from labelgraph.plot.figures.graph import graph
from labelgraph.plot.figures.models import models

__all__ = [
    "acceptance",
    "calibration",
    "confusion",
    "cooccurrence",
    "critical_difference",
    "engines",
    "explain",
    "graph",
    "models",
]
