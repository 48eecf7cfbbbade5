"""Splitting the text of a cell at separators, but not inside brackets or quotes."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

#: The marks that may separate tags unasked, each less likely to be part of a tag than the next.
#: SharePoint writes the one that has two characters.
USUAL = ("|", "｜", "\n", "\t", ";#", ";", "；", ",", "，", "、")
#: Brackets do not hold these: people who type "a (b|c" mean two tags.
STRONG = USUAL[:4]
_PAIRS = dict(zip("([{（【「", ")]}）】」", strict=True))
MAY_PROTECT = re.compile(r"""[(\[{（【「"'“&]""")
_ENTITY = r"&(?:amp|lt|gt|quot|apos|nbsp|\#\d{1,6}|\#x[\da-fA-F]{1,5}|[a-zA-Z](?:acute|grave|uml));"
_IN_QUOTES = re.compile(r""""([^"]*)"|“([^“”]*)”|'([^']*)'""")


def splitter(separators: Sequence[str], brackets: bool = True) -> Callable[[str], list[str]]:
    """Return a function from a cell to its pieces, which still have their spaces and quotes."""
    return _splitter(tuple(separators), brackets)


def unquoted(piece: str) -> str | None:
    """Return the inside of a piece that is wholly in quotes, or else None."""
    found = _IN_QUOTES.fullmatch(piece) if piece[:1] in "\"'“" else None
    return found and found[found.lastindex or 0].strip()


@lru_cache(64)
def _splitter(separators: tuple[str, ...], brackets: bool) -> Callable[[str], list[str]]:
    if not separators:
        return lambda text: [text]
    either = "|".join(map(re.escape, sorted(separators, key=len, reverse=True)))
    simple = re.compile(either).split
    if not brackets:
        return simple
    # An apostrophe opens a quotation only at the start of a tag, and ":(" opens no bracket.
    tokens = re.compile(
        rf"""(?P<mark>{either})(?:\s*+'[^']*+'(?=\s*+(?:{either}|\Z)))?"""
        rf"""|\A'[^']*+'(?=\s*+(?:{either}|\Z))|(?<!\w)"[^"]*+"|“[^“”]*+”|{_ENTITY}"""
        rf"""|(?P<open>[{re.escape("".join(_PAIRS))}])(?!\s*+(?:{either}))"""
        rf"""|(?P<close>[{re.escape("".join(_PAIRS.values()))}])"""
    )

    def split(text: str) -> list[str]:
        if not MAY_PROTECT.search(text):
            return simple(text)
        marks: list[tuple[int, int]] = []
        opened: list[tuple[str, int]] = []
        for token in tokens.finditer(text):
            if token["mark"]:
                marks.append(token.span("mark"))
                if token["mark"] in STRONG:
                    opened.clear()
            elif token["open"]:
                opened.append((_PAIRS[token["open"]], len(marks)))
            elif opened and token["close"] == opened[-1][0]:
                del marks[opened.pop()[1] :]
        edges = [0, *(edge for span in marks for edge in span), len(text)]
        return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    return split
