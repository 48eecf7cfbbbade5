"""Which columns ``labels=`` means, and whether several columns hold flags or tags."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array
from labelgraph.io.column_names import match_names, require_names
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.flags import (
    BLANK,
    OTHER,
    UNKNOWN,
    YES,
    column_notes,
    flag_word,
    is_number,
    meanings,
)
from labelgraph.io.sources import Schema
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import as_strings
from labelgraph.preprocessing.spelling import folded

#: The column in which ``predict`` writes each set, and the others that it writes.
PREDICTED = "labels"
_RESULT = re.compile(
    r"probability(_\d+)?|set_\d+|p\(.*\)|accepted(_labels)?|(n_)?candidates|too_many_candidates"
    r"|top_(label|probability)_\d+|.* \(given\)",
    re.DOTALL | re.IGNORECASE,
)
#: What ``predict`` adds to the name of an input's column that is taken, or that held its labels.
INPUT, GIVEN = " (input)", " (given)"


def choose_labels(labels: Any, present: Sequence[str]) -> list[str]:
    """Return the columns meant by a name, a list of names, or a count from either end."""
    if isinstance(labels, int | np.integer):
        count = int(labels)
        if not 0 < abs(count) <= len(present):
            raise ValueError(f"{abs(count)} labels were stated, among {len(present)} columns.")
        return list(present[:count] if count > 0 else present[count:])
    wanted = [labels] if isinstance(labels, str) else list(map(str, labels))
    chosen = list(require_names(wanted, present).values())
    if not chosen or len(set(chosen)) < len(wanted):
        raise ValueError(f"labels must name at least one column, each once; got {wanted}.")
    return chosen


def table_columns(table: Any) -> list[str]:
    """Return the columns, less any blank ones to the left of the table."""
    for place, (name, column) in enumerate(table.items()):
        if name != f"column {place + 1}" or as_strings(column).ne("").any():
            return list(table.columns[place:])
    return list(table.columns)


def ask_for_labels(table: Any) -> str:
    """Say that ``labels`` is needed, and which columns may be meant."""
    if table.columns[0].startswith("__label__"):
        return (
            f"it starts as a fastText file does; set {keyword('format', 'fasttext')}, or else set "
            f"{keyword('labels')}."
        )
    binary = [
        name
        for name, column in table.head(1000).items()
        if YES in (says := meanings(Cells.of([column]), column_notes([name]))) and OTHER not in says
    ]
    return (
        f"set {keyword('labels')} to the column of tags, or to a list of label columns. "
        + (f"The yes/no columns are {listing(binary, 8)}. " if binary else "")
        + f"The columns are {listing(list(table), 8)}."
    )


def stem(name: str) -> str:
    """Return a name without the number that tells ``tag1`` from ``tag2``."""
    return re.sub(r"[\W_]*\d*\W*$", "", folded(name)[:200])


def siblings(names: Sequence[str], present: Sequence[str]) -> list[str]:
    """Return the columns that differ from the named ones only in their number."""
    stems = set(map(stem, names)) - {"", "column"}
    return [name for name in present if stem(name) in stems and name not in names]


def prediction_columns(present: Sequence[str]) -> list[str]:
    """Return what ``predict`` wrote beside its sets, or nothing if this is not its output."""
    is_output = len(match_names([PREDICTED, "probability"], present)) == 2
    return list(filter(is_result, present)) if is_output else []


def predicted_column(present: Iterable[str]) -> str | None:
    """Return the column that is named as ``predict`` names its sets, in any letter case."""
    return match_names([PREDICTED], present).get(PREDICTED)


def is_result(name: str) -> bool:
    """Whether ``predict`` may write a column of this name beside its sets."""
    return bool(_RESULT.fullmatch(name))


def require_all_slots(
    table: Any, slots: list[str], tags: Sequence[str], kinds: Mapping[str, str]
) -> None:
    """Refuse a further slot that ``labels`` leaves out, whose tags would become a feature."""
    is_spare = as_strings(table[slots[-1]]) == ""
    for name in (name for name in siblings(slots, list(table)) if name not in kinds):
        cells = as_strings(table[name])
        continues = is_spare.any() and (cells != "").any() and (cells[is_spare] == "").all()
        if continues or 2 * cells.isin(tags).sum() > (cells != "").sum():
            raise ValueError(
                f"the column {name!r} seems to hold tags too. If it does, set "
                f"{keyword('labels', [*slots, name])}; to leave it out, set "
                f"{keyword('kinds', {name: 'ignored'})}."
            )


def padding(cells: Cells) -> Array:
    """Return which distinct cells are a 0 or a -99 that fills the unused slots among words."""
    is_number_cell = cells.where(lambda cell: isinstance(cell, str) and is_number(cell))
    numbers = {flag_word(cells.values[at]) for at in np.flatnonzero(is_number_cell)}
    return is_number_cell & (len(numbers) == 1 and bool(re.fullmatch(r"0|-\d+", numbers.pop())))


def are_slots(cells: Cells, notes: Schema, are_named: bool) -> bool:
    """Whether several columns hold tags, as ``label1, label2, label3`` do, and not yes or no."""
    says = meanings(cells, notes)
    if OTHER not in says:
        return False
    is_filled = (says != BLANK) & (says != UNKNOWN) & ~padding(cells)
    filled = is_filled[cells.codes]
    words = [str(cells.values[at]) for at in np.flatnonzero(is_filled)]
    is_series = len({stem(column.name) for column in cells.columns}) == 1
    if all(map(is_number, words)):
        if not ((is_series or are_named) and all(flag_word(word).isdecimal() for word in words)):
            return False
    elif 2 * cells.counts[says == OTHER].sum() <= filled.sum():
        return False
    # A row does not have a tag twice, but it often has a word for yes or no twice.
    same = pd.factorize(np.array([flag_word(value) for value in cells.values], object))[0]
    ordered = np.sort(np.where(filled, same[cells.codes], -1), axis=1)
    repeats = ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
    n_fuller = int((filled.sum(axis=1) > 1).sum())
    if repeats.sum() > max(n_fuller / 5, n_fuller > 2) or (filled.all() and len(words) <= 2):
        return False
    own = [set(same[codes[is_filled[codes]]].tolist()) for codes in cells.codes.T]
    if max(map(len, own)) == 1:  # as survey tools write each option in a column of its own
        return len(set().union(*own)) > 1
    spread = Counter(tag for tags in own for tag in tags)
    n_sharing = [sum(spread[tag] > 1 for tag in tags) for tags in own]
    # A column that shares none of its many values with the others is a feature taken by mistake.
    is_apart = any(len(tags) > 2 and not n for tags, n in zip(own, n_sharing, strict=True))
    return is_series or (any(n_sharing) and not is_apart)
