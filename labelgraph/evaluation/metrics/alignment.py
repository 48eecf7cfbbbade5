"""Lining up the truth with predictions or scores, whatever form each is in."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.labels.name_lists import holds_names
from labelgraph.labels.names import Names, as_names, is_numbered, match
from labelgraph.labels.probabilities import joined_probabilities
from labelgraph.labels.sets import UNKNOWN
from labelgraph.splits.inputs import as_columns


class Paired(NamedTuple):
    """The truth and an answer, over the rows that have a known cell."""

    truth: Array  # (n, L) bool, False where unknown
    answer: Array  # (n, L), 0 where the truth is unknown
    known: Array  # (n, L) bool
    names: Names


def read_truth(Y: Matrix, labels: Names | None = None) -> tuple[Array, Names | None]:
    """Return Y as (n, L) int8 with ``UNKNOWN`` for unknown cells, and its label names."""
    return as_label_matrix(as_columns(Y), allow_missing=True, labels=labels)


def as_target(truth: Array, names: Names | None = None) -> Matrix:
    """Undo ``read_truth``: give unknown cells NaN again, and named labels a DataFrame."""
    unknown = truth == UNKNOWN
    values = np.where(unknown, np.nan, truth) if unknown.any() else truth.astype(np.int64)
    if names is None or is_numbered(names):
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=pd.Index(names, tupleize_cols=False))


def pair_sets(Y_true: Matrix, Y_pred: Matrix) -> Paired:
    """Return the truth beside boolean predictions."""
    labels = None
    if lists_names(Y_true):
        if lists_names(Y_pred):
            labels = as_label_matrix([*Y_true, *Y_pred])[1]
        elif hasattr(Y_pred, "columns"):
            labels = as_names(Y_pred.columns)
    truth, names = read_truth(Y_true, labels)
    by_name = hasattr(Y_pred, "columns") or lists_names(Y_pred)
    try:
        predicted, own = as_label_matrix(as_columns(Y_pred), labels=names if by_name else None)
    except ValueError as error:
        raise ValueError(f"Y_pred cannot be read. {error}") from None
    return _paired(truth, predicted == 1, names or own, "Y_pred")


def pair_ranks(Y_true: Matrix, scores: Matrix) -> Paired:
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
    return _paired(truth, rankdata(values, "min", axis=1), names or columns, "scores")


def _paired(truth: Array, answer: Array, names: Names | None, answer_name: str) -> Paired:
    if truth.shape != answer.shape:
        raise ValueError(
            f"Y_true has the shape {truth.shape}, but {answer_name} has {answer.shape}. (Lists of "
            "names have a column for each name in them; evaluate(model, X, Y) uses the model's.)"
        )
    known = truth != UNKNOWN
    rows = known.any(axis=1)
    if not rows.any():
        raise ValueError("Y_true has no known cell to score.")
    names = names or as_names(truth.shape[1])
    return Paired((truth == 1)[rows], (answer * known)[rows], known[rows], names)


def lists_names(Y: Any) -> bool:
    """Whether each row is a collection of label names; they may all be empty."""
    Y = as_columns(Y)
    if not (isinstance(Y, list | tuple) or getattr(Y, "ndim", None) == 1):
        return False
    return all(hasattr(row, "__len__") for row in Y) and holds_names(list(Y), None)
