"""Fitting scikit-learn classifiers as the parts of a model."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from labelgraph._base.types import Array, Matrix
from labelgraph.potentials.conditionals import CERTAIN
from labelgraph.solvers.constant_labels import constant_log_odds


class ConstantClassifier(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier whose target has one class in training."""

    def __init__(self, value: int = 0, margin: float = CERTAIN) -> None:
        self.value = value
        self.margin = margin

    @property
    def log_odds(self) -> float:
        """Those of a binary target."""
        return self.margin if self.value else -self.margin

    def decision_function(self, X: Matrix) -> Array:
        return np.full(X.shape[0], self.log_odds)

    def predict(self, X: Matrix) -> Array:
        return np.full(X.shape[0], self.value)


def check_classifier(estimator: Any) -> None:
    """Refuse an ``estimator=`` that cannot classify."""
    is_instance = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    if not (is_instance and hasattr(type(estimator), "predict")) or (
        hasattr(estimator, "__sklearn_tags__")
        and get_tags(estimator).estimator_type is not None
        and not is_classifier(estimator)
    ):
        raise TypeError(f"estimator must be a scikit-learn classifier or None; got {estimator!r}.")


def is_linear_classifier(fitted: Any) -> bool:
    """Whether a fitted classifier, or the last step of a pipeline, is linear or constant."""
    last = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    return isinstance(last, ConstantClassifier) or hasattr(last, "coef_")


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every ``random_state`` that was ``None`` is the seed."""
    copy = clone(estimator)
    unset = [
        name
        for name, value in copy.get_params().items()
        if value is None and name.rpartition("__")[2] == "random_state"
    ]
    return copy.set_params(**dict.fromkeys(unset, seed))


def fit_classifier(estimator: Any, X: Matrix, y: Array, weights: Array | None, seed: int) -> Any:
    """Return a fitted copy of the estimator, or a constant if y has one class."""
    present = y if weights is None else y[weights > 0]
    if len(np.unique(present)) < 2:
        (margin,) = constant_log_odds(np.ones((len(y), 1)), weights)
        return ConstantClassifier(int(present.max(initial=0)), float(margin))
    keywords = {} if weights is None else {weight_keyword(estimator): weights}
    return seeded_clone(estimator, seed).fit(X, y.astype(np.int64), **keywords)


def weight_keyword(estimator: Any) -> str:
    """Return the keyword under which ``fit`` takes row weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_keyword(last)}"
    if not any(
        has_fit_parameter(estimator, name) for name in ("sample_weight", "params", "fit_params")
    ):
        raise ValueError(f"{type(estimator).__name__} does not take sample_weight.")
    return "sample_weight"


def with_input_tags(tags: Tags, estimator: Any) -> Tags:
    """Return a meta-estimator's tags, accepting the inputs that the wrapped estimator does."""
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        inner = get_tags(estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
    return tags
