"""ARFF dates, which are declared by a pattern of Java's ``SimpleDateFormat``."""

import re
from typing import Any

import pandas as pd

from labelgraph.io.formats.arff.header import Attribute
from labelgraph.preprocessing.spelling import refuse_any

#: For each letter, the directives of ``strptime`` when it is written once, twice, and so on.
_DIRECTIVES = {"y": "YyY", "M": "mmbB", "L": "mmbB", "d": "d", "D": "j", "E": "aaaA", "a": "p"}
_DIRECTIVES |= {"H": "H", "k": "H", "h": "I", "m": "M", "s": "S", "S": "f"}
_DIRECTIVES |= {"Z": "z", "X": "z", "z": "Z"}
_PIECE = re.compile(r"([A-Za-z])\1*|''|'((?:[^']|'')+)'|.")
#: A year of two digits lies in the century that ends here, which is close to what Weka does.
_LAST_SHORT_YEAR = 2049


def declared_dates(cells: Any, attribute: Attribute) -> Any:
    """Return a column of strings as dates in UTC, read by the attribute's pattern."""
    (pattern,) = attribute.values
    pieces = [_translated(piece) for piece in _PIECE.finditer(pattern)]
    if fault := _fault([piece for piece in pieces if piece[0] in "%?" and piece[1:].isalpha()]):
        raise ValueError(
            f"line {attribute.line}: the date pattern {pattern!r} of {cells.name!r} {fault}. "
            "Write it as in 'yyyy-MM-dd HH:mm:ss', or set its kind to 'ignored' in kinds."
        )
    dates = pd.to_datetime(cells, format="".join(pieces), utc=True, errors="coerce")
    is_filled = cells.notna() & (cells != "")
    refuse_any(cells, is_filled & dates.isna(), f"is not a date of the declared form {pattern!r}.")
    if "%y" in pieces:
        dates = dates.mask(dates.dt.year > _LAST_SHORT_YEAR, dates - pd.DateOffset(years=100))
    return dates.dt.tz_localize(None)


def _translated(piece: re.Match[str]) -> str:
    """Return a directive, literal text, or "?" and a letter that has no directive."""
    if (letter := piece[1]) in _DIRECTIVES:
        return "%" + _DIRECTIVES[letter][: len(piece[0])][-1]
    if letter:
        return "?" + letter
    return (piece[2] or piece[0]).replace("''", "'").replace("%", "%%")


def _fault(directives: list[str]) -> str | None:
    has_month = not {"%m", "%b", "%B"}.isdisjoint(directives)
    if unknown := [directive[1] for directive in directives if directive[0] == "?"]:
        return f"has the letter {unknown[0]!r}, which is not read"
    if "%d" in directives and not has_month:
        return "has a day but no month (m is the minute)"
    if "%j" in directives and has_month:
        return "has both a month and D, which is the day of the year"
    if not directives or len(set(directives)) < len(directives):
        return "must name each of its parts once"
    return None
