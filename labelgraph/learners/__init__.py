"""scikit-learn estimators, by family. A name with a leading underscore marks a helper."""

from labelgraph.learners._core.base import LabelGraphEstimator

__all__ = ["LabelGraphEstimator"]
