"""Batches of log-potentials on a graph; constraints and evidence as potentials."""

from labelgraph.potentials.constraints import (
    AtLeast,
    AtMost,
    Constraint,
    ExactlyOne,
    Excludes,
    Implies,
)
from labelgraph.potentials.links import ClassifierLinks, Links, LogisticLinks
from labelgraph.potentials.mixture import Mixture
from labelgraph.potentials.potentials import Potentials
from labelgraph.potentials.sets import UNKNOWN
from labelgraph.potentials.terms import Count, Listed, Table, Term

__all__ = [
    "UNKNOWN",
    "AtLeast",
    "AtMost",
    "ClassifierLinks",
    "Constraint",
    "Count",
    "ExactlyOne",
    "Excludes",
    "Implies",
    "Links",
    "Listed",
    "LogisticLinks",
    "Mixture",
    "Potentials",
    "Table",
    "Term",
]
