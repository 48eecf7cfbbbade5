"""JSON: one object per line, or one array of them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow
from pyarrow import json as arrow_json

from labelgraph.io.formats.base import TableFormat
from labelgraph.io.sources import (
    ARROW_BLOCK,
    MAX_DEPTH,
    TOO_DEEP,
    Block,
    Request,
    Source,
    batches,
    line_batches,
    without_half_characters,
)
from labelgraph.labels.names import listing

_LINES_AT_ONCE = 10_000
#: The lines of each batch from which its keys and their types are taken.
_SAMPLE_LINES = 50


def _blocks(source: Source, request: Request, size: int | None) -> Iterator[Block]:
    """Read one row per object. Nested objects give dotted names, and an absent key is missing."""
    if (records := _document(source, request.expected)) is not None:
        whole = _frame(dict(enumerate(records, 1)), "record")
        for start in range(0, len(whole), size or len(whole) or 1):
            yield Block(whole.iloc[start : start + (size or len(whole))])
        return
    if size is None:
        yield from (Block(_stacked(frames)) for frames in batches(_frames(source), None))
        return
    # Every chunk needs the same columns, so the keys are collected first.
    names = list(dict.fromkeys(name for frame in _frames(source) for name in frame))
    yield from (Block(frame.reindex(columns=names)) for frame in _frames(source, size))


def flat_table(table: Any) -> Any:
    """Give each field of a struct a column, with a dotted name."""
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def flat_frame(table: Any) -> Any:
    """Return an Arrow table as a DataFrame, with no value rounded."""
    # Whole numbers beside a missing value become objects: as floats, long ids would be rounded.
    return flat_table(table).to_pandas(
        ignore_metadata=True,
        date_as_object=False,
        integer_object_nulls=True,
        maps_as_pydicts="strict",
    )


def _document(source: Source, expected: Sequence[str]) -> list[Any] | None:
    """Return the rows of a file that is one JSON value, or None if it has one object per line."""
    with source.text() as stream:
        first, *others = [*islice(filter(str.strip, stream), 2), ""]
    is_json = source.unpacked.suffix.lower() == ".json"
    # A whole object on the first line, and more below it, make JSON Lines.
    if not first.lstrip().startswith("[") and (
        not is_json or not first or (others[0] and first.rstrip().endswith("}"))
    ):
        return None
    try:
        with source.text() as stream:
            value = json.loads(without_half_characters(stream.read()))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno} is not valid JSON ({error.msg}, at character {error.colno}). "
            "The file must be one array of objects, or have one object per line."
        ) from error
    except RecursionError:
        raise ValueError(f"the file is {TOO_DEEP}.") from None
    return _rows_in(value, expected) if isinstance(value, dict) else _as_list(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _rows_in(document: dict[str, Any], expected: Sequence[str]) -> list[Any]:
    """Find the rows in an object: in its one list of objects, in columns, or under ids."""
    values = list(document.values())
    names = {name.partition(".")[0] for name in expected}
    lists = [
        key for key, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)
    ]
    if document.keys() - {"index"} == {"columns", "data"}:  # pandas' orient="split"
        with suppress(TypeError, ValueError):
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    if names.isdisjoint(document):
        holding = [key for key in lists if not names.isdisjoint(document[key][0])] or lists
        if len(holding) > 1:
            raise ValueError(f"the rows could be under any of {listing(holding)}; keep one list.")
        if holding:
            return document[holding[0]]
        if all(isinstance(value, dict) for value in values) and names:
            return [{"id": key} | value for key, value in document.items()]
        if all(isinstance(value, list) for value in values) and not names:
            return [{"id": key, "labels": value} for key, value in document.items()]
    if len(values) > 1 and all(
        isinstance(v, dict) and v.keys() == values[0].keys() for v in values
    ):
        # This is how pandas writes a DataFrame by default.
        return [{name: column[key] for name, column in document.items()} for key in values[0]]
    if len(values) > 1 and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _frame(records: dict[int, Any], unit: str) -> Any:
    for place, record in records.items():
        if not isinstance(record, dict):
            raise ValueError(f"{unit} {place} is not a JSON object, as each row must be.")
        if _is_deep(record):
            raise ValueError(f"{unit} {place} is {TOO_DEEP}.")
    rows = [dict(_flattened(record)) for record in records.values()]
    return pd.DataFrame(rows, pd.Index(records, name=unit), dtype=object)


def _frames(source: Source, size: int = _LINES_AT_ONCE) -> Iterator[Any]:
    with source.text() as stream:
        for first, lines in line_batches(stream, size):
            frame = _regular_frame(lines, first)
            if frame is None:
                frame = _frame(dict(_objects(lines, first)), "line")
            if len(frame):
                yield frame


def _regular_frame(lines: list[str], first: int) -> Any:
    """Let Arrow read the lines, if each is an object with the keys and types of the first few."""
    text = "".join(lines).rstrip()
    n_lines = text.count("\n") + 1
    if text.count("\n{") + text.startswith("{") < n_lines:
        return None
    sample = [record for _, record in _objects(lines[:_SAMPLE_LINES], first)]
    if any(_is_deep(record) for record in sample):
        return None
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
    frame = flat_frame(table)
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
            record = json.loads(without_half_characters(text))
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", TOO_DEEP)
            raise ValueError(
                f"line {line} is not a whole JSON object ({cause}); JSON Lines has one per line."
            ) from error
        if not isinstance(record, dict):
            raise ValueError(f"line {line} is not a JSON object; JSON Lines has one per line.")
        yield line, record


def _is_deep(value: Any, depth: int = 0) -> bool:
    items = value.values() if isinstance(value, dict) else value
    nested = (item for item in items if isinstance(item, list | dict))
    return depth > MAX_DEPTH or any(_is_deep(item, depth + 1) for item in nested)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _recognises(source: Source, start: list[str], trained_on: str | None) -> bool:
    return bool(re.match(r"\{|\[\s*(\{|$)", start[0]))


FORMAT = TableFormat(
    name="jsonl", suffixes=(".jsonl", ".ndjson", ".json"), recognises=_recognises, blocks=_blocks
)
