"""Clus's hierarchical ARFF attribute: a tree or a DAG of classes, and each row's classes.

The header lists a tree's paths, or a DAG's ``parent/child`` edges. A row joins its classes with
``@``, and has all their ancestors too (Vens et al. 2008).
"""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from labelgraph.io.formats.arff.header import Attribute
from labelgraph.io.labels.ancestors import (
    MAX_DEPTH,
    ROOT,
    Parents,
    check_dag,
    inverted,
    lineage,
    tree_of,
)
from labelgraph.labels.names import listing
from labelgraph.preprocessing.spelling import quoted

#: What Clus writes for a row without classes.
_NO_CLASS = {"n", "none", ROOT}


class Classes:
    """The hierarchy that an attribute declares.

    Only Clus's settings say whether it is a tree or a DAG, so the first rows decide: they name a
    tree's classes by whole paths, and a DAG's by single names.
    """

    def __init__(self, attribute: Attribute, first_cells: Any) -> None:
        self._is_declared, cells = bool(attribute.values), first_cells.dropna().unique()
        self._separator = "/" if "/" in "".join(attribute.values or cells) else "."
        used = set(chain.from_iterable(map(self._listed, cells)))
        entries = self._listed("@".join(attribute.values)) or sorted(used - _NO_CLASS)
        place = f"line {attribute.line}: the hierarchy of {first_cells.name!r}"
        paths = [_path(entry, place) for entry in entries]
        self.parents = tree_of(paths, "/")
        if self._is_declared and all(len(path) <= 2 for path in paths):
            dag = _dag(paths)
            lead = len(used & dag.keys()) - len(used & self.parents.keys() - {ROOT})
            if lead > 0 or (lead == 0 and ROOT in self.parents):
                self.parents = dag
                check_dag(dag, place)

    @property
    def hierarchy(self) -> dict[str, list[str]] | None:
        """Each parent's children, or None if the classes are flat."""
        return inverted(self.parents) or None

    def with_ancestors(self, cells: Any) -> Any:
        """Return each cell as a tuple of its classes and all above them, or "?" if unknown."""
        codes, distinct = pd.factorize(cells)
        closed = np.full(len(distinct) + 1, "?", object)
        for code, cell in enumerate(distinct):
            stated = [n for n in self._listed(cell) if n in self.parents or n not in _NO_CLASS]
            if not self._is_declared:
                paths = (_path(name, f"column {cells.name!r}") for name in stated)
                self.parents |= tree_of(paths, "/")
            if unknown := [name for name in stated if name not in self.parents]:
                raise ValueError(
                    f"line {cells.index[np.argmax(codes == code)]}: the hierarchy of "
                    f"{cells.name!r} does not declare the class {listing(unknown)}."
                )
            closed[code] = tuple(lineage(stated, self.parents))
        return pd.Series(closed[codes], cells.index, object, cells.name)

    def _listed(self, cell: str) -> list[str]:
        """Paths get slashes, since a tag such as 1.0 would pass for the number 1."""
        return list(filter(None, map(str.strip, cell.replace(self._separator, "/").split("@"))))


def _path(entry: str, place: str) -> list[str]:
    levels = entry.split("/")
    if "" in levels or len(levels) > MAX_DEPTH:
        cause = "an empty level" if "" in levels else f"more than {MAX_DEPTH} levels"
        raise ValueError(f"{place} has {quoted(entry)}, with {cause}.")
    return levels


def _dag(edges: list[list[str]]) -> Parents:
    parents: Parents = {name: [] for edge in edges for name in edge if name != ROOT}
    for edge in dict.fromkeys(map(tuple, edges)):
        if len(edge) == 2 and ROOT not in edge:
            parents[edge[1]].append(edge[0])
    return parents
