"""Reading a data file: whole, for training, or in chunks, for prediction."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from labelgraph.graph.names import listing
from labelgraph.io import columns as named
from labelgraph.io import matrices, records
from labelgraph.io.arff_files import arff_blocks
from labelgraph.io.csv_files import csv_blocks
from labelgraph.io.dataset import Dataset
from labelgraph.io.excel_files import excel_blocks
from labelgraph.io.sources import Block, Schema, Source, match_names, naming
from labelgraph.preprocessing.kinds import FEATURE_KINDS

__all__ = ["Dataset", "read_chunks", "read_dataset"]

SCHEMA_VERSION = 1
_TABLES = {
    "csv": csv_blocks,
    "excel": excel_blocks,
    "parquet": records.parquet_blocks,
    "jsonl": records.jsonl_blocks,
}
_UNNAMED = ("libsvm", "extreme", "matlab")


def read_dataset(
    path: str | os.PathLike[str],
    labels: str | Sequence[str] | int | os.PathLike[str] | None = None,
    *,
    like: Dataset | Schema | None = None,
    label_names: Sequence[str] | str | os.PathLike[str] | None = None,
    columns: Sequence[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    tag_separator: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read features and labels from a table, or from an ARFF, LIBSVM or MATLAB file.

    Parameters
    ----------
    path : path
        The file. It may be compressed: ``.gz``, ``.bz2``, ``.xz`` or ``.zip``.
    labels : str, list of str, int or path, optional
        The name of one column of tags; or the names of the label columns; or their number, as
        in MEKA (the first 6, or with -6 the last); or a Mulan XML file. Only tables need it.
    like : Dataset or its schema, optional
        Read the file as that training file was read, so that features and labels line up.
        Labels may then be absent, and tags that training lacked are left out with a warning.
    label_names : list of str, or a file with a name a line, optional
        The labels, in order. Label numbers in the file count through it from 0.
    columns : list of str, optional
        Names for the columns of a CSV file or sheet that has no header.
    kinds : dict, optional
        For a column that would be taken for something else: "number", "flag", "date",
        "category", "text", "id" or "ignored".
    tag_separator : str, optional
        By default ``|``, ``;`` or ``,``, as found.
    format : str, optional
        "arff", "libsvm", "extreme", "matlab", "csv", "excel", "parquet" or "jsonl". By default
        it follows from the suffix, or else from the first lines.
    encoding : str, default="utf-8-sig"
    separator : str, optional
        Between cells. By default a comma, semicolon, tab or bar, as found.
    decimal : {".", ","}, optional
        Needed only if the file leaves it open, as ``1,234`` does.
    day_first : bool, optional
        Needed only if the file leaves it open, as ``01/02/2024`` does.
    sheet : str, optional
        Needed only if several sheets have the label columns.

    Returns
    -------
    Dataset
        With ``X`` (n, d), ``Y`` (n, L), ``label_names``, ``feature_names``, ``hierarchy``,
        ``ids`` and ``schema``.

    Raises
    ------
    DataFileError
        A ``ValueError`` that names the file, the line or column, and the cause.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "films.csv"
    >>> _ = path.write_text("id,minutes,genres\\n7,94,comedy|drama\\n9,121,drama\\n")
    >>> films = read_dataset(path, labels="genres")
    >>> films.label_names, films.feature_names, films.Y.tolist()
    (('comedy', 'drama'), ('minutes',), [[1, 1], [0, 1]])
    """
    source = Source(Path(path), format, encoding, separator, decimal, day_first, sheet, columns)
    if like is not None:
        schema = _checked(like)
        targets = [c["name"] for c in schema["columns"] if c["kind"] in ("label", "tags")]
        wanted = _named_labels(labels)
        if label_names or kinds or tag_separator or len(match_names(wanted, targets)) < len(wanted):
            raise ValueError("like already settles labels, label_names, kinds and tag_separator.")
        chunks = list(_chunks(source, schema, None))
        with naming(source.path):
            dataset = _only(chunks)
        if dataset.unseen_tags:
            unseen = listing(list(dataset.unseen_tags))
            warnings.warn(f"{path}: tags unseen in training are left out: {unseen}", stacklevel=2)
        return dataset

    names = _label_names(label_names, encoding)
    with naming(source.path):
        form = source.find_format()
        if form not in _UNNAMED:
            dataset = _read_named(source, form, labels, names, tag_separator, kinds or {})
        elif labels is not None or kinds:
            raise ValueError(f"a {form} file has no named columns, so omit labels and kinds.")
        elif form == "matlab":
            dataset = matrices.read_matlab(source, names, {})
        else:
            dataset = matrices.read_pairs(source, form, names)
    dataset.schema.update(version=SCHEMA_VERSION, format=form)
    return dataset


