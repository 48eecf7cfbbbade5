"""Reading a data file: whole, for training, or in chunks, for prediction."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import match_names, named_columns
from labelgraph.io.concatenate import is_made_from, stacked
from labelgraph.io.dataset import Dataset
from labelgraph.io.formats.base import TableFormat
from labelgraph.io.formats.registry import FORMATS, check_format, find_format
from labelgraph.io.labels import rare
from labelgraph.io.labels.joining import label_file
from labelgraph.io.labels.new_files import LabelReader
from labelgraph.io.labels.options import LabelOptions
from labelgraph.io.labels.taxonomy import Taxonomy, with_taxonomy
from labelgraph.io.sources import Schema, Source, located, naming
from labelgraph.io.tables import migrations as schemas
from labelgraph.io.tables.read import only, read_table, table_chunks
from labelgraph.io.taxonomy_files import read_taxonomy
from labelgraph.labels.names import listing

__all__ = ["Dataset", "read_chunks", "read_dataset"]

SCHEMA_VERSION = 2
_PathLike = str | os.PathLike[str]


def read_dataset(
    path: _PathLike | Sequence[_PathLike],
    labels: _PathLike | Sequence[_PathLike] | int | None = None,
    *,
    like: Dataset | Schema | None = None,
    label_names: Sequence[str] | str | os.PathLike[str] | None = None,
    columns: Sequence[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    tag_separator: str | Sequence[str] | None = None,
    path_separator: str | None = None,
    hierarchy: _PathLike | None = None,
    label_values: Mapping[Any, int | None] | None = None,
    label_threshold: float | None = None,
    count_from: int | None = None,
    min_count: int | None = None,
    format: str | None = None,
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    keep: bool | Sequence[str] = False,
) -> Dataset:
    """Read features and labels from a table, or from an ARFF, LIBSVM or MATLAB file.

    Parameters
    ----------
    path : path, or list of paths
        The file, which may be compressed (``.gz``, ``.bz2``, ``.xz`` or ``.zip``), or a folder of
        Parquet parts. Further files are read like the first and add their rows and new tags.
    labels : str, list of str, int or path, optional
        One column of tags, or a path into it such as ``"annotations.result.value.choices"``; or
        several columns, which have yes and no or one tag each; or their number, as in MEKA (the
        first 6, or with -6 the last); or a second table, which is joined on the id and may be
        followed in a list by its columns; or a Mulan XML file. Only tables need it.
    like : Dataset or its schema, optional
        Read the file as that training file was read, so that features and labels line up.
        Labels may then be absent, and tags that training lacked are left out with a warning.
    label_names : list of str, or a file with one name per line, optional
        The labels, in order. Label numbers in the file count through it.
    columns : list of str, optional
        Names for the columns of a CSV file or sheet that has no header.
    kinds : dict, optional
        For a column that would be taken for something else: "number", "flag", "date",
        "category", "text", "id" or "ignored".
    tag_separator : str or list of str, optional
        By default ``|``, ``;``, ``,`` or a line break, as found. ``""`` splits no cell.
    path_separator : str, optional
        Between the levels of tags that are paths in a taxonomy, as ``"/"`` is in
        ``Science/Physics/Optics``. Each row then has its tags' ancestors too.
    hierarchy : path, optional
        The same for plain tags: a table with a parent and a child on each line.
    label_values : dict, optional
        What cells mean: 1 for yes, 0 for no and None for unknown, as in
        ``{"ja": 1, "": 0, "-1": None}``. Among tags, 0 means that the row has none.
    label_threshold : float, optional
        For label cells that are shares, counts or ratings: the least number that means yes.
    count_from : {0, 1}, optional
        The number of the first of ``label_names``. Needed only if the file leaves it open.
    min_count : int, optional
        Drop the labels that fewer rows have, over all the files. Every row stays. In a file that
        is read like this one, the dropped tags count among ``unseen_tags``.
    format : str, optional
        "arff", "libsvm", "extreme", "matlab", "csv", "excel", "parquet", "jsonl" (also for a JSON
        array) or "fasttext". By default it follows from the suffix, or else from the first lines.
    encoding : str, default="utf-8-sig"
    separator : str, optional
        Between cells. By default a comma, semicolon, tab or bar, as found.
    decimal : {".", ","}, optional
        Needed only if the file leaves it open, as ``1,234`` does.
    day_first : bool, optional
        Needed only if the file leaves it open, as ``01/02/2024`` does.
    sheet : str, optional
        Needed only if several sheets have the label columns.
    keep : bool or list of str, default=False
        Columns to return in ``kept`` as they stand in the file. True means those of text.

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
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise ValueError("path must name at least one file.")
    check_format(format)
    rare.check_min_count(min_count)
    source, *others = (
        Source(Path(each), format, encoding, separator, decimal, day_first, sheet, columns, keep)
        for each in paths
    )
    options = LabelOptions.checked(
        _label_names(label_names, encoding, source.path),
        tag_separator,
        label_values,
        label_threshold,
        count_from,
        path_separator,
        None if hierarchy is None else _taxonomy(hierarchy, encoding, source.path),
    )
    if like is None:
        parts = [_read_training(source, labels, options, kinds or {})]
    else:
        schema = current_schema(like)
        second, labels = label_file(labels, source.path)
        notes, wanted = schema.get("labels", {}), named_columns(labels)
        targets = [*notes.get("columns", ()), notes.get("path") or ""]
        if kinds or hierarchy:
            raise ValueError("like already decides the kinds and the hierarchy.")
        if len(match_names(wanted, targets)) < len(wanted):
            raise ValueError(
                f"the training file already decides which columns have the labels, so omit "
                f"{keyword('labels')}, and name the columns as that file does."
            )
        if min_count is not None:
            raise ValueError("like already decides which labels are kept, so omit min_count.")
        parts = [_read_like(source, schema, options, second)]
    while others:
        source, schema = others.pop(0), parts[-1].schema
        part = _read_like(source, schema, options, growing=like is None)
        if part.Y is None and others:  # as when reviewed predictions follow the rows they are for
            part = _read_like(source, schema, options, others.pop(0).path, growing=like is None)
        if part.Y is None or parts[0].Y is None:
            with naming(source.path if part.Y is None else Path(paths[0])):
                raise ValueError("the file has no labels. Name the file that has them after it.")
        if part.from_predictions and is_made_from(part, parts[-1]):
            with naming(source.path):
                raise ValueError(
                    "it has predictions for the rows of the file before it, which has labels too. "
                    "Leave that file out, or remove its labels."
                )
        parts.append(part)
    return rare.without_rare_labels(stacked(parts) if len(parts) > 1 else parts[0], min_count)


