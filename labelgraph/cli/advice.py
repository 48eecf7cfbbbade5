"""The readers' messages advise keywords, which on the command line are options."""

import shlex
from typing import Any

_ESCAPES = {"\n": r"\n", "\t": r"\t", None: "unknown", Ellipsis: "…"}


def as_option(name: str, *value: Any) -> str:
    """Spell ``label_values={'ja': 1}`` as ``--label-values ja=1``, and likewise the others."""
    option = "--" + name.replace("_", "-")
    words = [word for each in value for word in _words(each)]
    if (
        name in ("tag_separator", "path_separator") and words
    ):  # it takes one mark at a time, which may be a dash
        return " ".join(f"{option}={mark}" for mark in words)
    return " ".join([option, *words])


def _words(value: Any) -> list[str]:
    if isinstance(value, dict):
        # A blank to fill in is no reason for quotes.
        pairs = (f"{key}={_word(item)}" for key, item in value.items())
        return [pair if pair.removesuffix("=…").isalnum() else shlex.quote(pair) for pair in pairs]
    return [shlex.quote(_word(item)) for item in (value if isinstance(value, list) else [value])]


def _word(value: Any) -> str:
    return _ESCAPES.get(value, str(value))
