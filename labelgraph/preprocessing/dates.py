"""Dates as people write them."""

from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.types import Array

_CLOCK = r"([ T,]+\d{1,2}:\d\d.*)?"
_ISO_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?" + _CLOCK
_SHORT_DATE = r"\d\d?(/\d\d?/\d\d|-\d\d?-\d\d|\.\d\d?\.\d\d)(\d\d)?" + _CLOCK
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORDED_DATE = rf"(\d\d?[- ]{_MONTH}[- ,]+|{_MONTH} \d\d?,? )\d\d(\d\d)?" + _CLOCK


def is_stored_date(column: Any) -> bool:
    """Whether the cells are dates, and not strings that may spell them."""
    stored = ("date", "datetime", "datetime64", "period")
    return column.dtype.kind == "M" or pd.api.types.infer_dtype(column) in stored


def stored_dates(column: Any) -> Array:
    """Return datetime64 values in UTC, with NaT for missing values."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")


def looks_dated(filled: Any) -> Array:
    pattern = f"(?:{_ISO_DATE}|{_SHORT_DATE}|{_WORDED_DATE})"
    return filled.str.fullmatch(pattern, case=False).to_numpy(bool)


def leading_fields(filled: Any) -> Array:
    """Return the (2, n) first numbers of dates such as 01/02/2024, and zeros for other strings."""
    fields, is_short = np.zeros((2, len(filled)), int), _is_short(filled)
    if is_short.any():
        fields[:, is_short] = filled[is_short].str.extract(r"^(\d+)\D(\d+)").astype(int).T
    return fields


def written_dates(filled: Any, day_first: bool) -> Array:
    """Return datetime64 values in UTC, with NaT for the strings that are not dates."""
    is_short = _is_short(filled)
    if day_first and is_short.any():
        swapped = filled.str.replace(r"^(\d+)\D(\d+)\D", r"\2/\1/", regex=True)
        filled = filled.mask(is_short, swapped.array)
    dates = pd.to_datetime(filled, format="ISO8601", utc=True, errors="coerce")
    if is_short.any() or dates.isna().any():
        dates = pd.to_datetime(filled, format="mixed", utc=True, errors="coerce")
    return stored_dates(dates)


def _is_short(filled: Any) -> Array:
    return filled.str.fullmatch(_SHORT_DATE).to_numpy(bool)
