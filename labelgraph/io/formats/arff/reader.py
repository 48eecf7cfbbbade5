"""ARFF files: columns from the rows, as the header declares them."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.io.column_names import match_names
from labelgraph.io.formats.arff.clus import Classes
from labelgraph.io.formats.arff.dates import declared_dates
from labelgraph.io.formats.arff.header import Attribute, read_header
from labelgraph.io.formats.arff.labels import find_classes, find_labels
from labelgraph.io.formats.arff.rows import RowReader
from labelgraph.io.formats.base import TableFormat
from labelgraph.io.sources import Block, Flags, Request, Schema, Source, batches, line_batches
from labelgraph.labels.matrix import MANY_LABELS
from labelgraph.preprocessing.cells import STRINGS, truth_of
from labelgraph.preprocessing.kinds import are_codes, find_kind, is_named_as_id

_ROWS_AT_ONCE = 2000


def _blocks(source: Source, request: Request, size: int | None) -> Iterator[Block]:
    """Read an ARFF file, whose labels are those of ``like``, else ``labels``, else its own.

    The attributes named in ``kinds`` get columns of their own even if the file is sparse.
    """
    labels, like, kinds = request.labels, request.like, request.kinds
    with source.text() as stream:
        relation, attributes, n_lines = read_header(stream)
        names = list(attributes)
        stated = {c["name"]: c["kind"] for c in like.get("columns", ())} | dict(kinds)
        stated = {found: stated[name] for name, found in match_names(stated, names).items()}
        if like:
            labels = next((name for name, kind in stated.items() if kind == "tags"), [])
        of_classes = find_classes(labels, attributes)
        notes = {} if like or of_classes else find_labels(source, labels, relation, names)
        data = _data_lines(stream, size or _ROWS_AT_ONCE, n_lines + 1)
        if (first := next(data, None)) is None:
            return
        read = RowReader(attributes, is_sparse=first.iloc[0].startswith("{"))
        wanted = [name for name, kind in stated.items() if not like or kind != "number"]
        wanted += filter(is_named_as_id, names)
        wanted += notes.get("label_names", [labels] if isinstance(labels, str) else [])
        apart, classes = set(match_names(wanted, names).values()), None
        flags = _many_flags(like, notes, attributes) if read.is_sparse else []
        for group in batches(map(read, chain([first], data)), 1 if size else None):
            block = _block(group, attributes, apart, stated, flags)
            if of_classes:
                classes = classes or Classes(attributes[of_classes], block.cells[of_classes])
                block.cells[of_classes] = classes.with_ancestors(block.cells[of_classes])
                notes = {
                    "tags": (of_classes, list(classes.parents)),
                    "hierarchy": classes.hierarchy,
                }
            block.notes = notes
            yield block


def _many_flags(like: Schema, notes: Schema, attributes: Mapping[str, Attribute]) -> list[str]:
    """Return the label attributes, if they are many, all present and all declared alike."""
    is_by_columns = like and like["labels"]["shape"] == "columns"
    wanted = like["label_names"] if is_by_columns else notes.get("label_names", [])
    found = list(match_names(wanted, attributes).values())
    kinds = {(attributes[name].kind, attributes[name].values) for name in found}
    are_alike = len(kinds) == 1 and kinds.pop()[0] in ("numeric", "nominal")
    return found if are_alike and len(found) == len(wanted) > MANY_LABELS else []


def _data_lines(stream: IO[str], size: int, first: int) -> Iterator[Any]:
    """Yield Series of the lines that say something, indexed by their numbers."""
    for start, batch in line_batches(stream, size, first):
        numbers = pd.RangeIndex(start, start + len(batch), name="line")
        lines = pd.Series(batch, numbers, STRINGS).str.strip()
        lines = lines[(lines.str.lstrip(", \t") != "") & ~lines.str.startswith("%")]
        if len(lines):
            yield lines


def _block(
    parts: list[tuple[Any, Any]],
    attributes: Mapping[str, Attribute],
    apart: set[str],
    stated: Mapping[str, str],
    flags: list[str],
) -> Block:
    """Give nominal codes their values. A sparse file's plain numbers stay in one matrix."""
    frames, matrices = zip(*parts, strict=True)
    strings, is_sparse = pd.concat(frames), sparse.issparse(matrices[0])
    codes: Matrix = sparse.vstack(matrices).tocsc() if is_sparse else np.vstack(matrices)
    cells, declared, plain = {}, {}, {}
    in_flags = dict.fromkeys(flags, 0)
    for place, (name, attribute) in enumerate(attributes.items()):
        is_numeric = attribute.kind == "numeric"
        if name in in_flags:
            in_flags[name] = place
        elif attribute.holds_strings:
            cells[name] = strings[name]
            if is_sparse or attribute.kind == "key":
                declared[name] = {"name": name, "kind": "id"}
            is_dated = stated.get(name, None if is_sparse else "date") == "date"
            if attribute.kind == "date" and attribute.values and is_dated:
                cells[name] = declared_dates(strings[name], attribute)
        elif is_sparse and name not in apart and (is_numeric or attribute.values == ("0", "1")):
            plain[name] = place
        else:
            column = codes[:, place].toarray().ravel() if is_sparse else codes[:, place]
            if is_numeric:
                is_id = is_named_as_id(name) and find_kind(pd.Series(column, name=name)) == "id"
                declared[name] = {"name": name, "kind": "id" if is_id else "number"}
            else:
                column = np.nan_to_num(column, nan=-1).astype(int)
                column = pd.Categorical.from_codes(column, list(attribute.values))
                declared[name] = _nominal(name, column)
            cells[name] = column
    block = Block(pd.DataFrame(cells, strings.index), order=list(attributes), declared=declared)
    if flags:
        block.flags = Flags(codes[:, list(in_flags.values())], flags, attributes[flags[0]].values)
    if is_sparse:
        block.numbers, block.number_names = codes[:, list(plain.values())], list(plain)
        block.numbers.eliminate_zeros()
        for row in block.numbers.indices[np.isinf(block.numbers.data)][:1]:
            raise ValueError(f"line {strings.index[row]} has a number that is not finite.")
    return block


def _nominal(name: str, column: Any) -> Schema:
    values = list(column.categories)
    if len(values) == 2 and set(map(truth_of, values)) == {0, 1}:
        return {"name": name, "kind": "flag"}
    if len(values) >= len(column) > 2 and are_codes(pd.Series(column).dropna().astype(str)):
        return {"name": name, "kind": "id"}
    return {"name": name, "kind": "category", "values": values}


def _recognises(source: Source, start: list[str], trained_on: str | None) -> bool:
    return start[0].lower().startswith("@relation")


FORMAT = TableFormat(
    name="arff", suffixes=(".arff",), recognises=_recognises, blocks=_blocks, declares_labels=True
)
