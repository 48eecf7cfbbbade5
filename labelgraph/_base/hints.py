"""Advice that is not a warning: a program cannot fail on it, and a log does not fill with it."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing import parent_process

from labelgraph._base.progress import is_watched

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_given: set[str] = set()


def hint(message: str, verbose: bool = False) -> None:
    """Log a message once in a process, and print it if someone is watching. Workers stay silent."""
    if (collected := _collected.get()) is not None:
        collected += [] if message in collected else [message]
    elif message not in _given and parent_process() is None:
        _given.add(message)
        logging.getLogger("labelgraph").info(message)
        if verbose or is_watched():
            print(message, file=sys.stderr)


@contextmanager
def collected_hints() -> Iterator[list[str]]:
    """Gather the hints in a list, for the caller to show."""
    found: list[str] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)
