"""Parquet and JSON Lines: tables whose cells have types."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow
from pyarrow import json as arrow_json

from labelgraph.io.sources import ARROW_BLOCK, Block, Schema, Source, batches, line_batches

_LINES_AT_ONCE = 10_000
#: The lines of each batch from which its keys and their types are taken.
_SAMPLE_LINES = 50


def parquet_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read a Parquet file. An index that pandas stored becomes an ordinary column."""
    from pyarrow import parquet

    with source.binary() as stream:
        try:
            file, done = parquet.ParquetFile(stream), 0
            for part in file.iter_batches(size) if size else [file.read()]:
                cells = _flat_frame(pyarrow.table(part))
                cells.index = pd.RangeIndex(done + 1, done + 1 + len(cells), name="row")
                done += len(cells)
                if cells.columns.has_duplicates:
                    raise ValueError("two columns have the same name.")
                if len(cells):
                    yield Block(cells)
        except pyarrow.ArrowException as error:
            raise ValueError(f"this is not a sound Parquet file ({error})") from error


def jsonl_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read an object a line. Nested objects give dotted names, and an absent key is a gap."""
    if size is None:
        yield from (Block(_stacked(frames)) for frames in batches(_frames(source), None))
        return
    # Every chunk needs the same columns, so the keys are collected first.
    names = list(dict.fromkeys(name for frame in _frames(source) for name in frame))
    yield from (Block(frame.reindex(columns=names)) for frame in _frames(source, size))


def _flat_frame(table: Any) -> Any:
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    # Whole numbers beside a gap become objects: as floats, long ids would be rounded.
    return table.to_pandas(ignore_metadata=True, date_as_object=False, integer_object_nulls=True)


def _frames(source: Source, size: int = _LINES_AT_ONCE) -> Iterator[Any]:
    with source.text() as stream:
        for first, lines in line_batches(stream, size):
            frame = _regular_frame(lines, first)
            if frame is None:
                records = {line: _flattened(record) for line, record in _objects(lines, first)}
                index = pd.Index(records, name="line")
                frame = pd.DataFrame(list(map(dict, records.values())), index, dtype=object)
            if len(frame):
                yield frame


def _regular_frame(lines: list[str], first: int) -> Any:
    """Let Arrow read the lines, if each is an object with the keys and types of the first few."""
    text = "".join(lines).rstrip()
    n_lines = text.count("\n") + 1
    if text.count("\n{") + text.startswith("{") < n_lines:
        return None
    sample = [record for _, record in _objects(lines[:_SAMPLE_LINES], first)]
    try:
        # Left to find the types itself, Arrow would take strings for times and round long ids.
        schema = pyarrow.schema(pyarrow.array(sample).type)
        table = arrow_json.read_json(
            pyarrow.py_buffer(text.encode()),
            arrow_json.ReadOptions(use_threads=False, block_size=ARROW_BLOCK),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pyarrow.ArrowException, OverflowError, UnicodeError):
        return None
    frame = _flat_frame(table)
    names = list(dict.fromkeys(key for record in sample for key, _ in _flattened(record)))
    if len(frame) != n_lines or sorted(frame) != sorted(names):
        return None
    # Below a float, a long whole number has been rounded.
    if (frame.select_dtypes("float").abs() >= 2**53).any(axis=None):
        return None
    return frame[names].set_axis(pd.RangeIndex(first, first + n_lines, name="line"))


def _stacked(frames: list[Any]) -> Any:
    """Join frames. A column whose type varies becomes objects, so that no value is converted."""
    types = pd.DataFrame([frame.dtypes.astype(str) for frame in frames])
    varied = types.columns[types.nunique(dropna=False) > 1]
    return pd.concat(
        [f.astype(dict.fromkeys(varied.intersection(f.columns), object)) for f in frames]
    )


def _objects(lines: list[str], first: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(lines, first):
        if not text.strip():
            continue
        try:
            record = json.loads(text)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise ValueError(
                f"line {line} is not a whole JSON object ({cause}); JSON Lines has one a line."
            ) from error
        if not isinstance(record, dict):
            raise ValueError(f"line {line} is not a JSON object; JSON Lines has one a line.")
        yield line, record


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
