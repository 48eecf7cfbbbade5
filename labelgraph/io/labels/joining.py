"""Labels in a second file, joined to the rows by an id."""

import os
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array, Matrix
from labelgraph.io.column_names import match_names
from labelgraph.io.formats.registry import is_data_file
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.choosing import PREDICTED, predicted_column, prediction_columns
from labelgraph.io.labels.flags import are_all_flags, column_notes
from labelgraph.io.labels.matrix import without_labels
from labelgraph.io.labels.verdicts import is_tag_and_verdict
from labelgraph.io.sources import located
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import as_strings
from labelgraph.preprocessing.kinds import is_named_as_id
from labelgraph.preprocessing.spelling import folded, quoted, refuse_any

#: Two files may each number their rows under these names, in different orders.
_COUNTERS = {"column 1", "unnamed: 0", "__index_level_0__", "index", "row"}


class Keys(NamedTuple):
    """The id column of the rows, and that of the labels. With no ``rows``, ids count from 1."""

    rows: str | None
    labels: str


def label_file(labels: Any, beside: Path) -> tuple[Path | None, Any]:
    """Return the table that ``labels`` names or starts with, and the rest of ``labels``."""
    first, *rest = labels if isinstance(labels, list | tuple) and labels else [labels]
    if not isinstance(first, str | os.PathLike) or str(first).lower().endswith(".xml"):
        return None, labels
    if isinstance(first, str) and not is_data_file(first):
        return None, labels
    path = located(first, beside)
    # A path such as "tags.json" leads into a column, unless there is such a file.
    is_surely_file = not isinstance(first, str) or re.search(
        r"\.([ct]sv|xlsx|jsonl|parquet)", first
    )
    if not (is_surely_file or path.exists()):
        return None, labels
    return path, rest[0] if len(rest) == 1 else rest or None


def find_keys(rows: Any, labels: Any, kinds: Mapping[str, str], chosen: Collection[str]) -> Keys:
    """Return the id columns to join on. Where two ways fit, the ``chosen`` columns decide."""
    is_output = prediction_columns(list(labels)) or set(labels) == {"row", PREDICTED}
    if is_output and "row" in labels and "row" not in rows:
        return Keys(None, "row")
    if len({*_possible_ids(rows), *_possible_ids(labels)}) == 1:
        return _by_name(rows, labels, kinds)
    others = [
        Keys(own, other)
        for own in _possible_ids(rows)
        for other in _possible_ids(labels)
        if _COUNTERS.isdisjoint(map(folded, (own, other))) and _refers(labels[other], rows[own])
    ]
    wanted = set(map(folded, chosen))
    try:
        keys = _by_name(rows, labels, kinds)
    except ValueError as error:
        if not others:
            raise
        keys = max(others, key=lambda pair: folded(pair.labels) in wanted)
        if folded(keys.labels) not in wanted:
            raise ValueError(f"{error} {_matching(keys, keys.labels)}") from error

    def votes(pair: Keys) -> int:
        return sum(folded(name) in wanted for name in pair)

    def links(pair: Keys) -> Any:
        ids = _ids(rows[pair.rows]).drop_duplicates()
        return np.append(ids.index, -1)[pd.Index(ids).get_indexer(_ids(labels[pair.labels]))]

    best = max([keys, *others], key=votes)
    # An id that repeats refers to the rows. A distinct one may only number the file's own lines.
    for rival in others if _is_unique(labels[best.labels]) else ():
        if rival != best and votes(rival) == votes(best) and (links(rival) != links(best)).any():
            side = int(rival.labels != best.labels)
            ways = (_matching(pair, str(pair[side])) for pair in (rival, best))
            raise ValueError(
                f"it can be joined in two ways. {' '.join(ways)} Or remove the other column."
            )
    return best


def _matching(keys: Keys, name: str) -> str:
    return (
        f"To match its {keys.labels!r} with the data file's {keys.rows!r}, set "
        f"{keyword('kinds', {name: 'id'})}."
    )


def _refers(column: Any, ids: Any) -> bool:
    """Whether a column names many of some distinct ids, unlike one that names a few annotators."""
    own, known = _ids(column).drop_duplicates(), _ids(ids)
    n_known, n_fewer = int(own.isin(known).sum()), min(len(own), len(known))
    is_many = n_known >= min(20, max(2, min(len(column), len(known)) / 3))
    return bool(known.is_unique and is_many and n_known >= 0.9 * n_fewer)


