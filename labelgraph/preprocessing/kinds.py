"""Deciding what a column of a table is."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from labelgraph.preprocessing.cells import (
    as_strings,
    is_formula_error,
    is_list,
    looks_dated,
    looks_numeric,
    plain_numbers,
    without_gaps,
)
from labelgraph.preprocessing.spelling import folded, refuse_any
from labelgraph.preprocessing.table_encoder import string_kind

FEATURE_KINDS = ("number", "flag", "date", "category", "text")
KINDS = (*FEATURE_KINDS, "id", "ignored")

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|identifier)$|^id[\W_])|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(r"column 1|unnamed: 0|__index_level_0__|index|idx|row|key|no\.?|nr\.?|#")
_NUMBERED_NAME = re.compile(r"(?i:[\W_](no|nr|num|number)\.?$)|[a-z](No|Nr|Num|Number)$|\w ?#$")
#: From this many rows, values that never repeat, or that count the rows, are no accident.
_ENOUGH_ROWS = 20


def find_kind(column: Any) -> str:
    """Return one of ``KINDS``. A few words among numbers or dates are refused as mistakes."""
    if column.dtype.kind == "M":
        return "date"
    if column.dtype == "category":
        return "category"
    if column.dtype == object:
        is_vector = column.map(lambda cell: is_list(cell) and any(map(_is_float, cell)))
        refuse_any(column, is_vector, "is a list of numbers; give each number a column.")
    values = plain_numbers(column)
    either = plain_numbers(column, ",") if values is None else values
    if either is not None and (either > np.floor(either)).any():
        return "number"
    filled = without_gaps(as_strings(column))
    if filled.empty:
        return "ignored"
    if is_named_as_id(column.name):
        is_code = not filled.str.contains(r"^-?\d*[.,]\d*[1-9]0*(?:$|[^\deE])|\s\S+\s").any()
        distinct = filled.nunique()
        if is_code and _ID_NAME.search(column.name) and (distinct > 2 or distinct == len(filled)):
            return "id" if distinct > len(filled) / 2 else "category"
        if is_code and distinct == len(filled):
            return "id"
    if column.dtype.kind == "b" or filled.str.lower().isin(["true", "false", "yes", "no"]).all():
        return "flag"
    if values is not None or _mostly(filled, looks_numeric(filled), "number"):
        if filled.str.fullmatch(r"0\d+|\d{16,}").any() and filled.str.isdigit().all():
            return "id" if filled.is_unique else "category"
        return "id" if values is not None and _counts_rows(values) else "number"
    if _mostly(filled, looks_dated(filled), "date"):
        return "date"
    return "id" if are_codes(filled) else string_kind(filled.str.normalize("NFC"))


def is_named_as_id(name: str) -> bool:
    return bool(
        _ID_NAME.search(name)
        or _NUMBERED_NAME.search(name)
        or _COUNTER_NAME.fullmatch(folded(name))
    )


def are_codes(filled: Any) -> bool:
    """Whether the strings are single tokens that hardly ever repeat."""
    return bool(
        filled.nunique() >= 0.95 * len(filled)
        and filled.str.fullmatch(r"[!-+\--:<-{]+").all()  # ASCII, without spaces and , ; |
        and (len(filled) >= _ENOUGH_ROWS or filled.str.contains(r"\d").all())
    )


def usual_spellings(counts: Mapping[str, int]) -> list[str]:
    """Of the strings that differ only in case or spacing, keep the most frequent."""
    usual: dict[str, str] = {}
    for spelling, _ in Counter(dict(sorted(counts.items()))).most_common():
        usual.setdefault(folded(spelling), spelling)
    return sorted(usual.values())


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _mostly(filled: Any, fits: Any, kind: str) -> bool:
    if fits.all():
        return True
    # Whole numbers beside a word or two, as in 2, 4 and "5more", are categories.
    are_varied = filled[fits].nunique() > 2 * filled[~fits].nunique()
    only_errors = fits.any() and is_formula_error(filled[~fits]).all()
    if only_errors or (
        fits.mean() >= 0.5 and (are_varied or filled[fits].str.contains(r"\d[-/.,]\d").any())
    ):
        cause = f"is not a {kind}, as much of the column is. Correct or empty the cell, "
        refuse_any(filled, ~fits, cause + "or set the column's kind in kinds.")
    return False


def _counts_rows(values: Any) -> bool:
    return bool(
        len(values) >= _ENOUGH_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all()
    )
