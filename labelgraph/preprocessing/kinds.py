"""Deciding what a column of a file or a DataFrame is."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.types import Array
from labelgraph.preprocessing.cells import (
    TEXT,
    as_strings,
    is_formula_error,
    is_list,
    plain_numbers,
    without_missing,
)
from labelgraph.preprocessing.dates import is_stored_date, looks_dated
from labelgraph.preprocessing.quantities import is_sign, split_quantities
from labelgraph.preprocessing.spelling import WORD, folded, refuse_any

FEATURE_KINDS = ("number", "flag", "date", "category", "text")
KINDS = (*FEATURE_KINDS, "id", "ignored", "group", "weight")

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|identifier|hash)$|^id[\W_])|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(r"column 1|unnamed: 0|__index_level_0__|index|idx|row|key|no\.?|nr\.?|#")
_NUMBERED_NAME = re.compile(r"(?i:[\W_](no|nr|num|number)\.?$)|[a-z](No|Nr|Num|Number)$|\w ?#$")
_CODE = r"[!-+\--:<-{]+"  # ASCII, without spaces and , ; |
#: From this many rows, values that never repeat, or that count the rows, are no accident.
_ENOUGH_ROWS = 20
#: A column of strings is text from this many words per cell, unless it has few distinct values.
TEXT_WORDS, FEW_VALUES = 3, 20
#: Numbers with a unit are a column of numbers if this share of the cells has the same one.
_SAME_UNIT = 0.95
_SAMPLE_CELLS = 1000


def find_kind(column: Any) -> str:
    """Return one of ``KINDS`` for a column of a file or a DataFrame.

    A few words among numbers or dates are mistakes, which reading the column then finds.
    """
    if is_stored_date(column):
        return "date"
    if column.dtype == "category":
        return "category"
    if column.dtype == TEXT:
        return "text"
    if evident := _evident_kind(column):
        return evident
    if column.dtype == object:
        is_vector = column.map(lambda cell: is_list(cell) and any(map(_is_float, cell)))
        refuse_any(column, is_vector, "is a list of numbers; give each number a column.")
    name, values = str(column.name), plain_numbers(column)
    either = plain_numbers(column, ",") if values is None else values
    if either is not None and (either > np.floor(either)).any():
        return "number"
    if column.dtype.kind == "m":
        return "number"
    if values is not None and column.dtype.kind in "iuf" and not is_named_as_id(name):
        largest = np.fmax.reduce(values, initial=-np.inf)
        if -np.inf < largest < 1e15:  # not empty, and no long codes: no need to spell the numbers
            return "id" if _counts_rows(values) else "number"
    filled = without_missing(as_strings(column))
    if filled.empty:
        return "ignored"
    if is_named_as_id(name):
        is_code = not filled.str.contains(r"^-?\d*[.,]\d*[1-9]0*(?:$|[^\deE])|\s\S+\s").any()
        distinct = filled.nunique()
        if is_code and _ID_NAME.search(name) and (distinct > 2 or distinct == len(filled)):
            return "id" if distinct > len(filled) / 2 else "category"
        if is_code and distinct == len(filled):
            return "id"
    if _all(filled, lambda cells: cells.str.lower().isin(["true", "false", "yes", "no"])):
        return "flag"
    if values is not None or _are_numbers(filled):
        if filled.str.fullmatch(r"0\d+|\d{16,}").any() and filled.str.isdigit().all():
            return "id" if filled.is_unique else "category"
        return "id" if values is not None and _counts_rows(values) else "number"
    if _may_be(filled, looks_dated) and _mostly(filled, looks_dated(filled)):
        return "date"
    return "id" if are_codes(filled) else string_kind(filled)


def string_kind(filled: Any) -> str:
    """Return "text" or "category" for a Series of non-empty strings."""
    sample = _sample(filled).str.normalize("NFC").astype(object)
    is_wordy = sample.str.count(WORD).mean() >= TEXT_WORDS
    if is_wordy and sample.nunique() > FEW_VALUES:
        return "text"
    distinct = filled.nunique()
    if is_wordy and distinct > min(FEW_VALUES, len(filled) / 5):
        return "text"
    # Short cells, such as titles or keywords, that mostly differ but have words in common.
    has_parts = distinct > len(filled) / 2 and filled.str.contains(r"[\s,;|]").mean() > 0.5
    return "text" if has_parts else "category"


def is_named_as_id(name: str) -> bool:
    return bool(
        _ID_NAME.search(name)
        or _NUMBERED_NAME.search(name)
        or _COUNTER_NAME.fullmatch(folded(name))
    )


def are_codes(filled: Any) -> bool:
    """Whether the strings are single tokens that hardly ever repeat."""
    return bool(
        _all(filled, lambda cells: cells.str.fullmatch(_CODE))
        and filled.nunique() >= 0.95 * len(filled)
        and (len(filled) >= _ENOUGH_ROWS or filled.str.contains(r"\d").all())
    )


def usual_spellings(counts: Mapping[str, int]) -> list[str]:
    """Of the strings that differ only in case or spacing, keep the most frequent."""
    usual: dict[str, str] = {}
    for spelling in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        usual.setdefault(folded(spelling), spelling)
    return sorted(usual.values())


def _evident_kind(column: Any) -> str | None:
    """Recognise serial numbers and sentences at once, since most files of texts have just those."""
    if not isinstance(column.dtype, pd.StringDtype) or column.empty:
        return None
    if is_named_as_id(str(column.name)) and column.str.isdecimal().all():
        numbers = plain_numbers(column)
        return "id" if numbers is not None and (np.diff(numbers) > 0).all() else None
    if str(column.iloc[0]).count(" ") < 2:
        return None
    sample = column.iloc[np.random.default_rng(0).integers(len(column), size=100)].fillna("")
    sentences = list(filter(_is_sentence, sample.tolist()))
    return "text" if len(sentences) > 50 and len(set(sentences)) > FEW_VALUES else None


def _is_sentence(cell: str) -> bool:
    """Whether a cell has too many words for a date or a quantity."""
    words = cell.split(maxsplit=8)
    return len(words) > 8 or (len(words) > 3 and not re.search(r"\d", cell))


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _sample(filled: Any) -> Any:
    """Return some cells at random, since every n-th could fall in step with the rows."""
    if len(filled) <= _SAMPLE_CELLS:
        return filled
    return filled.iloc[np.random.default_rng(0).integers(len(filled), size=_SAMPLE_CELLS)]


def _all(filled: Any, test: Callable[[Any], Any]) -> bool:
    """Whether all cells pass. The first few rule out a column of long texts."""
    return bool(test(filled.iloc[:_ENOUGH_ROWS]).all() and test(filled).all())


def _may_be(filled: Any, test: Callable[[Any], Any]) -> bool:
    """Whether a sample leaves it possible that most cells pass or are formula errors."""
    sample = _sample(filled)
    return bool(np.mean(test(sample) | is_formula_error(sample).to_numpy(bool)) > 0.25)


def _are_numbers(filled: Any) -> bool:
    if not _may_be(filled, lambda cells: cells.str.match(r"\D{0,7}\d|-?(?i:inf)").to_numpy(bool)):
        return False
    parts = split_quantities(filled)
    unit = parts.usual_unit()
    is_quantity = parts.fits(".") | parts.fits(",")
    if not unit or is_sign(unit):
        is_bare = np.array([not each or is_sign(each) for each in parts.units])[parts.unit_codes]
        is_infinite = filled.str.fullmatch("-?inf(inity)?", case=False).to_numpy(bool)
        return _mostly(filled, (is_quantity & is_bare) | is_infinite)
    # 12A beside 12 is no measurement, and 90 min beside 2 seasons is no mistake.
    is_bare = np.array([not each for each in parts.units])[parts.unit_codes]
    values = np.fmax(parts.values(".", unit), parts.values(",", unit))
    fits = ~np.isnan(values) & (~is_bare | (values == 0))
    is_error = is_formula_error(filled).to_numpy(bool)
    return bool(fits[~is_error].mean() >= _SAME_UNIT) and _mostly(filled, fits)


def _mostly(filled: Any, fits: Array) -> bool:
    if fits.all():
        return True
    # Whole numbers beside a word or two, as in 2, 4 and "5more", are categories.
    are_varied = filled[fits].nunique() > 2 * filled[~fits].nunique()
    only_errors = fits.any() and is_formula_error(filled[~fits]).all()
    return bool(
        only_errors
        or (fits.mean() >= 0.5 and (are_varied or filled[fits].str.contains(r"\d[-/.,]\d").any()))
    )


def _counts_rows(values: Any) -> bool:
    return bool(
        len(values) >= _ENOUGH_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all()
    )
