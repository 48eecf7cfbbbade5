"""Reading every accepted form of Y into one 0/1 matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.limits import check_memory, memory_limit
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.name_lists import encode_names, holds_names
from labelgraph.labels.names import Labels, Names, as_names, match
from labelgraph.labels.values import as_binary

#: An entry of Y takes one byte, and whatever works on it makes a few copies or masks.
WORKING_BYTES = 4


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
    names = None if labels is None else as_names(labels)
    if hasattr(Y, "columns"):
        columns = as_names(Y.columns)
        matrix = as_binary(np.asarray(Y), columns, allow_missing)
        if names is None:
            return matrix, columns
        return matrix.take(match(columns, names, "Y"), axis=1), names

    if sparse.issparse(Y):
        values = _densified(Y)
    elif (rows := _as_rows(Y if isinstance(Y, list | tuple) else np.asarray(Y))) is None:
        values = np.asarray(Y)
    elif holds_names(rows, names):
        on, names = encode_names(rows, names)
        return _densified(on), names
    else:
        values = np.asarray(rows)
    if values.ndim != 2:
        raise ValueError(
            f"Y must be 2-D, with one column per label, but has shape {values.shape}. "
            "Give a single label as one column, or each row as a list of label names."
        )
    _check_width(values, names)
    return as_binary(values, names, allow_missing), names


def labels_on(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[sparse.csr_array, Names | None]:
    """Return the entries of Y that are known to be on, as boolean CSR, and the label names.

    It reads what ``as_label_matrix`` does, but never fills in a sparse Y or lists of names.
    """
    names = None if labels is None else as_names(labels)
    if sparse.issparse(Y) and Y.ndim == 2 and Y.nnz < Y.shape[0] * Y.shape[1]:
        _check_width(Y, names)
        return _stored_on(Y, allow_missing), names
    if (rows := _as_rows(Y)) is not None and holds_names(rows, names):
        return encode_names(rows, names)
    matrix, names = as_label_matrix(Y, allow_missing=allow_missing, labels=names)
    n_rows, n_labels = matrix.shape
    entries = np.flatnonzero(matrix == 1)
    starts = np.searchsorted(entries, np.arange(n_rows + 1) * n_labels)
    on = sparse.csr_array((np.ones(len(entries), bool), entries % n_labels, starts), matrix.shape)
    return on, names


def _as_rows(Y: Any) -> list[Any] | None:
    """Return the items of a list, or of a vector of objects; ``None`` for any other container."""
    is_objects = getattr(Y, "ndim", None) == 1 and Y.dtype == object
    return list(Y) if is_objects or isinstance(Y, list | tuple) else None


def _check_width(Y: Matrix, names: Names | None) -> None:
    if Y.shape[1] == 0:
        raise ValueError("Y has no label columns.")
    if names is not None and Y.shape[1] != len(names):
        raise ValueError(f"Y has {Y.shape[1]} columns, but there are {len(names)} labels.")


def _stored_on(Y: Matrix, allow_missing: bool) -> sparse.csr_array:
    rows = sparse.csr_array(Y, copy=True)
    rows.sum_duplicates()
    is_fine = (rows.data == 0) | (rows.data == 1) | (allow_missing & np.isnan(rows.data))
    for entry in np.flatnonzero(~is_fine)[:1]:
        row = np.searchsorted(rows.indptr, entry, side="right") - 1
        raise ValueError(
            f"Y has {rows.data[entry]} in column {rows.indices[entry]}, row {row}: "
            "sparse labels must be 0 or 1."
        )
    return rows == 1


def _densified(Y: Matrix) -> Array:
    """Return a dense copy, at one byte per entry unless the values need a closer look."""
    rows = sparse.csr_array(Y, copy=True)
    rows.sum_duplicates()
    is_binary = ((rows.data == 0) | (rows.data == 1)).all()
    a_label = rows.shape[0] * (WORKING_BYTES if is_binary else 4 * WORKING_BYTES)
    if a_label * rows.shape[-1] > (limit := memory_limit()):
        check_memory(
            f"Working on a Y of {rows.shape[0]:,} rows and {rows.shape[-1]:,} labels",
            a_label * rows.shape[-1],
            f"at most {int(limit // a_label):,} labels at a time, as BinaryRelevance allows, or "
            "fewer rows",
        )
    return (rows.astype(np.int8) if is_binary else rows).toarray()
