"""Working out how a training file stores its labels, and reading them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array, Matrix
from labelgraph.io.column_names import repeats_of
from labelgraph.io.labels import choosing, flags, paths, separators, spreading, tags, verdicts
from labelgraph.io.labels.cells import Cells, Spread
from labelgraph.io.labels.long_tables import Merging, find_merging, id_hint
from labelgraph.io.labels.options import LabelOptions
from labelgraph.io.labels.splitting import USUAL
from labelgraph.io.labels.tag_sets import items_of
from labelgraph.io.labels.taxonomy import Taxonomy
from labelgraph.io.sources import Block, Schema
from labelgraph.labels.names import listing
from labelgraph.preprocessing.kinds import is_named_as_id
from labelgraph.preprocessing.spelling import folded


@dataclass(frozen=True)
class Labels:
    """The labels of a block, which has one row for each of Y's.

    ``notes`` becomes ``schema["labels"]``. Its ``"shape"`` is "columns" for one column per label,
    "vectors" or "objects" for one cell with a yes or no per label, "pairs" for one line per row
    and label, and "tags" for the rest.
    """

    block: Block
    Y: Matrix
    names: list[str]
    notes: Schema
    unseen: dict[str, int] = field(default_factory=dict)
    #: (n,): how many unseen tags each row has, if any row has one.
    n_unseen: Array | None = None
    from_predictions: bool = False


def find_labels(
    block: Block, labels: Any, options: LabelOptions, kinds: Mapping[str, str]
) -> Labels:
    """Read the labels that ``labels`` points at, in whichever shape they have."""
    table = block.cells
    labels = block.notes.get("label_names", labels)
    if (
        "tags" in block.notes
    ):  # the format itself says which column has them, and perhaps names them
        labels, declared = block.notes["tags"]
        if declared and options.names:
            raise ValueError(f"the file declares its labels, so omit {keyword('label_names')}.")
        options = replace(options, names=options.names or declared)
    if labels is None:
        raise ValueError(choosing.ask_for_labels(table))
    notes: Schema = {"values": dict(options.values), "threshold": options.threshold, "key": None}
    if block.flags:
        _refuse_label_names(options)
        notes |= {"columns": block.flags.names, "path": None, "shape": "columns"}
        spread = spreading.spread_matrix(block.flags, table.index)
        return _from_spread(block, spread, block.flags.names, notes)
    is_path = isinstance(labels, str) and paths.columns_on(labels, table)
    present = choosing.table_columns(table)
    columns = is_path or choosing.choose_labels(labels, present)
    columns = list(dict.fromkeys([*columns, *repeats_of(columns, present)]))
    if "label_names" not in block.notes and (len(columns) == 1 or columns == is_path):
        path = labels if is_path else columns[0]
        paths.require_path(path, table)
        notes |= {"columns": columns, "path": path}
        found = _from_one_column(block, paths.cells_at(path, table), notes, options, kinds)
        if isinstance(labels, int) and found.notes["shape"] == "tags":
            _require_header(path, found.names)
        return found

    notes |= {"columns": columns, "path": None}
    is_pair = len(columns) == 2 and not (isinstance(labels, int) or block.declared)
    if is_pair and (paired := _from_tag_and_verdict(block, notes, options, kinds)):
        return paired
    cells = Cells.of([table[name] for name in columns])
    if options.separators is not None or (
        "label_names" not in block.notes and choosing.are_slots(cells, notes, bool(options.names))
    ):
        cells = paths.by_evident_names(cells.parsed(), columns[0])
        tagged, convention = tags.find_tags(cells, options, one_per_cell=True)
        choosing.require_all_slots(table, columns, tagged.sets.tags, kinds)
        return _from_tags(block, tagged, notes | convention, options)
    _refuse_label_names(options)
    if repeated := repeats_of(columns, columns):
        if all(flags.is_flag_or_number(name.partition(" (repeat")[0]) for name in columns):
            raise ValueError(f"the first row has labels for column names. {_no_header()}")
        raise ValueError(f"two label columns have one name; rename {listing(repeated)}.")
    return _from_flags(block, cells, columns, notes | {"shape": "columns"})


def _refuse_label_names(options: LabelOptions) -> None:
    if options.names:
        raise ValueError(
            f"{keyword('label_names')} is for tags and label numbers, not for label columns."
        )


def pair_answers(
    tagged: tags.Tagged, said: Cells, names: Sequence[str], notes: Schema, owners: Array
) -> flags.Listed:
    """Return what a long table says of each row and label. A pair with no line is blank."""
    lines, places = tags.places_of(tagged, names, notes["count_from"])
    # With no id, each line is a row, which says nothing about the other labels.
    stated = notes["values"].get("", flags.BLANK if notes["key"] else None)
    absent = flags.UNKNOWN if stated is None else stated
    rows = owners[lines].astype(np.int64)
    is_last = ~pd.Index(rows * len(names) + places).duplicated("last")
    lines, rows, places = lines[is_last], rows[is_last], places[is_last]
    answers, others = flags.said(said, notes)[lines, 0], np.full(owners.max() + 1, absent, np.int8)
    return flags.Listed(rows, places, answers, others, len(names), said.columns[0].index[lines])


def is_coincidence(merging: Merging, taxonomy: Taxonomy | None) -> bool:
    """Whether lines that cannot be merged only share a text: in a taxonomy, one tag is usual."""
    return bool(taxonomy and merging.obstacle and not is_named_as_id(str(merging.key)))


def _require_header(column: str, names: Sequence[str]) -> None:
    """Refuse a column that was chosen by its place, if its name is only some of its tags."""
    parts = set(map(folded, items_of(column, USUAL)))
    if parts and not column.isdecimal() and parts <= set(map(folded, names)):
        raise ValueError(
            f"the first row has the tags {column!r} for a column's name. {_no_header()}"
        )


def _from_tag_and_verdict(
    block: Block, notes: Schema, options: LabelOptions, kinds: Mapping[str, str]
) -> Labels | None:
    """Read two columns as a long table's tag and its verdict, if that is what they are."""
    table, (tag, verdict) = block.cells, notes["columns"]
    cells = Cells.of([table[tag]])
    if not verdicts.is_tag_and_verdict(cells, Cells.of([table[verdict]]), notes):
        return None
    others = [name for name in table if name not in notes["columns"]]
    if not (merging := find_merging(table, cells, others, kinds)):
        return None
    if merging.obstacle:
        raise ValueError((merging.obstacle + merging.remedy).strip())
    tagged, found = tags.find_tags(cells, options, one_per_cell=True)
    notes = notes | found | {"columns": [tag], "path": tag}
    return _from_long_table(block, tagged, notes, options, replace(merging, verdict=verdict))


