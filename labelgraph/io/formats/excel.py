"""Excel workbooks: choosing the sheet, and its cells as they would be typed."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from labelgraph._base.keywords import keyword
from labelgraph.io.formats.base import TableFormat
from labelgraph.io.sources import Block, Request, Source
from labelgraph.io.tables.body import blocks_of, frames_of
from labelgraph.io.tables.header import Row, find_header, head_of, read_header
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import plain_numbers

#: Marks a stored 1.234 among the strings, where it would pass for a typed thousand and more.
_STORED = "e+0000"


def _blocks(source: Source, request: Request, size: int | None) -> Iterator[Block]:
    """Read the named sheet, or else the one with the expected columns; a visible one first."""
    expected, like = request.expected, request.like
    with source.binary() as stream:
        try:
            sheet = _find_sheet(CalamineWorkbook.from_filelike(stream), source.sheet, expected)
        except CalamineError as error:
            raise ValueError(f"the workbook is damaged or too large to read ({error}).") from error
    names, above = read_header(head_of(_rows(sheet)), source, expected, like)
    names = [name.removesuffix(_STORED) for name in names]
    rows = _unmerged((row for row in _rows(sheet) if not above or row[0] > above[0]), sheet)
    for block in blocks_of(frames_of(rows, names, size, "row"), source, like, size):
        yield Block(pd.DataFrame({name: _restored(block.cells[name]) for name in names}))


def _find_sheet(book: Any, name: str | None, expected: Sequence[str]) -> Any:
    titles = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None and name not in titles:
        raise ValueError(f"there is no sheet {name!r}, only {listing(titles, 20)}.")
    sheets = {
        title: book.get_sheet_by_name(title, load_merged_cells=True)
        for title in (titles if name is None else [name])
    }
    heads = {title: head_of(_rows(sheet)) for title, sheet in sheets.items()}
    matches = {title: find_header(head, expected)[0] for title, head in heads.items() if head}
    if not matches:
        raise ValueError("the file is empty.")
    best = [title for title, count in matches.items() if count == max(matches.values())]
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    best = [title for title in best if title in shown] or best
    if len(best) > 1:
        raise ValueError(
            f"the table could be on any of the sheets {listing(best)}; set {keyword('sheet')}."
        )
    return sheets[best[0]]


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]
    for number, values in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        cells = margin + list(map(_written, values))
        while cells and not cells[-1].strip():
            cells.pop()
        yield number, cells


def _unmerged(rows: Iterator[Row], sheet: Any) -> Iterator[Row]:
    """Give a cell that is merged down a column to each row that it spans."""
    starting: dict[int, list[tuple[int, int]]] = {}
    for (top, place), (bottom, _) in sheet.merged_cell_ranges:
        starting.setdefault(top + 1, []).append((place, bottom + 1))
    spans: list[tuple[int, int, str]] = []
    for number, cells in rows:
        spans = [span for span in spans if number <= span[1]]
        for place, _, cell in spans if cells else ():
            cells += [""] * (place + 1 - len(cells))
            cells[place] = cell
        spans += [(at, last, cells[at]) for at, last in starting.get(number, ()) if at < len(cells)]
        yield number, cells


def _restored(column: Any) -> Any:
    """Turn the cells that are marked as stored back into floats."""
    is_stored = column.str.endswith(_STORED).to_numpy(bool)
    if not is_stored.any():
        return column
    if (values := plain_numbers(column)) is not None:
        return pd.Series(values, column.index)
    cells = column.to_numpy(object, copy=True)
    cells[is_stored] = column[is_stored].astype(float).tolist()
    return pd.Series(cells, column.index, object)


def _written(value: Any) -> str:
    if type(value) is not float:
        return value.value if type(value) is CellError else str(value)
    text = repr(value).removesuffix(".0")
    return text + _STORED if text[-4:-3] == "." and "e" not in text else text


FORMAT = TableFormat(name="excel", suffixes=(".xlsx", ".xlsm"), blocks=_blocks)
