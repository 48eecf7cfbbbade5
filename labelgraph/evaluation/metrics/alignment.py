"""Lining up the truth with predictions or scores, whatever form each is in."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import (
    as_label_matrix,
    as_sparse_labels,
    dense_labels,
    is_large,
    label_frame,
    read_labels,
    sparse_labels,
    with_nan,
)
from labelgraph.labels.name_lists import holds_names
from labelgraph.labels.names import Names, as_names, is_numbered, match
from labelgraph.labels.probabilities import joined_probabilities
from labelgraph.labels.sets import UNKNOWN
from labelgraph.splits.inputs import as_columns


class Paired(NamedTuple):
    """The truth and the predicted sets, as boolean CSR over the rows that have a known cell."""

    truth: sparse.csr_array
    predicted: sparse.csr_array  # False where the truth is unknown
    unknown: sparse.csr_array
    names: Names


class Ranked(NamedTuple):
    """The truth and the ranks of some scores, over the rows that have a known cell."""

    truth: Array  # (n, L) bool, False where unknown
    ranks: Array  # (n, L), 0 where the truth is unknown
    known: Array  # (n, L) bool


def read_truth(Y: Matrix, labels: Names | None = None) -> tuple[Array, Names | None]:
    """Return Y as (n, L) int8 with ``UNKNOWN`` for unknown cells, and its label names."""
    return as_label_matrix(as_columns(Y), allow_missing=True, labels=labels)


def read_truth_compactly(Y: Matrix, labels: Names | None = None) -> tuple[Matrix, Names | None]:
    """As ``read_truth``, but give CSR where an array would be large."""
    truth, names = read_labels(as_columns(Y), allow_missing=True, labels=labels)
    return sparse_labels(truth) if is_large(*truth.shape) else dense_labels(truth), names


def as_target(truth: Matrix, names: Names | None = None) -> Matrix:
    """Undo ``read_truth``: give unknown cells NaN again, and named labels a DataFrame."""
    values = with_nan(truth)
    if not (sparse.issparse(values) or values.dtype.kind == "f"):
        values = values.astype(np.int64)
    return values if names is None or is_numbered(names) else label_frame(values, names)


def known_rows(truth: Matrix) -> Array:
    """Return the numbers of the rows that have a known cell, and refuse if there are none."""
    rows = np.flatnonzero((truth == UNKNOWN).sum(axis=1) < truth.shape[1])
    if not len(rows):
        raise ValueError("Y_true has no known cell to score.")
    return rows


def unseen_columns(n_unseen: Any, n_rows: int) -> Matrix:
    """Return columns that stand for the true labels that a model lacks, given (n,) counts."""
    counts = np.zeros(n_rows, int) if n_unseen is None else np.asarray(n_unseen, int)
    if counts.shape != (n_rows,):
        raise ValueError(f"n_unseen must have the shape ({n_rows},); got {counts.shape}.")
    starts = np.r_[0, counts.cumsum()]
    entries = np.ones(starts[-1], np.int8), np.arange(starts[-1]), starts
    return sparse.csr_array(entries, (n_rows, starts[-1]))


def pair_sets(Y_true: Matrix, Y_pred: Matrix, labels: Names | None = None) -> Paired:
    """Return the truth beside the predictions. ``labels`` names the columns of both."""
    if labels is None and lists_names(Y_true):
        if lists_names(Y_pred):
            labels = as_sparse_labels([*Y_true, *Y_pred])[1]
        elif hasattr(Y_pred, "columns"):
            labels = as_names(Y_pred.columns)
    truth, names = as_sparse_labels(as_columns(Y_true), allow_missing=True, labels=labels)
    by_name = hasattr(Y_pred, "columns") or lists_names(Y_pred)
    try:
        predicted, own = as_sparse_labels(as_columns(Y_pred), labels=names if by_name else None)
    except ValueError as error:
        raise ValueError(f"Y_pred cannot be read. {error}") from None
    _check_shapes(truth, predicted, "Y_pred")
    if len(rows := known_rows(truth)) < truth.shape[0]:
        truth, predicted = truth[rows], predicted[rows]
    unknown = truth == UNKNOWN
    names = names or own or as_names(truth.shape[1])
    return Paired(truth == 1, (predicted == 1) > unknown, unknown, names)


def pair_ranks(Y_true: Matrix, scores: Matrix) -> Ranked:
    """Return the truth beside each score's rank in its row: 1 for the lowest, equal for ties."""
    from scipy.stats import rankdata

    scores = joined_probabilities(scores)
    columns = as_names(scores.columns) if hasattr(scores, "columns") else None
    truth, names = read_truth(Y_true, columns if lists_names(Y_true) else None)
    values = scores.toarray() if sparse.issparse(scores) else as_columns(scores)
    values = check_array(values, ensure_all_finite=False, input_name="scores")
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise ValueError(f"scores has NaN in row {row}, column {column}.")
    if columns and names:
        values = values[:, match(columns, names, "scores")]
    _check_shapes(truth, values, "scores")
    rows = known_rows(truth)
    known = truth[rows] != UNKNOWN
    return Ranked(truth[rows] == 1, rankdata(values[rows], "min", axis=1) * known, known)


def _check_shapes(truth: Matrix, answer: Matrix, answer_name: str) -> None:
    if truth.shape != answer.shape:
        raise ValueError(
            f"Y_true has the shape {truth.shape}, but {answer_name} has {answer.shape}. (Lists of "
            "names have a column for each name in them; evaluate(model, X, Y) uses the model's.)"
        )


def lists_names(Y: Any) -> bool:
    """Whether each row is a collection of label names; they may all be empty."""
    Y = as_columns(Y)
    if not (isinstance(Y, list | tuple) or getattr(Y, "ndim", None) == 1):
        return False
    return all(hasattr(row, "__len__") for row in Y) and holds_names(list(Y), None)