def _by_name(rows: Any, labels: Any, kinds: Mapping[str, str]) -> Keys:
    """Return the column that both tables have, or else two id columns with the same values."""

    def unlikeness(name: str) -> tuple[bool, ...]:
        is_id = is_named_as_id(name)
        return (
            kinds.get(name) != "id",
            folded(name) in _COUNTERS,
            not is_id,
            not _is_unique(rows[name]),
        )

    shared = match_names(rows.columns, labels.columns)
    pairs = [Keys(name, shared[name]) for name in sorted(shared, key=unlikeness)]
    named = [
        Keys(own, other)
        for own in _possible_ids(rows)
        for other in _possible_ids(labels)
        if own not in shared and other not in shared.values()
    ]
    pairs = [
        pair
        for pair in pairs
        if is_named_as_id(pair.labels)
        or _is_unique(rows[pair.rows])
        or kinds.get(str(pair.rows)) == "id"
    ]
    ordered = sorted([*pairs, *named], key=lambda pair: folded(pair.labels) in _COUNTERS)
    for pair in ordered:
        share = _ids(rows[pair.rows]).isin(_ids(labels[pair.labels])).mean()
        if share > (0 if pair in pairs else 0.5):
            if _ids(rows[pair.rows]).isin(_ids(pd.Series([pair.labels]))).any():
                raise ValueError(
                    f"its first row has the id {pair.labels!r} where a column's name should be. "
                    f"Put a header above it, with {pair.rows!r} for that column."
                )
            return pair
        if pair in pairs:
            own, other = quoted(rows[pair.rows].iloc[0]), quoted(labels[pair.labels].iloc[0])
            raise ValueError(
                f"none of its ids in {pair.labels!r}, such as {other}, is among the data file's, "
                f"such as {own}."
            )
    raise ValueError(
        f"there is no id to join on: its columns are {listing(list(labels))}, and the data file's "
        f"are {listing(list(rows))}. Give the id column one name in both."
    )


def label_columns(rows: Any, labels: Any, keys: Keys, kinds: Mapping[str, str]) -> Any:
    """Return ``labels=`` for a file of labels: whatever is not an id or also in the data file."""
    if prediction_columns(list(labels)):
        return predicted_column(labels)
    taken = {keys.labels, *match_names([*rows.columns, *kinds], labels.columns).values()}
    chosen = [name for name in labels if name not in taken and not is_named_as_id(name)]
    chosen = chosen or [name for name in labels if name not in taken]
    if len(chosen) == 2 and not _is_unique(labels[keys.labels]):
        first, second = (Cells.of([labels[name]]) for name in chosen)
        if is_tag_and_verdict(first, second, column_notes(chosen)):
            return chosen[0]
    named = [name for name in chosen if folded(name) in ("label", "labels", "tag", "tags")]
    if len(named) == 1 and not are_all_flags(Cells.of([labels[named[0]]]), column_notes(named)):
        return named[0]  # the others may say who tagged the row, and when
    if not chosen:
        raise ValueError("it has no column that the data file lacks; name its labels after it.")
    if len(roots := {name.partition(".")[0] for name in chosen}) == 1:
        return chosen[0] if len(chosen) == 1 else roots.pop()
    return chosen


def joined(Y: Matrix, ids: Any, rows: Any, key: str | None, is_long: bool) -> tuple[Matrix, Array]:
    """Return the row of Y for each of ``rows``, and its place in Y or -1.

    A long table need not list a row with no tag.
    """
    known = _ids(ids)
    refuse_any(ids, known.duplicated(), "has labels on an earlier line too; keep one of them.")
    wanted = _ids(rows[key]) if key else pd.Series(np.arange(1, len(rows) + 1)).astype(str)
    places = pd.Index(known).get_indexer(wanted)
    Y, is_absent = Y[places], places < 0
    if not is_absent.any():
        return Y, places
    absent = (
        f"{is_absent.sum():,} of the {len(places):,} rows, such as {wanted[is_absent].iloc[0]!r}"
    )
    outcome = "have no label" if is_long else "are taken as unlabelled"
    warnings.warn(f"The file of labels lacks {absent}. They {outcome}.", stacklevel=2)
    return without_labels(Y, is_absent, 0 if is_long else np.nan), places


def _possible_ids(table: Any) -> Sequence[str]:
    return list(filter(is_named_as_id, table.columns))[:5] or table.columns[:1].tolist()


def _is_unique(column: Any) -> bool:
    return bool(as_strings(column).is_unique)


def _ids(column: Any) -> Any:
    """Return ids as they compare: tools write 007 as 7 or 7.0, and ``predict`` defuses."""
    pattern = r"^'([-+=@])|^0*(\d+)(?:\.0)?$"
    return as_strings(column).str.replace(pattern, r"\1\2", regex=True)
