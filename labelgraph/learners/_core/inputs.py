"""Reading what users pass to an estimator."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, validate_data

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import as_label_matrix
from labelgraph.potentials import UNKNOWN

_FLOATS = (np.float64, np.float32)


class Targets(NamedTuple):
    """Y as a matrix."""

    Y: Array  # (n, L) int8; -1 for unknown
    names: tuple[Any, ...]
    #: (L, 2); or (2,), the two values of a 1-D target.
    classes: Array


def read_features(estimator: BaseEstimator, X: Matrix, fitting: bool, as_given: bool) -> Matrix:
    """Return X as a float array or CSR matrix, or ``as_given`` for a wrapped estimator to read.

    Fitting records the number and the names of the features; later calls are held to them.
    The values are left to ``check_finite``.
    """
    if hasattr(X, "columns"):
        _check_unnamed_columns(estimator, tuple(X.columns), fitting)
    if isinstance(X, str):
        raise ValueError(f"X is one text; give a list of texts, such as [{X[:40]!r}].")
    if not as_given and _holds_texts(X):
        raise ValueError(f"X holds texts, not numbers. {_for_tables(estimator)}")
    if as_given and (hasattr(X, "iloc") or _is_text(X)):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        X = X if hasattr(X, "iloc") else np.asarray(X, object)
    elif _is_ready(estimator, X, fitting):
        estimator.n_features_in_ = X.shape[1]
    else:
        if hasattr(X, "select_dtypes"):
            _check_numeric_columns(estimator, X)
        X = validate_data(
            estimator,
            X,
            reset=fitting,
            accept_sparse="csr",
            dtype=None if as_given else _FLOATS,
            ensure_all_finite=False,
            ensure_min_samples=int(fitting),
        )
    return X


def _check_unnamed_columns(estimator: Any, columns: tuple[Any, ...], fitting: bool) -> None:
    """scikit-learn checks column names only if they are strings; numbers can be reordered too."""
    if fitting and all(isinstance(column, int | np.integer) for column in columns):
        estimator.column_numbers_ = np.array(columns, np.int64)
    seen = tuple(getattr(estimator, "column_numbers_", columns))
    if seen != columns and set(seen) == set(columns):
        raise ValueError("The feature names must be in the same order as they were in fit.")


def _check_numeric_columns(estimator: BaseEstimator, X: Matrix) -> None:
    for name, column in X.select_dtypes(exclude=["number", "bool"]).items():
        try:
            column.astype(np.float64)
        except (TypeError, ValueError) as error:
            message = f"X's column {name!r} is not numeric ({error}). {_for_tables(estimator)}"
            raise ValueError(message) from error


def _for_tables(estimator: BaseEstimator) -> str:
    name = type(estimator).__name__
    return f"Use LabelGraphClassifier, or make_pipeline(TableFeatures(), {name}())."


def _holds_texts(X: Matrix) -> bool:
    is_vector = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return is_vector and isinstance(next(iter(X), None), str)


def _is_text(X: Matrix) -> bool:
    if isinstance(X, np.ndarray):
        return X.ndim == 1 and X.dtype.kind in "OUS"
    return isinstance(X, list | tuple) and all(isinstance(x, str | None) for x in X[:100])


def _is_ready(estimator: BaseEstimator, X: Matrix, fitting: bool) -> bool:
    """Whether X needs no conversion. scikit-learn's check costs more than predicting one row."""
    is_plain = type(X) is np.ndarray or (sparse.issparse(X) and X.format == "csr")
    return (
        is_plain
        and X.ndim == 2
        and X.dtype in _FLOATS
        and min(X.shape) > 0
        and not hasattr(estimator, "feature_names_in_")
        and (fitting or X.shape[1] == estimator.n_features_in_)
    )


def check_finite(estimator: Any, X: Matrix, allow_nan: bool, first_row: int = 0) -> None:
    """Refuse infinity, and perhaps NaN, in rows that ``read_features`` returned."""
    names = getattr(estimator, "feature_names_in_", None)
    if hasattr(X, "select_dtypes"):
        numbers = X.select_dtypes("floating")
        X, names = numbers.to_numpy(np.float64, na_value=np.nan), numbers.columns
    values = X.data if sparse.issparse(X) else np.asarray(X)
    if values.dtype.kind != "f":
        return
    flat = values.ravel("K")
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(np.dot(flat, flat)):  # `@` would hold the GIL
            return
    wrong = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if not wrong.any():
        return
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    row, column = place[0], place[-1] if values.ndim == 2 else 0
    if sparse.issparse(X):
        row, column = np.searchsorted(X.indptr, row, side="right") - 1, X.indices[row]
    what = "NaN" if np.isnan(values[place]) else "infinity"
    name = column if names is None else repr(names[column])
    raise ValueError(f"X contains {what} in row {first_row + row}, column {name}.")


def read_targets(estimator: BaseEstimator, Y: Any, n_rows: int, allow_missing: bool) -> Targets:
    """Return the labels of the training rows. A 1-D binary target is one label."""
    if Y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if not (sparse.issparse(Y) or hasattr(Y, "columns") or isinstance(Y, list | tuple)):
        Y = np.asarray(Y)
    if _is_one_target(Y):
        targets = _one_target(np.asarray(Y))
    else:
        matrix, names = as_label_matrix(Y, allow_missing=True)
        n_labels = matrix.shape[1]
        targets = Targets(matrix, names or tuple(range(n_labels)), np.tile([0, 1], (n_labels, 1)))
    if len(targets.Y) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but Y has {len(targets.Y)}: inconsistent numbers of samples."
        )
    if targets.Y.min() == UNKNOWN:
        _check_missing(estimator, targets, allow_missing)
    return targets


def _check_missing(estimator: BaseEstimator, targets: Targets, allowed: bool) -> None:
    unknown = targets.Y == UNKNOWN
    if unknown.all():
        raise ValueError("Y contains NaN in every cell, so there is nothing to learn from.")
    _check_zeros_are_given(targets, unknown)
    if not allowed:
        row, column = np.unravel_index(unknown.argmax(), unknown.shape)
        raise ValueError(
            f"Y contains NaN in column {targets.names[column]!r}, row {row}, and "
            f"{type(estimator).__name__} cannot learn from missing labels. BinaryRelevance, CRF "
            "and LabelGraphClassifier can."
        )
    for column in np.flatnonzero(unknown.all(axis=0))[:1]:
        raise ValueError(f"Label {targets.names[column]!r} is NaN in every row; leave it out of Y.")


def _check_zeros_are_given(targets: Targets, unknown: Array) -> None:
    """Refuse NaN that stands for 0, as after ``pivot``: the label would always be predicted."""
    has_zero = (targets.Y == 0).any(axis=0)
    if has_zero.all():
        return
    if not has_zero.any():
        raise ValueError(
            "Y holds only 1 and NaN. NaN means unknown, so every label would always be predicted. "
            "If it means that the label is off, fill in the zeros: Y.fillna(0) for a DataFrame "
            "(False if it holds booleans), or np.nan_to_num(np.array(Y, float))."
        )
    # A label that is always on has no zeros either, but is missing about as often as the others.
    shares = unknown[~unknown.all(axis=1)].mean(axis=0)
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
            f"(row 0 is {y[0]!r}). Give Y a 0/1 column for each label, or a list of names a row."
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
