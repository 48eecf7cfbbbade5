"""Deciding how each column writes its numbers or dates, and reading it that way."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array
from labelgraph.preprocessing import dates
from labelgraph.preprocessing.cells import (
    STRINGS,
    as_strings,
    is_missing,
    is_typed,
    plain_numbers,
)
from labelgraph.preprocessing.quantities import NUMBER, Quantities, conversion, split_quantities
from labelgraph.preprocessing.spelling import refuse_any

#: What is known of one column: its "decimal" mark, its "unit", whether it has the "day_first",
#: and whether it is "tolerant", so that a cell which cannot be read is a missing value.
Notation: TypeAlias = dict[str, Any]

_FIRST_CELLS = 50
_STORED = (float, np.floating, bool, np.bool_)
#: Where these currencies are used, a comma groups thousands.
_WITH_DECIMAL_POINT = ("$", "£", "¥", "₹")


class _Numbers(NamedTuple):
    """A column of numbers, as far as it can be read without choosing a decimal mark."""

    #: The values that need no choice; NaN for the others.
    values: Array
    #: The decimal marks that fit best.
    marks: str = ".,"
    #: The other cells: where they are, their strings and their parts.
    rest: tuple[Array, Any, Quantities] | None = None


@dataclass
class Conventions:
    """How columns write numbers and dates.

    A column's own cells decide. What they leave open is as stated, else as in training, else as
    the other columns suggest. Columns are given by a key, under which their notation is kept.
    """

    decimal: str | None = None
    day_first: bool | None = None
    #: False where 1.234 may well be a thousand and more: in a file with semicolons.
    point_is_usual: bool = True
    #: False for a DataFrame, which has no options to set: a doubt is then a guess and a warning.
    has_options: bool = True

    _training: Mapping[str, Any] | None = None
    _notations: dict[str, Notation] = field(default_factory=lambda: defaultdict(dict))
    #: The decimal marks that columns have shown by themselves.
    _marks_shown: set[str] = field(default_factory=set)
    _shows_three_decimals: bool = False

    def following(self, training: Mapping[str, Any], alike: bool = True) -> Self:
        """Take up what ``found`` gave. Only the units hold for rows that are not written alike."""
        self._training = training if alike else _without(training, "decimal", "day_first")
        return self

    def found(self) -> dict[str, Any]:
        """Return what later rows may be assumed to follow, as plain JSON data."""
        orders = {n["day_first"] for n in self._notations.values() if "day_first" in n}
        return {
            "decimal": self.decimal or _sole(self._marks_shown),
            "day_first": _sole(orders) if self.day_first is None else self.day_first,
            "notations": {key: dict(each) for key, each in self._notations.items() if each},
        }

    def tolerate(self, key: str) -> None:
        """Let the cells of a column that cannot be read be missing values."""
        self._notations[key]["tolerant"] = True

    def numbers(self, columns: Mapping[str, Any]) -> dict[str, Array]:
        """Return float64 values, with NaN for missing ones."""
        found: dict[str, Any] = {
            key: plain_numbers(column) if is_typed(column) or self._is_plain(key) else None
            for key, column in columns.items()
        }
        if any(values is None for values in found.values()):
            parsed = {key: self._parse(key, column) for key, column in columns.items()}
            for key, each in parsed.items():
                self._observe(key, columns[key], each.marks)
            found = {key: self._values(key, each) for key, each in parsed.items()}
        for key, values in found.items():
            if (is_infinite := np.isinf(values)).any():
                self._refuse(key, columns[key], is_infinite, "is not a finite number.")
                found[key] = np.where(is_infinite, np.nan, values)
        return found

    def dates(self, columns: Mapping[str, Any]) -> dict[str, Array]:
        """Return datetime64 values in UTC, with NaT for missing ones."""
        found, written = {}, {}
        for key, column in columns.items():
            if dates.is_stored_date(column):
                found[key] = dates.stored_dates(column)
                continue
            strings = as_strings(column)
            is_filled = ~is_missing(strings)
            fields = dates.leading_fields(strings[is_filled])
            written[key] = is_filled, strings[is_filled], fields
            if (fields > 12).any():
                self._notations[key].setdefault("day_first", bool((fields[0] > 12).any()))
        for key, (is_filled, filled, fields) in written.items():
            found[key] = np.full(len(is_filled), "NaT", "datetime64[us]")
            found[key][is_filled] = self._written_dates(key, filled, fields)
        return found

    def _trained(self, key: str, name: str) -> Any:
        training = self._training or {}
        return training.get("notations", {}).get(key, {}).get(name, training.get(name))

    def _known(self, key: str, name: str) -> Any:
        return self._notations[key].get(name, self._trained(key, name))

    def _refuse(self, key: str, cells: Any, faulty: Array, cause: str) -> None:
        if not self._known(key, "tolerant"):
            advice = f" Correct or empty the cell, or set the column's kind in {keyword('kinds')}."
            refuse_any(cells, faulty, cause + advice * self.has_options)

    def _doubt(self, cells: Any, doubtful: Array, cause: str, option: str, guess: str) -> None:
        if self.has_options:
            refuse_any(cells, doubtful, f"{cause}; set {keyword(option)}.")
        elif doubtful.any():
            cell = f"{cells[doubtful].iloc[0]!r} in column {cells.name!r}"
            warnings.warn(f"{cell} {cause}. It is read with {guess}.", stacklevel=2)

    def _is_plain(self, key: str) -> bool:
        """Whether nothing suggests that 1.234 is other than a little over one."""
        mark = self._notations[key].get("decimal") or self.decimal or self._trained(key, "decimal")
        is_usual = self.point_is_usual and "," not in self._marks_shown
        return (mark == "." if mark else is_usual) and self._may_be_bare(key)

    def _may_be_bare(self, key: str) -> bool:
        return conversion("", self._known(key, "unit") or "") == 1

    def _parse(self, key: str, column: Any) -> _Numbers:
        if is_typed(column):
            return _Numbers(np.asarray(plain_numbers(column)))
        values = np.full(len(column), np.nan)
        if column.dtype == object:  # no decimal mark applies to the floats among strings
            is_stored = np.array([isinstance(cell, _STORED) for cell in column], bool)
            values[is_stored], column = column[is_stored], column.mask(is_stored)
        strings = column if column.dtype == STRINGS else as_strings(column)
        quick, marks = _marked_numbers(strings) if self._may_be_bare(key) else (None, "")
        if quick is not None and self._notations[key].get("decimal", "") in marks:
            return _Numbers(np.fmax(values, quick), marks)
        strings = as_strings(strings)
        is_filled = ~is_missing(strings)
        parts = split_quantities(strings[is_filled])
        counts = {mark: parts.fits(mark).sum() for mark in ".,"}
        marks = "".join(mark for mark in counts if counts[mark] == max(counts.values()))
        return _Numbers(values, marks, (is_filled, strings[is_filled], parts))

    def _observe(self, key: str, column: Any, marks: str) -> None:
        """Note the decimal mark, if the column allows only one."""
        if len(marks) > 1:
            return
        self._notations[key].setdefault("decimal", marks)
        self._marks_shown.add(marks)
        if self._training and self._trained(key, "decimal") not in (None, marks):
            self._training = _without(self._training, "decimal")  # these rows are written otherwise
        if marks == "," and not (self.point_is_usual or self._shows_three_decimals):
            self._shows_three_decimals = as_strings(column).str.contains(r",\d{3}").any()

    def _values(self, key: str, numbers: _Numbers) -> Array:
        if numbers.rest is None:
            return numbers.values
        is_filled, filled, parts = numbers.rest
        if self._training is None and (usual := parts.usual_unit()):
            self._notations[key].setdefault("unit", usual)
        unit = self._known(key, "unit") or ""
        mark = self._notations[key].get("decimal") or self._open_mark(key, filled, parts, unit)
        cause = f"is not a finite number with the decimal mark {mark!r}."
        self._refuse(key, filled, ~parts.fits(mark), cause)
        cause = f"is not in the column's unit, {unit!r}." if unit else "is not a plain number."
        self._refuse(key, filled, np.isnan(parts.factors(unit)), cause)
        numbers.values[is_filled] = parts.values(mark, unit)
        return numbers.values

    def _open_mark(self, key: str, filled: Any, parts: Quantities, unit: str) -> str:
        """Choose the decimal mark of a column whose cells allow both, as 1,234 does."""
        doubtful = np.abs(parts.values(".", unit) - parts.values(",", unit)) > 0
        if not doubtful.any():
            return self.decimal or "."
        mark = self.decimal or self._trained(key, "decimal")
        has_commas = filled[doubtful].str.contains(",").any()
        shown = _sole(self._marks_shown)
        # Three digits after every comma look like thousands, whatever the 0,6 in another column.
        if not mark and (shown == "." or not has_commas or self._shows_three_decimals):
            mark = shown or ("." if self._is_plain(key) else None)
        if not mark and has_commas and unit in _WITH_DECIMAL_POINT:
            mark = "."
        if not mark:
            cause = "may have a decimal or a thousands mark"
            self._doubt(filled, doubtful, cause, "decimal", "'.' as the decimal mark")
        # Later chunks must agree, or these rows would have been misread.
        self._notations[key]["decimal"] = mark or "."
        return mark or "."

    def _written_dates(self, key: str, filled: Any, fields: Array) -> Array:
        day_first = self._day_comes_first(key, filled, fields)
        is_swapped = fields[int(day_first)] > 12
        order = "day" if day_first else "month"
        values = dates.written_dates(filled, day_first)
        is_faulty = np.isnat(values)
        if self.has_options or self._known(key, "tolerant"):  # pandas takes "March" for a date
            is_faulty |= ~dates.looks_dated(filled)
        self._refuse(key, filled, is_swapped, f"does not have the {order} first.")
        self._refuse(key, filled, is_faulty, "is not a date.")
        return np.where(is_faulty | is_swapped, np.datetime64("NaT", "us"), values)

    def _day_comes_first(self, key: str, filled: Any, fields: Array) -> bool:
        if self.day_first is not None or not fields.any():
            return bool(self.day_first)
        if "day_first" not in self._notations[key]:
            if filled[fields[0] > 0].str.match(r"\d+\.").all():
                return True
            shown = self.found()["day_first"]
            day_first = self._trained(key, "day_first")
            # Another column's order counts, unless training showed that the columns differ.
            if shown is not None and day_first in (None, (self._training or {}).get("day_first")):
                day_first = shown
            if day_first is None:
                doubtful, cause = fields[0] != fields[1], "may have the day or the month first"
                self._doubt(filled, doubtful, cause, "day_first", "the month first")
                if not doubtful.any():
                    return False
            self._notations[key]["day_first"] = bool(day_first)
        return self._notations[key]["day_first"]


def _marked_numbers(strings: Any) -> tuple[Array | None, str]:
    """Return plain numbers with the decimal marks that fit them all, if that is quickly seen."""
    for cell in strings.iloc[:_FIRST_CELLS].dropna().tolist():
        marks = [mark for mark, pattern in NUMBER.items() if re.fullmatch(pattern, cell)]
        if len(marks) == 1:
            return plain_numbers(strings, marks[0]), marks[0]
    return None if strings.str.contains(".", regex=False).any() else plain_numbers(strings), ".,"


def _without(training: Mapping[str, Any], *names: str) -> dict[str, Any]:
    unknown = dict.fromkeys(names)
    notations = {key: each | unknown for key, each in training.get("notations", {}).items()}
    return {**training, **unknown, "notations": notations}


def _sole(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None
