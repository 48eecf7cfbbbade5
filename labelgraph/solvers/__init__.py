"""Numerical fitting that the learners share."""

from labelgraph.solvers.linalg.design import Design
from labelgraph.solvers.linalg.products import linear_scores
from labelgraph.solvers.logistic.fit import LogisticFit, fit_logistic

__all__ = ["Design", "LogisticFit", "fit_logistic", "linear_scores"]
