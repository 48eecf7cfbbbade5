"""From a posterior to the best label set for a metric."""

from labelgraph.decisions.cuts import Threshold, TopLabels
from labelgraph.decisions.own import Choices
from labelgraph.decisions.rules import DECISIONS, Decision, Reference, check_decision, decide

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
