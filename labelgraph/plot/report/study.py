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
from labelgraph.evaluation.metrics.alignment import read_truth_compactly
from labelgraph.evaluation.unwrap import (
    final_estimator,
    predicted_sets,
    unwrapped,
    with_implied_labels,
)
from labelgraph.inference import ApproximationWarning
from labelgraph.labels.matrix import as_sparse_labels, sparse_labels
from labelgraph.labels.names import Names, as_names, is_numbered
from labelgraph.labels.sets import UNKNOWN
from labelgraph.learners import LabelGraphEstimator
from labelgraph.review.predictions import count_rows
from labelgraph.splits.inputs import as_columns, take

#: By default, at most this many rows are predicted, and about this many rows times labels.
MAX_ROWS, MAX_CELLS = 10_000, 400_000
#: A row of a model with a shortlist costs about as much as this many labels.
_SHORTLIST_WIDTH = 80


@dataclass(frozen=True)
class Study:
    """What the sections of the page share. Of the n rows, m are scored. Label sets are CSR."""

    estimator: Any  # out of its pipelines and searches
    labels: Names
    all_truth: Matrix  # (n, L), with UNKNOWN for unknown cells
    rows: Array  # (m,), positions among the n, shuffled so that the first few are a fair sample
    X: Matrix  # m rows, as the estimator takes them
    predicted: Matrix  # (m, L)
    ran_out_of_budget: bool  # whether an engine ran out of budget while predicting

    @cached_property
    def names(self) -> list[str]:
        """The labels as text."""
        return list(map(str, self.labels))

    @cached_property
    def truth(self) -> Matrix:
        """The labels of the scored rows, as (m, L)."""
        return self.all_truth[self.rows]

    @cached_property
    def counts(self) -> Array:
        """How many of all the rows have each label, as (L,)."""
        return (self.all_truth == 1).sum(axis=0)

    @cached_property
    def commonest(self) -> Array:
        """The labels' columns, from the commonest to the rarest."""
        return np.argsort(-self.counts, kind="stable")

    @cached_property
    def extra(self) -> Matrix:
        """The labels that are predicted and known to be off, as (m, L) booleans."""
        return (self.predicted == 1) > (self.truth != 0)

    @cached_property
    def missed(self) -> Matrix:
        """The labels that are on and not predicted, as (m, L) booleans."""
        return (self.truth == 1) > (self.predicted == 1)

    @cached_property
    def n_wrong(self) -> Array:
        """How many labels of each scored row are wrong, as (m,)."""
        return self.extra.sum(axis=1) + self.missed.sum(axis=1)

    @property
    def has_graph(self) -> bool:
        """Whether the estimator is one of this package, with a graph and a posterior."""
        return isinstance(self.estimator, LabelGraphEstimator)

    @property
    def has_shortlist(self) -> bool:
        """Whether the estimator scores only some candidate labels in each row."""
        return self.has_graph and self.estimator.has_shortlist

    @property
    def width(self) -> int:
        """About how many labels the estimator works on in each row."""
        return _width(self.estimator, self.labels)

    def first(self, n_rows: int) -> tuple[Matrix, Matrix]:
        """Return the features and the truth of a sample of the scored rows."""
        chosen = np.arange(min(n_rows, len(self.rows)))
        return take(self.X, chosen), self.truth[chosen]


def study_of(model: Any, X: Matrix, Y: Any, max_rows: int | None) -> Study:
    """Check the inputs, and predict the rows that have a known label, or a sample of them."""
    if max_rows is not None:
        check_scalar(max_rows, "max_rows", Integral, min_val=1)
    check_is_fitted(model)
    truth, names = _read_labels(final_estimator(model), Y)
    if count_rows(X) != truth.shape[0]:
        raise ValueError(f"X has {count_rows(X)} rows but Y has {truth.shape[0]}.")
    labelled = np.flatnonzero((truth == UNKNOWN).sum(axis=1) < len(names))
    if not len(labelled):
        raise ValueError("Y has no known cell to report on.")
    limit = max_rows or min(MAX_ROWS, max(1000, MAX_CELLS // _width(final_estimator(model), names)))
    rows = np.random.default_rng(0).permutation(labelled)[:limit]

    estimator, features = unwrapped(model, take(X, rows))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sets = predicted_sets(estimator, features, as_sparse=True)
    predicted = as_sparse_labels(as_columns(_as_indicator(estimator, sets)))[0]
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    ran_out_of_budget = any(
        w.category in (ApproximationWarning, ConvergenceWarning) for w in caught
    )
    if predicted.shape[1] != len(names):
        raise ValueError(f"Y has {len(names)} labels, but the model gives {predicted.shape[1]}.")
    return Study(estimator, names, truth, rows, features, predicted, ran_out_of_budget)


def _width(estimator: Any, labels: Names) -> int:
    return _SHORTLIST_WIDTH if getattr(estimator, "has_shortlist", False) else len(labels)


def _read_labels(estimator: Any, Y: Any) -> tuple[Matrix, Names]:
    """Put Y in the model's order. A model that only numbered its labels takes a table's names."""
    labels = tuple(getattr(estimator, "label_names_", ())) or None
    if labels and is_numbered(labels) and set(getattr(Y, "columns", labels)) != set(labels):
        labels = None
    truth, names = read_truth_compactly(_as_indicator(estimator, Y), labels)
    return sparse_labels(with_implied_labels(estimator, truth)), names or as_names(truth.shape[1])


def _as_indicator(estimator: Any, Y: Any) -> Any:
    """Turn a 1-D target of two classes, such as "ham" and "spam", into whether it is the second."""
    classes = getattr(estimator, "classes_", None)
    is_vector = isinstance(Y, list | tuple) or getattr(Y, "ndim", None) == 1
    if is_vector and np.isscalar(next(iter(Y), None)) and getattr(classes, "shape", ()) == (2,):
        off, on = (np.asarray(Y) == value for value in estimator.classes_)
        return on if (off | on).all() else Y
    return Y
