"""Fitting scikit-learn classifiers as the parts of a model."""

from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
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
    """Refuse an ``estimator=`` that cannot classify, or cannot learn to."""
    if is_frozen(estimator):
        raise TypeError(
            "estimator is frozen, but a copy of it must be fitted for each label or set of labels. "
            "To build on a fitted multi-label model, use CRF(unary=FrozenEstimator(model))."
        )
    is_instance = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    if not (is_instance and hasattr(type(estimator), "predict")) or (
        hasattr(estimator, "__sklearn_tags__")
        and get_tags(estimator).estimator_type is not None
        and not is_classifier(estimator)
    ):
        raise TypeError(f"estimator must be a scikit-learn classifier or None; got {estimator!r}.")


def last_step(estimator: Any) -> Any:
    """Return the estimator itself, or the one that ends a pipeline."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def is_frozen(estimator: Any) -> bool:
    """Whether an estimator, or the last step of a pipeline, stays as it is when it is fitted."""
    return isinstance(last_step(estimator), FrozenEstimator)


def is_linear_classifier(fitted: Any) -> bool:
    """Whether a fitted classifier, or the last step of a pipeline, is linear or constant."""
    last = last_step(fitted)
    return isinstance(last, ConstantClassifier) or hasattr(last, "coef_")


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every ``random_state`` that was ``None`` is the seed."""
    copy = clone(estimator)
    unset = [
        name
        for name, value in copy.get_params().items()
        if value is None and name.rpartition("__")[2] == "random_state"
    ]
    return copy.set_params(**dict.fromkeys(unset, seed)) if unset else copy


def fit_classifier(estimator: Any, X: Matrix, y: Array, weights: Array | None, seed: int) -> Any:
    """Return a fitted copy of the estimator, or a constant if y has one class."""
    present = y if weights is None else y[weights > 0]
    if len(np.unique(present)) < 2:
        (margin,) = constant_log_odds(np.ones((len(y), 1)), weights)
        return ConstantClassifier(int(present.max(initial=0)), float(margin))
    return fit_copy(estimator, X, y.astype(np.int64), weights, seed)


def fit_copy(estimator: Any, X: Matrix, y: Any, weights: Array | None, seed: int) -> Any:
    """Return a seeded copy of the estimator, fitted with any row weights.

    With metadata routing on, they go to the steps that request them. If none says what it wants,
    they go where they would without routing: to the last step.
    """
    copy = seeded_clone(estimator, seed)
    if weights is None:
        return copy.fit(X, y)
    if get_config()["enable_metadata_routing"] and _routes_weights(copy):
        return copy.fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=False):
        return copy.fit(X, y, **{_weight_keyword(copy): weights})


def _routes_weights(estimator: Any) -> bool:
    """Whether a part of the estimator requests row weights, or every part declines them."""
    routing = get_routing_for_object(estimator)
    if not isinstance(routing, MetadataRouter):
        return False
    asked = {"sample_weight": 1.0}
    try:
        routing.route_params(caller="fit", params=asked)
    except UnsetMetadataPassedError:
        return bool(routing.consumes("fit", asked))
    return True


def _weight_keyword(estimator: Any) -> str:
    """Return the keyword under which ``fit`` takes row weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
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
