"""ARFF files, with their labels named by Mulan's XML file or counted by MEKA's -C option."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import arff
import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Matrix
from labelgraph.io.cells import truth_of
from labelgraph.io.columns import choose_labels
from labelgraph.io.kinds import are_codes, find_kind, is_named_as_id
from labelgraph.io.sources import Block, Schema, Source, batches, listing, match_names, naming

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = rf"""\s*(?:{_QUOTED}|[^\s,'"{{}}]+)\s*"""
_NOMINAL = re.compile(rf"\{{{_VALUE}(?:,{_VALUE})*\}}")
_TYPES = {"numeric": "numeric", "real": "numeric", "integer": "numeric"}
_TYPES |= {"string": "string", "date": "string"}
_CAUSES = {
    "BadDataFormat": "the row does not have one value for each attribute",
    "BadNumericalValue": "a numeric attribute has a value that is not a number",
    "BadNominalValue": "a value is not among those that its attribute declares",
}
_ROWS_AT_ONCE = 2000


class _Lines:
    """The lines of a file that say something, with the number of the one last taken."""

    def __init__(self, stream: IO[str]) -> None:
        self.numbered = enumerate(map(str.strip, stream), 1)
        self.number, self.text = 0, ""

    def __iter__(self) -> Iterator[str]:
        for number, text in self.numbered:
            if text and not text.startswith("%"):
                self.number, self.text = number, text
                yield text


def arff_blocks(
    source: Source, labels: Any, like: Schema, size: int | None, apart: Iterable[str]
) -> Iterator[Block]:
    """Read an ARFF file, whose labels are those of ``like``, else ``labels``, else its own.

    The attributes named in ``apart`` get columns of their own even if the file is sparse.
    """
    with source.text() as stream:
        lines = _Lines(stream)
        relation, declarations = _header(lines)
        names = list(declarations)
        notes = {} if like else _find_labels(source, labels, relation, names)
        if (first := next(iter(lines), None)) is None:
            return
        is_sparse = first.startswith("{")
        apart = [*apart, *filter(is_named_as_id, names)]
        apart += [c["name"] for c in like.get("columns", ()) if c["kind"] != "number"]
        apart += notes.get("label_names", [labels] if isinstance(labels, str) else [])
        # liac-arff gets plain names and types: it misreads some, and truncates "integer" values.
        header = [f"@attribute a{i} {kind}" for i, kind in enumerate(declarations.values())]
        try:
            parsed = arff.load(
                chain(["@relation data"], header, ["@data", first], lines),
                encode_nominal=True,
                return_type=arff.LOD_GEN if is_sparse else arff.DENSE_GEN,
            )
            types = dict(zip(names, (kind for _, kind in parsed["attributes"]), strict=True))
            rows = _numbered(parsed["data"], lines)
            parts = (_packed(batch, types) for batch in batches(rows, size or _ROWS_AT_ONCE))
            for group in batches(parts, 1 if size else None):
                block = _block(group, types, set(match_names(apart, names).values()))
                block.notes = notes
                yield block
        except arff.ArffException as error:
            cause = _CAUSES.get(type(error).__name__, "the row is not valid ARFF")
            raise ValueError(f"line {lines.number}: {cause}: {listing([lines.text])}.") from None


def _numbered(rows: Iterable[Any], lines: _Lines) -> Iterator[tuple[int, Any]]:
    try:
        for row in rows:
            yield lines.number, row
    except UnicodeError:
        raise
    except ValueError as error:
        raise ValueError(f"line {lines.number}: {error}.") from error


def _header(lines: _Lines) -> tuple[str, dict[str, str]]:
    """Return the relation's name and each attribute's type."""
    relation = ""
    declarations: dict[str, str] = {}
    for line in lines:
        if line.lower().startswith("@data") and declarations:
            return relation, declarations
        if line.lower().startswith("@relation"):
            relation = line
            continue
        if not (found := _ATTRIBUTE.match(line)):
            raise ValueError(f"line {lines.number}: expected @attribute, not {listing([line])}.")
        name, rest = found.groups()
        if name[0] in "'\"":
            name = re.sub(r"\\(.)", r"\1", name[1:-1])
        nominal = _NOMINAL.match(rest)
        kind = nominal[0] if nominal else _TYPES.get(re.split(r"[\s%]", rest.lower())[0])
        if kind is None:
            raise ValueError(
                f"line {lines.number}: the type of {name!r}, {listing([rest])}, is not numeric, "
                "string, date or a list of values in braces."
            )
        if name in declarations:
            raise ValueError(f"line {lines.number}: the attribute {name!r} is declared twice.")
        declarations[name] = kind
    raise ValueError("there is no @data line.")


def _find_labels(source: Source, labels: Any, relation: str, names: list[str]) -> Schema:
    if isinstance(labels, os.PathLike) or str(labels).lower().endswith(".xml"):
        return _mulan_labels(Path(labels), names)
    if isinstance(labels, str):
        return {}
    if labels is None:
        # The XML file comes first: a Mulan file can keep a stale -C in its relation's name.
        if xml := _xml_beside(source.unpacked):
            return _mulan_labels(xml, names)
        if not (count := re.search(r"[\s:'\"]-C\s+(-?\d+)", relation)):
            raise ValueError(
                f"nothing says which attributes are labels: there is no {source.unpacked.stem}.xml "
                "beside the file and no -C in its @relation. Set labels."
            )
        labels = int(count[1])
        if "weka.filters.unsupervised.attribute.Re" in relation:
            raise ValueError(
                f"@relation has -C {labels}, but also a filter that moved or removed attributes "
                "afterwards. Put the XML file beside it, or set labels."
            )
    return {"label_names": choose_labels(labels, names)}


def _xml_beside(path: Path) -> Path | None:
    split = r"[-_.](train(ing)?|test(ing)?|tra|tst|dev|val(id(ation)?)?)[-_]?\d*(?![a-z])"
    stems = path.stem, re.sub(split, "", path.stem, flags=re.IGNORECASE)
    beside = {file.name.lower(): file for file in path.parent.glob("*.[xX][mM][lL]")}
    return next(filter(None, (beside.get(f"{stem.lower()}.xml") for stem in stems)), None)


def _mulan_labels(path: Path, names: Sequence[str]) -> Schema:
    """Return the labels, in the order of the attributes, and their hierarchy."""
    from defusedxml import DefusedXmlException, ElementTree

    with naming(path):
        try:
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, DefusedXmlException) as error:
            raise ValueError(f"this is not plain, well-formed XML ({error}).") from error
        nodes = root.findall(".//{*}label")
        wanted = [node.get("name", "") for node in nodes]
        if not wanted:
            raise ValueError("there is no <label> element.")
        spelling = match_names(wanted, names)
        if missing := [name for name in wanted if name not in spelling]:
            raise ValueError(f"the ARFF file has no attribute for the label {listing(missing)}.")
    hierarchy = {
        spelling[node.get("name")]: [spelling[child.get("name")] for child in children]
        for node in nodes
        if (children := node.findall("{*}label"))
    }
    chosen = set(spelling.values())
    return {"label_names": [n for n in names if n in chosen], "hierarchy": hierarchy or None}


def _packed(batch: list[tuple[int, Any]], types: dict[str, Any]) -> tuple[Any, Any]:
    """Return a DataFrame of the string attributes, and a matrix of numbers and nominal codes."""
    lines, rows = zip(*batch, strict=True)
    is_sparse = isinstance(rows[0], dict)
    strings = {}
    for place, (name, kind) in enumerate(types.items()):
        if kind == "STRING":
            strings[name] = [row.get(place) if is_sparse else row[place] for row in rows]
            for row in rows:
                row[place] = 0
    frame = pd.DataFrame(strings, pd.Index(lines, name="line"), dtype=object)
    if not is_sparse:
        return frame, np.array(rows, dtype=np.float64)
    values = np.array(list(chain.from_iterable(map(dict.values, rows))), dtype=np.float64)
    places = np.fromiter(chain.from_iterable(rows), np.int32, len(values))
    starts = np.cumsum([0, *map(len, rows)])
    return frame, sparse.csr_matrix((values, places, starts), (len(rows), len(types)))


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