def _from_one_column(
    block: Block, cells: Cells, notes: Schema, options: LabelOptions, kinds: Mapping[str, str]
) -> Labels:
    if not options.are_tags:
        is_stated = options.threshold is not None or not {"0", "1"}.isdisjoint(options.values)
        cells = spreading.with_pairs(cells, may_be_tags=not is_stated)
    if keys := spreading.object_keys(cells):
        if options.threshold is None and not options.values:
            _refuse_numbered_objects(cells, keys)
        if options.threshold is not None:  # a label with no score is below any threshold
            notes["values"].setdefault("", 0)
        names = list(options.names or keys)
        if unlisted := set(map(folded, keys)) - set(map(folded, names)):
            raise ValueError(
                f"{cells.title} has {listing(sorted(unlisted))}, unlike {keyword('label_names')}."
            )
        objects = spreading.spread_objects(cells, names)
        return _from_spread(block, objects, names, notes | {"shape": "objects"})
    if width := spreading.vector_width(cells):
        names = list(options.names or map(str, range(width)))
        if len(names) != width:
            raise ValueError(
                f"there are {width} labels, but {len(names)} {keyword('label_names')}."
            )
        spread = spreading.spread_vectors(cells, width, may_be_empty=False)
        return _from_flags(block, spread, names, notes | {"shape": "vectors"})
    is_whole_column = [folded(notes["path"])] == list(map(folded, notes["columns"]))
    may_be_flags = is_whole_column and not options.are_tags
    if may_be_flags and flags.are_all_flags(cells, notes):
        notes |= {"shape": "columns", "path": None}
        return _from_flags(block, Cells.of(cells.columns), notes["columns"], notes)

    table, is_named = block.cells, bool(options.names)
    if not is_named and (classes := block.class_names.get(notes["path"])):
        options = replace(
            options, names=classes, count_from=0, values={"-1": None, **options.values}
        )
        notes["values"] = dict(options.values)
    others = [name for name in table if name not in notes["columns"]]
    is_output = notes["columns"] == [
        choosing.predicted_column(table)
    ] and choosing.prediction_columns(list(table))
    has_lists = not cells.is_text.all()
    is_plural = ~cells.is_text | cells.matching(r"\|")
    may_be_long = not (is_output or block.declared) and _are_rare(cells, is_plural)
    review = verdicts.find_review(table, [name for name in others if name not in kinds])
    if may_be_long and (merging := find_merging(table, cells, others, kinds)):
        tagged, found = tags.find_tags(cells, options, one_per_cell=True)
        if not merging.obstacle and _are_rare(cells, tagged.sets.sizes > 1):
            merging.verdict = merging.verdict or review
            return _from_long_table(block, tagged, notes | found, options, merging)
        is_single = tagged.sets.sizes.max() == 1 and not has_lists
        if merging.obstacle and is_single and not is_coincidence(merging, options.taxonomy):
            raise ValueError(tags.explain_single_tags(tagged, merging.obstacle + merging.remedy))

    tagged, found = tags.find_tags(cells, options, one_per_cell=bool(is_output))
    if review and tagged.sets.sizes.max() == 1 and not has_lists:  # one question on each line
        lines = Merging(None, np.arange(len(table)), review)
        return _from_long_table(block, tagged, notes | found, options, lines)
    if tagged.sets.sizes.max() == 1 and not (is_output or options.taxonomy):
        listed = set(map(folded, options.names or ())) if is_named else set()
        is_numbered = is_named and all(tag.isdecimal() for tag in tagged.sets.tags)
        if has_lists:
            if not options.names:
                separators.refuse_joined_items(tagged.cells, tagged.sets)
        elif not (is_numbered or listed.issuperset(map(folded, tagged.sets.tags))):
            guess = id_hint(table, cells, others, kinds)
            _refuse_single_tags(cells, tagged, notes, others, is_named, guess)
    labels = _from_tags(block, tagged, notes | found, options)
    if review is None:
        return labels
    notes = labels.notes | {"columns": [*notes["columns"], review], "review": review}
    return replace(labels, Y=verdicts.reviewed(labels.Y, table[review], notes), notes=notes)