def read_chunks(
    path: str | os.PathLike[str], like: Dataset | Schema, chunk_rows: int = 10_000, **options: Any
) -> Iterator[Dataset]:
    """Read a file a few rows at a time, as a training file was read.

    Columns are matched by name and read as the same kind, and further columns are ignored
    unless they are named as ids. Sparse rows get the training width.
    Memory does not grow with the file, except for a MAT-file or a workbook.

    Parameters
    ----------
    path : path
    like : Dataset or its schema
        The schema may have been through JSON.
    chunk_rows : int, default=10000
    **options
        ``format``, ``encoding``, ``separator``, ``decimal``, ``day_first``, ``sheet`` and
        ``columns``, as for :func:`read_dataset`.

    Yields
    ------
    Dataset
        Of 1 to ``chunk_rows`` rows; a file with no rows yields nothing. ``Y`` is None if the file
        has no label column, and NaN for an absent column or an empty cell. Tags that training
        lacked are counted in ``unseen_tags``, for the caller to report.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "old.csv").write_text("a,b,tags\\n1,2,x|y\\n3,4,y\\n")
    >>> _ = (folder / "new.csv").write_text("b,a\\n6,5\\n8,7\\n")
    >>> schema = read_dataset(folder / "old.csv", labels="tags").schema
    >>> [chunk.X.tolist() for chunk in read_chunks(folder / "new.csv", schema, chunk_rows=1)]
    [[[5.0, 6.0]], [[7.0, 8.0]]]
    """
    if chunk_rows < 1:
        raise ValueError(f"chunk_rows must be at least 1; got {chunk_rows}.")
    return _chunks(Source(Path(path), **options), _checked(like), chunk_rows)


def _checked(like: Dataset | Schema) -> Schema:
    schema = like.schema if isinstance(like, Dataset) else like
    if not isinstance(schema, dict) or schema.get("version") != SCHEMA_VERSION:
        raise ValueError(f"like must be a Dataset, or a schema of version {SCHEMA_VERSION}.")
    return schema


def _only(items: list[Any]) -> Any:
    if not items:
        raise ValueError("the file has no rows.")
    return items[0]


def _label_names(given: Any, encoding: str) -> list[str] | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        with naming(Path(given)):
            given = Path(given).read_text(encoding).strip().splitlines()
    names = [str(name).strip() for name in given]
    if not names or not all(names) or len(set(names)) < len(names):
        raise ValueError(f"label_names must be distinct and not blank; got {listing(names)}.")
    return names


def _named_labels(labels: Any) -> list[str]:
    """Return the columns that ``labels`` names: none for a count or an XML file."""
    if isinstance(labels, str):
        return [] if labels.lower().endswith(".xml") else [labels]
    return list(map(str, labels)) if isinstance(labels, Iterable) else []


def _blocks(
    source: Source,
    form: str,
    labels: Any,
    like: Schema,
    size: int | None,
    kinds: Mapping[str, str] | None = None,
) -> Iterator[Block]:
    if form == "arff":
        return arff_blocks(source, labels, like, size, kinds or {})
    if like:
        expected = [c["name"] for c in like["columns"] if c["kind"] in FEATURE_KINDS]
    elif isinstance(labels, os.PathLike):
        raise ValueError("only an ARFF file has its labels named in another file.")
    else:
        expected = _named_labels(labels)
    return _TABLES[form](source, expected, like, size)


def _read_named(
    source: Source,
    form: str,
    labels: Any,
    label_names: list[str] | None,
    tag_separator: str | None,
    kinds: Mapping[str, str],
) -> Dataset:
    block = _only(list(_blocks(source, form, labels, {}, None, kinds)))
    if "tags" in block.notes:  # the format names its column of tags, and every label
        if label_names:
            raise ValueError("the file declares its labels, so omit label_names.")
        labels, label_names = block.notes.pop("tags")
    schema = named.make_schema(block, labels, label_names, tag_separator, kinds)
    conventions = named.conventions_for(source, block, schema)
    dataset = named.read_block(block, schema, conventions, training=True)
    schema.update(conventions.found(), headerless=bool(source.columns))
    return dataset


def _chunks(source: Source, like: Schema, size: int | None) -> Iterator[Dataset]:
    with naming(source.path):
        form = source.find_format()
        if (form in _UNNAMED) != (like["format"] in _UNNAMED):
            raise ValueError(
                f"this is a {form} file and the training file was {like['format']}; only one of "
                "them names its columns, so they cannot be matched."
            )
        if form == "matlab":
            yield from _sliced(matrices.read_matlab(source, None, like), size)
        elif form in _UNNAMED:
            yield from matrices.pair_chunks(source, form, like, size)
        else:
            conventions = None
            for block in _blocks(source, form, None, like, size):
                conventions = conventions or named.conventions_for(source, block, like)
                yield named.read_block(block, like, conventions, training=False)


def _sliced(whole: Dataset, size: int | None) -> Iterator[Dataset]:
    if size is None:
        yield whole
        return
    for start in range(0, whole.X.shape[0], size):
        rows = slice(start, start + size)
        Y = None if whole.Y is None else whole.Y[rows]
        ids = whole.ids[rows].reset_index(drop=True)
        yield replace(whole, X=whole.X[rows], Y=Y, ids=ids, n_train=None)
