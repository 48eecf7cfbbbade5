"""Reading a file with named columns: its labels, perhaps from a second file, and its features."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import match_names
from labelgraph.io.concatenate import sliced
from labelgraph.io.dataset import Dataset
from labelgraph.io.formats.base import TableFormat
from labelgraph.io.formats.registry import find_format
from labelgraph.io.labels import joining
from labelgraph.io.labels.choosing import INPUT, PREDICTED, prediction_columns
from labelgraph.io.labels.new_files import LabelReader
from labelgraph.io.labels.options import LabelOptions
from labelgraph.io.labels.training import Labels, find_labels
from labelgraph.io.sources import Block, Request, Schema, Source, naming
from labelgraph.io.tables import schema as columns
from labelgraph.io.tables.kept import kept_columns
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import as_strings
from labelgraph.preprocessing.kinds import FEATURE_KINDS, is_named_as_id


def read_table(
    source: Source, form: TableFormat, labels: Any, options: LabelOptions, kinds: Mapping[str, str]
) -> Dataset:
    """Read a training file, and note in its schema how that was done."""
    path, labels = joining.label_file(labels, source.path)
    if str(labels).lower().endswith(".xml") and not form.declares_labels:
        raise ValueError("only an ARFF file has its labels named in an XML file.")
    block = only(form.blocks(source, Request([] if path else labels, kinds), None))
    stated = {found: kinds[name] for name, found in match_names(kinds, block.cells).items()}
    if path is None:
        found = find_labels(block, labels, options, stated)
    else:

        def read(other: Block, keys: joining.Keys) -> Labels:
            own = {at: kinds[name] for name, at in match_names(kinds, other.cells).items()}
            chosen = labels or joining.label_columns(block.cells, other.cells, keys, own)
            shared = dict.fromkeys(match_names(block.cells, other.cells).values(), "ignored")
            # Lines are merged by the id on which they are joined, and by no other.
            ids = [name for name in other.cells if own.get(name) == "id" or is_named_as_id(name)]
            own |= dict.fromkeys(ids, "ignored") | {keys.labels: "id"}
            try:
                return find_labels(other, chosen, options, shared | own)
            except ValueError as error:
                if labels or isinstance(chosen, str):
                    raise
                raise ValueError(
                    f"{listing(chosen)} were all taken for labels. If not all are, name those "
                    f"that are, as in {keyword('labels', [str(path), chosen[0]])}. Otherwise, "
                    f"{error}"
                ) from error

        chosen = [name for name, kind in kinds.items() if kind == "id"]
        other = _beside(source, path)
        found, key, theirs = _from_second_file(block, other, labels, stated, chosen, read)
        found.notes["joined_on"] = chosen
        kinds = {name: kind for name, kind in kinds.items() if name not in theirs} | stated
        if key and as_strings(block.cells[key]).str.contains(r"\s").mean() < 0.5:
            kinds = {key: "id"} | kinds
    schema = columns.make_schema(found, kinds, options.taxonomy)
    conventions = columns.conventions_for(source, block, schema)
    dataset = columns.read_block(found, schema, conventions, training=True)
    schema.update(conventions.found(), headerless=bool(source.columns))
    return replace(dataset, kept=kept_columns(found.block, schema, source.keep))


def table_chunks(
    source: Source,
    form: TableFormat,
    reader: LabelReader,
    size: int | None,
    path: Path | None = None,
) -> Iterator[Dataset]:
    """Read a later file by a schema. Its labels are in the file at ``path``, if one is given."""
    like, conventions = reader.schema, None
    blocks = partial(form.blocks, source, Request(like=like), size)
    reader.blocks = blocks if size else None
    if reader.growing and not form.declares_labels:
        _refuse_bare_predictions(source, form, like)
    for number, block in enumerate(blocks()):
        if size and not number and reader.may_be_long(block.cells):
            yield from sliced(only(table_chunks(source, form, reader, None)), size)
            return
        if path is None:
            found = reader.read(block)
        else:
            ids = {c["name"]: "id" for c in like["columns"] if c["kind"] == "id"}
            other = _beside(source, path)
            chosen = like["labels"].get("joined_on", [])
            found = _from_second_file(block, other, None, ids, chosen, reader.read_joined)[0]
        conventions = conventions or columns.conventions_for(source, block, like)
        schema = like if found.names is like["label_names"] else like | {"label_names": found.names}
        dataset = columns.read_block(found, schema, conventions, training=reader.growing)
        yield replace(dataset, kept=kept_columns(found.block, schema, source.keep))


def only(items: Iterable[Any]) -> Any:
    """Return the one block or data set that a whole file gives."""
    for item in list(items):
        return item
    raise ValueError("the file has no rows.")


def _refuse_bare_predictions(source: Source, form: TableFormat, like: Schema) -> None:
    features = [c["name"] for c in like["columns"] if c["kind"] in FEATURE_KINDS]
    try:
        present = list(next(form.blocks(source, Request(PREDICTED), 1)).cells)
    except (ValueError, StopIteration):  # so it is no such file
        return
    if not prediction_columns(present):
        return
    found = match_names(features, [name.removesuffix(INPUT) for name in present])
    if missing := [name for name in features if name not in found]:
        lacking = f"not the features {listing(missing)}" if found else "no features"
        raise ValueError(
            f"it has predictions but {lacking}. Before it, name the file that it was made from."
        )


def _beside(source: Source, path: Path) -> Source:
    return Source(path, encoding=source.encoding)


def _from_second_file(
    block: Block,
    source: Source,
    labels: Any,
    kinds: Mapping[str, str],
    chosen: list[str],
    read: Callable[[Block, joining.Keys], Labels],
) -> tuple[Labels, str | None, list[str]]:
    """Return the labels for a block's rows, the block's id column, and the other file's columns."""
    with naming(source.path):
        form = find_format(source)
        if not isinstance(form, TableFormat) or form.declares_labels:
            raise ValueError(
                f"labels cannot be joined from a {form.name} file; save them as a table."
            )
        other = only(form.blocks(source, Request(labels), None))
        keys = joining.find_keys(block.cells, other.cells, kinds, chosen)
        found = read(other, keys)
        ids, is_long = found.block.cells[keys.labels], bool(found.notes["key"])
        Y, places = joining.joined(
            found.Y, ids, block.cells, keys.rows, is_long and found.notes["shape"] == "tags"
        )
    lost = None if found.n_unseen is None else found.n_unseen[places] * (places >= 0)
    return replace(found, block=block, Y=Y, n_unseen=lost), keys.rows, list(other.cells)
