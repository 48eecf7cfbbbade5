"""From cells to the tags in each, by one convention for the whole column."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from pyarrow import compute
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.literals import MAY_BE_VALUE, FaultyCell, unwrapped
from labelgraph.io.labels.splitting import MAY_PROTECT, USUAL, splitter, unquoted
from labelgraph.io.sources import Schema
from labelgraph.preprocessing.spelling import folded

#: Marks that start each tag, so that it needs no separator.
PREFIXES = ("#", "@", "__label__")
_NUMBERS = re.compile(r"[\d\s,;|]*+(?:\.0(?!\d)[\d\s,;|]*+)*+")
_NEVER_INSIDE = ("|", "\n", "\t")
_NUMBER = re.compile(r"[\d.]+")
_OPENERS = {"]": "[", "}": "{", ">": "<"}
_NOT_WHOLE = "is not a whole list, as most cells of the column are."
_FIRST_BULLETS = {"signs": r"^([-*+–—·][ \t]|•)", "numbers": r"^1[.)] "}
#: What starts each item of a list that was typed with bullets, or with numbers.
_BULLETS = {
    "signs": re.compile(r"(?:\A|(?<=[\n;,|]))[ \t]*+[-*+–—·][ \t]++|•"),
    "numbers": re.compile(r"(?:\A|(?<=[\s;,|]))\d\d?[.)][ \t]++"),
}
#: The apostrophe that ``predict`` and other careful programs put before a seeming formula.
_DEFUSED = re.compile(r"'(?=\s*[-+=@＝＋－＠])(?![^']*'\s*(?:$|[|;,]))")


@dataclass(frozen=True)
class TagSets:
    """``matrix[i, j]`` says whether distinct cell i has ``tags[j]``."""

    tags: list[str]
    matrix: Matrix
    #: The tags that stood in a list or in quotes, and so are certainly one tag each.
    whole: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, sets: Sequence[Sequence[Any]], whole: Iterable[Any] = (), bare: bool = False
    ) -> Self:
        """Collect and tidy the pieces of each cell. With ``bare``, quotes are part of a tag."""
        sizes = np.fromiter(map(len, sets), np.intp, len(sets))
        codes, pieces = pd.factorize(np.fromiter(chain.from_iterable(sets), object, sizes.sum()))
        return cls.of_codes(sizes, codes, pieces, whole, bare)

    @classmethod
    def of_codes(
        cls, sizes: Array, codes: Array, pieces: Any, whole: Iterable[Any] = (), bare: bool = False
    ) -> Self:
        """As ``of``, for cells that have ``sizes`` of the ``pieces[codes]`` each."""
        listed = set(whole)
        inside = [None if bare or p in listed else unquoted(p.strip()) for p in pieces]
        tidied = [(p if q is None else q).strip() for p, q in zip(pieces, inside, strict=True)]
        merged, tags = pd.factorize(np.array([tag or None for tag in tidied], object))
        codes = np.append(merged, -1)[codes]
        rows = np.repeat(np.arange(len(sizes)), sizes)[codes >= 0]
        entries = np.ones(len(rows), bool), (rows, codes[codes >= 0])
        matrix = sparse.csr_matrix(entries, (len(sizes), len(tags)))
        certain = frozenset(map(str.strip, filter(None, chain(listed, inside))))
        return cls(list(tags), matrix, certain)

    @cached_property
    def sizes(self) -> Array:
        """The number of tags in each distinct cell."""
        return np.diff(self.matrix.indptr)

    def having(self, tags: Collection[str]) -> Array:
        """Return which distinct cells have any of these tags."""
        return self.matrix @ np.array([tag in tags for tag in self.tags], bool)

    def without(self, cells: Array) -> Self:
        """Empty the chosen distinct cells, and forget the tags that only they had."""
        if not cells.any():
            return self
        matrix = sparse.csr_matrix(self.matrix.multiply(~cells[:, None]))
        matrix.eliminate_zeros()
        kept = np.unique(matrix.indices)
        return type(self)([self.tags[at] for at in kept], matrix[:, kept], self.whole)

    def replaced(self, parts: dict[str, list[str]]) -> Self:
        """Put some tags' parts in their place."""
        if not parts:
            return self
        new = self.of([parts.get(tag, [tag]) for tag in self.tags], bare=True)
        return type(self)(new.tags, self.matrix @ new.matrix, self.whole)


