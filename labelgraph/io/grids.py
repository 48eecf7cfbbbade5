"""CSV files and Excel sheets: finding the table among titles, notes and blank rows."""

import csv
import re
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, tee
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
    separator = source.separator or _find_separator(source, expected, like)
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
        cells = chain.from_iterable(cells for _, cells in _csv_rows(source, "\t"))
        joins_lines = [cell for cell in cells if "\n" in cell and "\t" in cell]
    except ValueError:
        return False
    if not joins_lines:
        return True
    # Two stray quotes also join lines, but then each line is a whole row by itself.
    with source.text() as stream:
        return len({line.count("\t") for line in stream if line.strip()}) > 1


def _find_separator(source: Source, expected: Sequence[str], like: Schema) -> str:
    """Return the separator that shows the expected names, and then the most regular table."""
    given = _given_names(source, like)
    suffix = source.unpacked.suffix.lower()
    likely = {".tsv": "\t", ".tab": "\t", ".csv": ""}.get(suffix, like.get("separator") or "")

    def merit(separator: str) -> tuple[int, ...]:
        with closing(_csv_rows(source, separator, strict=False)) as rows:
            head = _head(rows)
        if not head:
            return ()
        matches, at = _find_header(head, expected, bool(like))
        widths = [len(cells) for _, cells in head[at:]]
        if given and not matches:
            return 0, sum(width in given for width in widths), separator == likely, min(widths) > 1
        return matches, widths[0] > 1, widths.count(widths[0]), widths[0]

    return max(dict.fromkeys(likely + _SEPARATORS), key=merit)


def _given_names(source: Source, like: Schema) -> dict[int, list[str]]:
    """Return the names for a file with no header, by its width: it may lack labels, or ids too."""
    if source.columns:
        return {len(source.columns): list(source.columns)}
    if not like.get("headerless"):
        return {}
    choices = (
        [column["name"] for column in like["columns"] if column["kind"] not in absent]
        for absent in [("label", "tags", "id"), ("label", "tags"), ()]
    )
    return {len(names): names for names in choices}


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # the size that a sheet states can be wrong, or absurd
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_written, values))
        yield number, cells if any(map(str.strip, cells)) else []


def _head(rows: Iterator[Row]) -> list[Row]:
    """Return the first rows that hold anything."""
    return list(islice((row for row in rows if any(map(str.strip, row[1]))), _HEAD_ROWS))


def _written(value: Any) -> str:
    text = "" if value is None else str(value)
    # A fourth decimal keeps a stored 1.234 from looking like a typed thousand.
    return (
        text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )


