"""Cells that say yes or no to one label each, and what a blank among them means."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph._base.types import Array, Matrix
from labelgraph.io.labels.cells import Cells, Spread
from labelgraph.io.labels.matrix import compact, from_cells
from labelgraph.io.sources import Schema
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import FORMULA_ERROR, truth_of
from labelgraph.preprocessing.spelling import folded

#: What a cell says. A blank is whatever the whole file shows it to be.
NO, YES, UNKNOWN, BLANK, _MINUS_ONE, OTHER = range(6)

_TICKS = {"✓", "✔", "√", "☑", "✅", "🗸"}
#: Alone, an x marks a label. Beside ticks it may be their opposite, as these crosses then are.
_EXES, _CROSSES = {"x", "×"}, {"✗", "✘", "❌"}
_YES = {"●", "•", "■", "☒", "checked", "selected", "ja", "oui", "sí", "si", "sim", "wahr", "vrai"}
_NO = {"☐", "○", "□", "unchecked", "not selected", "nein", "nee", "non", "não", "falsch", "faux"}
_WORDS = dict.fromkeys(_TICKS | _EXES | _YES, YES) | dict.fromkeys(_NO, NO) | {"?": UNKNOWN}
REVIEWS = {"accept": YES, "reject": NO, "ignore": UNKNOWN}
_WORDS |= REVIEWS
_TRUTHS = {1.0: YES, 0.0: NO, -1.0: _MINUS_ONE, None: OTHER}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?")


class Listed(NamedTuple):
    """The answers of a file that names only some labels in each row: one per named cell."""

    rows: Array
    places: Array
    said: Array
    #: (n,): what holds for the labels that a row does not name.
    absent: Array
    n_labels: int
    #: The file's line for each named cell, as a pandas index.
    lines: Any

    @classmethod
    def of(cls, spread: Spread, notes: Schema, n_labels: int) -> Self:
        """Read the cells, and leave out those of labels past the first ``n_labels``."""
        stated, absent = np.split(said(spread.cells, notes)[:, 0], [len(spread.rows)])
        kept = spread.places < n_labels
        lines = spread.cells.columns[0].index[np.flatnonzero(kept)]
        return cls(spread.rows[kept], spread.places[kept], stated[kept], absent, n_labels, lines)


def flag_word(cell: object) -> str:
    """Return a cell without its case, its spacing, an emoji's variant, or the zeros of 1.0e+00."""
    return re.sub(r"(?<=\d)([.,]0*+|([.,]0*+)?e[-+]0++)$|\ufe0f", "", folded(cell))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_flag_or_number(cell: str) -> bool:
    return is_number(cell) or usual_meaning(flag_word(cell)) != OTHER


def column_notes(names: Sequence[str]) -> Schema:
    """Return ``schema["labels"]`` for one column per label, with the usual words."""
    notes: Schema = {"shape": "columns", "columns": list(names), "path": None, "key": None}
    return notes | {"values": {}, "threshold": None}


def meanings(cells: Cells, notes: Schema) -> Array:
    """Return what each distinct cell says, by ``notes["values"]``, the threshold, or custom."""
    words = [flag_word(cell) if isinstance(cell, str) else "[]" for cell in cells.values]
    stated = {word: UNKNOWN if says is None else says for word, says in notes["values"].items()}
    if not _TICKS.isdisjoint(words) or notes.get("ticks"):
        stated = dict.fromkeys(_EXES, OTHER) | dict.fromkeys(_CROSSES, NO) | stated

    def meaning(word: str) -> int:
        if word in stated:
            return stated[word]
        if notes["threshold"] is not None and is_number(word) and word != "-1":
            return int(_number(word) >= notes["threshold"])
        return usual_meaning(word)

    return np.fromiter(map(meaning, words), np.int8, len(words))


def are_all_flags(cells: Cells, notes: Schema) -> bool:
    """Whether every cell says yes, no or nothing. A few cells rule most columns out."""
    first = replace(cells, values=cells.values[:20])
    return OTHER not in meanings(first, notes) and OTHER not in meanings(cells, notes)


def has_ticks(cells: Cells) -> bool:
    return any(flag_word(cell) in _TICKS for cell in cells.values)


def said(cells: Cells, notes: Schema) -> Array:
    """Return NO, YES, UNKNOWN or BLANK for each row and column, and refuse any other cell."""
    found = meanings(cells, notes)
    if (found == OTHER).any():
        _refuse_others(cells, found == OTHER)
    if (found == NO).any():
        cells.refuse(
            found == _MINUS_ONE,
            "is among labels that also have 0. If it means unknown, set "
            f"{keyword('label_values', {'-1': None})}; if it means no, set "
            f"{keyword('label_values', {'-1': 0})}.",
        )
    return np.where(found == _MINUS_ONE, NO, found).astype(np.int8)[cells.codes]


def tally(answers: Array | Listed) -> Array:
    """Return (4, L): whether each label is ever NO, YES, UNKNOWN and BLANK."""
    if isinstance(answers, Listed):
        rows, places, stated, absent, n_labels, _ = answers
        n_named = np.bincount(absent[rows].astype(int) * n_labels + places, minlength=4 * n_labels)
        seen = n_named.reshape(4, -1) < np.bincount(absent, minlength=4)[:, None]
        seen[stated, places] = True
        return seen
    return np.array([(answers == answer).any(axis=0) for answer in (NO, YES, UNKNOWN, BLANK)])


