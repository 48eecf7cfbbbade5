"""One cell that has a yes or no for every label, spread into one column per label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.flags import is_flag_or_number
from labelgraph.io.labels.literals import FaultyCell
from labelgraph.io.labels.splitting import USUAL
from labelgraph.io.labels.tag_sets import items_of
from labelgraph.io.sources import match_names
from labelgraph.preprocessing.cells import MISSING_WORDS

_SAMPLE = 200
_PAIR = re.compile(
    r'"?([^"=:]++)"?\s*+(?:=>|=|:)\s*+"?([01]|[01]?\.\d+|true|false|yes|no)"?', re.IGNORECASE
)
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
    for vector, count in vectors:
        # Label numbers would not repeat inside a list, nor be both 0 and 1 in every row.
        are_bits = all(item is None or _BITS.fullmatch(item) for item in vector)
        widths[len(vector) if are_bits or len(set(vector)) < len(vector) else 0] += count
    width, count = max(widths.items(), key=lambda pair: pair[1], default=(0, 0))
    needed = widths.total() / 2 if width > 2 else 0.95 * widths.total()
    return width if width > 1 and count > needed else 0


def spread_vectors(cells: Cells, width: int, may_be_empty: bool) -> Cells:
    """Give each place in the lists a column."""

    def items(cell: Any) -> list[Any]:
        if cell == "?" or (may_be_empty and not cell):
            return ["?"] * width
        if len(vector := as_vector(cell)) != width:
            raise FaultyCell(f"is not a list of {width} zeros and ones, one for each label.")
        return ["?" if item is None else item for item in vector]

    return _spread(cells, cells.map(items).values, width)


def with_pairs(cells: Cells) -> Cells:
    """Turn cells such as ``a=1; b=0`` into objects, if most cells are like that."""
    first = replace(cells, values=cells.values[:5])
    if not any(isinstance(cell, dict) for cell in first.map(_as_pairs).values):
        return cells
    paired = cells.map(_as_pairs)
    return paired if paired.are_mostly(paired.where(lambda c: isinstance(c, dict))) else cells


def _as_pairs(cell: Any) -> Any:
    if not isinstance(cell, str) or not cell:
        return cell
    pairs = [_PAIR.fullmatch(item) for item in items_of(cell, USUAL)]
    if not pairs or not all(pair and not pair[1].isdecimal() for pair in pairs):
        return cell
    return {pair[1].strip(): pair[2] for pair in pairs if pair}


def object_keys(cells: Cells) -> list[str]:
    """Return the keys of the cells that are objects, in the order of their first use."""
    return list(dict.fromkeys(chain.from_iterable(c for c in cells.values if isinstance(c, dict))))


def spread_objects(cells: Cells, names: Sequence[str]) -> Cells:
    """Give each name a column. Where an object lacks that key, the cell is blank."""
    spelling = match_names(names, object_keys(cells))
    keys = [spelling.get(name) for name in names]

    def items(cell: Any) -> list[Any]:
        if isinstance(cell, dict):
            return [cell.get(key) or "" for key in keys]
        if cell and not (isinstance(cell, str) and cell.lower() in MISSING_WORDS):
            raise FaultyCell(
                "is not an object with a yes or no for each label, as other cells are."
            )
        return [cell or ""] * len(keys)

    return _spread(cells, cells.map(items).values, len(names))


def _spread(cells: Cells, rows: list[list[Any]], width: int) -> Cells:
    items = np.fromiter(map(str, chain.from_iterable(rows)), object, len(rows) * width)
    codes, words = pd.factorize(items)
    spread = codes.astype(np.int32).reshape(len(rows), width)[cells.codes[:, 0]]
    return Cells([cells.columns[0]] * width, spread, list(words))