def _find_sheet(book: Any, name: str | None, expected: Sequence[str]) -> Any:
    if name is not None:
        if name not in book.sheetnames:
            raise ValueError(f"there is no sheet {name!r}, only {listing(book.sheetnames)}.")
        return book[name]
    heads = {sheet.title: _head(_sheet_rows(sheet)) for sheet in book.worksheets}
    matches = {title: _find_header(head, expected)[0] for title, head in heads.items() if head}
    best = [title for title, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise ValueError(f"the table could be on any of the sheets {listing(best)}; set sheet.")
    return book[best[0]] if best else book.worksheets[0]


def _find_header(
    head: list[Row], expected: Sequence[str], may_be_all: bool = False
) -> tuple[int, int]:
    """Return the most expected names in one row, and the first such row that is not a title."""
    wanted = set(map(folded, expected))
    if may_be_all and set(map(str.strip, head[0][1])) == set(expected):
        return len(wanted), 0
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
    given = _given_names(source, like)
    fitting = given and given.get(max(len(cells) for _, cells in head), given[max(given)])
    matches, at = _find_header(head, fitting or expected, bool(like))
    if fitting and matches < min(2, len(head[at][1])):
        if len(head) > 1 and _is_note(head[0][1]) and _is_gap_between(*head[:2]):
            raise ValueError(f"line {head[0][0]} is a title, not an example; remove it.")
        return fitting, 0
    line, cells = head[at]
    width = max(place for place, cell in enumerate(cells, 1) if cell.strip())
    names = [cell.strip() or f"column {place}" for place, cell in enumerate(cells[:width], 1)]
    if expected and not matches:
        raise ValueError(
            f"no header names the column {listing(expected)}; line {line} has {listing(names)}. "
            "If the file has no header, set columns."
        )
    if not expected and all(re.fullmatch(r"[-+\d.,eE]+", name) for name in names):
        raise ValueError(f"line {line} holds numbers, not names. With no header, set columns.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"line {line}: the header has {listing(repeated)} more than once.")
    # A rule under the header, or a row of units that gives none.
    is_rule = width > 1 and at + 1 < len(head) and not "".join(head[at + 1][1]).strip("-–—=: ")
    return names, at + 1 + is_rule


def _is_note(cells: list[str]) -> bool:
    return len(cells) > 2 and not any(map(str.strip, cells[1:]))


def _is_gap_between(upper: Row, lower: Row) -> bool:
    return lower[0] > upper[0] + 1 + "".join(upper[1]).count("\n")


def _blocks(
    rows: Iterator[Row],
    source: Source,
    expected: Sequence[str],
    like: Schema,
    size: int | None,
    unit: str,
) -> Iterator[Block]:
    rows, ahead = tee(rows)
    head = _head(ahead)
    del ahead  # or it would keep every row in memory
    if not head:
        raise ValueError("the file is empty.")
    names, start = _header(head, source, expected, like)
    header_line = head[start - 1][0] if start else 0
    rows = (row for row in rows if row[0] > header_line)
    if like and len(names) == 1:
        rows = _with_empty_cells(rows)
    else:
        rows = _without_empty_rows(rows, unit, source if like else None)
    body = _data_rows(rows, names, unit)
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


def _with_empty_cells(rows: Iterator[Row]) -> Iterator[Row]:
    """In a single column a blank line is an empty cell, unless no row follows it."""
    n_blank = 0
    for line, cells in rows:
        if cells:
            yield from ((blank, [""]) for blank in range(line - n_blank, line))
            yield line, cells
        n_blank = 0 if cells else n_blank + 1


def _without_empty_rows(rows: Iterator[Row], unit: str, warn_of: Source | None) -> Iterator[Row]:
    """Skip empty rows, and say so once if that moves later rows up."""
    skipped = None
    for line, cells in rows:
        if any(map(str.strip, cells)):
            if skipped and warn_of:
                cause = "is empty. Empty rows are skipped, and row numbers do not count them."
                warnings.warn(f"{warn_of.path}: {unit} {skipped} {cause}", stacklevel=2)
                warn_of = None
            yield line, cells
        elif len(cells) > 1 or unit == "row":
            skipped = skipped or line


def _data_rows(rows: Iterator[Row], names: list[str], unit: str) -> Iterator[Row]:
    """Yield rows of the table's width, without repeats of the header."""
    width = len(names)
    least = 0 if unit == "row" else width  # a sheet stores no empty cells at the end of a row
    last: deque[Row] = deque(maxlen=2)
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < least or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{unit} {line} has {len(cells)} cells, but the table has {width} columns. It "
                    f"starts with {listing(cells[:1])}. Remove notes and totals, name every "
                    "column, and quote cells that hold the separator."
                )
            cells = (cells + [""] * width)[:width]
        if cells != names or width == 1:
            last.append((line, cells))
            yield line, cells
    if len(last) == 2:
        line, cells = last[1]
        filled = [cell.strip() for cell in cells if cell.strip()]
        is_total = 1 < len(filled) < width and _TOTAL.fullmatch(filled[0])
        if is_total or (_is_note(cells) and _is_gap_between(*last)):
            raise ValueError(f"{unit} {line} is a total or a note, not an example; remove it.")