def read_chunks(
    path: str | os.PathLike[str],
    like: Dataset | Schema,
    chunk_rows: int = 10_000,
    *,
    partial_labels: bool = False,
    **options: Any,
) -> Iterator[Dataset]:
    """Read a file a few rows at a time, as a training file was read.

    Columns are matched by name and read as the same kind, and further columns are ignored
    unless they are named as ids. Sparse rows get the training width.
    Memory does not grow with the file, except for a MAT-file, a workbook, a JSON array, and a
    table that may have one line per id and tag.

    Parameters
    ----------
    path : path
    like : Dataset or its schema
        The schema may have been through JSON.
    chunk_rows : int, default=10000
    partial_labels : bool, default=False
        Whether the file has only the labels that are known so far. An empty cell of a label column
        is then always unknown, and the labels are not checked as a test file's are.
    **options
        Those of :func:`read_dataset`, other than ``labels``, ``kinds``, ``hierarchy`` and
        ``min_count``.

    Yields
    ------
    Dataset
        Of 1 to ``chunk_rows`` rows; a file with no rows yields nothing. ``Y`` is None if the file
        has no label column, and NaN for an absent column or an unknown cell. Tags that training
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
    names = options.pop("label_names", None)
    stated = {name: options.pop(name) for name in LabelOptions.KEYWORDS if name in options}
    source = Source(Path(path), **options)
    check_format(source.format)
    checked = LabelOptions.checked(_label_names(names, source.encoding, source.path), **stated)
    return _chunks(source, current_schema(like), checked, chunk_rows, partial=partial_labels)


def current_schema(like: Dataset | Schema) -> Schema:
    """Return a data set's schema, or a stored one, in the current version."""
    schema = like.schema if isinstance(like, Dataset) else like
    if not isinstance(schema, dict) or schema.get("version") not in (1, SCHEMA_VERSION):
        raise ValueError(
            f"like must be a Dataset, or a schema of version {SCHEMA_VERSION} or less."
        )
    return schemas.from_1(schema) if schema["version"] == 1 else schema


