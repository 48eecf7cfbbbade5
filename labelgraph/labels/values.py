"""What one entry of Y may be: a number, a boolean, a word for one, or a missing value."""

import sys
from collections.abc import Callable
from functools import lru_cache
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from labelgraph._base.types import Array
from labelgraph.labels.names import Names
from labelgraph.labels.sets import UNKNOWN

NUMBER_TYPES = (Real, np.bool_)
#: Gives the row and the column of the entry with a given number.
_Place: TypeAlias = Callable[[int], tuple[int, int]]
#: What an entry may say besides a number, in any letter case.
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
    **dict.fromkeys(["", "?", "na", "n/a", "<na>", "none", "null"], np.nan),
}


def as_binary(values: Array, names: Names | None, allow_missing: bool) -> Array:
    """Check a 2-D array's entries and return them as 0, 1 and UNKNOWN."""
    return _checked(values, lambda entry: divmod(entry, values.shape[1]), names, allow_missing)


def stored_as_binary(
    values: Array, place: _Place, names: Names | None, allow_missing: bool
) -> Array:
    """As ``as_binary``, for the stored entries of a sparse matrix whose other entries are 0."""
    return _checked(values, place, names, allow_missing, has_zeros=True)


def _checked(
    values: Array, place: _Place, names: Names | None, allow_missing: bool, has_zeros: bool = False
) -> Array:
    kind = values.dtype.kind
    if values.size == 0 or kind == "b" or (kind in "iu" and 0 <= values.min() <= values.max() <= 1):
        return np.ascontiguousarray(values, dtype=np.int8)

    def refuse(faulty: Array, reason: str) -> NoReturn:
        entry = int(faulty.argmax())
        row, column = place(entry)
        name = column if names is None else names[column]
        raise ValueError(f"Y has {values.item(entry)!r} in column {name!r}, row {row}: {reason}.")

    numbers = values
    if kind not in "iuf":
        numbers = np.vectorize(as_number, [np.float64])(values.astype(object))
        if (faulty := numbers == np.inf).any():
            refuse(faulty, "labels must be numbers or booleans")

    on, zero, negative, missing = numbers == 1, numbers == 0, numbers == -1, np.isnan(numbers)
    if (faulty := ~(on | zero | negative | missing)).any():
        refuse(faulty, "labels must be 0/1, boolean or ±1 (give lists of label numbers as sets)")
    if not allow_missing and missing.any():
        refuse(missing, "missing labels are not accepted here")
    if negative.any() and (has_zeros or zero.any()):
        refuse(negative, "Y also has zeros; use either 0/1 or ±1, and NaN for unknown")
    matrix = np.ascontiguousarray(on, dtype=np.int8)
    matrix[missing] = UNKNOWN
    return matrix


def as_number(entry: Any) -> float:
    """Return an entry's value: NaN if it is missing, and infinity if it is no number."""
    if isinstance(entry, str | bytes):
        return _spelled_number(entry)
    if isinstance(entry, NUMBER_TYPES):
        return float(entry)
    return np.nan if is_missing(entry) else np.inf


@lru_cache(256)
def _spelled_number(text: str | bytes) -> float:
    try:
        return float(text)
    except ValueError:
        word = text.decode("latin-1") if isinstance(text, bytes) else text
        return _WORDS.get(word.strip().lower(), np.inf)


def is_missing(entry: Any) -> bool:
    # pandas.NA can only turn up once pandas has been imported.
    return entry is None or entry is getattr(sys.modules.get("pandas"), "NA", None)
