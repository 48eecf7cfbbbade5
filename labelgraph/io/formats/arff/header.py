"""The header of an ARFF file: its relation and its attributes."""

import re
from typing import IO, NamedTuple

from labelgraph.io.formats.arff.syntax import QUOTED, split_words, unquoted
from labelgraph.preprocessing.spelling import quoted

_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_KINDS = {"real": "numeric", "integer": "numeric"}
_KINDS |= {kind: kind for kind in ("numeric", "string", "date", "hierarchical", "key")}


class Attribute(NamedTuple):
    """How a column is declared."""

    #: "numeric", "nominal", "string" or "date"; or Clus's "hierarchical" or "key".
    kind: str
    #: A nominal attribute's values, a date's pattern, or the entries of a hierarchy.
    values: tuple[str, ...]
    line: int

    @property
    def holds_strings(self) -> bool:
        """Whether the cells are kept as written, and not as numbers or codes."""
        return self.kind not in ("numeric", "nominal")


class Header(NamedTuple):
    """All that comes before the rows."""

    relation: str
    attributes: dict[str, Attribute]
    n_lines: int


def read_header(stream: IO[str]) -> Header:
    """Read up to the @data line."""
    relation = ""
    attributes: dict[str, Attribute] = {}
    for number, line in enumerate(map(str.strip, stream), 1):
        if not line or line.startswith("%"):
            continue
        if line.lower().startswith("@data") and attributes:
            if any(split_words(line)[1:]):
                raise ValueError(f"line {number}: the rows must start on the line after @data.")
            return Header(relation, attributes, number)
        if line.lower().startswith("@relation"):
            relation = " ".join(map(unquoted, split_words(line[len("@relation") :])))
            continue
        if not (found := _ATTRIBUTE.match(line)):
            raise ValueError(f"line {number}: expected @attribute, not {quoted(line)}.")
        name = unquoted(found[1])
        if name in attributes:
            raise ValueError(f"line {number}: the attribute {name!r} is declared twice.")
        attributes[name] = _attribute(name, found[2], number)
    raise ValueError("there is no @data line." if relation or attributes else "the file is empty.")


def _attribute(name: str, declaration: str, line: int) -> Attribute:
    first, *rest = split_words(declaration) or [""]
    if first == "{" and "}" in rest[1:]:
        words = list(filter(None, rest[: rest.index("}")]))
        values = tuple(map(unquoted, words))
        if "?" in words or len(set(values)) < len(values):
            raise ValueError(
                f"line {line}: the attribute {name!r} declares '?', or a value twice. "
                "A value with spaces needs quotes."
            )
        return Attribute("nominal", values, line)
    if (kind := _KINDS.get(first.lower())) is None:
        raise ValueError(
            f"line {line}: the type of {name!r}, {quoted(declaration)}, is not numeric, "
            "string, date, hierarchical or a list of values in braces."
        )
    if kind == "date" and rest:
        is_quoted = rest[0].startswith(("'", '"'))
        bare = declaration[len(first) :].partition("%")[0].strip()
        return Attribute(kind, (unquoted(rest[0]) if is_quoted else bare,), line)
    entries = tuple(unquoted(word) for word in rest if word not in ("", "{", "}"))
    return Attribute(kind, entries if kind == "hierarchical" else (), line)
