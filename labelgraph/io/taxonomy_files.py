"""A taxonomy in a table of parent and child."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from labelgraph._base.keywords import keyword
from labelgraph.io.formats.base import TableFormat
from labelgraph.io.formats.registry import FORMATS, find_format
from labelgraph.io.labels.ancestors import ROOT, Parents, check_dag
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.tags import PLACEHOLDERS
from labelgraph.io.labels.taxonomy import Taxonomy
from labelgraph.io.sources import Request, Source, naming
from labelgraph.io.tables.read import only
from labelgraph.labels.names import listing
from labelgraph.preprocessing.kinds import usual_spellings
from labelgraph.preprocessing.spelling import folded

_KIND = r"(?:[ -]?(?:categor(?:y|ies)|class|tag|topic|label|type|genre)s?)"
_PARENT = re.compile(rf"\b(?:parents?|broader|ancestor|hypernym|is a|super{_KIND})\b")
_CHILD = re.compile(rf"\b(?:child|children|narrower|descendant|hyponym|sub{_KIND})\b")
_NAME = re.compile(r"\b(?:name|label|title|tag)\b")
#: What a parent's cell may say of a label at the top.
_NO_PARENT = {"", ROOT, *(word.rstrip(".") for word in PLACEHOLDERS)}

#: By column, the names in each line's cell.
Columns = dict[str, list[list[str]]]


def read_taxonomy(path: Path, encoding: str) -> Taxonomy:
    """Read a table with a parent and a child on each line, in that order unless a header says."""
    with naming(path):
        source = Source(path, encoding=encoding)
        form: Any = find_format(source)
        form = form if isinstance(form, TableFormat) else FORMATS["csv"]
        if form.name == "csv" and not re.search(r"[,;|\t]", "".join(source.first_lines())):
            source = replace(source, separator=" ")
        columns = _columns(form, source)
        keys = [name for cell in columns.get("id", ()) for name in cell]
        if form.name == "jsonl" and any(_PARENT.fullmatch(key) for key in keys):
            columns = _columns(form, source, keys)  # an object of columns, and not of parents
        if (roles := _roles(columns)) is None and len(columns) > 1:
            if len(columns) > 2:
                raise ValueError(
                    f"it has the columns {listing(list(columns))}. Head two of them 'parent' and "
                    "'child'."
                )
            columns = _columns(form, replace(source, columns=["parent", "child"]))
        tables = _tables(columns, *(roles or columns)) if len(columns) > 1 else []
        if not (tables and any(tables[0].values())):
            raise ValueError(
                "no line has both a parent and a child. If the tags are paths, set "
                f"{keyword('path_separator')} in place of {keyword('hierarchy')}."
            )
        if roles is None:
            _refuse_upside_down(tables[0])
        for table in tables:
            check_dag(table, "the taxonomy")
    return Taxonomy(tables=tables, file=path)


def _columns(form: TableFormat, source: Source, header: list[str] | None = None) -> Columns:
    """Read a table, also one whose first line has numbers and so cannot be a header."""
    try:
        table = only(form.blocks(source, Request(header), None)).cells
    except ValueError:
        if source.columns:
            raise
        return _columns(form, replace(source, columns=["first column", "second column"]))
    columns = {}
    for name in table:
        cells = Cells.of([table[name]]).parsed()
        names = [cell if isinstance(cell, list) else str(cell).split("|") for cell in cells.values]
        tidy = [[text for each in cell if (text := str(each or "").strip())] for cell in names]
        if all(re.fullmatch(r"-?\d+(\.0)?", text) for cell in tidy for text in cell):
            tidy = [[text.removesuffix(".0") for text in cell] for cell in tidy]  # beside blanks
        columns[str(name)] = [tidy[code] for code in cells.codes[:, 0]]
    return columns


def _roles(columns: Columns) -> tuple[str, str] | None:
    """Return the columns of the parents and of the children, if a header tells them."""
    values = {name: {folded(each) for cell in columns[name] for each in cell} for name in columns}
    parents, children = (
        [name for name in columns if role.search(_words(name))] for role in (_PARENT, _CHILD)
    )
    # A first line such as "Family,Children" has labels, which other lines have too.
    recurs = any(folded(name) in each for name in columns for each in values.values())
    if len(columns) == 2 and recurs and not (parents and children):
        return None
    if len(columns) < 2 or not (parents or (children and len(columns) == 2)):
        return None
    parents = parents or [name for name in columns if name not in children]
    children = children or [name for name in columns if name not in parents]
    pairs = [(parent, child) for parent in parents for child in children if parent != child]
    return max(pairs, key=lambda pair: len(values[pair[0]] & values[pair[1]]), default=None)


def _words(header: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_\W]", " ", header).lower()


def _tables(columns: Columns, parent: str, child: str) -> list[Parents]:
    """Return each child's parents; and again by its name, if a further column has that."""
    counts = Counter(name for role in (parent, child) for cell in columns[role] for name in cell)
    usual = {_key(name): name for name in usual_spellings(counts)[::-1]}
    below = {_key(name) for cell in columns[child] for name in cell}
    absent = (_NO_PARENT | ({"0", "-1"} if len(columns) > 2 else set())) - (below - {ROOT})
    table: Parents = {}
    for above, own in zip(columns[parent], columns[child], strict=True):
        parents = [usual[word] for word in map(_key, above) if word not in absent]
        for name in parents:
            table.setdefault(name, [])
        for name in (usual[word] for word in map(_key, own) if word != ROOT):
            # Some tables make a label at the top its own parent.
            known = table.setdefault(name, [])
            known += [each for each in dict.fromkeys(parents) if each not in (name, *known)]
    tables = [table]
    for column in columns.keys() - {parent, child}:
        if _NAME.search(_words(column)) and not _PARENT.search(_words(column)):
            lines = zip(columns[child], columns[column], strict=True)
            names = {usual[_key(own[0])]: name[0] for own, name in lines if own and name}
            if len(set(map(folded, names.values()))) == len(names) and names.keys() >= set(table):
                tables.append({names[k]: [names[p] for p in table[k]] for k in table})
    return tables


def _key(name: str) -> str:
    """A stray full stop must not make a second parent."""
    return folded(name).rstrip(".")


def _refuse_upside_down(table: Parents) -> None:
    """With no header to say so, a tree that fans out upwards has its columns the other way."""
    n_children = Counter(parent for parents in table.values() for parent in parents)
    several = [name for name, parents in table.items() if len(parents) > 1]
    if len(several) > 2 * sum(count > 1 for count in n_children.values()) and sum(
        not parents for parents in table.values()
    ) > len(table.keys() - n_children.keys()):
        raise ValueError(
            f"with the parent first, {several[0]!r} would have the parents "
            f"{listing(table[several[0]], 3)}. Say which column is which, by the header "
            "'parent' and 'child'."
        )