def marks_inside(names: Iterable[str]) -> list[str]:
    """Return the usual separators that are part of some name."""
    joined = "".join(names)
    return [mark for mark in USUAL if mark in joined]


def plain_syntax(separators: Sequence[str], names: Iterable[str] = ()) -> Schema:
    """Return the syntax of tags that are only joined by separators."""
    syntax: Schema = {"wrapped": "", "numbers": False, "prefix": "", "brackets": True}
    return syntax | {"separators": list(separators), "inside": marks_inside(names)}


def find_syntax(cells: Cells) -> Schema:
    """Return what most cells have in common, apart from separators."""
    syntax, texts, is_list = plain_syntax([]), cells, ~cells.is_text
    is_wrapped = cells.where(_is_wrapped, cells.matching(MAY_BE_VALUE))
    if cells.are_mostly(is_list | is_wrapped):
        # These are the characters with which a cell in brackets may start.
        openers = {cells.values[at][0] for at in np.flatnonzero(is_wrapped)}
        is_round, has_comma = cells.matching(r"^\("), cells.matching(r"^\(.*,")
        if not (has_comma.any() or cells.are_mostly(is_round)):  # a lone tag such as (misc)
            openers.discard("(")
        syntax["wrapped"] = "".join(sorted(openers | {"[", "{"}))
        texts = opened(cells.map(lambda _: "", is_list), syntax).map(
            lambda cell: cell if isinstance(cell, str) else ""
        )
    elif is_list.any():
        texts = cells.map(lambda _: "", is_list)
    syntax["numbers"] = texts.are_mostly(texts.where(_NUMBERS.fullmatch, texts.matching(r"^\PL")))
    for kind, first in _FIRST_BULLETS.items():
        if texts.are_mostly(texts.matching(first)):
            syntax["bullets"] = kind
    for prefix in PREFIXES:
        if texts.are_mostly(texts.matching(f"^{prefix}")):
            syntax["prefix"] = prefix
    return syntax


def opened(cells: Cells, syntax: Schema) -> Cells:
    """Turn the cells that need no separator into lists, and take off a list's bare brackets."""
    wrapped, numbers, prefix = syntax["wrapped"], syntax["numbers"], syntax["prefix"]
    bullets = _BULLETS.get(syntax.get("bullets", ""))

    def open_cell(cell: Any) -> Any:
        if not cell:
            return cell or ""
        if not isinstance(cell, str):
            if isinstance(cell, dict) or not all(isinstance(tag, str | None) for tag in cell):
                raise FaultyCell("is not a flat list of tags.")
            return cell
        if cell[0] == "'" and _DEFUSED.match(cell):
            cell = cell[1:]
        if bullets and bullets.match(cell):
            return list(filter(None, (item.strip(" \t\r\n;,|") for item in bullets.split(cell))))
        if cell[0] in wrapped or (wrapped and cell[0].isdigit() and syntax["brackets"]):
            inside = unwrapped(cell)
            if isinstance(inside, list):
                return inside
            if inside is None and cell[0] in "[{<" and syntax["brackets"]:
                raise FaultyCell(_NOT_WHOLE)
            cell = cell if inside is None else inside
        elif wrapped and syntax["brackets"] and _lacks_start(cell, wrapped):
            raise FaultyCell(_NOT_WHOLE)
        if numbers and _NUMBERS.fullmatch(cell):
            return _NUMBER.findall(cell)
        if prefix and cell.startswith(prefix):
            return _prefixed(cell, prefix)
        return cell

    is_plain = not (wrapped or numbers or prefix or bullets)
    return cells.map(open_cell, ~cells.is_text | cells.matching("^'") if is_plain else None)


