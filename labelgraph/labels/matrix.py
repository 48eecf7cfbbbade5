"""Reading every accepted form of Y into one 0/1 matrix."""

import sys
from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache
from itertools import chain
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from labelgraph._base.limits import check_memory, memory_limit
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.names import Labels, Names, as_names, locate, match, positions_of

MISSING = -1
#: A cell of Y takes one byte, and whatever works on it makes a few copies or masks.
WORKING_BYTES = 4
_ROW_TYPES = (list, tuple, Set, np.ndarray)
_NUMBER_TYPES = (Real, np.bool_)
#: What a cell may say besides a number, in any letter case.
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
    **dict.fromkeys(["", "?", "na", "n/a", "<na>", "none", "null"], np.nan),
}


def as_label_matrix(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[Array, Names | None]:
    """Return Y as a 0/1 matrix, with its label names.

    Parameters
    ----------
    Y : array, sparse matrix or DataFrame of shape (n, L), or n collections of names
        Cells are 0/1, bool or ±1, or the same as strings, such as ``"0"`` or ``"True"``. Lists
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
        matrix = _binary(np.asarray(Y), columns, allow_missing)
        if names is None:
            return matrix, columns
        return matrix.take(match(columns, names, "Y"), axis=1), names

    if sparse.issparse(Y):
        values = _densified(Y)
    elif (rows := _as_rows(Y if isinstance(Y, list | tuple) else np.asarray(Y))) is None:
        values = np.asarray(Y)
    elif _holds_names(rows, names):
        on, names = _encoded(rows, names)
        return _densified(on), names
    else:
        values = np.asarray(rows)
    if values.ndim != 2:
        raise ValueError(
            f"Y must be 2-D, a row an example and a column a label, but has shape {values.shape}. "
            "Give a single label as one column, or each row as a list of label names."
        )
    _check_width(values, names)
    return _binary(values, names, allow_missing), names


def labels_on(
    Y: Matrix, *, allow_missing: bool = False, labels: Labels | None = None
) -> tuple[sparse.csr_array, Names | None]:
    """Return the cells of Y that are known to be on, as boolean CSR, and the label names.

    It reads what ``as_label_matrix`` does, but never fills in a sparse Y or lists of names.
    """
    names = None if labels is None else as_names(labels)
    if sparse.issparse(Y) and Y.ndim == 2 and Y.nnz < Y.shape[0] * Y.shape[1]:
        _check_width(Y, names)
        return _stored_on(Y, allow_missing), names
    if (rows := _as_rows(Y)) is not None and _holds_names(rows, names):
        return _encoded(rows, names)
    matrix, names = as_label_matrix(Y, allow_missing=allow_missing, labels=names)
    n_rows, n_labels = matrix.shape
    cells = np.flatnonzero(matrix == 1)
    starts = np.searchsorted(cells, np.arange(n_rows + 1) * n_labels)
    on = sparse.csr_array((np.ones(len(cells), bool), cells % n_labels, starts), matrix.shape)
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
    for cell in np.flatnonzero(~is_fine)[:1]:
        row = np.searchsorted(rows.indptr, cell, side="right") - 1
        raise ValueError(
            f"Y has {rows.data[cell]} in column {rows.indices[cell]}, row {row}: "
            "sparse labels must be 0 or 1."
        )
    return rows == 1


def _densified(Y: Matrix) -> Array:
    """Return a dense copy, at one byte a cell unless the values need a closer look."""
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


def _binary(values: Array, names: Names | None, allow_missing: bool) -> Array:
    """Check a 2-D array's cells and return them as 0, 1 and MISSING."""
    kind = values.dtype.kind
    if values.size == 0 or kind == "b" or (kind in "iu" and 0 <= values.min() <= values.max() <= 1):
        return np.ascontiguousarray(values, dtype=np.int8)

    def refuse(faulty: Array, reason: str) -> NoReturn:
        row, column = map(int, np.unravel_index(faulty.argmax(), faulty.shape))
        name = column if names is None else names[column]
        raise ValueError(
            f"Y has {values.item(row, column)!r} in column {name!r}, row {row}: {reason}."
        )

    numbers = values
    if kind not in "iuf":
        numbers = np.vectorize(_as_number, [np.float64])(values.astype(object))
        if (faulty := numbers == np.inf).any():
            refuse(faulty, "labels must be numbers or booleans")

    on, zero, negative, missing = numbers == 1, numbers == 0, numbers == -1, np.isnan(numbers)
    if (faulty := ~(on | zero | negative | missing)).any():
        refuse(faulty, "labels must be 0/1, boolean or ±1 (give lists of label numbers as sets)")
    if not allow_missing and missing.any():
        refuse(missing, "missing labels are not accepted here")
    if negative.any() and zero.any():
        refuse(negative, "Y also has zeros; use either 0/1 or ±1, and NaN for unknown")
    matrix = np.ascontiguousarray(on, dtype=np.int8)
    matrix[missing] = MISSING
    return matrix


def _as_number(cell: Any) -> float:
    """Return a cell's value: NaN if it is missing, and infinity if it is no number."""
    if isinstance(cell, str | bytes):
        return _spelled_number(cell)
    if isinstance(cell, _NUMBER_TYPES):
        return float(cell)
    return np.nan if _is_missing(cell) else np.inf


@lru_cache(256)
def _spelled_number(text: str | bytes) -> float:
    try:
        return float(text)
    except ValueError:
        word = text.decode("latin-1") if isinstance(text, bytes) else text
        return _WORDS.get(word.strip().lower(), np.inf)


def _is_missing(cell: Any) -> bool:
    # pandas.NA can only turn up once pandas has been imported.
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def _holds_names(rows: Sequence[Any], names: Names | None) -> bool:
    """Tell collections of label names from the rows of a matrix."""
    row_types = set(map(type, rows))
    if not all(issubclass(row_type, _ROW_TYPES) for row_type in row_types):
        index, row = next(item for item in enumerate(rows) if not isinstance(item[1], _ROW_TYPES))
        raise ValueError(
            f"Y must be 2-D, but row {index} is the bare value {row!r}. "
            "Give each row as a list of label names, or of 0/1 values."
        )
    widths = set(map(len, rows))
    if widths <= {0} or any(issubclass(row_type, Set) for row_type in row_types):
        return True
    examples = {type(cell): cell for cell in chain.from_iterable(rows)}.values()
    if any(isinstance(cell, _ROW_TYPES) and not isinstance(cell, tuple) for cell in examples):
        raise ValueError("Y must be 2-D, but its rows hold further lists.")
    are_numbers = all(isinstance(cell, _NUMBER_TYPES) or _is_missing(cell) for cell in examples)
    if not (are_numbers or _spells_a_matrix(rows, widths, names)):
        return True
    if len(widths) > 1 and _repeats_a_cell(rows):
        # Label numbers would not repeat inside a row, so this is a matrix with a cell left out.
        index = next(index for index, row in enumerate(rows) if len(row) != len(rows[0]))
        raise ValueError(
            f"Row {index} of Y has {len(rows[index])} values, but row 0 has {len(rows[0])}."
        )
    return len(widths) > 1


def _spells_a_matrix(rows: Sequence[Any], widths: set[int], names: Names | None) -> bool:
    """Whether rows of strings are cells such as "0" and "1", which would make no sense as names."""
    counts = Counter(chain.from_iterable(rows))
    values = {cell: _as_number(cell) for cell in counts}
    known = [cell for cell, value in values.items() if value in (0, 1, -1)]
    n_cells, n_known = counts.total(), sum(counts[cell] for cell in known)
    n_others = n_cells - n_known - sum(counts[c] for c, value in values.items() if value != value)
    if n_others:  # a matrix with a few wrong cells, which will be named
        return len(widths) == 1 and n_known > n_others and _repeats_a_cell(rows)
    if not known or _repeats_a_cell(rows):
        return bool(known)
    if names is not None:
        return widths == {len(names)} and not counts.keys() <= set(names)
    # As names, ["0", "1"] and ["1", "0"] would give every row every label.
    return len(widths) == 1 and max(2, len(known)) <= len(rows[0])


def _repeats_a_cell(rows: Sequence[Any]) -> bool:
    return any(len(set(row)) < len(row) for row in rows)


def _encoded(rows: Sequence[Any], names: Names | None) -> tuple[sparse.csr_array, Names]:
    """Return the indicator matrix of collections of names."""
    mentions = list(chain.from_iterable(rows))
    row_of = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    seen = dict.fromkeys(mentions)
    for name in seen:
        if _is_missing(name) or name != name:
            row = next(row for row, other in zip(row_of, mentions, strict=True) if other is name)
            raise ValueError(f"Row {row} of Y has {name!r} as a label name.")
    if names is None:
        try:
            names = as_names(sorted(seen))
        except TypeError as error:
            raise ValueError(f"The label names in Y must be of one type: {error}.") from None
    positions = positions_of(names)
    for name in seen:
        if name not in positions:
            locate(name, positions, f" in row {row_of[mentions.index(name)]} of Y")
    cells = row_of, np.fromiter(map(positions.__getitem__, mentions), np.int64, len(mentions))
    return sparse.csr_array((np.ones(len(mentions), bool), cells), (len(rows), len(names))), names
