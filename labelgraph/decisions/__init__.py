"""From a posterior to the best label set for a metric."""

from labelgraph.decisions.dispatch import DECISIONS, Decision, Reference, check_decision, decide
from labelgraph.decisions.own import Choices
from labelgraph.decisions.thresholds import Threshold, TopLabels

__all__ = [
    "DECISIONS",
    "Choices",
    "Decision",
    "Reference",
    "Threshold",
    "TopLabels",
    "check_decision",
    "decide",
]
