"""The ``labelgraph`` command: argument handling only. Nothing heavy loads until a command runs."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from labelgraph._base.keywords import keywords_spelled
from labelgraph.cli import commands
from labelgraph.cli.advice import as_option
from labelgraph.cli.arguments import make_parser
from labelgraph.cli.printing import dropped_by_reader, prepare_streams, printable


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if it fails, 2 if it is misspelled and 130 if interrupted."""
    prepare_streams()
    try:
        options = make_parser().parse_args(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        with warnings.catch_warnings(), keywords_spelled(as_option):
            warnings.showwarning = _WarningPrinter()
            commands.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except Exception as error:
        if dropped_by_reader(error):  # such as head, which has had enough
            return 141
        if options.traceback:
            raise
        _say(_explained(error))
        return 1
    return 0


class _WarningPrinter:
    """Prints each warning once, in one line."""

    def __init__(self) -> None:
        self.seen: set[str] = set()

    def __call__(self, message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in self.seen:
            self.seen.add(str(message))
            _say(f"warning: {message}")


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, OSError | ValueError | TypeError | ImportError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (--traceback shows where)"


def _say(message: str) -> None:
    print("labelgraph:", printable(" ".join(message.split())), file=sys.stderr)
