"""Parquet: one file, or a folder of parts as Spark, Dask and Arrow write them."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from labelgraph.io.formats.base import TableFormat
from labelgraph.io.formats.json import flat_frame, flat_table
from labelgraph.io.sources import Block, Request, Source
from labelgraph.labels.names import listing

_SPLIT = re.compile(r"(?<![a-z])(train|test|validation|dev)(?![a-z])")


def _blocks(source: Source, request: Request, size: int | None) -> Iterator[Block]:
    """Read Parquet. An index that pandas stored becomes an ordinary column."""
    from pyarrow import parquet

    with ExitStack() as stack:
        try:
            if source.path.is_dir():
                folder = _folder(source.path)
                schema = folder.schema
                parts = folder.to_batches(batch_size=size) if size else [folder.to_table()]
            else:
                file = parquet.ParquetFile(stack.enter_context(source.binary()))
                schema = file.schema_arrow
                parts = file.iter_batches(size) if size else [file.read()]
            done, class_names = 0, _class_names(schema.metadata or {})
            for part in parts:
                cells = flat_frame(_without_bytes(flat_table(pyarrow.table(part))))
                cells.index = pd.RangeIndex(done + 1, done + 1 + len(cells), name="row")
                done += len(cells)
                if cells.columns.has_duplicates:
                    raise ValueError("two columns have the same name.")
                if len(cells):
                    yield Block(cells, class_names=class_names)
        except pyarrow.ArrowException as error:
            raise ValueError(f"this is not a sound Parquet file ({error})") from error


def _folder(path: Path) -> Any:
    """Open the parts as one table. A subfolder such as ``year=2024`` gives a column."""
    from pyarrow import dataset, parquet

    # Arrow wants forward slashes on Windows too, where paths also sort without regard to case.
    inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    names = [
        file.as_posix()
        for file in sorted(inside, key=lambda file: file.parts)
        if file.suffix.lower() in (".parquet", ".pq", ".parq", "")
        and not any(part.startswith((".", "_")) for part in file.parts)
    ]
    if not names:
        raise ValueError("this is a folder, and it has no Parquet files. Name the files to read.")
    splits = {found[0] for name in names if (found := _SPLIT.search(name.lower()))}
    if len(splits) > 1:
        raise ValueError(
            f"the folder mixes {listing(sorted(splits))}. Name the files of one split."
        )
    files = [(path / name).as_posix() for name in names]
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": path.as_posix()}
    schemas = [dataset.dataset(files, **options).schema, *map(parquet.read_schema, files)]
    schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
    return dataset.dataset(files, schema, **options)


def _without_bytes(table: Any) -> Any:
    """Read a binary column as text, as older writers meant it, or else as empty: it is an image."""
    types = pyarrow.types
    for place, column in enumerate(table.columns):
        kinds = types.is_binary, types.is_large_binary, types.is_fixed_size_binary
        if any(is_kind(column.type) for is_kind in kinds):
            try:
                text = column.cast(pyarrow.large_binary()).cast(pyarrow.large_string())
            except pyarrow.ArrowInvalid:
                text = pyarrow.nulls(len(table), pyarrow.large_string())
            table = table.set_column(place, table.column_names[place], text)
    return table


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Return, by path, the names that Hugging Face's ``ClassLabel`` gives to a column's numbers."""
    try:
        return dict(_named(json.loads(metadata[b"huggingface"])["info"]["features"], ""))
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}


def _named(feature: Any, path: str) -> Iterator[tuple[str, list[str]]]:
    if isinstance(feature, list):
        for item in feature:
            yield from _named(item, path)
    elif isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel":
            yield path, list(map(str, feature["names"]))
        elif "_type" in feature:
            yield from _named(feature.get("feature"), path)
        else:
            for key, item in feature.items():
                yield from _named(item, f"{path}.{key}".removeprefix("."))


FORMAT = TableFormat(
    name="parquet", suffixes=(".parquet", ".pq"), reads_folders=True, blocks=_blocks
)
