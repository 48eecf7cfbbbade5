"""Numbers as people write them: with thousands marks, a currency or a unit, or as times."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from labelgraph._base.types import Array

_SPACES = " '’\u00a0\u202f"


def _number_pattern(decimal: str, grouping: str) -> str:
    in_threes = rf"[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+"
    in_lakhs = rf"[1-9]\d?([{grouping}]\d\d)+,\d{{3}}" if grouping == "," else in_threes
    return rf"[-+]?((\d+|{in_threes}|{in_lakhs})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


#: What a number looks like with each decimal mark.
NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}

_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|"
    "JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NPR|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|"
    "SEK|SGD|THB|TRY|TWD|TZS|UAH|UGX|USD|VND|XAF|XOF|ZAR|Fr|KSh|Ksh|RM|Rp|Rs|S/|Tk|kr|zł"
)
_SIGNS = "$¢£¤¥֏؋৳฿៛\u20a0-\u20c0﷼＄￠￡￥￦"
_CURRENCY = rf"[A-Z]{{0,3}}[{_SIGNS}]|(?:{_CURRENCY_CODES})\.?"
_WORD = rf"[\pL°µ%‰/{_SIGNS}][\pL\pM°/.²³]*"
_QUANTITY = (
    rf"^(?P<sign>[-+]?)(?P<before>{_CURRENCY})?\pZ?"
    rf"(?P<digits>[-+]?[.,]?\d(?:[\d.,{_SPACES}]*[\d.,])?(?:[eE][-+]?\d+)?)"
    rf"\pZ?(?P<after>[ck]?m[23]|{_WORD}(?: {_WORD})?)?$"
)
_CLOCK = (
    r"(?i)^(?P<sign>-?)(?:(?P<d>\d+) days?,? )?(?P<h>\d{1,4})(?::(?P<min>[0-5]\d)"
    r"(?::(?P<s>[0-5]\d))?(?P<fraction>[.,]\d+)?)?\pZ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_TIME_WORDS = {
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "min": "m|mins?|minutes?",
    "s": "s|secs?|seconds?",
}
_DURATION = "(?i)^P?{}$".format(
    "".join(
        rf"(?:T?(?P<{unit}>\d+(?:[.,]\d\d?)?) ?(?:{words})\.?,? ?)?"
        for unit, words in _TIME_WORDS.items()
    )
)

# The units of times with colons. Two fields may be hours and minutes, or minutes and seconds.
_TWO_FIELDS, _THREE_FIELDS, _WHOLE_MINUTES, _MINUTES_FIRST = "h:mm", "h:mm:ss", "h:mm:00", "m:ss"
_CLOCKS = (_TWO_FIELDS, _THREE_FIELDS, _WHOLE_MINUTES, _MINUTES_FIRST)
_SECONDS = {"d": 86400, "h": 3600, "min": 60, "m": 60, "s": 1, "ms": 1e-3}
_SECONDS |= {_THREE_FIELDS: 1, _WHOLE_MINUTES: 1}
#: Beside 10k, a bare 950 is not in thousands.
_MULTIPLIERS = ("k", "M", "b", "bn", "mn")


class Quantities(NamedTuple):
    """Cells taken apart, each field being (n,)."""

    #: The signed number as it is written; "" for a time, or for a cell that is no quantity.
    digits: Any
    #: The value of a clock time or a duration in several units; otherwise NaN.
    seconds: Array
    #: Each cell's place in ``units``.
    unit_codes: Array
    #: The distinct units, "" being none.
    units: list[str]

    def fits(self, mark: str) -> Array:
        """Whether each cell is a quantity with this decimal mark."""
        is_number = compute.match_substring_regex(self.digits, f"^(?:{NUMBER[mark]})$")
        return np.asarray(is_number) | ~np.isnan(self.seconds)

    def usual_unit(self) -> str:
        """Return the unit in which the column is read."""
        is_read = self.fits(".") | self.fits(",")
        counts = np.bincount(self.unit_codes[is_read], minlength=len(self.units))
        units = [self.units[at] for at in np.argsort(-counts, kind="stable") if counts[at]]
        named = list(filter(None, units))
        if not named or not (units[0] or is_sign(named[0])):
            return ""
        if named[0] in _CLOCKS and _TWO_FIELDS in named:
            leading = self.seconds[self.unit_codes == self.units.index(_TWO_FIELDS)] // 3600
            is_short = _THREE_FIELDS in named and leading.max() > 24  # as 45:10 beside 1:02:03
            return _MINUTES_FIRST if is_short else next(u for u in named if u != _WHOLE_MINUTES)
        if named[0] in _CLOCKS:
            return _THREE_FIELDS if _THREE_FIELDS in named else named[0]
        return "s" if named[0] in _SECONDS and len(_SECONDS.keys() & named) > 1 else named[0]

    def factors(self, unit: str) -> Array:
        """Return what brings each cell into a column's unit, or NaN if nothing does."""
        return np.array([conversion(each, unit) for each in self.units])[self.unit_codes]

    def values(self, mark: str, unit: str) -> Array:
        """Return the values in a column's unit, and NaN for the cells that do not fit."""
        digits = compute.if_else(self.fits(mark) & np.isnan(self.seconds), self.digits, None)
        grouping = "," if mark == "." else "."
        numbers = _floats(compute.replace_substring_regex(digits, f"[{grouping}{_SPACES}]", ""))
        is_percent = np.array([each == "%" for each in self.units], bool)[self.unit_codes]
        numbers = np.where(is_percent, numbers / 100, numbers)
        return np.fmax(numbers, self.seconds) * self.factors(unit)


