"""The readers' messages advise Python keywords, which on the command line are options."""

import ast
import re
import shlex
from typing import Any

_OWN = "tag_separator|label_names|label_values|label_threshold|count_from|day_first"
_WORDS = "labels|encoding|decimal|separator|sheet|columns|kinds|format"
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_VALUE = rf"{_STRING}|[\[{{](?:{_STRING}|[^'\"\]}}])*+[\]}}]|\d+(?:\.\d+)?"
_KEYWORD = re.compile(
    rf"(?<!['\w/-])({_OWN}|(?<=[Ss]et )(?:{_WORDS})|(?:labels|kinds)(?==))"
    rf"(?:=({_VALUE})|(?!\w|['.]\w))"
)
_ESCAPES = {"\n": r"\n", "\t": r"\t", None: "unknown", Ellipsis: "…"}


def as_options(message: str) -> str:
    """Spell ``label_values={'ja': 1}`` as ``--label-values ja=1``, and likewise the others."""
    return _KEYWORD.sub(_option, message)


def _option(found: re.Match[str]) -> str:
    option = "--" + found[1].replace("_", "-")
    if found[2] is None:
        return option
    value = ast.literal_eval(found[2].replace(": …", ": ..."))
    if isinstance(value, dict):
        words = [f"{key}={_word(item)}" for key, item in value.items()]
    else:
        words = list(map(_word, value if isinstance(value, list) else [value]))
    spelled = [word if re.fullmatch(r"\w+=…", word) else shlex.quote(word) for word in words]
    if found[1] == "tag_separator":  # it takes one mark at a time, which may be a dash
        return " ".join(f"{option}={mark}" for mark in spelled)
    return " ".join([option, *spelled])


def _word(value: Any) -> str:
    return _ESCAPES.get(value, str(value))
