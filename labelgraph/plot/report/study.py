"""A model's answers on some rows, lined up with the truth."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.metrics.alignment import read_truth
from labelgraph.evaluation.unwrap import final_estimator, unwrapped, with_implied_labels
from labelgraph.inference import ApproximationWarning
from labelgraph.labels.names import Names, as_names, is_numbered
from labelgraph.labels.sets import UNKNOWN
from labelgraph.learners import LabelGraphEstimator
from labelgraph.splits.inputs import take

#: By default, at most this many rows are predicted, and about this many rows times labels.
MAX_ROWS, MAX_CELLS = 10_000, 400_000


@dataclass(frozen=True)
class Study:
    """What the sections of the page share. Of the n rows, m are scored."""

    estimator: Any  # out of its pipelines and searches
    labels: Names
    all_truth: Array  # (n, L), with UNKNOWN for unknown cells
    rows: Array  # (m,), positions among the n, shuffled so that the first few are a fair sample
    X: Matrix  # m rows, as the estimator takes them
    predicted: Array  # (m, L)
    ran_out_of_budget: bool  # whether an engine ran out of budget while predicting

    @cached_property
    def names(self) -> list[str]:
        """The labels as text."""
        return list(map(str, self.labels))

    @property
    def truth(self) -> Array:
        """The labels of the scored rows, as (m, L)."""
        return self.all_truth[self.rows]

    @property
    def has_graph(self) -> bool:
        """Whether the estimator is one of this package, with a graph and a posterior."""
        return isinstance(self.estimator, LabelGraphEstimator)

    @property
    def settings(self) -> dict[str, str]:
        """The decision rule and the engine behind the predictions, by name."""
        chosen = {
            key: getattr(self.estimator, key) for key in ("decision", "engine") if self.has_graph
        }
        return {
            key: value if isinstance(value, str) else type(value).__name__
            for key, value in chosen.items()
        }

    def first(self, n_rows: int) -> tuple[Matrix, Array]:
        """Return the features and the truth of a sample of the scored rows."""
        chosen = np.arange(min(n_rows, len(self.rows)))
        return take(self.X, chosen), self.all_truth[self.rows[chosen]]


def study_of(model: Any, X: Matrix, Y: Any, max_rows: int | None) -> Study:
    """Check the inputs, and predict the rows that have a known label, or a sample of them."""
    if max_rows is not None:
        check_scalar(max_rows, "max_rows", Integral, min_val=1)
    check_is_fitted(model)
    truth, names = _read_labels(final_estimator(model), Y)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if n_rows != len(truth):
        raise ValueError(f"X has {n_rows} rows but Y has {len(truth)}.")
    labelled = np.flatnonzero((truth != UNKNOWN).any(axis=1))
    if not len(labelled):
        raise ValueError("Y has no known cell to report on.")
    limit = max_rows or min(MAX_ROWS, max(1000, MAX_CELLS // len(names)))
    rows = np.random.default_rng(0).permutation(labelled)[:limit]

    estimator, features = unwrapped(model, take(X, rows))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predicted = read_truth(_as_indicator(estimator, estimator.predict(features)))[0]
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    ran_out_of_budget = any(
        w.category in (ApproximationWarning, ConvergenceWarning) for w in caught
    )
    if predicted.shape[1] != len(names):
        raise ValueError(f"Y has {len(names)} labels, but the model gives {predicted.shape[1]}.")
    return Study(estimator, names, truth, rows, features, predicted, ran_out_of_budget)


def _read_labels(estimator: Any, Y: Any) -> tuple[Array, Names]:
    """Put Y in the model's order. A model that only numbered its labels takes a table's names."""
    labels = tuple(getattr(estimator, "label_names_", ())) or None
    if labels and is_numbered(labels) and set(getattr(Y, "columns", labels)) != set(labels):
        labels = None
    truth, names = read_truth(_as_indicator(estimator, Y), labels)
    return with_implied_labels(estimator, truth), names or as_names(truth.shape[1])


def _as_indicator(estimator: Any, Y: Any) -> Any:
    """Turn a 1-D target of two classes, such as "ham" and "spam", into whether it is the second."""
    classes = getattr(estimator, "classes_", None)
    is_vector = isinstance(Y, list | tuple) or getattr(Y, "ndim", None) == 1
    if is_vector and np.isscalar(next(iter(Y), None)) and getattr(classes, "shape", ()) == (2,):
        off, on = (np.asarray(Y) == value for value in estimator.classes_)
        return on if (off | on).all() else Y
    return Y