def split_quantities(filled: Any) -> Quantities:
    """Take apart a Series of stripped strings."""
    cells = compute.replace_substring(pyarrow.array(filled, pyarrow.large_string()), "−", "-")
    cells = compute.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")
    parts = _parts(cells, _QUANTITY)
    digits = _joined(parts["sign"], parts["digits"])
    codes, spellings = pd.factorize(
        _joined(parts["before"], parts["after"]).to_numpy(zero_copy_only=False)
    )
    units = np.array([*map(_unit, spellings)], object)[codes]
    seconds = np.full(len(filled), np.nan)
    maybe_times = ~_is_set(digits) | (units == "am") | (units == "pm")
    if maybe_times.any():
        seconds[maybe_times], units[maybe_times] = _times(cells.filter(maybe_times))
    codes, distinct = pd.factorize(units)
    return Quantities(digits, seconds, codes, list(distinct))


def is_sign(unit: str) -> bool:
    """Whether a unit is one that people leave off some cells: a currency sign or a percent sign."""
    return bool(re.fullmatch(f"%|[a-z]{{0,3}}[{_SIGNS}]", unit, re.IGNORECASE))


def conversion(unit: str, wanted: str) -> float:
    """Return the factor from a cell's unit to its column's, or NaN."""
    if unit == wanted or (not wanted and is_sign(unit)):
        return 1.0
    if not unit:
        return np.nan if wanted in _CLOCKS or wanted.lstrip("$€£") in _MULTIPLIERS else 1.0
    if unit in _CLOCKS and wanted == _MINUTES_FIRST:
        return 1 / 60 if unit == _TWO_FIELDS else 1.0
    if {unit, wanted} == {_TWO_FIELDS, _WHOLE_MINUTES}:
        return 1.0
    return _SECONDS.get(unit, np.nan) / _SECONDS.get(wanted, np.nan)


def _unit(spelling: str) -> str:
    """Return a unit without its case, points and plural. M stays, as mega is not milli."""
    word = spelling.replace(".", "").lower()
    for unit, words in _TIME_WORDS.items():
        if word != "m" and re.fullmatch(words, word):
            return unit
    if spelling.startswith("M") and len(word) <= 2:
        return "M" + word[1:]
    return word.removesuffix("s") if len(word) > 3 or word in ("lbs", "kgs", "yrs") else word


def _times(cells: Any) -> tuple[Array, Array]:
    """Return the seconds and the units of clock times and durations; NaN for other cells."""
    clock, duration = _parts(cells, _CLOCK), _parts(cells, _DURATION)
    fields = {unit: _floats(clock[unit]) for unit in _TIME_WORDS}
    has_half = _is_set(clock["half"])
    is_clock = np.where(has_half, fields["h"] <= 12, _is_set(clock["min"]))
    is_late = np.asarray(compute.equal(compute.utf8_lower(clock["half"]), "p"))
    fields["h"] = np.where(has_half, fields["h"] % 12 + 12 * is_late, fields["h"])
    has_two = np.isnan(fields["s"]) & ~has_half
    # A fraction belongs to the last field.
    fraction = np.nan_to_num(_floats(clock["fraction"])) * np.where(has_two, 60, 1)
    sign = np.where(_is_set(clock["sign"]), -1, 1)
    on_clock = sign * (_total(fields) + fraction)
    units = np.where(has_two, _TWO_FIELDS, np.where(on_clock % 60, _THREE_FIELDS, _WHOLE_MINUTES))
    lasting = _total({unit: _floats(duration[unit]) for unit in _TIME_WORDS})
    # P3D is three days, but P3M is months.
    lasting[np.asarray(compute.match_substring_regex(cells, "(?i)^P[^T]*M"))] = np.nan
    return np.where(is_clock, on_clock, lasting), np.where(is_clock, units, "s")


def _total(fields: dict[str, Array]) -> Array:
    seconds = np.array([values * _SECONDS[unit] for unit, values in fields.items()])
    return np.where(np.isnan(seconds).all(axis=0), np.nan, np.nansum(seconds, axis=0))


def _parts(cells: Any, pattern: str) -> dict[str, Any]:
    """Return the named groups, which are "" where they or the whole pattern do not match."""
    found = compute.extract_regex(cells, pattern)
    groups = zip(found.type, found.flatten(), strict=True)
    return {field.name: strings.fill_null("") for field, strings in groups}


def _joined(first: Any, second: Any) -> Any:
    return compute.binary_join_element_wise(first, second, pyarrow.scalar("", first.type))


def _is_set(strings: Any) -> Array:
    return np.asarray(compute.binary_length(strings)) > 0


def _floats(digits: Any) -> Array:
    digits = compute.if_else(compute.equal(digits, ""), None, digits)
    return np.asarray(compute.replace_substring(digits, ",", ".").cast(pyarrow.float64()))
