"""Metrics, and comparisons of models and of engines."""

from labelgraph.evaluation import metrics

__all__ = ["metrics"]
