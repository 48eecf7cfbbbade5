"""Finding the header of a CSV file or sheet, among titles and notes."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile, zip_longest
from typing import TypeAlias

import numpy as np

from labelgraph._base.keywords import keyword
from labelgraph.io.column_names import distinct_names, repeats_of
from labelgraph.io.sources import Schema, Source
from labelgraph.labels.names import listing
from labelgraph.preprocessing.spelling import folded

#: A line number and the cells of the row that starts there.
Row: TypeAlias = tuple[int, list[str]]

_HEAD_ROWS = 50
#: Two columns need this many full rows before an empty second cell marks a title.
_ENOUGH_ROWS = 20
_TRAINING_ONLY = ("label", "tags", "restated", "group", "weight")


def head_of(rows: Iterator[Row]) -> list[Row]:
    """Return the first rows that hold anything."""
    return list(islice((row for row in rows if any(map(str.strip, row[1]))), _HEAD_ROWS))


def line_after(row: Row) -> int:
    """Return the line on which the next row may start."""
    return row[0] + 1 + "".join(row[1]).count("\n")


def is_note(cells: list[str]) -> bool:
    """Whether only the first cell holds anything."""
    return not any(map(str.strip, cells[1:]))


def given_names(source: Source, like: Schema) -> dict[int, list[str]]:
    """Return the names for a file with no header, by its width: it may lack labels, or ids too."""
    if source.columns:
        return {len(source.columns): list(source.columns)}
    if not like.get("headerless"):
        return {}
    choices = (
        [column["name"] for column in like["columns"] if column["kind"] not in absent]
        for absent in [(*_TRAINING_ONLY, "id"), _TRAINING_ONLY, ("label", "tags"), ()]
    )
    return {len(names): names for names in choices}


def find_header(
    head: list[Row], expected: Sequence[str], may_be_all: bool = False
) -> tuple[int, int]:
    """Return the most expected names in one row, and the first such row that is not a title."""
    wanted = set(map(folded, expected))
    if may_be_all and set(map(str.strip, head[0][1])) == set(expected):
        return len(wanted), 0
    filled = [sum(map(bool, map(str.strip, cells))) for _, cells in head]
    usual = float(np.median(filled))
    longest = 100 + 2 * max(map(len, wanted), default=0)  # so that texts need not be folded
    merits = [
        (len(wanted.intersection(folded(c) for c in cells if len(c) < longest)), count > usual / 2)
        for (_, cells), count in zip(head, filled, strict=True)
    ]
    best = max(merits)
    if not best[0] and len(wanted) == 1 and not may_be_all:
        # A path such as topic.choices leads into the column topic, and cats into cats.sport.
        (path,) = wanted
        for at, (_, cells) in enumerate(head):
            words = (folded(cell) for cell in cells if merits[at][1] and len(cell) < longest)
            if any(
                re.match(rf"{re.escape(path)}\.\S", w) or (w and path.startswith(f"{w}."))
                for w in words
            ):
                return 1, at
    return best[0], merits.index(best)


def read_header(
    head: list[Row], source: Source, expected: Sequence[str], like: Schema
) -> tuple[list[str], Row | None]:
    """Return the column names, and the last row above the data, if there is one."""
    if not head:
        raise ValueError("the file is empty.")
    given = given_names(source, like)
    fitting = given and given.get(max(len(cells) for _, cells in head), given[max(given)])
    matches, at = find_header(head, fitting or expected, bool(like))
    if fitting and matches < min(2, len(head[at][1])):
        if _starts_with_title(head, len(fitting)):
            raise ValueError(
                f"line {head[0][0]} is a title, not an example; remove it. If it is an example, "
                "move it below a fuller row."
            )
        return fitting, None
    line, cells = head[at]
    if options := _options_below(head[at:]):
        asked = {folded(name) for name in expected} - set(map(folded, options.values()))
        for place in (p for p, cell in enumerate(cells) if p in options and folded(cell) in asked):
            end = next((p for p in range(place + 1, len(cells)) if cells[p].strip()), np.inf)
            names = [name for p, name in options.items() if place <= p < end]
            raise ValueError(
                f"the header has two lines, and {cells[place]!r} spans several columns. Name "
                f"those by the lower line, as in {keyword('labels', names)}."
            )
        cells, at = list((dict(enumerate(cells)) | options).values()), at + 1
    width = max(place for place, cell in enumerate(cells, 1) if cell.strip())
    names = [cell.strip() or f"column {place}" for place, cell in enumerate(cells[:width], 1)]
    if expected and not matches:
        raise ValueError(
            f"no header names the column {listing(expected)}; line {line} has "
            f"{listing(names, 8)}. If the file has no header, set {keyword('columns')}."
        )
    if not expected and all(re.fullmatch(r"[-+\d.,eE]+", name) for name in names):
        raise ValueError(
            f"line {line} holds numbers, not names. With no header, set {keyword('columns')}."
        )
    names = distinct_names(names)
    if like and (
        repeated := set(repeats_of(expected, names)) - {c["name"] for c in like["columns"]}
    ):
        twice = [name.rpartition(" (")[0] for name in sorted(repeated)]
        raise ValueError(f"line {line}: the header has {listing(twice)} more than once.")
    # A rule under the header, or a row of units that gives none.
    is_ruled = width > 1 and at + 1 < len(head) and not "".join(head[at + 1][1]).strip("-–—=: ")
    return names, head[at + is_ruled]


def _options_below(rows: list[Row]) -> dict[int, str]:
    """Return, by place, the names in a header's second line.

    Survey tools write a question above its first option alone, and no id beside the options.
    """
    n_ids = sum(bool(cells[0].strip()) for _, cells in rows[2:])
    if 2 * n_ids <= max(len(rows) - 2, 0) or rows[1][1][0].strip():
        return {}
    pairs = zip_longest(map(str.strip, rows[0][1]), map(str.strip, rows[1][1]), fillvalue="")
    upper, lower = zip(*pairs, strict=True)
    unnamed = [place for place, name in enumerate(upper) if not name and lower[place]]
    places = sorted({*unnamed, *(place - 1 for place in unnamed)})
    names = {place: lower[place] for place in places}
    return names if upper[0] and all(re.search(r"[^\W\d]", n) for n in names.values()) else {}


def _starts_with_title(head: list[Row], width: int) -> bool:
    """Whether a table with no header has notes on top, set apart or unlike every row below."""
    notes = list(takewhile(lambda row: is_note(row[1]), head))
    below = head[len(notes) :]
    if not notes or not below:
        return False
    if width > 2 and any(line_after(row) < head[at][0] for at, row in enumerate(notes, 1)):
        return True
    are_enough = len(below) > len(notes) if width > 2 else len(below) >= _ENOUGH_ROWS
    return are_enough and not any(is_note(cells) for _, cells in below)
