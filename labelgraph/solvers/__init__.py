"""Numerical fitting that the learners share."""

from labelgraph.solvers.design import Design
from labelgraph.solvers.logistic import LogisticFit, fit_logistic
from labelgraph.solvers.products import linear_scores

__all__ = ["Design", "LogisticFit", "fit_logistic", "linear_scores"]
