"""Words and their spellings, and quoting a faulty cell in a message."""

import unicodedata
from typing import Any

#: A word, or one character of a script that has no spaces.
WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"


class CellError(ValueError):
    """A cell cannot be read. ``name`` is its column's."""

    name: Any = None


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
        error = CellError(f"{place}: {quoted(cell)} {cause}")
        error.name = column.name
        raise error
