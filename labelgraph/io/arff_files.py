"""ARFF files: the header, and columns from the rows."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.io.arff_labels import find_labels
from labelgraph.io.arff_rows import RowReader
from labelgraph.io.sources import Block, Schema, Source, batches, line_batches, match_names
from labelgraph.preprocessing.cells import STRINGS, truth_of
from labelgraph.preprocessing.kinds import are_codes, find_kind, is_named_as_id
from labelgraph.preprocessing.spelling import quoted

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = rf"""\s*(?:{_QUOTED}|[^\s,'"{{}}]+)\s*"""
_NOMINAL = re.compile(rf"\{{{_VALUE}(?:,{_VALUE})*\}}")
_TYPES = {"numeric": "numeric", "real": "numeric", "integer": "numeric"}
_TYPES |= {"string": "string", "date": "string"}
_ROWS_AT_ONCE = 2000


def arff_blocks(
    source: Source, labels: Any, like: Schema, size: int | None, apart: Iterable[str]
) -> Iterator[Block]:
    """Read an ARFF file, whose labels are those of ``like``, else ``labels``, else its own.

    The attributes named in ``apart`` get columns of their own even if the file is sparse.
    """
    with source.text() as stream:
        relation, declarations, n_lines = _header(stream)
        names = list(declarations)
        notes = {} if like else find_labels(source, labels, relation, names)
        data = _data_lines(stream, size or _ROWS_AT_ONCE, n_lines + 1)
        if (first := next(data, None)) is None:
            return
        read = RowReader(declarations, is_sparse=first.iloc[0].startswith("{"))
        apart = [*apart, *filter(is_named_as_id, names)]
        apart += [c["name"] for c in like.get("columns", ()) if c["kind"] != "number"]
        apart += notes.get("label_names", [labels] if isinstance(labels, str) else [])
        for group in batches(map(read, chain([first], data)), 1 if size else None):
            block = _block(group, read.types, set(match_names(apart, names).values()))
            block.notes = notes
            yield block


def _data_lines(stream: IO[str], size: int, first: int) -> Iterator[Any]:
    """Yield Series of the lines that say something, indexed by their numbers."""
    for start, batch in line_batches(stream, size, first):
        numbers = pd.RangeIndex(start, start + len(batch), name="line")
        lines = pd.Series(batch, numbers, STRINGS).str.strip()
        lines = lines[(lines != "") & ~lines.str.startswith("%")]
        if len(lines):
            yield lines


def _header(stream: IO[str]) -> tuple[str, dict[str, str], int]:
    """Return the relation's name, each attribute's type, and the number of the @data line."""
    relation = ""
    declarations: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, stream), 1):
        if not line or line.startswith("%"):
            continue
        if line.lower().startswith("@data") and declarations:
            return relation, declarations, number
        if line.lower().startswith("@relation"):
            relation = line
            continue
        if not (found := _ATTRIBUTE.match(line)):
            raise ValueError(f"line {number}: expected @attribute, not {quoted(line)}.")
        name, rest = found.groups()
        if name[0] in "'\"":
            name = re.sub(r"\\(.)", r"\1", name[1:-1])
        nominal = _NOMINAL.match(rest)
        kind = nominal[0] if nominal else _TYPES.get(re.split(r"[\s%]", rest.lower())[0])
        if kind is None:
            raise ValueError(
                f"line {number}: the type of {name!r}, {quoted(rest)}, is not numeric, "
                "string, date or a list of values in braces."
            )
        if name in declarations:
            raise ValueError(f"line {number}: the attribute {name!r} is declared twice.")
        declarations[name] = kind
    raise ValueError("there is no @data line.")


def _block(parts: list[tuple[Any, Any]], types: dict[str, Any], apart: set[str]) -> Block:
    """Give nominal codes their values. A sparse file's plain numbers stay in one matrix."""
    frames, matrices = zip(*parts, strict=True)
    strings, is_sparse = pd.concat(frames), sparse.issparse(matrices[0])
    codes: Matrix = sparse.vstack(matrices).tocsc() if is_sparse else np.vstack(matrices)
    cells, declared, plain = {}, {}, {}
    for place, (name, kind) in enumerate(types.items()):
        if kind == "STRING":
            cells[name] = strings[name]
            if is_sparse:
                declared[name] = {"name": name, "kind": "id"}
        elif is_sparse and name not in apart and kind in ("NUMERIC", ["0", "1"]):
            plain[name] = place
        else:
            column = codes[:, place].toarray().ravel() if is_sparse else codes[:, place]
            if kind != "NUMERIC":
                if None in kind or len(set(kind)) < len(kind):
                    raise ValueError(f"the attribute {name!r} declares '?', or a value twice.")
                column = pd.Categorical.from_codes(np.nan_to_num(column, nan=-1).astype(int), kind)
                declared[name] = _nominal(name, column)
            else:
                is_id = is_named_as_id(name) and find_kind(pd.Series(column, name=name)) == "id"
                declared[name] = {"name": name, "kind": "id" if is_id else "number"}
            cells[name] = column
    block = Block(pd.DataFrame(cells, strings.index), order=list(types), declared=declared)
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
