"""Words and their spellings, and quoting a faulty cell in a message."""

import hashlib
import re
import unicodedata
from itertools import pairwise
from typing import Any

#: A word, or one character of a script that has no spaces.
WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"


class CellError(ValueError):
    """A cell cannot be read. ``name`` is its column's."""

    name: Any = None


def folded(name: object) -> str:
    """Return what is left of a name without its case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def digest(value: str) -> int:
    """Return 52 bits of a hash, by which a string is known without being kept. JSON holds them."""
    return int(hashlib.sha256(value.encode(errors="replace")).hexdigest()[:13], 16)


def words_of_name(name: str) -> list[str]:
    """Split a name at spaces, punctuation between words, and the humps of camel case.

    >>> words_of_name("castIron"), words_of_name("Sci-Fi & Fantasy"), words_of_name("c++/HTMLForm")
    (['cast', 'Iron'], ['Sci', 'Fi', 'Fantasy'], ['c++', 'HTML', 'Form'])
    """
    cases = "".join("U" if own.isupper() else "l" if own.islower() else " " for own in name)
    humps = [found.start() for found in re.finditer("(?<=l)U|(?<=U)U(?=ll)", cases)]
    spaced = " ".join(name[first:end] for first, end in pairwise([0, *humps, len(name)]))
    return re.findall(r"[^-–—\s_/\\&,.:;>|()\[\]]+", spaced)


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
