"""Lists and objects that a program printed into a cell: JSON, Python, NumPy, R and Postgres.

A parsed value holds only lists, dicts, strings and None. Numbers stay as they were written, since
``1.10`` and ``007`` may be tags.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from labelgraph.io.sources import MAX_DEPTH, TOO_DEEP, without_half_characters
from labelgraph.preprocessing.cells import is_list

_QUOTED = r"""[ub]?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|‘[^‘’]*+’|“[^“”]*+”"""
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_TOKEN = re.compile(
    rf"(?P<space>\s*+)(?:(?P<text>{_QUOTED})|(?P<open>[\w.]*+\(|[\[{{])|(?P<close>[\])}}])"
    r"|(?P<key>[\w.]++\s*+=)|(?P<mark>[,:])|(?P<word>[-+\w.<>]++))",
    re.DOTALL,
)
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
#: Calls whose arguments are the items, and calls that only give one value a type.
_LISTING = re.compile(r"c|list|List|Seq|Set|Vector|WrappedArray|ArraySeq|ArrayBuffer|")
_TYPING = re.compile(
    r"(frozen)?set|tuple|(np\.|numpy\.)?array|tensor|Index|dict_keys|Counter|character|integer"
    r"|(np|numpy)\.(str_|bool_?|u?int\d+|float\d+)"
)
_NULLS = {"None", "null", "NULL", "nan", "NaN", "np.nan", "<NA>", "NA_character_"}
_BOOLEANS = {"True", "False", "TRUE", "FALSE", "true", "false"}
_CALL = re.compile(rf"(?:{_LISTING.pattern}|{_TYPING.pattern})\(")
_STARTS_QUOTED = re.compile(rf"(?:[\[{{]\s*+|{_CALL.pattern})++[ub]?['\"]")
_SPACED = re.compile(rf"(?:{_QUOTED})(?: ++(?:{_QUOTED}))++")
_POSTGRES_ITEM = r'"(?:[^"\\]|\\["\\])*+"|[^\s"{},\\]++'
_POSTGRES = re.compile(rf"\{{(?:{_POSTGRES_ITEM})(?:,(?:{_POSTGRES_ITEM}))*+\}}", re.DOTALL)
#: Each tag in brackets of its own, as in Stack Exchange's dumps and in wikis.
_BRACKETED = [
    re.compile(rf"{left}((?:(?!{left}|{right}).)++){right}[\s,]*+")
    for left, right in [("<", ">"), ("&lt;", "&gt;"), (r"\[\[", r"\]\]"), (r"\[", r"\]")]
]
#: Every text that ``written_value`` or ``unwrapped`` changes or refuses holds this pattern.
MAY_BE_VALUE = r"""^["'\[{<&]|^[\w.]*\(|^ARRAY|^\d+:\d|dtype: """
_ONLY_WHOLE = "is not a whole list: a quote or a bracket is missing or out of place."


class FaultyCell(ValueError):
    """What is wrong with one cell. Whoever catches it knows the cell's line."""


def plain(value: Any, depth: int = 0) -> Any:
    """Return a stored value as lists, dicts, strings and None."""
    if isinstance(value, str):
        return value
    if depth > MAX_DEPTH:
        raise FaultyCell(f"is {TOO_DEEP}.")
    if is_list(value):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode()
    return None if (text := str(value)) in _NULLS else text


def written_value(text: str) -> Any:
    """Return the list or object that a cell unmistakably spells, or else the text itself.

    A cell that starts like a list of quoted strings, but is none, raises ``FaultyCell``.
    """
    if text.startswith(('"[', "ARRAY[")):  # JSON that was encoded twice, and SQL
        with suppress(json.JSONDecodeError):
            inner = written_value(
                text[5:] if text[0] == "A" else json.loads(without_half_characters(text))
            )
            return text if isinstance(inner, str) else inner
    if text.startswith(("'", '"')) and _SPACED.fullmatch(text):
        text = f"[{text}]"
    if "\ndtype: " in text[-30:] or ", dtype: " in text[-30:]:
        raise FaultyCell("is a printed pandas Series, which may be cut short. Save it as a list.")
    if not (text.startswith(("[", "{")) or ("(" in text[:20] and _CALL.match(text))):
        return text
    text = without_half_characters(text)
    try:
        return plain(json.loads(text, parse_int=str, parse_float=str))
    except RecursionError:
        raise FaultyCell(f"is {TOO_DEEP}.") from None
    except json.JSONDecodeError:
        pass
    if _POSTGRES.fullmatch(text) and not re.fullmatch(r"\{'.*'\}|\{[^:]*['\d]:.*", text):
        return _postgres_array(text) if "," in text or '"' in text else text
    if re.fullmatch(r"\([^,'\"]+\)", text):  # such as (2020), which is no tuple
        return text
    try:
        return _Parser().parse(text)
    except SyntaxError:
        # The rest may be tags that start with a bracket, or a list with only some items quoted.
        is_closed = text[-1] == _CLOSERS.get(text[0]) and re.fullmatch(
            rf".(?:\s*+(?:{_QUOTED}|[^'\",:\[\]{{}}]++)\s*+(?:,|.\Z))++", text, re.DOTALL
        )
        if _STARTS_QUOTED.match(text) and not is_closed:
            raise FaultyCell(_ONLY_WHOLE) from None
        return text


def unwrapped(text: str) -> list[Any] | str | None:
    """Read a cell whose brackets could also be part of a tag, or return None if it has none.

    ``<a><b>`` gives a list. ``[a, b]`` gives what is inside, for the column's separators to split.
    """
    if text[:1] not in "[{<&1234567890" and not _CALL.match(text):
        return None
    if _POSTGRES.fullmatch(text):
        return _postgres_array(text)
    for pattern in _BRACKETED:
        if pattern.match(text) and re.fullmatch(f"(?:{pattern.pattern})++", text):
            items = pattern.findall(text)
            if len(items) > 1 or not re.match(r"\[[^\[]", text):
                return items
    if span := re.fullmatch(r"(\d{1,3}):(\d{1,3})", text):  # as R prints consecutive numbers
        return list(map(str, range(int(span[1]), int(span[2]) + 1))) or None
    start = opening.end() if (opening := _CALL.match(text)) else 1
    if text[-1:] != _CLOSERS.get(text[start - 1 : start]) or len(text) == start:
        return None
    depth = 0
    for bracket in re.findall(f"[{re.escape(text[start - 1] + text[-1])}]", text[start:-1]):
        depth += -1 if bracket == text[-1] else 1
        if depth < 0:  # as in "[a] b [c]"
            return None
    return text[start:-1].strip()


def _postgres_array(text: str) -> list[Any]:
    return [
        re.sub(r"\\(.)", r"\1", item[1:-1], flags=re.DOTALL)
        if item[0] == '"'
        else (None if item == "NULL" else item)
        for item in re.findall(_POSTGRES_ITEM, text, re.DOTALL)
    ]


@dataclass
class _Bracket:
    """A bracket that is open, with what has been read inside it."""

    opening: str
    items: list[Any] = field(default_factory=list)
    pairs: dict[str, Any] = field(default_factory=dict)
    key: str | None = None
    wants_item: bool = True
    #: What has stood between items: commas or, as NumPy prints them, only spaces.
    between: set[str] = field(default_factory=set)

    def add(self, value: Any) -> None:
        if self.key is None:
            self.items.append(value)
        elif self.key != "dtype" or self.opening == "{":
            self.pairs[self.key] = value
        self.key, self.wants_item = None, False

    def closed(self, closing: str) -> Any:
        is_mixed = len(self.between) > 1 or (self.items and self.pairs)
        if closing != _CLOSERS.get(self.opening[-1:]) or is_mixed or self.key is not None:
            raise SyntaxError
        name = self.opening[:-1]
        if self.pairs or _LISTING.fullmatch(name):
            is_wrapper = name and len(self.items) == 1 and isinstance(self.items[0], list)
            return self.items[0] if is_wrapper else self.pairs or self.items
        if not _TYPING.fullmatch(name) or len(self.items) > 1:
            raise SyntaxError
        return self.items[0] if self.items and name not in ("character", "integer") else []


class _Parser:
    """Reads the brackets, and leaves the strings to Python, which would join ``['a' 'b']``."""

    def __init__(self) -> None:
        self.stack = [_Bracket("")]

    def parse(self, text: str) -> Any:
        at = 0
        while at < len(text):
            token = _TOKEN.match(text, at)
            if token is None or self.stack[0].items:
                raise SyntaxError
            self._take(str(token.lastgroup), token[str(token.lastgroup)], bool(token["space"]))
            at = token.end()
        if len(self.stack) > 1:
            raise SyntaxError
        return self.stack[0].items[0]

    def _take(self, kind: str, token: str, after_space: bool) -> None:
        inside = self.stack[-1]
        if kind == "close":
            value = self.stack.pop().closed(token)
            self.stack[-1].add(value)
        elif kind == "mark":
            if inside.wants_item:
                raise SyntaxError
            inside.wants_item = True
            if token == ",":
                inside.between.add(",")
            elif inside.opening == "{" and len(inside.items) == 1:
                inside.key = str(inside.items.pop())
            else:
                raise SyntaxError
        else:
            if not inside.wants_item:
                if not after_space:
                    raise SyntaxError
                inside.between.add(" ")
            self._start_item(kind, token)

    def _start_item(self, kind: str, token: str) -> None:
        inside = self.stack[-1]
        if kind == "open":
            if len(self.stack) > MAX_DEPTH:
                raise FaultyCell(f"is {TOO_DEEP}.")
            self.stack.append(_Bracket(token))
        elif kind == "key":
            if inside.key is not None or not inside.opening.endswith("("):
                raise SyntaxError
            inside.key, inside.wants_item = token[:-1].strip(), True
        elif kind == "text":
            inside.add(_string(token))
        elif token == "...":
            raise FaultyCell("was cut short when it was printed, so some of its tags are lost.")
        elif token in _NULLS or (token == "NA" and inside.opening == "c("):
            inside.add(None)
        elif token in ("np.True_", "np.False_"):
            inside.add(token[3:-1])
        elif token in _BOOLEANS or inside.key == "dtype" or re.fullmatch(f"{_NUMBER}L?", token):
            inside.add(token.removesuffix("L"))
        else:
            raise SyntaxError


def _string(token: str) -> str:
    if token[0] in "‘“" or "\\" not in token:
        return token.lstrip("ub")[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):  # an unknown escape keeps its backslash
            value = ast.literal_eval(token)
        return value.decode() if isinstance(value, bytes) else value
    except ValueError as error:
        raise SyntaxError from error
