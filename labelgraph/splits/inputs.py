"""Reading the labels and groups to split by, and taking rows from any container."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import (
    as_sparse_labels,
    is_large,
    is_sparse_frame,
    label_frame,
    labels_on,
    with_nan,
)
from labelgraph.labels.names import Names


def as_columns(Y: Any) -> Any:
    """Read a vector of numbers as one label, which is how scikit-learn holds one."""
    listed = isinstance(Y, list | tuple) and len(Y) > 0 and np.isscalar(Y[0])
    if (listed or getattr(Y, "ndim", None) == 1) and np.asarray(Y).dtype.kind in "biuf":
        return np.asarray(Y)[:, None]
    return Y


def labels_to_balance(Y: Matrix) -> tuple[sparse.csr_array, Names | None]:
    """Return the entries of Y that are known to be on, as CSR, and the label names."""
    if Y is None:
        raise ValueError("Stratifying needs the labels, but Y is None.")
    return labels_on(as_columns(Y), allow_missing=True)


def group_numbers(groups: Any, n_rows: int) -> Array:
    """Return each row's group as a number from 0. Several columns name a group together."""
    if np.isscalar(groups):
        raise ValueError(f"groups must have a value for each row, such as X[name]; got {groups!r}.")
    if hasattr(groups, "columns"):
        groups = groups.to_numpy(object)
    groups = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if groups.ndim == 2 and len(groups) == n_rows:
        parts = np.column_stack([group_numbers(column, n_rows) for column in groups.T])
        return np.unique(parts, axis=0, return_inverse=True)[1].ravel()
    if groups.shape != (n_rows,):
        raise ValueError(f"groups must have the shape ({n_rows},); got {groups.shape}.")
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError as error:
        raise ValueError(f"groups must be of one type, with none missing: {error}.") from None


def take(container: Any, rows: Array) -> Any:
    """Return some rows in a container of the same type."""
    if hasattr(container, "iloc"):
        return container.iloc[rows]
    if sparse.issparse(container):
        return container.tocsr()[rows].asformat(container.format)
    if isinstance(container, list | tuple | range):
        taken = map(container.__getitem__, rows.tolist())
        return tuple(taken) if isinstance(container, tuple) else list(taken)
    return container[rows]


def take_label_rows(Y: Any, parts: Sequence[Array]) -> list[Any]:
    """As ``take`` for each part. pandas would fill in each sparse column to take rows from it."""
    if not (is_sparse_frame(Y) and is_large(*Y.shape)):
        return [take(Y, rows) for rows in parts]
    cells = with_nan(as_sparse_labels(Y, allow_missing=True)[0])
    return [label_frame(cells[rows], Y.columns).set_axis(Y.index[rows]) for rows in parts]
