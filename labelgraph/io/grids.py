"""CSV files and Excel sheets: finding the table among titles, notes and blank rows."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from labelgraph.io.cells import STRINGS
from labelgraph.io.sources import Block, Schema, Source, batches, folded, listing

#: A line number and the cells of the row that starts there.
Row: TypeAlias = tuple[int, list[str]]

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50
#: Cells held as Python strings at one time; the rest are already packed into columns.
_CELLS_AT_ONCE = 1_000_000
_LONGEST_CELL = 2**27
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def csv_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read delimited text whose header holds the ``expected`` names."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    separator = source.separator or _find_separator(source, expected)
    quoted = separator != "\t" or _quotes_are_balanced(source)
    with closing(_csv_rows(source, separator, quoted)) as rows:
        for block in _blocks(rows, source, expected, like, size, "line"):
            block.notes["separator"] = separator
            yield block


def excel_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read the named sheet, or else the only one that has the ``expected`` columns."""
    import openpyxl

    with source.binary() as stream:
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            rows = _sheet_rows(_find_sheet(book, source.sheet, expected))
            yield from _blocks(rows, source, expected, like, size, "row")
        except (KeyError, SyntaxError) as error:
            raise ValueError(f"this is not a sound Excel workbook ({error}).") from error


def _csv_rows(source: Source, separator: str, quoted: bool = True, strict: bool = True) -> Any:
    # pandas pads a short row and cannot say on which line a row began, so it is not used here.
    with source.text() as stream:
        reader = csv.reader(
            stream,
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"line {line}: a quoted cell is not closed properly ({error}). "
                'Inside quotes, write " twice.'
            ) from error


def _quotes_are_balanced(source: Source) -> bool:
    """Tell a spreadsheet's tab-separated file from a plain one, where quotes are just text."""
    try:
        deque(_csv_rows(source, "\t"), maxlen=0)
    except ValueError:
        return False
    return True


def _find_separator(source: Source, expected: Sequence[str]) -> str:
    def merit(separator: str) -> tuple[int, bool, int, int]:
        with closing(_csv_rows(source, separator, strict=False)) as rows:
            head = list(islice(rows, _HEAD_ROWS))
        if not head:
            return 0, False, 0, 0
        matches, at = _find_header(head, expected)
        width = len(head[at][1])
        return matches, width > 1, sum(len(cells) == width for _, cells in head[at:]), width

    by_suffix = "\t" if source.unpacked.suffix.lower() in (".tsv", ".tab") else ""
    return max(dict.fromkeys(by_suffix + _SEPARATORS), key=merit)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # the size that a sheet states can be wrong, or absurd
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else str(value) for value in values]
        if any(map(str.strip, cells)):
            yield number, cells


def _find_sheet(book: Any, name: str | None, expected: Sequence[str]) -> Any:
    if name is not None:
        if name not in book.sheetnames:
            raise ValueError(f"there is no sheet {name!r}, only {listing(book.sheetnames)}.")
        return book[name]
    heads = {sheet.title: list(islice(_sheet_rows(sheet), _HEAD_ROWS)) for sheet in book.worksheets}
    matches = {title: _find_header(head, expected)[0] for title, head in heads.items() if head}
    best = [title for title, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise ValueError(f"the table could be on any of the sheets {listing(best)}; set sheet.")
    return book[best[0]] if best else book.worksheets[0]


def _find_header(head: list[Row], expected: Sequence[str]) -> tuple[int, int]:
    """Return the most expected names in one row, and the first such row that is not a title."""
    wanted = set(map(folded, expected))
    filled = [sum(map(bool, map(str.strip, cells))) for _, cells in head]
    usual = float(np.median(filled))
    merits = [
        (len(wanted.intersection(map(folded, cells))), count > usual / 2)
        for (_, cells), count in zip(head, filled, strict=True)
    ]
    best = max(merits)
    return best[0], merits.index(best)


def _header(
    head: list[Row], source: Source, expected: Sequence[str], like: Schema
) -> tuple[list[str], int]:
    """Return the column names, and how many rows come before the data."""
    given = source.columns or like.get("given_columns")
    matches, at = _find_header(head, given or expected)
    if given and matches < min(2, len(head[at][1])):
        labels = {c["name"] for c in like.get("columns", ()) if c["kind"] in ("label", "tags")}
        unlabelled = [name for name in given if name not in labels]
        widest = max(len(cells) for _, cells in head)
        return list(unlabelled if widest == len(unlabelled) else given), 0
    line, cells = head[at]
    names = [cell.strip() or f"column {place}" for place, cell in enumerate(cells, 1)]
    if expected and not matches:
        raise ValueError(
            f"no header names the column {listing(expected)}; line {line} has {listing(names)}. "
            "If the file has no header, set columns."
        )
    if not expected and all(re.fullmatch(r"[-+\d.,eE]+", name) for name in names):
        raise ValueError(f"line {line} holds numbers, not names. With no header, set columns.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"line {line}: the header has {listing(repeated)} more than once.")
    return names, at + 1


def _blocks(
    rows: Iterator[Row],
    source: Source,
    expected: Sequence[str],
    like: Schema,
    size: int | None,
    unit: str,
) -> Iterator[Block]:
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise ValueError("the file is empty.")
    names, start = _header(head, source, expected, like)
    header = head[start - 1][1] if start else None
    body = _data_rows(chain(head[start:], rows), header, len(names), unit)
    frames = (
        pd.DataFrame(
            np.array([cells for _, cells in batch], dtype=object),
            index=pd.Index([line for line, _ in batch], name=unit),
            columns=names,
            dtype=STRINGS,
        )
        for batch in batches(body, size or max(1000, _CELLS_AT_ONCE // len(names)))
    )
    for parts in batches(frames, 1 if size else None):
        yield Block(pd.concat(parts))


def _data_rows(
    rows: Iterator[Row], header: list[str] | None, width: int, unit: str
) -> Iterator[Row]:
    """Yield rows of the table's width, without repeats of the header."""
    # A sheet stores no empty cells at the end of a row, and a header can end in blanks.
    least = width if header is None else max(i for i, cell in enumerate(header, 1) if cell.strip())
    least = 0 if unit == "row" else least
    line, cells = 0, [""]
    for line, cells in rows:
        if cells == header:
            continue
        if len(cells) != width:
            if len(cells) < least or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{unit} {line} has {len(cells)} cells, but the table has {width} columns. It "
                    f"starts with {listing(cells[:1])}. Remove notes and totals, and quote cells "
                    "that hold the separator."
                )
            cells = (cells + [""] * width)[:width]
        yield line, cells
    filled = [cell.strip() for cell in cells if cell.strip()]
    if filled and len(filled) < width and _TOTAL.fullmatch(filled[0]):
        raise ValueError(f"{unit} {line} is a row of totals, not an example; remove it.")
