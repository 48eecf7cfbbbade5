"""Reading the labels of a test file, or of new rows, as the training file's were read."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array
from labelgraph.io.column_names import match_names
from labelgraph.io.labels import choosing, flags, paths, separators, spreading, tags, verdicts
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.joining import Keys
from labelgraph.io.labels.long_tables import Merging, find_merging, merging_by
from labelgraph.io.labels.options import LabelOptions
from labelgraph.io.labels.tag_sets import plain_syntax
from labelgraph.io.labels.taxonomy import Taxonomy
from labelgraph.io.labels.training import Labels, is_coincidence, pair_answers
from labelgraph.io.sources import Block, Schema
from labelgraph.io.write import undefused
from labelgraph.labels.matrix import is_large
from labelgraph.labels.names import listing
from labelgraph.preprocessing.kinds import FEATURE_KINDS, is_named_as_id
from labelgraph.preprocessing.spelling import folded


class _Answers(NamedTuple):
    cells: Cells
    said: Array | flags.Listed
    unseen: dict[str, int]
    n_unseen: Array | None = None


def _count_in_rows(
    unseen: dict[str, int], tagged: tags.Tagged, owners: Array | None, applies: Any = True
) -> Array | None:
    """Return how many of these tags each row has, on the lines where they apply."""
    if not unseen:
        return None
    in_cell = tagged.sets.matrix @ np.array([tag in unseen for tag in tagged.sets.tags], int)
    lines = in_cell[tagged.cells.codes].sum(axis=1) * applies
    return lines if owners is None else np.bincount(owners, lines).astype(int)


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
        self.taxonomy = Taxonomy.of_schema(self.schema, self.options.taxonomy)
        self.notes: Schema = dict(self.schema["labels"])
        self.notes["values"] = self.notes["values"] | dict(self.options.values)
        if self.partial:
            self.notes["values"] |= {"": None} if self.notes["shape"] != "tags" else {}
        if self.options.threshold is not None:
            self.notes["threshold"] = self.options.threshold

    def may_be_long(self, table: Any) -> bool:
        """Whether the file that starts so may be long, with a row's lines far apart."""
        if (cells := self._cells(table)) is None:
            return False
        if self._key(table):
            return True
        if self.partial or self.notes["shape"] != "tags" or len(cells.columns) > 1:
            return False
        n_fuller = self._count_fuller(cells)
        for block in islice(self.blocks(), 1, None) if self.blocks and n_fuller < 2 else ():
            later = self._cells(block.cells)
            if (n_fuller := n_fuller + (self._count_fuller(later) if later else 0)) > 1:
                break
        return n_fuller < 2

    def read(self, block: Block) -> Labels:
        """Return the block's labels. Y is None if it has none."""
        table, shape = block.cells, self.notes["shape"]
        if block.flags:
            spread = spreading.spread_matrix(block.flags, table.index)
            listed = flags.Listed.of(spread, self.notes, len(self.names))
            Y = flags.flag_matrix(listed, lambda: flags.UNKNOWN)  # the omitted cells say no
            return Labels(block, Y, self.names, self.notes)
        cells = self._cells(table)
        is_output = not self.partial and choosing.prediction_columns(list(table))
        if is_output and (cells is None or self._has_predicted_name):
            return self._predicted(block)
        if cells is None:
            return Labels(block, None, self.names, self.notes)
        if self.growing and shape == "columns":
            self._warn_of_further_labels(table)
        merging = None if self.blocks else self._merging(table, cells)
        owners = merging.owners if merging else None
        block = replace(block, cells=merging.rows(table)) if merging else block
        if shape == "tags":
            found = self._tags(block, cells, self.notes, owners)
            found = replace(found, notes=self.notes | {"key": merging and merging.key})
            if not merging and (review := self.notes.get("review")) in table:
                return replace(found, Y=verdicts.reviewed(found.Y, table[review], self.notes))
            return found
        answers = self._answers(table, cells, owners)
        Y = flags.flag_matrix(answers.said, lambda: self._blank(answers))
        return Labels(block, Y, self.names, self.notes, answers.unseen, answers.n_unseen)

    def read_joined(self, block: Block, keys: Keys) -> Labels:
        """Return the labels of a second file, whose lines can be merged only by its key."""
        table = block.cells
        other_ids = set(filter(is_named_as_id, table)) - {keys.labels, *self.notes["columns"]}
        found = self.read(replace(block, cells=table.drop(columns=list(other_ids))))
        if found.Y is None and choosing.predicted_column(table):
            return self._predicted(block)
        if found.Y is None:
            raise ValueError(
                "it has none of the training file's label columns. Name them "
                f"{listing(self.notes['columns'])}, or list the tags in {choosing.PREDICTED!r}."
            )
        return found

    @property
    def _has_predicted_name(self) -> bool:
        """Whether the training file's one label column was named as ``predict`` names its own."""
        return self.notes["columns"] == [choosing.predicted_column(self.notes["columns"])]

    def _predicted(self, block: Block) -> Labels:
        notes: Schema = {"syntax": plain_syntax(["|"], self.names), "values": {}}
        notes |= {"placeholders": tags.PLACEHOLDERS, "count_from": None}
        column = choosing.predicted_column(block.cells) or choosing.PREDICTED
        found = self._tags(block, paths.cells_at(column, block.cells), notes, None)
        notes = self.notes | {"key": None}
        return replace(found, block=self._as_input(block), notes=notes, from_predictions=True)

    def _as_input(self, block: Block) -> Block:
        """Return the features that ``predict`` carried as they were, and none of its results."""
        table, names = block.cells, list(block.cells)
        features = [c["name"] for c in self.schema["columns"] if c["kind"] in FEATURE_KINDS]
        if not self._has_predicted_name:  # or else the training file had them too
            table = table.drop(columns=choosing.prediction_columns(names))
        moved = match_names([name + choosing.INPUT for name in features], names).values()
        own = {name: name.removesuffix(choosing.INPUT) for name in moved}
        table = table.drop(columns=list(own.values()), errors="ignore").rename(columns=own)
        carried = match_names(features, table).values()
        return replace(block, cells=table.assign(**{n: undefused(table[n]) for n in carried}))

    def _key(self, table: Any) -> str | None:
        key = self.notes["key"]
        return match_names([key], table.columns).get(key) if key else None

    def _count_fuller(self, cells: Cells) -> int:
        """Return the number of lines with several tags."""
        sizes = tags.split_like(
            cells, self._tag_notes(self.notes), self.names, self.taxonomy
        ).sets.sizes
        return int(cells.counts[sizes > 1].sum())

    def _kinds(self, table: Any) -> dict[str, str]:
        """Return the kinds that the table's columns had in training."""
        kinds = {column["name"]: column["kind"] for column in self.schema["columns"]}
        return {found: kinds[name] for name, found in match_names(kinds, table.columns).items()}

    def _further_flags(self, table: Any) -> list[str]:
        """Return the columns of yes and no that the training file lacked."""
        known = {*self._kinds(table), *match_names(self.notes["columns"], table.columns).values()}
        further = {name: Cells.of([table[name]]) for name in table if name not in known}
        return [
            name
            for name, cells in further.items()
            if flags.are_all_flags(cells, self.notes)
            and flags.YES in flags.meanings(cells, self.notes)
        ]

    def _warn_of_further_labels(self, table: Any) -> None:
        if further := self._further_flags(table):
            warnings.warn(
                f"The yes/no columns {listing(further)} are left out, since the first file lacks "
                "them. If they are labels, add them to it, with ? where they are unknown.",
                stacklevel=2,
            )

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

    def _merging(self, table: Any, cells: Cells) -> Merging | None:
        """Return how to merge the lines of a whole file, if it is long."""
        kinds = self._kinds(table)
        features = [name for name, kind in kinds.items() if kind in FEATURE_KINDS]
        if key := self._key(table):
            merging = merging_by(key, table, cells, features + self._further_flags(table))[0]
        elif self.may_be_long(table):
            ids = [name for name in table if kinds.get(name, "id" * is_named_as_id(name)) == "id"]
            others = [*ids, *features, *self._further_flags(table)]
            found = find_merging(table, cells, others, kinds)
            if found is None or is_coincidence(found, self.taxonomy):
                return None
            merging = found
        else:
            return None
        if merging.obstacle:
            raise ValueError(merging.obstacle.strip())
        if merging.verdict:
            raise ValueError(
                f"the column {merging.verdict!r} may say whether each line's tag applies, which "
                "the training file did not. Keep only the lines that apply, and remove it."
            )
        return replace(merging, of_the_tag=[])

    def _answers(self, table: Any, cells: Cells, owners: Array | None = None) -> _Answers:
        shape, names, notes = self.notes["shape"], self.names, self.notes
        if shape == "vectors":
            cells = spreading.spread_vectors(cells, len(names), may_be_empty=self.partial)
            return _Answers(cells, flags.said(cells, notes), {})
        if shape == "objects":
            cells = spreading.with_pairs(cells, may_be_tags=False)
            keys = spreading.object_keys(cells)
            matched = set(match_names(names, keys).values())
            new = [key for key in keys if key not in matched]
            spread = spreading.spread_objects(cells, [*names, *new])
            is_on = flags.said(spread.cells, notes)[: len(spread.rows), 0] == flags.YES
            is_new = is_on & (spread.places >= len(names))
            counts = np.bincount(spread.places[is_new] - len(names), minlength=len(new)).tolist()
            unseen = {key: count for key, count in zip(new, counts, strict=True) if count}
            in_row = np.bincount(spread.rows[is_new], minlength=len(table)) if unseen else None
            listed = flags.Listed.of(spread, notes, len(names))
            return _Answers(spread.cells, listed, unseen, in_row)
        if shape == "pairs":
            tagged = tags.split_like(cells, notes, names, self.taxonomy)
            verdict = match_names(notes["columns"][-1:], table.columns)
            if not verdict or (owners is None and notes["key"]):
                raise ValueError(f"labels need {notes['key']!r} and {notes['columns'][-1]!r} too.")
            cells = Cells.of([table[name] for name in verdict.values()])
            owners = np.arange(len(table)) if owners is None else owners
            listed = pair_answers(tagged, cells, names, notes, owners)
            unseen = tags.unseen_tags(tagged, names, notes["count_from"])
            is_yes = flags.said(cells, notes)[:, 0] == flags.YES
            return _Answers(cells, listed, unseen, _count_in_rows(unseen, tagged, owners, is_yes))
        said = np.full((len(table), len(names)), flags.UNKNOWN, np.int8)
        present = match_names(names, [column.name for column in cells.columns])
        said[:, [name in present for name in names]] = flags.said(cells, notes)
        return _Answers(cells, said, {})

    def _blank(self, answers: _Answers) -> int | None:
        if self.partial:
            return flags.UNKNOWN
        seen = flags.tally(answers.said) if self.blocks is None else self._whole_tally
        return flags.blank_meaning(seen, answers.said, answers.cells, self.names, self.notes)

    @cached_property
    def _whole_tally(self) -> Array:
        seen = np.zeros((4, len(self.names)), bool)
        for block in self.blocks() if self.blocks else ():
            if (cells := self._cells(block.cells)) is not None:
                seen |= flags.tally(self._answers(block.cells, cells).said)
        return seen

    def _tag_notes(self, notes: Schema) -> Schema:
        if (stated := self.options.separators) is None or notes is not self.notes:
            return notes
        return notes | {"syntax": notes["syntax"] | {"separators": list(stated)}}

    def _tags(self, block: Block, cells: Cells, notes: Schema, owners: Array | None) -> Labels:
        names, notes = self.names, self._tag_notes(notes)
        own_names = self.options.names or block.class_names.get(self.notes["path"] or "")
        known = [*names, *(own_names or ())]
        tagged = tags.split_like(cells, notes, known, self.taxonomy, len(own_names or ()))
        if own_names:
            first = self.options.count_from if self.options.names else 0
            first = notes["count_from"] if first is None else first
            tagged = tags.renamed(tagged, own_names, first, names)
        may_grow = self.growing and self.notes["shape"] == "tags"
        tagged = tags.with_ancestors(tagged, self.taxonomy, names, may_grow and not own_names)
        unseen = tags.unseen_tags(tagged, names, notes["count_from"])
        if unseen and not self.partial:
            self._check(tagged, unseen, notes)
        if unseen and may_grow:
            if self.options.names or self.notes["count_from"] is not None:
                cells.refuse(
                    tagged.sets.having(unseen),
                    f"has a tag that is not among {keyword('label_names')}.",
                )
            names, unseen = [*names, *tags.ordered_names(unseen)], {}
        if self.partial and is_large(len(block.cells), len(names)):
            # Among the tags known so far, none says as much as unknown, which would fill the row.
            tagged = tagged._replace(is_unknown=np.zeros_like(tagged.is_unknown))
        Y = tags.tag_matrix(tagged, names, notes["count_from"], owners)
        return Labels(block, Y, names, self.notes, unseen, _count_in_rows(unseen, tagged, owners))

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
                    f"{listing(self.names, 2)}. Set {keyword('label_names')} to the names in the "
                    "order of their numbers.",
                )
        may_be_joined = self.options.separators is None and not (
            self.taxonomy and self.taxonomy.mark
        )
        if may_be_joined and 10 * cells.counts[has_new].sum() > len(cells.codes):
            in_use = notes["syntax"]["separators"]
            separators.Vocabulary(cells, sets, in_use, self.names).check_known_parts()
        if self.blocks is None and not self.growing and not has_known.any() and len(unseen) > 1:
            raise ValueError(
                f"{cells.title} has none of the training file's labels, such as "
                f"{listing(self.names, 3)}; it has {listing(list(unseen), 3)}."
            )