def blank_meaning(
    seen: Array, answers: Array | Listed, cells: Cells, names: Sequence[str], notes: Schema
) -> int | None:
    """Return NO or UNKNOWN for the blanks of a file with this tally, or None if it has none.

    Where the file leaves it open, ``notes["blank"]`` is what they meant in training.
    """
    if not seen[BLANK].any():
        return None
    trained = {"no": NO, "unknown": UNKNOWN}.get(notes.get("blank", ""))
    if not seen[NO].any():
        return NO if seen[YES].any() or trained == NO else UNKNOWN
    never_no = seen[YES] & seen[BLANK] & ~seen[NO]
    if not never_no.any():
        return UNKNOWN
    if trained is not None:
        return trained
    says = meanings(cells, notes)
    blanks = sorted({flag_word(cells.values[at]) for at in np.flatnonzero(says == BLANK)}) or [""]
    labels, odd_row = np.array(names, object), _odd_row(answers, cells, seen)
    raise ValueError(
        f"the labels {listing(labels[never_no].tolist())} have only yeses and blanks, while "
        f"{listing(labels[seen[NO]].tolist())} also say no.{odd_row} If a blank "
        f"means no, set {keyword('label_values', dict.fromkeys(blanks, 0))}; if it means unknown, "
        f"set {keyword('label_values', dict.fromkeys(blanks))}."
    )


def _odd_row(answers: Array | Listed, cells: Cells, seen: Array) -> str:
    """Name the row that raises the doubt about blanks, if one row alone does."""
    if isinstance(answers, Listed):
        stated, index, says_no = (
            answers.said[:, None],
            answers.lines,
            seen[NO, answers.places, None],
        )
    else:
        stated, index, says_no = answers, cells.columns[0].index, seen[NO]
    for found, what in (stated == NO, "a no"), ((stated == YES) & ~says_no, "a yes for the former"):
        if len(lines := index[found.any(axis=1)].unique()) == 1:
            return f" Only {index.name} {lines[0]} has {what}."
    return ""


def flag_matrix(answers: Array | Listed, blank: Callable[[], int | None]) -> Matrix:
    """Return Y. ``blank`` is asked only if there are blanks."""
    if not isinstance(answers, Listed) and answers.max(initial=NO) <= YES:
        return np.ascontiguousarray(answers)
    is_no = tally(answers)[BLANK].any() and blank() == NO
    values = np.array([0, 1, np.nan, 0 if is_no else np.nan], np.float32)
    if not isinstance(answers, Listed):
        return compact(values[answers])
    rows, places, stated, absent, n_labels, _ = answers
    return from_cells(rows, places, values[stated], values[absent], n_labels)


def usual_meaning(word: str) -> int:
    return _WORDS[word] if word in _WORDS else _TRUTHS.get(truth_of(word), BLANK)


def _number(word: str) -> float:
    return float(word.removesuffix("%").replace(",", ".")) / (100 if word.endswith("%") else 1)


def _refuse_others(cells: Cells, are_other: Array) -> None:
    """Say what the cells seem to be, and which option would read them."""
    cells.refuse(cells.where(lambda cell: not isinstance(cell, str)), "is not one yes or no.")
    is_error = cells.where(FORMULA_ERROR.fullmatch)
    cells.refuse(is_error & are_other, "is a formula's error, not a yes or a no.")
    places = sorted(np.flatnonzero(are_other).tolist(), key=lambda at: -cells.counts[at])
    words = list(dict.fromkeys(flag_word(cells.values[at]) for at in places))
    numbers = [_number(word) for word in words if is_number(word)]
    is_other = are_other[cells.codes]
    is_alien = is_other.mean(axis=0) > 0.5
    example = {word[:60]: ... for word in words[:4]}
    stating = f"set {keyword('label_values', example)} with 1, 0 or None for each"
    are_words = len(numbers) < len(words)
    is_on_top = len(is_other) > 5 and not is_other[2:].any() and is_other[0].all()
    if len(is_other) > 5 and not (are_words or is_other[:-1].any()) and is_other.sum() > 1:
        cause = "The line looks like a total, and not an example; remove it."
    elif is_on_top and are_words and is_other.shape[1] > 1:
        cause = "The line looks like a second header; remove it, and any others below it."
    elif is_alien.any() and not is_alien.all() and len(words) > 4 and are_words:
        cause = "The column is unlike the other label columns; leave it out of labels."
    elif are_words and len(words) > 3 and is_other.shape[1] > 1 and is_alien.any():
        mark = next((mark for mark in "|;," if mark in "".join(words)), "")
        cause = (
            f"If the columns hold tags, set {keyword('tag_separator', mark)}. Otherwise {stating}."
        )
    elif are_words:
        cause = f"To say what such cells mean, {stating}. A multi-class column is not a label."
    elif all(0 < number < 1 for number in numbers):
        cause = (
            f"If these are shares or probabilities, set {keyword('label_threshold', 0.5)}, for "
            "example."
        )
    else:
        cause = (
            f"If these are counts or ratings, set {keyword('label_threshold')} to the least that "
            f"means yes. If they are codes, {stating}. A multi-class column is not a label."
        )
    cells.refuse(are_other, f"is not a yes or a no. {cause}")
