"""Reading every accepted form of Y into one 0/1 matrix, dense or sparse."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.limits import check_memory, memory_limit
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.name_lists import encode_names, holds_names
from labelgraph.labels.names import Labels, Names, as_names, match
from labelgraph.labels.sets import UNKNOWN
from labelgraph.labels.values import NUMBER_TYPES, as_binary, stored_as_binary

#: An entry of Y takes one byte, and whatever works on it makes a few copies or masks.
WORKING_BYTES = 4
#: Labels are held sparsely above so many cells; with more than ``MANY_LABELS``, above the second.
MOST_CELLS, MOST_CELLS_OF_MANY_LABELS = 2**29, 2**25
MANY_LABELS = 1000


def is_large(n_rows: int, n_labels: int) -> bool:
    """Whether an array with a cell for each row and label is too large to make unasked."""
    most = MOST_CELLS_OF_MANY_LABELS if n_labels > MANY_LABELS else MOST_CELLS
    return n_rows * n_labels > most


def as_label_matrix(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[Array, Names | None]:
    """Return Y as a 0/1 matrix, with its label names.

    Parameters
    ----------
    Y : array, sparse matrix or DataFrame of shape (n, L), or n collections of names
        Entries are 0/1, bool or ±1, or the same as strings, such as ``"0"`` or ``"True"``. Lists
        of numbers that are all of one length are rows of a matrix; to use numbers as names, give
        each row as a set. Lists of strings are names, unless they can only be rows of a matrix.
    allow_missing : bool, default=False
        Turn NaN, None and ``pandas.NA`` into -1 instead of refusing them.
    labels : list of names or int, optional
        The known labels. Names are encoded against them, a DataFrame's columns are put in their
        order, and an array must have that many columns.

    Returns
    -------
    matrix : int8 array of shape (n, L)
        In C order. It is ``Y`` itself when that needs no change.
    names : tuple or None
        ``labels`` if given, else the DataFrame's columns or the sorted names, else None.

    Examples
    --------
    >>> as_label_matrix([["sea", "sand"], ["sea"], []])
    (array([[1, 1],
           [0, 1],
           [0, 0]], dtype=int8), ('sand', 'sea'))
    """
    matrix, names = read_labels(Y, allow_missing=allow_missing, labels=labels)
    return dense_labels(matrix), names


def as_sparse_labels(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[sparse.csr_array, Names | None]:
    """Return Y as an int8 CSR matrix with sorted indices, and its label names.

    It reads what ``as_label_matrix`` does, but never fills in a sparse Y or lists of names. The
    stored entries are 1, and ``UNKNOWN`` where Y has NaN.
    """
    matrix, names = read_labels(Y, allow_missing=allow_missing, labels=labels)
    return sparse_labels(matrix), names


def labels_on(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[sparse.csr_array, Names | None]:
    """Return the entries of Y that are known to be on, as boolean CSR, and the label names."""
    matrix, names = as_sparse_labels(Y, allow_missing=allow_missing, labels=labels)
    return matrix == 1, names


def read_labels(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[Matrix, Names | None]:
    """Return Y as ``as_sparse_labels`` does if it is sparse or lists names, and else as dense."""
    Y, names = masked_as_nan(Y), None if labels is None else as_names(labels)
    if hasattr(Y, "columns"):
        columns = as_names(Y.columns)
        if is_sparse_frame(Y):
            matrix = _checked_sparse(Y.sparse.to_coo(), columns, allow_missing)
        else:
            matrix = as_binary(np.asarray(Y), columns, allow_missing)
        if names is None:
            return matrix, columns
        return take_labels(matrix, match(columns, names, "Y")), names

    if sparse.issparse(Y):
        values = Y
    elif (rows := _as_rows(Y if isinstance(Y, list | tuple) else np.asarray(Y))) is None:
        values = np.asarray(Y)
    elif holds_names(rows, names):
        on, names = encode_names(rows, names)
        return on.astype(np.int8), names
    else:
        values = np.asarray(rows)
    if values.ndim != 2:
        raise ValueError(
            f"Y must be 2-D, with one column per label, but has shape {values.shape}. "
            "Give a single label as one column, or each row as a list of label names."
        )
    _check_width(values, names)
    check = _checked_sparse if sparse.issparse(values) else as_binary
    return check(values, names, allow_missing), names


def masked_as_nan(Y: Matrix) -> Matrix:
    """Return a masked array with NaN under its mask, which ``np.asarray`` would drop."""
    if not isinstance(Y, np.ma.MaskedArray):
        return Y
    return np.ma.filled(Y.astype(np.float64 if Y.dtype.kind in "biuf" else object), np.nan)


def sparse_labels(Y: Matrix) -> sparse.csr_array:
    """Return labels that are already read, dense or sparse, as CSR of the same type."""
    if sparse.issparse(Y):
        return Y
    n_rows, n_labels = Y.shape
    entries = np.flatnonzero(Y != 0)
    starts = np.searchsorted(entries, np.arange(n_rows + 1) * n_labels)
    return sparse.csr_array((Y.reshape(-1)[entries], entries % n_labels, starts), Y.shape)


def dense_labels(Y: Matrix) -> Array:
    """Return labels that are already read as an array, or refuse if it would be too large."""
    if not sparse.issparse(Y):
        return Y
    n_rows, n_labels = Y.shape
    a_label = n_rows * WORKING_BYTES * Y.dtype.itemsize
    if a_label * n_labels > (limit := memory_limit()):
        check_memory(
            f"Working on a Y of {n_rows:,} rows and {n_labels:,} labels",
            a_label * n_labels,
            f"at most {int(limit // a_label):,} labels at a time, as BinaryRelevance allows, or "
            "fewer rows",
        )
    return Y.toarray()


def with_nan(Y: Matrix) -> Matrix:
    """Return labels that are already read as users give them: as floats, if NaN is needed."""
    if not ((Y.data if sparse.issparse(Y) else Y) == UNKNOWN).any():
        return Y
    Y = Y.astype(np.float64)
    cells = Y.data if sparse.issparse(Y) else Y
    cells[cells == UNKNOWN] = np.nan
    return Y


def take_labels(Y: Matrix, columns: Array) -> Matrix:
    """Return some columns of dense or sparse labels, in C order or with sorted indices."""
    return Y[:, columns].sorted_indices() if sparse.issparse(Y) else Y.take(columns, axis=1)


def frequent_labels(Y: Matrix) -> Array:
    """Return dense labels as they are, and of sparse ones the most frequent that fit an array."""
    if not sparse.issparse(Y):
        return Y
    most = min(MANY_LABELS, max(MOST_CELLS_OF_MANY_LABELS // Y.shape[0], 1))
    return Y[:, np.argsort(-(Y == 1).sum(axis=0), kind="stable")[:most]].astype(np.int8).toarray()


def label_frame(Y: Matrix, names: Sequence[Hashable]) -> Any:
    """Return Y as a DataFrame with these columns, which are sparse if Y is."""
    import pandas as pd

    columns = pd.Index(list(names), tupleize_cols=False)
    if not sparse.issparse(Y):
        return pd.DataFrame(Y, columns=columns)
    # Among floats, pandas may take a cell that is not stored for NaN, so they start as integers.
    by_label = sparse.csc_matrix(Y, copy=True)
    by_label.data = np.nan_to_num(by_label.data, nan=UNKNOWN).astype(np.int8)
    frame = pd.DataFrame.sparse.from_spmatrix(by_label, columns=columns)
    if Y.dtype.kind == "f":
        frame = frame.astype(pd.SparseDtype(np.float64, 0))
        for _, column in frame.items():
            column.array.sp_values[column.array.sp_values == UNKNOWN] = np.nan
    return frame


def _as_rows(Y: Any) -> list[Any] | None:
    """Return the items of a list, or of a vector of objects; ``None`` for any other container."""
    is_objects = getattr(Y, "ndim", None) == 1 and Y.dtype == object
    return list(Y) if is_objects or isinstance(Y, list | tuple) else None


def _check_width(Y: Matrix, names: Names | None) -> None:
    if Y.shape[1] == 0:
        raise ValueError("Y has no label columns.")
    if names is not None and Y.shape[1] != len(names):
        raise ValueError(f"Y has {Y.shape[1]} columns, but there are {len(names)} labels.")


def is_sparse_frame(Y: Any) -> bool:
    """Whether every column of a DataFrame is a pandas sparse array that leaves out its zeros."""
    if not hasattr(Y, "sparse"):  # a column of that name has the attribute too
        return False
    fills = (getattr(kind, "fill_value", None) for kind in set(Y.dtypes))
    return all(isinstance(fill, NUMBER_TYPES) and fill == 0 for fill in fills)


def _checked_sparse(Y: Matrix, names: Names | None, allow_missing: bool) -> Matrix:
    """Check the entries of a sparse Y. One that stores them all may be ±1, and is made dense."""
    rows = sparse.csr_array(Y, copy=True)
    rows.sum_duplicates()
    if rows.nnz == rows.shape[0] * rows.shape[1]:
        return as_binary(rows.toarray(), names, allow_missing)

    def place(entry: int) -> tuple[int, int]:
        return int(np.searchsorted(rows.indptr, entry, side="right")) - 1, int(rows.indices[entry])

    rows.data = stored_as_binary(rows.data, place, names, allow_missing)
    rows.eliminate_zeros()
    return rows
