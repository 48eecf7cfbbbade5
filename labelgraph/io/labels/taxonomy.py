"""The taxonomy of a file's labels: in tags that are paths, or in a table of parent and child.

Where a file lists tags, their ancestors become labels. Where its labels are declared, by columns
or by ``label_names``, any other node only groups them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from labelgraph._base.keywords import keyword
from labelgraph._base.suggestions import misspellings
from labelgraph._base.types import Matrix
from labelgraph.graph.ancestry import adjacency, deepest, with_ancestors
from labelgraph.io.column_names import match_names
from labelgraph.io.labels.ancestors import MAX_DEPTH, Parents, inverted, lineage
from labelgraph.io.labels.path_cells import Levels, levels_of, likely_path_mark
from labelgraph.io.sources import Schema
from labelgraph.labels.matrix import read_labels, with_nan
from labelgraph.labels.names import listing
from labelgraph.preprocessing.kinds import usual_spellings
from labelgraph.preprocessing.spelling import folded, quoted


@dataclass(frozen=True)
class Taxonomy:
    """Has either ``separator`` or ``tables``."""

    #: What joins the levels of a label's name.
    separator: str | None = None
    #: Each node's parents. A table with both ids and names gives one of these for each.
    tables: Sequence[Parents] = ()
    file: Path | None = None
    #: What stands between levels in the file at hand, if that is not ``separator``.
    written: str | None = None

    @classmethod
    def of_schema(cls, schema: Schema, stated: "Taxonomy | None" = None) -> Self | None:
        """Return the training file's. A later file may state another mark between levels."""
        notes = schema.get("taxonomy", {})
        if stated and stated.separator and "separator" not in notes:
            raise ValueError(
                f"the training file's tags were not read as paths, so omit "
                f"{keyword('path_separator')}."
            )
        if "separator" in notes:
            return cls(notes["separator"], written=(stated and stated.separator) or None)
        parents = notes.get("parents") or inverted(schema.get("hierarchy") or {})
        return cls(tables=[parents]) if parents else None

    @property
    def mark(self) -> str | None:
        """What to split a tag at."""
        return self.written or self.separator

    @property
    def nodes(self) -> list[str]:
        """The names in the table, each of which is certainly one tag."""
        return [node for table in self.tables for node in table]

    def spellings(self, counts: Mapping[str, int], known: Collection[str]) -> dict[str, list[str]]:
        """Return the name of each path among the tags, in a list; none if it has no level."""
        if self.mark is None:
            return {}
        paths = {tag: levels_of(tag, self.mark) for tag in counts}
        names = self._named({path: counts[tag] for tag, path in paths.items()}, known)
        return {tag: [names[_folded(path)]] if path else [] for tag, path in paths.items()}

    def parents(self, names: Collection[str], known: Collection[str] = ()) -> Parents:
        """Return the parents of these names and of all above them, spelled as ``known`` has it."""
        if self.separator is None:
            table, usual = self._table_for(names), [*known, *usual_spellings(Counter(names))]
            own = match_names(names, table)
            nodes = lineage(own.values(), table)
            spelled = dict(zip(nodes, nodes, strict=True)) | match_names(nodes, usual)
            spelled |= match_names(nodes, known)
            found = {spelled[node]: [spelled[p] for p in table.get(node, ())] for node in nodes}
            return found | {name: found[spelled[node]] for name, node in own.items()}
        paths = {name: levels_of(name, self.separator) for name in names}
        named = self._named(dict.fromkeys(paths.values(), 1), [*names, *known])
        return {name: [named[key[:-1]]] if key[1:] else [] for key, name in named.items()}

    def entries(self, names: Sequence[str]) -> Schema:
        """Return what a schema notes of the taxonomy, after checking it against the labels."""
        parents = self.parents(names, names)
        if self.separator is None:
            notes: Schema = {"parents": self._table_for(names)}
            self._check_names(names, notes["parents"])
        else:
            notes = {"separator": self.separator}
            self._check_paths(names, parents)
        return {"taxonomy": notes, "hierarchy": hierarchy_above(names, parents)}

    def other_views(self, Y: Matrix, names: Sequence[str]) -> Iterator[tuple[Matrix, list[str]]]:
        """Yield the labels as a second column might restate them: the deepest, or by one level."""
        on = sparse.csr_matrix(Y == 1)
        listed = deepest(_edges(names, self.parents(names)), on)
        yield listed, list(names)
        if self.separator is not None:
            lasts = [("", *levels_of(name, self.separator))[-1] for name in names]
            distinct, places = np.unique(lasts, return_inverse=True)
            merging = adjacency(np.c_[np.arange(len(names)), places], len(names))
            for view in on, listed:
                yield sparse.csr_matrix(view @ merging[:, : len(distinct)] > 0), distinct.tolist()

    def _named(self, counts: Mapping[Levels, int], known: Collection[str]) -> dict[Levels, str]:
        """Name each path and each start of one: as is known, or by each level's usual spelling."""
        separator, votes = str(self.separator), defaultdict[Levels, Counter[str]](Counter)
        for path, count in counts.items():
            if len(path) > MAX_DEPTH:
                raise ValueError(f"{quoted(separator.join(path))} has over {MAX_DEPTH} levels.")
            key = _folded(path)
            for depth, level in enumerate(path, 1):
                votes[key[:depth]][level] += count
        given = {_folded(levels_of(name, separator)): name for name in known}
        names: dict[Levels, str] = {}
        for key in sorted(votes, key=len):
            above = [names[key[:-1]]] if key[1:] else []
            names[key] = given.get(key) or separator.join([*above, *usual_spellings(votes[key])])
        return names

    def _table_for(self, names: Collection[str]) -> Parents:
        if len(self.tables) == 1:
            return self.tables[0]
        return max(self.tables, key=lambda table: len(match_names(names, table)))

    def _check_names(self, names: Sequence[str], table: Parents) -> None:
        title, placed = self.file or "the taxonomy", match_names(names, table)
        for label, node in misspellings([n for n in names if n not in placed], table):
            raise ValueError(
                f"the label {label!r} is not in {title}, which has {node!r}. Spell them alike, or "
                f"if they differ, give {label!r} a line there too."
            )
        if not placed:
            raise ValueError(
                f"{title} names none of the labels. It has {listing(list(table))}, and the labels "
                f"are {listing(names)}."
            )

    def _check_paths(self, names: Sequence[str], parents: Parents) -> None:
        if not any(parents.values()):
            likely = likely_path_mark(names)
            hint = f" Try {keyword('path_separator', likely)}." if likely else ""
            raise ValueError(
                f"no label has {self.separator!r} between two levels; they are {listing(names)}."
                + hint
            )


