"""Writing a table a chunk at a time. The file appears whole, and its text stays text."""

import gzip
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from labelgraph._base.files import atomic_write

Chunks = Iterable[pd.DataFrame]
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
#: A spreadsheet would evaluate a cell that starts so, unless it is just a number.
_FORMULA_START = r"\s*[-+=@＝＋－＠]|[\t\r]"
_NUMBER = r"[-+][.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?"
_FORMULA = re.compile(rf"^(?!{_NUMBER}\Z)(?={_FORMULA_START})")
#: Finds such an apostrophe, if it is at the start of a cell.
DEFUSED = re.compile(f"'(?={_FORMULA_START})")


def write_table(chunks: Chunks, path: str | os.PathLike[str]) -> None:
    """Write DataFrames with the same columns as one table, in the format that the suffix names.

    The suffixes are .csv, .tsv and .jsonl, each also with .gz; .xlsx; and .parquet.
    """
    write = writer_for(path)
    with atomic_write(path) as draft:
        write(chunks, draft)


def writer_for(path: str | os.PathLike[str]) -> Callable[[Chunks, Path], None]:
    """Return the function that writes such a file, or refuse its suffix."""
    name = Path(path).name.lower()
    for suffix, write in _TEXT_WRITERS.items():
        if name.endswith((suffix, f"{suffix}.gz")):
            return partial(_write_text, write)
    if name.endswith((".xlsx", ".parquet")):
        return _write_excel if name.endswith(".xlsx") else _write_parquet
    raise ValueError(f"Cannot write {path}: end it in .csv, .tsv, .jsonl, .xlsx or .parquet.")


def keeps_lists(path: str | os.PathLike[str]) -> bool:
    """Whether a cell of such a file can hold a list."""
    return Path(path).name.lower().endswith((".jsonl", ".jsonl.gz", ".parquet"))


def longest_cell(path: str | os.PathLike[str]) -> int | None:
    """Return the most characters that a cell of such a file can hold, if there is a limit."""
    return EXCEL_CHARACTERS if writer_for(path) is _write_excel else None


def undefused(column: Any) -> Any:
    """Return a column without the apostrophes that :func:`write_csv` put before its texts."""
    if pd.api.types.infer_dtype(column) != "string":
        return column
    return column.str.replace(f"^'({_FORMULA_START})", r"\1", regex=True)


def write_csv(chunks: Chunks, stream: IO[str], separator: str = ",") -> None:
    """Write delimited text, with an apostrophe before any text that looks like a formula."""
    for number, chunk in enumerate(chunks):
        safe = chunk.rename(columns=_defused)
        for name, column in chunk.select_dtypes(exclude=["number", "bool"]).items():
            safe[_defused(name)] = column.map(_defused)
        # A carriage return in a cell is quoted only if it is also part of the line ending.
        safe.to_csv(stream, sep=separator, header=not number, index=False, lineterminator="\r\n")


def write_json_lines(chunks: Chunks, stream: IO[str]) -> None:
    """Write a JSON object for each row."""
    for chunk in chunks:
        stream.writelines(
            json.dumps(dict(zip(chunk.columns, row, strict=True)), ensure_ascii=False) + "\n"
            for row in _rows(chunk)
        )


_TEXT_WRITERS: dict[str, Callable[[Chunks, IO[str]], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".jsonl": write_json_lines,
}


def _defused(cell: Any) -> Any:
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def _rows(chunk: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    return chunk.astype(object).where(chunk.notna(), None).itertuples(index=False, name=None)


def _write_text(write: Callable[[Chunks, IO[str]], None], chunks: Chunks, path: Path) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as stream:
        write(chunks, stream)


def _write_excel(chunks: Chunks, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    book = Workbook(write_only=True)
    sheet, n_rows = book.create_sheet("results"), 1

    def as_text(value: str) -> Cell:
        if len(value) > EXCEL_CHARACTERS:
            raise ValueError(f"{path.name}: a cell is too long for Excel; write .csv instead.")
        cell = Cell(sheet, 1, 1, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        cell.data_type = "s"
        return cell

    try:
        for number, chunk in enumerate(chunks):
            n_rows += len(chunk)
            if n_rows > EXCEL_ROWS or chunk.shape[1] > EXCEL_COLUMNS:
                raise ValueError(f"{path.name}: the table is too large for Excel; write .csv.")
            for row in [*([] if number else [chunk.columns]), *_rows(chunk)]:
                sheet.append([as_text(cell) if isinstance(cell, str) else cell for cell in row])
    finally:
        book.save(path)  # this also removes the sheet's own temporary file


def _write_parquet(chunks: Chunks, path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first = next(tables, pa.table({}))
    # The first chunk may have only empty lists or missing values, which show no type.
    known = {pa.list_(pa.null()): pa.list_(pa.string()), pa.null(): pa.list_(pa.string())}
    schema = pa.schema((field.name, known.get(field.type, field.type)) for field in first.schema)
    with ParquetWriter(path, schema) as writer:
        writer.write_table(first.cast(schema))
        for table in tables:
            writer.write_table(table.cast(schema))
