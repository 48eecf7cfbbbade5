"""Delimited text. Arrow splits the regular stretches, and the csv module all the others."""

import csv
import io
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute
from pyarrow import csv as arrow_csv

from labelgraph.io.formats.base import TableFormat
from labelgraph.io.sources import ARROW_BLOCK, Block, Request, Schema, Source, batches
from labelgraph.io.tables.body import blocks_of, frames_of, keeps_empty_rows, rows_at_once
from labelgraph.io.tables.header import (
    Row,
    find_header,
    given_names,
    head_of,
    line_after,
    read_header,
)
from labelgraph.io.write import DEFUSED, undefused
from labelgraph.preprocessing.cells import STRINGS

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 2**27
_CHARACTERS_AT_ONCE = 2**21


def _blocks(source: Source, request: Request, size: int | None) -> Iterator[Block]:
    """Read delimited text whose header holds the expected names."""
    expected, like = request.expected, request.like
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    separator = source.separator or _find_separator(source, expected, like)
    quoting = separator != "\t" or _quotes_are_balanced(source)
    with source.text() as stream:
        names, above = read_header(_head(_rows(stream, separator, quoting)), source, expected, like)

    def frames(line: int) -> Generator[Any, None, None]:
        with source.text() as stream:
            deque(islice(stream, line - 1), maxlen=0)
            if keeps_empty_rows(names):
                every_row = _rows(stream, separator, quoting, line)
                yield from map(_as_meant, frames_of(every_row, names, size, "line"))
            for text in _stretches(stream, size, names):
                end = line + text.count("\n") + (not text.endswith("\n"))
                if (
                    frame := _regular_frame(text, line, end, names, separator, quoting)
                ) is not None:
                    yield _as_meant(frame) if DEFUSED.search(text) else frame
                else:
                    # The last row may run on into lines that are still in the stream.
                    lines = chain(io.StringIO(text), stream)
                    rows = _until(end, _rows(lines, separator, quoting, line))
                    end = line_after(rows[-1])
                    found = frames_of(rows, names, size, "line")
                    yield from map(_as_meant, found) if DEFUSED.search(text) else found
                line = end

    with closing(frames(line_after(above) if above else 1)) as body:
        for block in blocks_of(body, source, like, size):
            block.notes["separator"] = separator
            yield block


def _head(rows: Iterator[Row]) -> list[Row]:
    return [
        (line, [cell[1:] if DEFUSED.match(cell) else cell for cell in cells])
        for line, cells in head_of(rows)
    ]


def _as_meant(frame: Any) -> Any:
    """Drop the apostrophes that keep a spreadsheet from taking texts for formulas."""
    return frame.apply(undefused)


def _stretches(stream: IO[str], size: int | None, names: list[str]) -> Iterator[str]:
    """Yield ``size`` lines at a time, or else as many as are quick to parse together."""
    if size:
        return map("".join, batches(stream, size))
    length = max(_CHARACTERS_AT_ONCE, 8 * rows_at_once(names) * len(names))
    return iter(lambda: stream.read(length) + stream.readline(), "")


def _regular_frame(
    text: str, first: int, end: int, names: list[str], separator: str, quoting: bool
) -> Any:
    """Return the cells, or None unless Arrow reads these lines just as the csv module would."""
    has_quotes = quoting and '"' in text
    # In one column, a line of spaces would pass for a row.
    if len(names) == 1 or separator not in _SEPARATORS:
        return None
    if has_quotes and not _is_regular(text, separator):
        return None
    if text.startswith("\ufeff"):  # Arrow would drop it, from this one cell
        return None
    try:
        table = arrow_csv.read_csv(
            pyarrow.py_buffer(text.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=ARROW_BLOCK),
            arrow_csv.ParseOptions(
                delimiter=separator, quote_char='"' if quoting else False, newlines_in_values=True
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    except pyarrow.ArrowInvalid:
        return None
    starts = (compute.starts_with(column, " ") for column in table.columns)
    if not has_quotes and " " in text and any(compute.any(each).as_py() for each in starts):
        return None
    n_blank = len(text) - len(text.rstrip("\n")) - 1 if text.endswith("\n\n") else 0
    heights, n_lines = np.ones(len(table), np.int64), end - first - n_blank
    if len(table) < n_lines:
        heights += sum(compute.count_substring(column, "\n").to_numpy() for column in table.columns)
    if heights.sum() != n_lines:  # Arrow skipped a blank line, and does not say where
        return None
    frame = table.to_pandas(types_mapper=lambda _: STRINGS, use_threads=False)
    frame.index = pd.Index(first + heights.cumsum() - heights, name="line")
    return frame


def _is_regular(text: str, separator: str, never_quoted: str = "") -> bool:
    """Whether no cell starts with a space, and a quote that opens a cell closes it too."""
    if '"' not in text and " " not in text:
        return True
    end = r"\n" + re.escape(separator)
    in_quotes = f'"([^"{never_quoted}]|"")*"'
    cell = f'({in_quotes}|[^ "{end}][^{end}]*)?'
    whole = pyarrow.scalar(text, pyarrow.large_string())
    return compute.match_substring_regex(whole, f"^{cell}([{end}]{cell})*$").as_py()


def _rows(
    lines: Iterable[str], separator: str, quoting: bool = True, first: int = 1, strict: bool = True
) -> Iterator[Row]:
    # pandas pads a short row and cannot say on which line a row began, so it is not used here.
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"line {line}: a quoted cell is not closed properly ({error}). "
            'Inside quotes, write " twice.'
        ) from error


def _until(end: int, rows: Iterator[Row]) -> list[Row]:
    """Take the rows that start before a line, without reading the next."""
    taken = []
    for row in rows:
        taken.append(row)
        if line_after(row) >= end:
            break
    return taken


def _quotes_are_balanced(source: Source) -> bool:
    """Tell a spreadsheet's tab-separated file from a plain one, where quotes are just text."""
    with source.text() as stream:
        texts = map("".join, iter(lambda: stream.readlines(2**22), []))
        if all(_is_regular(text, "\t", never_quoted=r"\n") for text in texts):
            return True
    with source.text() as stream:
        try:
            cells = chain.from_iterable(cells for _, cells in _rows(stream, "\t"))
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
    given = given_names(source, like)
    suffix = source.unpacked.suffix.lower()
    likely = {".tsv": "\t", ".tab": "\t", ".csv": ""}.get(suffix, like.get("separator") or "")

    def merit(separator: str) -> tuple[int, ...]:
        with source.text() as stream:
            head = _head(_rows(stream, separator, strict=False))
        if not head:
            return ()
        matches, at = find_header(head, expected, bool(like))
        widths = [len(cells) for _, cells in head[at:]]
        if given and not matches:
            return 0, sum(width in given for width in widths), separator == likely, min(widths) > 1
        return matches, widths[0] > 1, widths.count(widths[0]), widths[0]

    return max(dict.fromkeys(likely + _SEPARATORS), key=merit)


FORMAT = TableFormat(
    name="csv", suffixes=(".csv", ".tsv", ".tab"), recognises=lambda *_: True, blocks=_blocks
)
