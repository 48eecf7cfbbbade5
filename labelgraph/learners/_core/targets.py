"""Reading the labels and the row weights that users pass to ``fit``."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import masked_as_nan, read_labels
from labelgraph.potentials import UNKNOWN


class Targets(NamedTuple):
    """Y as a matrix."""

    Y: Matrix  # (n, L) int8, dense or sparse as it was given; -1 for unknown
    names: tuple[Any, ...]
    #: (L, 2); or (2,), the two values of a 1-D target.
    classes: Array


def read_targets(estimator: BaseEstimator, Y: Any, n_rows: int, allow_missing: bool) -> Targets:
    """Return the labels of the training rows. A 1-D binary target is one label."""
    if Y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if not (sparse.issparse(Y) or hasattr(Y, "columns") or isinstance(Y, list | tuple)):
        Y = np.asarray(masked_as_nan(Y))
    if _is_one_target(Y):
        targets = _one_target(np.asarray(Y))
    else:
        matrix, names = read_labels(Y, allow_missing=True)
        n_labels = matrix.shape[1]
        targets = Targets(matrix, names or tuple(range(n_labels)), np.tile([0, 1], (n_labels, 1)))
    if targets.Y.shape[0] != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but Y has {targets.Y.shape[0]}: inconsistent numbers of samples."
        )
    if targets.Y.min() == UNKNOWN:
        _check_missing(estimator, targets, allow_missing)
    return targets


def _check_missing(estimator: BaseEstimator, targets: Targets, allowed: bool) -> None:
    unknown, n_rows = targets.Y == UNKNOWN, targets.Y.shape[0]
    if (is_blank := unknown.sum(axis=0) == n_rows).all():
        raise ValueError("Y contains NaN in every cell, so there is nothing to learn from.")
    _check_zeros_are_given(targets, unknown)
    if not allowed:
        row, column = (each[0] for each in unknown.nonzero())
        raise ValueError(
            f"Y contains NaN in column {targets.names[column]!r}, row {row}, and "
            f"{type(estimator).__name__} cannot learn from missing labels. BinaryRelevance, CRF "
            "and LabelGraphClassifier can."
        )
    for column in np.flatnonzero(is_blank)[:1]:
        raise ValueError(f"Label {targets.names[column]!r} is NaN in every row; leave it out of Y.")


def _check_zeros_are_given(targets: Targets, unknown: Matrix) -> None:
    """Refuse NaN that stands for 0, as after ``pivot``: the label would always be predicted."""
    has_zero = (targets.Y != 0).sum(axis=0) < unknown.shape[0]
    if has_zero.all():
        return
    if not has_zero.any():
        raise ValueError(
            "Y holds only 1 and NaN. NaN means unknown, so every label would always be predicted. "
            "If it means that the label is off, fill in the zeros: Y.fillna(0) for a DataFrame "
            "(False if it holds booleans), or np.nan_to_num(np.array(Y, float))."
        )
    # A label that is always on has no zeros either, but is missing about as often as the others.
    labelled = unknown[unknown.sum(axis=1) < unknown.shape[1]]
    shares = labelled.sum(axis=0) / labelled.shape[0]
    usual = min(0.5, 2 * shares[has_zero].max())
    for column in np.flatnonzero(~has_zero & (usual < shares) & (shares < 1))[:1]:
        raise ValueError(
            f"Column {targets.names[column]!r} of Y holds only 1 and NaN. NaN means unknown, so "
            "the label would always be predicted. If it means that the label is off, fill in that "
            f"column's zeros, as with Y.fillna({{{targets.names[column]!r}: 0}}) for a DataFrame. "
            "If the label is always on, fill in ones."
        )


def _is_one_target(Y: Any) -> bool:
    if isinstance(Y, list | tuple):  # a list of strings is a mistake for lists of label names
        return len(Y) > 0 and np.isscalar(Y[0]) and not isinstance(Y[0], str)
    return isinstance(Y, np.ndarray) and Y.ndim == 1 and len(Y) > 0 and np.isscalar(Y[0])


def _one_target(y: Array) -> Targets:
    assert_all_finite(y, input_name="y")
    kind = type_of_target(y, input_name="y", raise_unknown=True)
    if kind == "continuous":
        raise ValueError("Unknown label type: continuous. Labels must be 0 or 1.")
    if kind != "binary":
        raise ValueError(
            f"Only binary classification is supported for a 1-D target, and this one is {kind} "
            f"(row 0 is {y[0]!r}). Give Y a 0/1 column for each label, or a list of names per row."
        )
    classes = np.unique(y)
    if len(classes) == 1:
        if classes[0] not in (0, 1):
            raise ValueError(
                f"A 1-D target needs two classes, but y has one class: {classes[0]!r}."
            )
        classes = np.array([0, 1], y.dtype)
    return Targets((y == classes[1]).astype(np.int8)[:, None], (0,), classes)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return (n,) non-negative row weights, or ``None``."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have the shape ({n_rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def named_targets(Y: Array, labels: tuple[Any, ...]) -> Any:
    """Return Y as a DataFrame, which tells an inner model the names of the labels."""
    import pandas as pd

    return pd.DataFrame(Y, columns=pd.Index(labels, object, tupleize_cols=False))
