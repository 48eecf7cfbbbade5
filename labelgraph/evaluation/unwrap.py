"""Asking any fitted multi-label model for its label names, scores and posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from labelgraph._base.types import Array, Matrix
from labelgraph.inference import Posterior
from labelgraph.labels.probabilities import label_probabilities


def final_estimator(model: Any) -> Any:
    """Return the estimator inside any pipelines and parameter searches."""
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else final_estimator(inner)


def first_step(model: Any) -> Any:
    """Return the transformer or estimator that first sees X, inside any pipelines and searches."""
    inner = model[0] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else first_step(inner)


def table_encoder_of(model: Any) -> Any:
    """Return the ``TableEncoder`` by which a model reads a table, if its first step is ours."""
    step = first_step(model)
    return step.table_encoder() if hasattr(step, "table_encoder") else None


def unwrapped(model: Any, X: Matrix) -> tuple[Any, Matrix]:
    """Return the final estimator, and X as that estimator gets it."""
    if isinstance(model, Pipeline):
        return unwrapped(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_, X)
    return model, X.tocsr() if sparse.issparse(X) else X


def prepared_for(model: Any, X: Matrix, label_names: Sequence[Any] | None) -> Any:
    """Return the model, or a copy that has done once what its fits on parts of X would repeat."""
    if hasattr(model, "prepared_for"):
        return model.prepared_for(X, () if label_names is None else label_names)
    inner = getattr(model, "estimator", None)  # a search hands X on as it is; a pipeline does not
    if hasattr(inner, "prepared_for"):
        return clone(model).set_params(estimator=prepared_for(inner, X, label_names))
    return model


def with_implied_labels(model: Any, truth: Matrix) -> Matrix:
    """Complete (n, L) labels in the model's order as its ``fit`` did, if it has a taxonomy."""
    estimator = final_estimator(model)
    is_ours = hasattr(estimator, "with_implied_labels")
    return estimator.with_implied_labels(truth) if is_ours else truth


def hierarchy_of(model: Any) -> Any:
    """Return the taxonomy that a model was fitted with, as a ``LabelGraph``, or None."""
    return getattr(final_estimator(model), "hierarchy_", None)


def has_scores(model: Any) -> bool:
    """Whether ``label_scores`` can be called."""
    return hasattr(model, "decision_function") or hasattr(model, "predict_proba")


def has_posterior(model: Any) -> bool:
    """Whether ``posterior_of`` can be called."""
    return hasattr(final_estimator(model), "posterior")


def predicted_sets(model: Any, X: Matrix, as_sparse: bool) -> Matrix:
    """Return ``predict(X)``. With ``as_sparse`` it is CSR, if the model can give that."""
    if not (as_sparse and hasattr(final_estimator(model), "predict_sparse")):
        return model.predict(X)
    estimator, X = unwrapped(model, X)
    return estimator.predict_sparse(X)


def label_scores(model: Any, X: Matrix) -> Array:
    """Return (n, L) scores: the probabilities, or failing those the margins."""
    if not hasattr(model, "predict_proba"):
        return model.decision_function(X)
    scores = label_probabilities(model, X)
    # A model of one label may have taken it for a binary target.
    is_binary = scores.shape[1] == 2 and np.size(model.predict(X)) == len(scores)
    return scores[:, 1:] if is_binary else scores


def posterior_of(model: Any, X: Matrix) -> Posterior:
    """Return the posterior of a model, which may be inside pipelines and parameter searches."""
    model, X = unwrapped(model, X)
    if not hasattr(model, "posterior"):
        raise TypeError(f"{type(model).__name__} has no posterior over label sets.")
    return model.posterior(X)
