"""One cell that has a yes or no for every label, spread into one column per label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import match_names
from labelgraph.io.labels.cells import Cells, Spread
from labelgraph.io.labels.flags import is_flag_or_number
from labelgraph.io.labels.literals import FaultyCell
from labelgraph.io.labels.splitting import USUAL
from labelgraph.io.labels.tag_sets import items_of
from labelgraph.io.sources import Flags
from labelgraph.preprocessing.cells import MISSING_WORDS

_SAMPLE = 200
_VALUE = r"\d*\.?\d+%?|true|false|yes|no"
_PAIR = re.compile(
    rf'"?([^"=:]++)"?\s*+(?:=>|=|:)\s*+"?({_VALUE})"?|([^()]++)\((\d*\.?\d+%?)\)', re.IGNORECASE
)
_CODES = re.compile(r"[01]{3,}+(?:\s*+[,;|]\s*+[01]{3,}+)+")
_BITS = re.compile(r"-?[01](\.0*)?|0?\.\d+|true|false", re.IGNORECASE)


def as_vector(cell: Any) -> list[Any]:
    """Return the items of a cell such as ``[0, 1, 1]`` or ``0 1 1``, or else none."""
    if isinstance(cell, str):
        if len(cell) > 2 and not cell.strip("01"):
            return list(cell)
        cell = re.split(r"\s*+[,;|]\s*+|\s++", cell) if cell.startswith(("-", "0", "1")) else []
    fit = (item is None or (isinstance(item, str) and is_flag_or_number(item)) for item in cell)
    return cell if isinstance(cell, list) and all(fit) else []


def vector_width(cells: Cells) -> int:
    """Return L if most cells have one value for each of L labels, and otherwise 0."""
    usual = np.argsort(-cells.counts, kind="stable")[:_SAMPLE].tolist()
    vectors = [(as_vector(cells.values[at]), cells.counts[at]) for at in usual if cells.values[at]]
    widths = Counter[int]()
    if any(vector for vector, _ in vectors) and cells.where(_lists_codes).any():
        return 0
    for vector, count in vectors:
        # Label numbers would not repeat inside a list, nor be both 0 and 1 in every row.
        are_bits = all(item is None or _BITS.fullmatch(item) for item in vector)
        widths[len(vector) if are_bits or len(set(vector)) < len(vector) else 0] += count
    width, count = max(widths.items(), key=lambda pair: pair[1], default=(0, 0))
    needed = widths.total() / 2 if width > 2 else 0.95 * widths.total()
    return width if width > 1 and count > needed else 0


def _lists_codes(cell: Any) -> bool:
    """Whether a cell such as ``100|101`` shows that ``100`` is a tag, and not three labels."""
    return isinstance(cell, str) and bool(_CODES.fullmatch(cell))


def spread_vectors(cells: Cells, width: int, may_be_empty: bool) -> Cells:
    """Give each place in the lists a column."""

    def items(cell: Any) -> list[Any]:
        if cell == "?" or (may_be_empty and not cell):
            return ["?"] * width
        if len(vector := as_vector(cell)) != width:
            raise FaultyCell(f"is not a list of {width} zeros and ones, one for each label.")
        return ["?" if item is None else item for item in vector]

    return _spread(cells, cells.map(items).values, width)


def with_pairs(cells: Cells, may_be_tags: bool) -> Cells:
    """Turn cells such as ``a=1; b=0`` or ``rock:87; pop:40`` into objects, if most are like that.

    With ``may_be_tags``, ask about whole numbers, which may be part of a tag, as in ``tier:1``.
    """
    first = replace(cells, values=cells.values[:5])
    if not any(isinstance(cell, dict) for cell in first.map(_as_pairs).values):
        return cells
    paired = cells.map(_as_pairs)
    is_paired = paired.where(lambda cell: isinstance(cell, dict))
    if not paired.are_mostly(is_paired):
        return cells
    texts = [cell for cell in compress(cells.values, is_paired) if isinstance(cell, str)]
    items = {item for cell in compress(paired.values, is_paired) for item in cell.items()}
    if not (may_be_tags and texts and all(value.rstrip("%").isdecimal() for _, value in items)):
        return paired
    if "=" in texts[0] and {value for _, value in items} <= {"0", "1"}:
        return paired
    if texts[0].endswith(")") and len(items) == len(dict(items)):  # as in "Alien (1979)"
        return cells
    joined = "".join(texts)
    least = 0.01 if "%" in joined else 1
    cells.refuse(
        is_paired,
        "has a number after each name. If that is a weight, or a yes or no, set "
        f"{keyword('label_threshold', least)}, or whichever least number means yes. If it is part "
        "of the tag, set "
        f"{keyword('tag_separator', next((mark for mark in USUAL if mark in joined), ''))}.",
    )
    return cells


def _as_pairs(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell:
        return cell
    found = [_PAIR.fullmatch(item) for item in items_of(cell, USUAL)]
    pairs = [((pair[1] or pair[3]).strip(), pair[2] or pair[4]) for pair in found if pair]
    is_whole = pairs and len(pairs) == len(found)
    return dict(pairs) if is_whole and not any(name.isdecimal() for name, _ in pairs) else cell


def object_keys(cells: Cells) -> list[str]:
    """Return the keys of the cells that are objects, in the order of their first use."""
    objects = compress(cells.values, cells.where(lambda c: isinstance(c, dict), ~cells.is_text))
    return list(dict.fromkeys(chain.from_iterable(objects)))


def spread_objects(cells: Cells, names: Sequence[str]) -> Spread:
    """Give each key's value its label. For a label that an object lacks, the cell is blank."""
    spelling = match_names(names, object_keys(cells))
    places = {spelling[name]: place for place, name in enumerate(names) if name in spelling}

    def items(cell: Any) -> list[tuple[int, Any]]:
        if isinstance(cell, dict):
            return [(-1, ""), *((places[k], v or "") for k, v in cell.items() if k in places)]
        if cell and not (isinstance(cell, str) and cell.lower() in MISSING_WORDS):
            raise FaultyCell(
                "is not an object with a yes or no for each label, as other cells are."
            )
        return [(-1, cell or "")]

    listed = cells.map(items).values
    columns, values = zip(*chain.from_iterable(listed), strict=True)
    codes, words = pd.factorize(np.fromiter(map(str, values), object, len(values)))
    starts = np.cumsum([0, *map(len, listed)])
    by_cell = sparse.csr_array((codes, np.add(columns, 1), starts), (len(listed), len(names) + 1))
    entries = by_cell[cells.codes[:, 0]].tocoo()
    named = np.flatnonzero(entries.col)
    order = np.r_[named, np.flatnonzero(entries.col == 0)]
    column = cells.columns[0].iloc[entries.row[order]]
    lines = Cells([column], entries.data[order, None], list(words))
    return Spread(lines, entries.row[named], entries.col[named] - 1)


def spread_matrix(flags: Flags, lines: Any) -> Spread:
    """Return the cells of a sparse file's label columns. Those that it omits hold 0."""
    entries = flags.matrix.tocoo()
    values: Any = np.r_[entries.data, np.zeros(len(lines))]
    if flags.values:
        values = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), flags.values)
    column = pd.Series(values, lines[np.r_[entries.row, : len(lines)]], name="labels")
    return Spread(Cells.of([column]), entries.row, entries.col)


def _spread(cells: Cells, rows: list[list[Any]], width: int) -> Cells:
    items = np.fromiter(map(str, chain.from_iterable(rows)), object, len(rows) * width)
    codes, words = pd.factorize(items)
    spread = codes.astype(np.int32).reshape(len(rows), width)[cells.codes[:, 0]]
    return Cells([cells.columns[0]] * width, spread, list(words))
