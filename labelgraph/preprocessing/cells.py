"""Reading a column of cells as strings, numbers, dates or yes and no."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from labelgraph._base.types import Array
from labelgraph.preprocessing.spelling import folded, refuse_any

STRINGS = pd.StringDtype("pyarrow")
#: What stands for a missing number, date or label. Among categories, "NA" and "None" are values.
GAPS = (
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
_FORMULA_ERROR = r"#[¡¿]?[A-ZÀ-ÞĀ-žΑ-ΩЁА-Я][A-ZÀ-ÞĀ-žΑ-ΩЁА-Я_./]+0?[!?]|#GETTING_DATA|Err:[57]\d\d"
_DECORATION = r"^[$€£¥] ?| ?[$€£¥%]$"
_SPACES = " '’\u00a0\u202f"
_CLOCK = r"([ T,]+\d{1,2}:\d\d.*)?"
_ISO_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?" + _CLOCK
_SHORT_DATE = r"\d\d?(/\d\d?/\d\d|-\d\d?-\d\d|\.\d\d?\.\d\d)(\d\d)?" + _CLOCK
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORDED_DATE = rf"(\d\d?[- ]{_MONTH}[- ,]+|{_MONTH} \d\d?,? )\d\d(\d\d)?" + _CLOCK


def _number_pattern(decimal: str, grouping: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+)"
    return rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def as_strings(column: Any) -> Any:
    """Return the cells as stripped strings, "" for a gap."""
    if column.dtype == object:
        cells = list(map(_spelled, column))
        column = pd.Series(cells, column.index, object, column.name)
    strings = column.astype(STRINGS).fillna("").str.strip()
    return strings.str.removesuffix(".0") if column.dtype.kind == "f" else strings


def _spelled(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return str(cell).removesuffix(".0")
    return ", ".join(map(str, cell)) if is_list(cell) else cell


def without_gaps(strings: Any) -> Any:
    return strings[~strings.str.lower().isin(GAPS)]


def is_formula_error(strings: Any) -> Any:
    """Whether each string is what a spreadsheet shows for a failed formula. Its #N/A is a gap."""
    return strings.str.fullmatch(f"(?:{_FORMULA_ERROR})", na=False)


def is_typed(column: Any) -> bool:
    """Whether the file stored numbers, and not strings that may spell them."""
    return pd.api.types.infer_dtype(column) in _NUMBER_TYPES


def plain_numbers(column: Any, mark: str = ".") -> Array | None:
    """Return the values if every cell is empty or a number as programs write it. This is fast."""
    if is_typed(column):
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


def marked_numbers(column: Any) -> tuple[Array | None, str]:
    """Return plain numbers with the decimal marks that fit them all, if that is quickly seen."""
    if is_typed(column):
        return plain_numbers(column), ".,"
    strings = column if column.dtype == STRINGS else as_strings(column)
    for cell in strings.iloc[:_FIRST_CELLS].tolist():
        marks = [mark for mark, pattern in _NUMBER.items() if re.fullmatch(pattern, cell)]
        if len(marks) == 1:
            return plain_numbers(strings, marks[0]), marks[0]
    return None if strings.str.contains(".", regex=False).any() else plain_numbers(strings), ".,"


def _written_and_stored(column: Any) -> tuple[Any, Any]:
    """Part a column's strings from its floats, to which no decimal mark applies. Gaps are NaN."""
    if column.dtype != object:
        return column, np.nan
    is_stored = column.map(lambda cell: isinstance(cell, float))
    return column.mask(is_stored), column.where(is_stored).to_numpy(np.float64)


