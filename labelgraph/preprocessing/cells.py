"""Reading a column of cells as strings, plain numbers or yes and no."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from labelgraph._base.types import Array
from labelgraph.preprocessing.spelling import folded, refuse_any

STRINGS = pd.StringDtype("pyarrow")
#: The dtype that states a column to be text. It acts as pandas' ``str``, which by itself is always
#: stored in Arrow, so no column has this dtype by accident.
TEXT = pd.StringDtype("python", np.nan)
#: What stands for a missing number, date or label. Among categories, "NA" and "None" are values.
MISSING_WORDS = (
    "",
    "?",
    "-",
    "--",
    "–",
    "—",
    ".",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "null",
    "none",
    "\\n",
)
TRUTH = {
    **dict.fromkeys(["1", "+1", "true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n"], 0.0),
    "-1": -1.0,
}

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
_FIRST_CELLS = 50
#: Excel's and Google Sheets' errors in any language, as #REF! and #NAME?, and LibreOffice's.
FORMULA_ERROR = re.compile(
    r"#[¡¿]?[A-ZÀ-ÞĀ-žΑ-ΩЁА-Я][A-ZÀ-ÞĀ-žΑ-ΩЁА-Я_./]+0?[!?]|#GETTING_DATA|Err:[57]\d\d"
)


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def as_strings(column: Any) -> Any:
    """Return the cells as stripped strings, "" for a missing value."""
    if column.dtype == object:
        cells = list(map(_spelled, column))
        column = pd.Series(cells, column.index, object, column.name)
    strings = column.astype(STRINGS).fillna("").str.strip()
    return strings.str.removesuffix(".0") if column.dtype.kind == "f" else strings


def _spelled(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return str(cell).removesuffix(".0")
    return ", ".join(map(str, cell)) if is_list(cell) else cell


def is_missing(strings: Any) -> Array:
    """Whether each string stands for a missing value. Long texts are spared the lower-casing."""
    missing = np.array(strings.str.len() <= max(map(len, MISSING_WORDS)), bool)
    missing[missing] = strings[missing].str.lower().isin(MISSING_WORDS)
    return missing


def without_missing(strings: Any) -> Any:
    missing = is_missing(strings)
    return strings[~missing] if missing.any() else strings


def is_formula_error(strings: Any) -> Any:
    """Whether each string is a spreadsheet's formula error. Its #N/A is a missing value."""
    return strings.str.fullmatch(f"(?:{FORMULA_ERROR.pattern})", na=False)


def is_typed(column: Any) -> bool:
    """Whether the file stored numbers, and not strings that may spell them."""
    return column.dtype.kind == "m" or pd.api.types.infer_dtype(column) in _NUMBER_TYPES


def plain_numbers(column: Any, mark: str = ".") -> Array | None:
    """Return the values if every cell is empty or a number as programs write it. This is fast."""
    if is_typed(column):
        column = column.dt.total_seconds() if column.dtype.kind == "m" else column
        return column.to_numpy(np.float64, na_value=np.nan)
    cells = pyarrow.array(column if column.dtype == STRINGS else as_strings(column))
    try:
        _cast(cells[:_FIRST_CELLS], mark)  # a cast that fails is slow, so fail early
        return np.asarray(_cast(cells, mark))
    except pyarrow.ArrowInvalid:
        return None


def _cast(cells: Any, mark: str) -> Any:
    if mark == ",":  # a point becomes an error, since here it would group thousands
        cells = compute.replace_substring(compute.replace_substring(cells, ".", "?"), ",", ".")
    is_empty = compute.equal(compute.binary_length(cells), 0)
    if compute.any(is_empty).as_py():
        cells = compute.if_else(is_empty, None, cells)
    return cells.cast(pyarrow.float64())


def truth_of(value: object) -> float | None:
    """Return 1, 0 or -1 for a spelling of yes or no, NaN for a missing value, or else None."""
    word = re.sub(r"(?<=\d)[.,]0*$", "", folded(value))
    return np.nan if word in MISSING_WORDS else TRUTH.get(word)


def read_truths(column: Any, cause: str) -> Array:
    """Return 1, 0, -1 or NaN for each cell, as float32."""
    codes, values = pd.factorize(as_strings(column) if column.dtype == object else column)
    truths = [*map(truth_of, values), np.nan]
    refuse_any(column, np.array([truth is None for truth in truths])[codes], cause)
    return np.array(truths, dtype=np.float32)[codes]


def read_flags(column: Any) -> Array:
    """Return 1, 0 or NaN for each cell of a yes/no feature, as float64."""
    if column.dtype == bool:
        return column.to_numpy(np.float64)
    return np.maximum(read_truths(column, "is not yes or no."), 0, dtype=np.float64)


def read_texts(column: Any) -> Array:
    """Return the cells as Python strings in one Unicode form, "" for a missing value."""
    strings = as_strings(column)
    texts = strings.to_numpy(object)
    is_other = ~np.asarray(compute.string_is_ascii(pyarrow.array(strings)))
    texts[is_other] = [unicodedata.normalize("NFC", text) for text in texts[is_other]]
    return texts


def read_categories(strings: Any, values: Sequence[str]) -> Any:
    """Return a Categorical of the values, in any case or spacing, and then of any new strings."""
    codes, distinct = pd.factorize(strings)
    known = dict.fromkeys(values)
    usual = distinct.tolist()
    if not known.keys() >= set(usual) - {""}:
        loose = {folded(value): value for value in known}
        usual = [value if value in known else loose.get(folded(value), value) for value in usual]
    categories = known | dict.fromkeys(filter(None, usual))
    places = {value: place for place, value in enumerate(categories)}
    recoded = np.array([places.get(value, -1) for value in usual], int)[codes]
    return pd.Categorical.from_codes(recoded, list(categories))
