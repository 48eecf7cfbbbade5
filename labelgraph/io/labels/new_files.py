"""Reading the labels of a test file, or of new rows, as the training file's were read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.types import Array
from labelgraph.io.labels import choosing, flags, paths, separators, spreading, tags
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.long_tables import merging_by
from labelgraph.io.labels.options import LabelOptions
from labelgraph.io.labels.tag_sets import plain_syntax
from labelgraph.io.labels.training import Labels, pair_answers
from labelgraph.io.sources import Block, Schema, match_names
from labelgraph.labels.names import listing
from labelgraph.preprocessing.kinds import FEATURE_KINDS
from labelgraph.preprocessing.spelling import folded


class _Answers(NamedTuple):
    cells: Cells
    said: Array
    unseen: dict[str, int]


@dataclass
class LabelReader:
    """Reads the labels of one file, a block at a time.

    ``blocks`` reads the file again, since what a blank means is decided by all its rows; it is
    None if the file comes in one block. With ``partial`` the file has only the labels that are
    known so far: a blank is unknown, and nothing is expected of the whole. With ``growing`` a new
    tag becomes a label.
    """

    schema: Schema
    options: LabelOptions
    partial: bool = False
    growing: bool = False
    blocks: Callable[[], Iterable[Block]] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.names: list[str] = self.schema["label_names"]
        self.notes: Schema = dict(self.schema["labels"])
        self.notes["values"] = self.notes["values"] | dict(self.options.values)
        if self.partial:
            self.notes["values"] |= {"": None} if self.notes["shape"] != "tags" else {}
        if self.options.threshold is not None:
            self.notes["threshold"] = self.options.threshold

    def merges_lines(self, table: Any) -> bool:
        """Whether this is a long table, in which a row's lines may be far apart."""
        key = self.notes["key"]
        return bool(key and match_names([key], table.columns) and self._cells(table) is not None)

    def read(self, block: Block) -> Labels:
        """Return the block's labels. Y is None if it has none."""
        table, shape = block.cells, self.notes["shape"]
        cells = self._cells(table)
        is_output = not self.partial and choosing.prediction_columns(list(table))
        if is_output and (cells is None or self.notes["columns"] == [choosing.PREDICTED]):
            notes: Schema = {
                "syntax": plain_syntax(["|"], self.names),
                "placeholders": tags.PLACEHOLDERS,
            }
            notes |= {"values": {}, "count_from": None}
            return self._tags(block, paths.cells_at(choosing.PREDICTED, table), notes, None)
        if cells is None:
            return Labels(block, None, self.names, self.notes)
        owners = None
        if self.merges_lines(table):
            block, owners = self._merged(block, cells)
        if shape == "tags":
            return self._tags(block, cells, self.notes, owners)
        answers = self._answers(table, cells, owners)
        Y = flags.flag_matrix(answers.said, lambda: self._blank(answers))
        return Labels(block, Y, self.names, self.notes, answers.unseen)

    def _cells(self, table: Any) -> Cells | None:
        columns, path = self.notes["columns"], self.notes["path"]
        if self.notes["shape"] == "columns":
            found = list(match_names(columns, table.columns).values())
            return Cells.of([table[name] for name in found]) if found else None
        taken = {folded(c["name"]) for c in self.schema["columns"] if c["name"] not in columns}
        table = table[[name for name in table if folded(name) not in taken or name in columns]]
        if path:
            return paths.cells_at(path, table) if paths.columns_on(path, table) else None
        found = list(match_names(columns, table.columns).values())
        if not found:
            return None
        found += choosing.siblings(found, list(table))  # these rows may need more slots
        return paths.by_evident_names(Cells.of([table[name] for name in found]).parsed(), found[0])

    def _merged(self, block: Block, cells: Cells) -> tuple[Block, Array]:
        table = block.cells
        features = [c["name"] for c in self.schema["columns"] if c["kind"] in FEATURE_KINDS]
        key = match_names([self.notes["key"]], table.columns)[self.notes["key"]]
        merging = merging_by(
            key, table, cells, list(match_names(features, table.columns).values())
        )[0]
        if merging.obstacle:
            raise ValueError(merging.obstacle.strip().partition(" Correct that")[0])
        merging.of_the_tag.clear()
        return replace(block, cells=merging.rows(table)), merging.owners

    def _answers(self, table: Any, cells: Cells, owners: Array | None = None) -> _Answers:
        shape, names, notes = self.notes["shape"], self.names, self.notes
        if shape == "vectors":
            cells = spreading.spread_vectors(cells, len(names), may_be_empty=self.partial)
            return _Answers(cells, flags.said(cells, notes), {})
        if shape == "objects":
            cells = spreading.with_pairs(cells)
            keys = spreading.object_keys(cells)
            matched = set(match_names(names, keys).values())
            new = [key for key in keys if key not in matched]
            cells = spreading.spread_objects(cells, [*names, *new])
            said = flags.said(cells, notes)
            counts = (said[:, len(names) :] == flags.YES).sum(axis=0).tolist()
            unseen = {key: count for key, count in zip(new, counts, strict=True) if count}
            return _Answers(cells, said[:, : len(names)], unseen)
        if shape == "pairs":
            tagged = tags.split_like(cells, notes, names)
            verdict = match_names(notes["columns"][-1:], table.columns)
            if not verdict or owners is None:
                raise ValueError(f"labels need {notes['key']!r} and {notes['columns'][-1]!r} too.")
            cells = Cells.of([table[name] for name in verdict.values()])
            said = pair_answers(tagged, cells, names, notes, owners)
            return _Answers(cells, said, tags.unseen_tags(tagged, names, notes["count_from"]))
        said = np.full((len(table), len(names)), flags.UNKNOWN, np.int8)
        present = match_names(names, [column.name for column in cells.columns])
        said[:, [name in present for name in names]] = flags.said(cells, notes)
        return _Answers(cells, said, {})

    def _blank(self, answers: _Answers) -> int | None:
        if self.partial:
            return flags.UNKNOWN
        seen = flags.tally(answers.said) if self.blocks is None else self._whole_tally
        return flags.blank_meaning(seen, answers.cells, self.names, self.notes)

    @cached_property
    def _whole_tally(self) -> Array:
        seen = np.zeros((4, len(self.names)), bool)
        for block in self.blocks() if self.blocks else ():
            if (cells := self._cells(block.cells)) is not None:
                seen |= flags.tally(self._answers(block.cells, cells).said)
        return seen

    def _tags(self, block: Block, cells: Cells, notes: Schema, owners: Array | None) -> Labels:
        names, stated = self.names, self.options.separators
        if stated is not None and notes is self.notes:
            notes = notes | {"syntax": notes["syntax"] | {"separators": list(stated)}}
        own_names = self.options.names or block.class_names.get(self.notes["path"] or "")
        tagged = tags.split_like(cells, notes, [*names, *(own_names or ())], len(own_names or ()))
        if own_names:
            first = self.options.count_from if self.options.names else 0
            first = notes["count_from"] if first is None else first
            tagged = tags.renamed(tagged, own_names, first, names)
        unseen = tags.unseen_tags(tagged, names, notes["count_from"])
        if unseen and not self.partial:
            self._check(tagged, unseen, notes)
        if unseen and self.growing and self.notes["shape"] == "tags":
            if self.options.names or self.notes["count_from"] is not None:
                cells.refuse(tagged.sets.having(unseen), "has a tag that is not among label_names.")
            names, unseen = [*names, *tags.ordered_names(unseen)], {}
        Y = tags.tag_matrix(tagged, names, notes["count_from"], owners)
        return Labels(
            block, Y, names, self.notes | {"key": owners is not None and self.notes["key"]}, unseen
        )

    def _check(self, tagged: tags.Tagged, unseen: dict[str, int], notes: Schema) -> None:
        """Refuse new tags that are only the known ones in another form."""
        cells, sets = tagged.cells, tagged.sets
        has_new, has_known = sets.having(unseen), sets.having(set(sets.tags) - set(unseen))
        were_numbers = tags.is_numbering(self.names)
        is_foreign = (
            ~sets.having({t for t in sets.tags if tags.are_numbers(t) == were_numbers}) & has_new
        )
        if were_numbers or not any(name.isdecimal() for name in self.names):
            is_whole_file = not has_known.any() and (is_foreign == has_new).all()
            if were_numbers or is_whole_file or (sets.sizes[is_foreign] > 1).any():
                own, other = ("names", "numbers") if were_numbers else ("numbers", "names")
                cells.refuse(
                    is_foreign & ~has_known,
                    f"has label {own}, but the training file had {other} such as "
                    f"{listing(self.names, 2)}. Set label_names to the names in the order of "
                    "their numbers.",
                )
        if self.options.separators is None and 10 * cells.counts[has_new].sum() > len(cells.codes):
            in_use = notes["syntax"]["separators"]
            separators.Vocabulary(cells, sets, in_use, self.names).check_known_parts()
        if self.blocks is None and not self.growing and not has_known.any() and len(unseen) > 1:
            raise ValueError(
                f"{cells.title} has none of the training file's labels, such as "
                f"{listing(self.names, 3)}; it has {listing(list(unseen), 3)}."
            )
