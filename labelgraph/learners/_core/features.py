"""Reading the features that users pass to an estimator."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from labelgraph._base.rows import native
from labelgraph._base.types import Matrix
from labelgraph.labels.names import listing
from labelgraph.labels.probabilities import joined_probabilities

_FLOATS = (np.float64, np.float32)


def read_features(estimator: BaseEstimator, X: Matrix, fitting: bool, as_given: bool) -> Matrix:
    """Return X as a float array or CSR matrix, or ``as_given`` for a wrapped estimator to read.

    Fitting records the number and the names of the features; later calls are held to them.
    The values are left to ``check_finite``.
    """
    X = joined_probabilities(X) if getattr(estimator, "takes_scores", False) else X
    X = native(X)
    if hasattr(X, "columns"):
        _check_unnamed_columns(estimator, tuple(X.columns), fitting)
    if isinstance(X, str):
        raise ValueError(f"X is one text; give a list of texts, such as [{X[:40]!r}].")
    if as_given and isinstance(X, list | tuple) and not X:
        X = np.empty(0, object)  # scikit-learn would look at the first row
    if not as_given and _holds_texts(X):
        raise ValueError(f"X holds texts, not numbers. {_for_tables(estimator)}")
    if as_given and not fitting and hasattr(estimator, "n_features_in_") and _is_one_column(X):
        X = _as_fitted_column(estimator, X)
    was_text = not fitting and not hasattr(estimator, "n_features_in_")
    if as_given and (hasattr(X, "iloc") or _is_text(X, was_text)):
        X = X if hasattr(X, "iloc") else np.asarray(X, object)
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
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


def _is_one_column(X: Matrix) -> bool:
    is_series = hasattr(X, "iloc") and X.ndim == 1
    return _is_text(np.asarray(X) if is_series else X, False)


def _as_fitted_column(estimator: Any, texts: Matrix) -> Matrix:
    """Return texts as the one column of a table like that which the estimator was fitted on."""
    import pandas as pd

    names = getattr(estimator, "feature_names_in_", None)
    if estimator.n_features_in_ > 1:
        which = "" if names is None else f" ({listing(list(names))})"
        raise ValueError(
            f"X is one column of texts, but the model was fitted on {estimator.n_features_in_} "
            f"columns{which}. Give a table with all of them."
        )
    column = np.asarray(texts, object)[:, None]
    return column if names is None else pd.DataFrame(column, columns=names)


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


def _is_text(X: Matrix, is_expected: bool) -> bool:
    """Among texts, or where they are expected, a missing value or a number is a text too."""
    if isinstance(X, np.ndarray):
        return X.ndim == 1 and (is_expected or X.dtype.kind in "OUS")
    if not isinstance(X, list | tuple):
        return False
    if X and hasattr(X[0], "__len__") and not isinstance(X[0], str):
        return False
    return is_expected or any(isinstance(x, str) for x in X) or all(x is None for x in X)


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
