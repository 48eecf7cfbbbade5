"""Comparing spellings, and quoting a faulty cell in a message."""

import unicodedata
from typing import Any


def folded(name: object) -> str:
    """Return what is left of a name without its case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def quoted(text: object) -> str:
    """Quote the start of a cell or a line."""
    return repr(str(text)[:60])


def refuse_any(column: Any, faulty: Any, cause: str) -> None:
    """Raise for the first faulty cell of a column, if there is one."""
    if faulty.any():
        line, cell = next(iter(column[faulty].items()))
        place = f"{column.index.name} {line}, column {column.name!r}"
        raise ValueError(f"{place}: {quoted(cell)} {cause}")