def _label_names(given: Any, encoding: str, beside: Path) -> list[str] | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        with naming(path := located(given, beside)):
            given = path.read_text(encoding).strip().splitlines()
    names = [str(name).strip() for name in given]
    if not names or not all(names) or len(set(names)) < len(names):
        raise ValueError(
            f"{keyword('label_names')} must be distinct and not blank; got {listing(names)}."
        )
    return names


def _taxonomy(given: Any, encoding: str, beside: Path) -> Taxonomy:
    if not isinstance(given, str | os.PathLike):
        raise ValueError(
            f"{keyword('hierarchy')} is the path of a table of parent and child. Give a "
            f"{type(given).__name__} to the model."
        )
    return read_taxonomy(located(given, beside), encoding)


def _read_training(
    source: Source, labels: Any, options: LabelOptions, kinds: Mapping[str, str]
) -> Dataset:
    with naming(source.path):
        form = find_format(source)
        if isinstance(form, TableFormat):
            dataset = read_table(source, form, labels, options, kinds)
        elif (
            labels is not None
            or kinds
            or replace(options, names=None, taxonomy=None) != LabelOptions()
        ):
            raise ValueError(
                f"a {form.name} file has no named columns, so omit labels, kinds and the options "
                "for label cells."
            )
        else:
            _refuse_kept_names(source, form.name)
            dataset = form.read(source, options.names)
        dataset = with_taxonomy(dataset, options.taxonomy, has_new_labels=True)
    dataset.schema.update(version=SCHEMA_VERSION, format=form.name)
    return dataset


def _read_like(
    source: Source,
    like: Schema,
    options: LabelOptions,
    second: Path | None = None,
    growing: bool = False,
) -> Dataset:
    chunks = list(_chunks(source, like, options, None, second, growing=growing))
    with naming(source.path):
        dataset = only(chunks)
    if dataset.unseen_tags:
        unseen = listing(list(dataset.unseen_tags))
        why = "unseen or too rare" if "min_count" in like else "unseen"
        warnings.warn(f"{source.path}: tags {why} in training are left out: {unseen}", stacklevel=3)
    return dataset


def _chunks(
    source: Source,
    like: Schema,
    options: LabelOptions,
    size: int | None,
    second: Path | None = None,
    **mode: bool,
) -> Iterator[Dataset]:
    narrow, like = like, rare.with_every_label(like)
    with naming(source.path):
        form = find_format(source, like["format"])
        if type(form) is not type(FORMATS.get(like["format"])):
            raise ValueError(
                f"this is a {form.name} file and the training file was {like['format']}; only one "
                "of them names its columns, so they cannot be matched."
            )
        if isinstance(form, TableFormat):
            chunks = table_chunks(source, form, LabelReader(like, options, **mode), size, second)
        elif second:
            raise ValueError(f"a {form.name} file has no ids by which to join {second}.")
        else:
            _refuse_kept_names(source, form.name)
            chunks = form.chunks(source, like, size)
        taxonomy = Taxonomy.of_schema(like) if "taxonomy" in like else None
        for chunk in chunks:
            is_wider = len(chunk.label_names) > len(like["label_names"])
            yield rare.narrowed(with_taxonomy(chunk, taxonomy, has_new_labels=is_wider), narrow)


def _refuse_kept_names(source: Source, format: str) -> None:
    if source.keep and source.keep is not True:
        raise ValueError(f"a {format} file has no named columns, so omit {keyword('keep')}.")
