"""Excel workbooks: choosing the sheet, and its cells as they would be typed."""

from collections.abc import Iterator, Sequence
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from labelgraph.graph.names import listing
from labelgraph.io.grids import blocks_of, frames_of
from labelgraph.io.headers import Row, find_header, head_of, read_header
from labelgraph.io.sources import Block, Schema, Source


def excel_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read the named sheet, or else the only one that has the ``expected`` columns."""
    with source.binary() as stream:
        try:
            sheet = _find_sheet(CalamineWorkbook.from_filelike(stream), source.sheet, expected)
        except CalamineError as error:
            raise ValueError(f"the workbook is damaged or too large to read ({error}).") from error
    names, above = read_header(head_of(_rows(sheet)), source, expected, like)
    rows = (row for row in _rows(sheet) if not above or row[0] > above[0])
    yield from blocks_of(frames_of(rows, names, like, size, "row"), source, like, size)


def _find_sheet(book: Any, name: str | None, expected: Sequence[str]) -> Any:
    titles = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None and name not in titles:
        raise ValueError(f"there is no sheet {name!r}, only {listing(titles, 20)}.")
    sheets = {
        title: book.get_sheet_by_name(title, load_merged_cells=False)
        for title in (titles if name is None else [name])
    }
    heads = {title: head_of(_rows(sheet)) for title, sheet in sheets.items()}
    matches = {title: find_header(head, expected)[0] for title, head in heads.items() if head}
    if not matches:
        raise ValueError("the file is empty.")
    best = [title for title, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise ValueError(f"the table could be on any of the sheets {listing(best)}; set sheet.")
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


def _written(value: Any) -> str:
    if type(value) is not float:
        return value.value if type(value) is CellError else str(value)
    text = repr(value).removesuffix(".0")
    # A fourth decimal keeps a stored 1.234 from looking like a typed thousand.
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
