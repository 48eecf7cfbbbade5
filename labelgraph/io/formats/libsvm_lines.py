"""Telling a LIBSVM file from a table, by its first lines."""

import re
from collections.abc import Iterable

_LABELS_ONLY = re.compile(r"[\d,]+\s*(#.*)?")
_LABELS_AND_PAIR = re.compile(
    r"([-+\d,.]+\s+)?(qid:\d+|\d+:([-+.\de]+|[-+]?(nan|inf(inity)?)))(\s|#|$)", re.IGNORECASE
)


def looks_like_libsvm(lines: Iterable[str]) -> bool:
    """Whether the first line with more than labels goes on with index:value, or a query id."""
    first = next((line for line in lines if not _LABELS_ONLY.fullmatch(line)), "")
    return bool(_LABELS_AND_PAIR.match(first))
