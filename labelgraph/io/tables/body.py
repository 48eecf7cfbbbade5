"""The body of a CSV file or sheet: rows of strings, less blank rows and repeated headers."""

import re
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelgraph.io.sources import Block, Schema, Source, batches
from labelgraph.io.tables.header import Row, is_note, line_after
from labelgraph.preprocessing.cells import STRINGS
from labelgraph.preprocessing.spelling import quoted

_CELLS_AT_ONCE = 1_000_000
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def rows_at_once(names: Sequence[str]) -> int:
    """Return how many rows to hold as Python strings before they are packed into columns."""
    return min(max(1000, _CELLS_AT_ONCE // len(names)), 20_000)


def keeps_empty_rows(names: Sequence[str]) -> bool:
    """In a single column, an empty row is an empty cell."""
    return len(names) == 1


def frames_of(rows: Iterable[Row], names: list[str], size: int | None, unit: str) -> Iterator[Any]:
    """Pack rows into DataFrames of strings, indexed by ``unit``: "line" or "row"."""
    if keeps_empty_rows(names):
        rows = _with_empty_cells(rows)
    elif unit == "line":  # a blank line is not even an empty row
        rows = (row for row in rows if len(row[1]) > 1 or "".join(row[1]).strip())
    width = len(names)
    for batch in batches(rows, size or rows_at_once(names)):
        cells = [row[1] if len(row[1]) == width else _fitted(row, width, unit) for row in batch]
        index = pd.Index([line for line, _ in batch], name=unit)
        yield pd.DataFrame(np.array(cells, dtype=object), index, names, dtype=STRINGS)


def blocks_of(
    frames: Iterator[Any], source: Source, like: Schema, size: int | None
) -> Iterator[Block]:
    """Keep the examples: one block per frame, or with no ``size`` one block of them all."""
    for parts in batches(_examples(frames, source, like), 1 if size else None):
        yield Block(pd.concat(parts))


def _with_empty_cells(rows: Iterable[Row]) -> Iterator[Row]:
    """In a single column a blank line is an empty cell, unless no row follows it."""
    n_blank = 0
    for line, cells in rows:
        if cells:
            yield from ((blank, [""]) for blank in range(line - n_blank, line))
            yield line, cells
        n_blank = 0 if cells else n_blank + 1


def _fitted(row: Row, width: int, unit: str) -> list[str]:
    """Pad or cut a row to the table's width, where that loses and invents nothing."""
    line, cells = row
    is_short = len(cells) < width and unit == "line"  # a sheet need not store its empty cells
    if any(map(str.strip, cells if is_short else cells[width:])):
        raise ValueError(
            f"{unit} {line} has {len(cells)} cells, but the table has {width} columns. It "
            f"starts with {quoted(cells[0])}. Remove notes and totals, name every "
            "column, and quote cells that hold the separator."
        )
    return (cells + [""] * width)[:width]


def _examples(frames: Iterator[Any], source: Source, like: Schema) -> Iterator[Any]:
    """Skip empty rows and repeats of the header. Say so once if that moves new rows up."""
    last: deque[Row] = deque(maxlen=2)
    first_empty, may_warn = np.inf, bool(like)
    for frame in frames:
        names, unit = list(frame), frame.index.name
        empty = [] if keeps_empty_rows(names) else _rows_that_say(frame, [""] * len(names))
        header = [re.sub(r" \(repeat \d+\)$", "", name) for name in names]
        repeats = _rows_that_say(frame, header) if len(names) > 1 else []
        first_empty = min([first_empty, *empty[:1]])
        if empty or repeats:
            frame = frame.drop(empty + repeats)
        if frame.empty:
            continue
        if may_warn and first_empty < frame.index[-1]:
            cause = "is empty. Empty rows are skipped, and row numbers do not count them."
            warnings.warn(f"{source.path}: {unit} {first_empty} {cause}", stacklevel=2)
            may_warn = False
        last.extend(zip(frame.index[-2:], frame[-2:].to_numpy().tolist(), strict=True))
        yield frame
    if len(last) == 2 and _is_footer(*last):
        raise ValueError(f"{unit} {last[1][0]} is a total or a note, not an example; remove it.")


def _rows_that_say(frame: Any, cells: list[str]) -> list[int]:
    """Return the lines of the rows with these cells. The first column rules most out."""
    places = np.arange(len(frame))
    for (_, column), cell in zip(frame.items(), cells, strict=True):
        left = column if len(places) == len(frame) else column.iloc[places]
        places = places[(left.str.strip() == cell).to_numpy(bool)]
        if not len(places):
            break
    return frame.index[places].tolist()


def _is_footer(before: Row, last: Row) -> bool:
    line, cells = last
    filled = [cell.strip() for cell in cells if cell.strip()]
    is_total = 1 < len(filled) < len(cells) and _TOTAL.fullmatch(filled[0])
    return bool(is_total) or (len(cells) > 2 and is_note(cells) and line > line_after(before))