def _refuse_numbered_objects(cells: Cells, keys: list[str]) -> None:
    """Refuse listed objects whose name always has one number, which is its id and no rating."""
    items = {item for cell in cells.values if isinstance(cell, dict) for item in cell.items()}
    numbers = {str(number) for _, number in items}
    is_numbering = len(items) == len(numbers) == len(keys) and all(map(str.isdecimal, numbers))
    if is_numbering and numbers - {"0", "1"}:
        written = Cells.of(cells.columns).parsed().values
        if any(isinstance(cell, list) and cell for cell in written):
            raise ValueError(
                f"in {cells.title} each name always has the same number, as if that were its id. "
                f"{paths.advice(written, cells.columns[0].name)} If the numbers are ratings, set "
                f"{keyword('label_threshold')} to the least that means yes."
            )


def _are_rare(cells: Cells, chosen: Array) -> bool:
    return bool(cells.counts[chosen].sum() <= (len(cells.codes) > 5) + len(cells.codes) // 20)


def _refuse_single_tags(
    cells: Cells, tagged: tags.Tagged, notes: Schema, others: list[str], is_named: bool, guess: str
) -> None:
    is_flag = flags.meanings(cells, notes) != flags.OTHER
    is_share = cells.where(lambda cell: cell.startswith("0.") and flags.is_number(cell))
    is_mostly_flags = 2 * cells.counts[is_flag | is_share].sum() >= len(cells.codes)
    if is_mostly_flags and not is_named and (is_flag & cells.where(bool) | is_share).any():
        flags.said(cells, notes)
    slots = [*notes["columns"], *choosing.siblings(notes["columns"], others)]
    hint = (
        f" If each of its like has one tag, set {keyword('labels', slots)}."
        if len(slots) > 1
        else ""
    )
    raise ValueError(tags.explain_single_tags(tagged, hint, guess))


def _from_spread(block: Block, spread: Spread, names: list[str], notes: Schema) -> Labels:
    notes = notes | {"ticks": flags.has_ticks(spread.cells)}
    answers = flags.Listed.of(spread, notes, len(names))
    return _from_flags(block, spread.cells, names, notes, answers)


def _from_flags(
    block: Block, cells: Cells, names: list[str], notes: Schema, listed: flags.Listed | None = None
) -> Labels:
    is_paired = notes["shape"] == "pairs"
    notes = notes | {"ticks": flags.has_ticks(cells)}
    answers = flags.said(cells, notes) if listed is None else listed
    seen = flags.tally(answers)
    blank = flags.blank_meaning(seen, answers, cells, names, notes)
    if blank is not None:
        notes["blank"] = "no" if blank == flags.NO else "unknown"
    elif seen[flags.UNKNOWN].any() and not (seen[flags.NO].any() or notes["values"] or is_paired):
        raise ValueError(
            f"the labels {listing(names)} never say no, and '?' means unknown. If it means no, "
            f"set {keyword('label_values', {'?': 0})}."
        )
    return Labels(block, flags.flag_matrix(answers, lambda: blank), names, notes)


def _named(
    tagged: tags.Tagged, notes: Schema, options: LabelOptions
) -> tuple[tags.Tagged, list[str], Schema]:
    """Decide the label names, and what any numbers among the tags mean."""
    notes = notes | {"shape": "tags", "count_from": None}
    if not tagged.sets.tags:
        raise ValueError(f"{tagged.cells.title} has no tags.")
    if not options.names:
        if options.count_from is not None:
            raise ValueError(
                f"{keyword('count_from')} says how {keyword('label_names')} are numbered, so set "
                "those too."
            )
        tags.refuse_numbers_among_names(tagged)
        return tagged, tags.ordered_names(tags.tag_counts(tagged)), notes
    names = list(options.names)
    tagged = tags.split_further(tagged, notes["syntax"], [*names, *map(str, range(len(names) + 1))])
    notes["count_from"] = first = tags.first_number(tagged, names, options.count_from)
    unlisted = np.array(tagged.sets.tags, object)[tags.label_places(tagged, names, first) < 0]
    counting = "" if first is None else f", which count from {first}"
    tagged.cells.refuse(
        tagged.sets.having(set(unlisted)),
        f"has a tag that is not among the {len(names)} {keyword('label_names')}{counting}. Such "
        f"tags are {listing(unlisted.tolist(), 3)}.",
    )
    return tagged, names, notes


def _from_tags(block: Block, tagged: tags.Tagged, notes: Schema, options: LabelOptions) -> Labels:
    if options.threshold is not None:
        raise ValueError(
            f"{keyword('label_threshold')} is for numbers, but {tagged.cells.title} has tags."
        )
    tagged = tags.with_ancestors(tagged, options.taxonomy, options.names or (), not options.names)
    tagged, names, notes = _named(tagged, notes, options)
    return Labels(block, tags.tag_matrix(tagged, names, notes["count_from"]), names, notes)


def _from_long_table(
    block: Block, tagged: tags.Tagged, notes: Schema, options: LabelOptions, merging: Merging
) -> Labels:
    if merging.verdict is None:  # a no to a tag says nothing of its parent
        tagged = tags.with_ancestors(
            tagged, options.taxonomy, options.names or (), not options.names
        )
    tagged, names, notes = _named(tagged, notes | {"key": merging.key}, options)
    merged = replace(block, cells=merging.rows(block.cells))
    if merging.verdict is None:
        Y = tags.tag_matrix(tagged, names, notes["count_from"], merging.owners)
        return Labels(merged, Y, names, notes)
    notes |= {"shape": "pairs", "columns": [*notes["columns"], merging.verdict]}
    said = Cells.of([block.cells[merging.verdict]])
    answers = pair_answers(tagged, said, names, notes, merging.owners)
    return _from_flags(merged, said, names, notes, answers)


def _no_header() -> str:
    return f"If the file has no header, set {keyword('columns')} to a name for each column."
