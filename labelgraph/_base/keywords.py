"""Naming a keyword argument in a message, in the spelling of whoever reads it.

A reader's error advises ``label_values={'ja': 1}`` in Python, and ``--label-values ja=1`` on the
command line. Messages are wrapped in others on their way up, so each is spelled where it is made.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

#: Takes a keyword's name and perhaps its value, in which ``...`` is a blank for the user to fill.
Spelling = Callable[..., str]


def _in_python(name: str, *value: Any) -> str:
    return "=".join([name, *map(_literal, value)])


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    return "…" if value is ... else repr(value)


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=_in_python)


def keyword(name: str, *value: Any) -> str:
    """Spell a keyword, with its value if one is given.

    >>> keyword("sheet"), keyword("label_values", {"ja": 1, "evtl.": ...})
    ('sheet', "label_values={'ja': 1, 'evtl.': …}")
    """
    return _spelling.get()(name, *value)


@contextmanager
def keywords_spelled(spelling: Spelling) -> Iterator[None]:
    """Have ``keyword`` use another spelling for the duration."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