def split(cells: Cells, syntax: Schema, names: Iterable[str] = ()) -> TagSets:
    """Split the texts among opened cells at the separators. A known name is never cut."""
    pieces = splitter(syntax["separators"], syntax["brackets"])
    holding = [name for name in names if len(pieces(name)) > 1]
    if len(syntax["separators"]) == 1 and cells.is_text.all() and not holding:
        return _split_texts(cells, syntax["separators"][0], syntax["brackets"])
    sets = [pieces(cell) if isinstance(cell, str) else cell for cell in cells.values]
    if holding:
        runs = {tuple(map(folded, pieces(name))): name for name in holding}
        lengths = sorted(set(map(len, runs)), reverse=True)
        sets = [
            _rejoined(parts, runs, lengths) if isinstance(cell, str) else parts
            for cell, parts in zip(cells.values, sets, strict=True)
        ]
    listed = chain.from_iterable(cell for cell in cells.values if not isinstance(cell, str))
    return TagSets.of(sets, listed, bare=not syntax["brackets"])


def _split_texts(cells: Cells, mark: str, brackets: bool) -> TagSets:
    """Let Arrow split the cells, except those in which a bracket or a quote may protect a mark."""
    lists = compute.split_pattern(cells.texts, mark)
    sizes, flat = np.array(compute.list_value_length(lists)), lists.flatten()
    may_differ = np.flatnonzero(cells.matching(MAY_PROTECT.pattern) & (sizes > 1) & brackets)
    pieces = splitter([mark], brackets)
    own = {at: pieces(cells.values[at]) for at in may_differ.tolist()}
    if any(len(parts) != sizes[at] for at, parts in own.items()):
        sets = [own.get(at) or text.split(mark) for at, text in enumerate(cells.values)]
        return TagSets.of(sets)
    coded = flat.dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
    return TagSets.of_codes(sizes, np.asarray(coded.indices), distinct, bare=not brackets)


def items_of(tag: str, separators: Sequence[str], brackets: bool = True) -> list[str]:
    """Split one tag further, or what is inside it if it is itself a list."""
    inside = unwrapped(tag) if brackets else None
    if isinstance(inside, list):
        return [item.strip() for item in inside if item]
    return parts_of(tag if inside is None else inside, separators, brackets)


def parts_of(tag: str, separators: Sequence[str], brackets: bool = True) -> list[str]:
    """Split one tag further."""
    return list(filter(None, map(str.strip, splitter(separators, brackets)(tag))))


def joiner(names: Sequence[str]) -> Callable[[list[str]], str]:
    """Return how to spell sets of these names so that they read back: with bars, else as JSON."""
    is_safe = all(
        parts_of(name, _NEVER_INSIDE) == [name]
        and unquoted(name) is None
        and not re.match(r"[\[{]|c?\([\"']|<.*>$", name)
        for name in names
    )
    return "|".join if is_safe else partial(json.dumps, ensure_ascii=False)


def _lacks_start(cell: str, wrapped: str) -> bool:
    opener = _OPENERS.get(cell[-1])
    return bool(opener and opener in wrapped and cell.count(opener) < cell.count(cell[-1]))


def _is_wrapped(text: str) -> bool:
    return bool(text) and not text[0].isdigit() and unwrapped(text) is not None


def _prefixed(cell: str, prefix: str) -> list[str]:
    starts = [found.start() for found in re.finditer(rf"{prefix}(?=[^\s,;|#@])", cell)]
    runs = (cell[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True))
    tags = [tag for run in runs for tag in parts_of(run, USUAL)]
    return [tag.removeprefix("__label__") for tag in tags]


def _rejoined(parts: list[str], runs: dict[tuple[str, ...], str], lengths: list[int]) -> list[str]:
    words, tags, at = tuple(map(folded, parts)), [], 0
    while at < len(parts):
        run = next((run for n in lengths if (run := words[at : at + n]) in runs), None)
        tags.append(runs[run] if run else parts[at])
        at += len(run) if run else 1
    return tags
