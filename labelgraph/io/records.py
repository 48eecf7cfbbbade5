"""Parquet and JSON Lines: tables whose cells have types."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from labelgraph.io.sources import Block, Schema, Source, batches


def parquet_blocks(
    source: Source, expected: Sequence[str], like: Schema, size: int | None
) -> Iterator[Block]:
    """Read a Parquet file. An index that pandas stored becomes an ordinary column."""
    import pyarrow
    from pyarrow import parquet

    with source.binary() as stream:
        try:
            file, done = parquet.ParquetFile(stream), 0
            for part in file.iter_batches(size) if size else [file.read()]:
                table = pyarrow.table(part)
                while any(map(pyarrow.types.is_struct, table.schema.types)):
                    table = table.flatten()
                cells = table.to_pandas(
                    ignore_metadata=True, date_as_object=False, integer_object_nulls=True
                )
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
    names = _keys(source) if size else None
    for batch in batches(_objects(source), size):
        lines = pd.Index([line for line, _ in batch], name="line")
        # As objects, so that a gap does not turn long ids into rounded floats.
        cells = pd.DataFrame([record for _, record in batch], lines, names, dtype=object)
        yield Block(cells)


def _keys(source: Source) -> list[str]:
    """Return every key in the file, so that all chunks have the same columns."""
    return list(dict.fromkeys(key for _, record in _objects(source) for key in record))


def _objects(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    with source.text() as stream:
        for line, text in enumerate(stream, 1):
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
            yield line, dict(_flattened(record))


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