def _bare(strings: Any) -> Any:
    """Remove currency and percent signs, and write every negative number with a hyphen."""
    signed = strings.str.replace("−", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    signed = signed.str.replace(r"^-[$€£¥]", "-", regex=True)
    return signed.str.replace(_DECORATION, "", regex=True)


def looks_numeric(filled: Any) -> Any:
    """Whether each string is a number, with either decimal mark."""
    return _bare(filled).str.fullmatch(f"(?:{_NUMBER['.']}|{_NUMBER[',']}|-?(?i:inf|infinity))")


def looks_dated(filled: Any) -> Any:
    return filled.str.fullmatch(f"(?:{_ISO_DATE}|{_SHORT_DATE}|{_WORDED_DATE})", case=False)


def truth_of(value: object) -> float | None:
    """Return 1, 0 or -1 for a spelling of yes or no, NaN for a gap, and otherwise None."""
    word = re.sub(r"(?<=\d)[.,]0*$", "", folded(value))
    return np.nan if word in GAPS else TRUTH.get(word)


def read_truths(column: Any, cause: str) -> Array:
    """Return 1, 0, -1 or NaN for each cell, as float32."""
    codes, values = pd.factorize(as_strings(column) if column.dtype == object else column)
    truths = [*map(truth_of, values), np.nan]
    refuse_any(column, np.array([truth is None for truth in truths])[codes], cause)
    return np.array(truths, dtype=np.float32)[codes]


@dataclass
class Conventions:
    """How a file writes numbers and dates: as stated, else as its cells show, else as assumed."""

    decimal: str | None = None
    day_first: bool | None = None
    assumed_decimal: str | None = None
    assumed_day_first: bool | None = None
    #: False where 1.234 may well be a thousand and more: in a file with semicolons.
    point_is_usual: bool = True

    _marks_seen: set[str] = field(default_factory=set)

    def found(self) -> dict[str, Any]:
        """Return what a later file of the same kind may be assumed to follow."""
        return {"decimal": self.decimal or self.assumed_decimal, "day_first": self.day_first}

    def numbers(self, columns: list[Any]) -> list[Array]:
        """Return float64 values, with NaN for gaps. One column may show the others' mark."""
        found: list[Any] = [plain_numbers(column) if self._is_plain else None for column in columns]
        if any(values is None for values in found):
            written, stored = zip(*map(_written_and_stored, columns), strict=True)
            marked = [marked_numbers(column) for column in written]
            for column, (values, marks) in zip(written, marked, strict=True):
                self._observe(column, None if values is None else marks)
            found = [
                np.fmax(self._values(column, *each), kept)
                for column, each, kept in zip(written, marked, stored, strict=True)
            ]
        for column, values in zip(columns, found, strict=True):
            refuse_any(column, np.isinf(values), "is not a finite number.")
        return found

    def _observe(self, column: Any, marks: str | None) -> None:
        """Note the decimal mark, if the column allows only one."""
        if self.decimal:
            return
        if marks is None:
            bare = _bare(without_gaps(as_strings(column)))
            marks = "".join(mark for mark in ".," if bare.str.fullmatch(_NUMBER[mark]).all())
        if len(marks) == 1:
            self._marks_seen.update(marks)
            self.assumed_decimal = marks if len(self._marks_seen) == 1 else None

    @property
    def _is_plain(self) -> bool:
        """Whether 1.234 is a little over one."""
        if mark := self.decimal or self.assumed_decimal:
            return mark == "."
        return self.point_is_usual and not self._marks_seen

    def _values(self, column: Any, values: Array | None, marks: str) -> Array:
        if values is None or (self.decimal or "") not in marks:
            values = plain_numbers(column) if self._is_plain else None
        if values is None:
            strings = as_strings(column)
            is_filled = ~strings.str.lower().isin(GAPS).to_numpy(bool)
            values = np.full(len(column), np.nan)
            values[is_filled] = self._written_numbers(strings[is_filled])
        return values

    def _written_numbers(self, filled: Any) -> Array:
        bare = _bare(filled)
        fits = {mark: bare.str.fullmatch(_NUMBER[mark]) for mark in self.decimal or ".,"}
        mark = max(fits, key=lambda mark: fits[mark].sum())
        refuse_any(
            filled,
            ~fits[mark],
            f"is not a finite number with the decimal mark {mark!r}. Correct or empty the cell, "
            "or set the column's kind in kinds.",
        )
        if len(fits) == 2 and fits[","].all() and fits["."].all():
            doubtful = bare.str.contains("," if self._is_plain else "[.,]")
            if self.assumed_decimal is None:
                refuse_any(filled, doubtful, "may have a decimal or a thousands mark; set decimal.")
            elif doubtful.any():
                # Later chunks must agree, or these rows would have been misread.
                mark = self.decimal = self.assumed_decimal
        grouping = "," if mark == "." else "."
        digits = bare.str.replace(f"[{grouping}{_SPACES}]", "", regex=True).str.replace(",", ".")
        values = np.asarray(pyarrow.array(digits).cast(pyarrow.float64()))
        return np.where(filled.str.endswith("%").to_numpy(bool), values / 100, values)

    def dates(self, column: Any) -> Array:
        """Return datetime64 values in UTC, with NaT for gaps."""
        if column.dtype.kind == "M":
            return _naive(pd.to_datetime(column, utc=True))
        strings = as_strings(column)
        filled = without_gaps(strings)
        refuse_any(filled, ~looks_dated(filled), "is not a date.")
        is_short = filled.str.fullmatch(_SHORT_DATE)
        if is_short.any() and self._day_comes_first(filled[is_short]):
            swapped = filled.str.replace(r"^(\d+)\D(\d+)\D", r"\2/\1/", regex=True)
            filled = filled.mask(is_short, swapped)
        dates = pd.to_datetime(filled, format="ISO8601", utc=True, errors="coerce")
        if is_short.any() or dates.isna().any():
            dates = pd.to_datetime(filled, format="mixed", utc=True, errors="coerce")
        refuse_any(strings[filled.index], dates.isna(), "is not a date.")
        return _naive(dates.reindex(column.index))

    def _day_comes_first(self, short: Any) -> bool:
        first, second = short.str.extract(r"^(\d+)\D(\d+)").astype(int).to_numpy().T
        day_first = self.day_first
        if day_first is None:
            if (first > 12).any() or (second > 12).any():
                self.assumed_day_first = bool((first > 12).any())
            elif short.str.match(r"\d+\.").all():
                return True
            elif self.assumed_day_first is None:
                cause = "may have the day or the month first; set day_first."
                refuse_any(short, first != second, cause)
                return False
            day_first = self.day_first = self.assumed_day_first
        order = "day" if day_first else "month"
        refuse_any(
            short, (second if day_first else first) > 12, f"does not have the {order} first."
        )
        return day_first


def _naive(dates: Any) -> Array:
    return dates.dt.tz_localize(None).to_numpy("datetime64[us]")
