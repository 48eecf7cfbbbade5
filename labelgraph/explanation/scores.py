"""Asking any model about one row, and about that row with features taken out."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import (
    final_estimator,
    has_posterior,
    has_scores,
    hierarchy_of,
    label_scores,
    unwrapped,
)
from labelgraph.explanation.other_labels import log_odds_of

#: What stands for a probability of exactly 0 from a model that counts votes, such as a forest.
_NO_VOTES = 1e-3


def check_model(model: Any) -> None:
    """Refuse a model that has no scores to explain."""
    if not has_scores(model):
        name = type(final_estimator(model)).__name__
        raise TypeError(f"explain needs predict_proba or decision_function; {name} has neither.")
    check_is_fitted(model)


def has_local_log_odds(model: Any) -> bool:
    """Whether features move each label by itself. In a taxonomy they move whole paths."""
    return has_posterior(model) and hierarchy_of(model) is None


def marginal_log_odds(model: Any, X: Matrix, columns: Any = slice(None), **given: Any) -> Array:
    """Return the (n, m) log-odds of some labels. ``given`` holds any evidence and constraints."""
    if not has_posterior(model):
        scores = label_scores(model, X).reshape(X.shape[0], -1)[:, columns]
        if not hasattr(model, "predict_proba"):
            return scores
        if not hasattr(model, "decision_function"):
            scores = np.where(scores == 0, _NO_VOTES, np.where(scores == 1, 1 - _NO_VOTES, scores))
        return log_odds_of(scores)
    estimator, X = unwrapped(model, X)
    probabilities = estimator.predict_proba(X, **given)
    return log_odds_of(probabilities[:, -len(estimator.label_names_) :][:, columns])


def predicted_columns(model: Any, X: Matrix, **given: Any) -> Array:
    """Return the labels that the model predicts for one row."""
    estimator, inner = unwrapped(model, X)
    if not has_posterior(model):
        predicted = model.predict(X)
        return np.flatnonzero(predicted.toarray() if hasattr(predicted, "toarray") else predicted)
    return estimator.predict_sparse(inner, **given).indices