def hierarchy_above(names: Sequence[str], parents: Parents) -> Parents | None:
    """Return each parent's children, among the labels and all that lies above them."""
    parents = {name: parents.get(name, []) for name in lineage(names, parents)}
    hierarchy = inverted(parents)
    if not set(names).issuperset(parents):  # or a lone label could pass for a misspelled group
        hierarchy |= {name: [] for name in names if not (parents[name] or name in hierarchy)}
    return hierarchy or None


def completed(Y: Matrix, names: Sequence[str], hierarchy: Parents | None) -> Matrix:
    """Give each row of Y, in which NaN is unknown, the ancestors of its labels."""
    if Y is None or not hierarchy:
        return Y
    edges = _edges(names, inverted(hierarchy))
    return with_nan(with_ancestors(edges, read_labels(Y, allow_missing=True)[0]))


def with_taxonomy(data: Any, taxonomy: Taxonomy | None, has_new_labels: bool) -> Any:
    """Return a ``Dataset`` whose rows have their ancestors, and whose schema has the taxonomy."""
    if taxonomy is None:
        return data
    schema = data.schema | (taxonomy.entries(data.label_names) if has_new_labels else {})
    notes = schema.get("labels", {})
    if notes.get("shape") == "tags" and notes["count_from"] is None:  # they got them as tags
        return replace(data, schema=schema)
    return replace(data, Y=completed(data.Y, data.label_names, schema["hierarchy"]), schema=schema)


def _edges(names: Sequence[str], parents: Parents) -> Any:
    """Return (E, 2) places of a label and of one below it, also where a group lies between."""
    places = {name: place for place, name in enumerate(names)}
    groups = {name: above for name, above in parents.items() if name not in places}
    edges = [
        (places[above], place)
        for name, place in places.items()
        for above in lineage(parents.get(name, ()), groups)
        if above in places
    ]
    return np.array(edges, np.int64).reshape(-1, 2)


def _folded(path: Levels) -> Levels:
    return tuple(map(folded, path))
