"""Batches of log-potentials on a graph; constraints and evidence as potentials."""

from labelgraph.labels.sets import UNKNOWN
from labelgraph.potentials.conditionals import ClassifierLinks, Links, LogisticLinks
from labelgraph.potentials.constraints import (
    AtLeast,
    AtMost,
    Constraint,
    ExactlyOne,
    Excludes,
    Implies,
)
from labelgraph.potentials.factors import Count, Listed, Table, Term
from labelgraph.potentials.mixture import Mixture
from labelgraph.potentials.potentials import Potentials
from labelgraph.potentials.shortlist import Shortlist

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
    "Shortlist",
    "Table",
    "Term",
]
