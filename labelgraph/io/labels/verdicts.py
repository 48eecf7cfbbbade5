"""What says whether the tags beside it apply: a column of a table, or a key of an object."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from labelgraph._base.types import Matrix
from labelgraph.io.labels import flags
from labelgraph.io.labels.cells import Cells
from labelgraph.io.labels.matrix import without_labels
from labelgraph.io.sources import Schema
from labelgraph.preprocessing.cells import as_strings, truth_of

#: The names under which a verdict is taken for one unasked.
VERDICTS = {"value", "selected", "checked", "present", "applies", "answer"}
VERDICTS |= {"score", "scores", "confidence", "probability", "prob"}
_WITHDRAWN = re.compile(r"(?:\w+_)?(?:cancell?ed|skipped|discarded)", re.IGNORECASE)


def is_tag_and_verdict(first: Cells, second: Cells, notes: Schema) -> bool:
    """Whether one column names labels, and the next has a yes, a no or a number for each."""
    if 2 * first.counts[flags.meanings(first, notes) == flags.OTHER].sum() <= len(first.codes):
        return False
    is_number = second.where(lambda cell: isinstance(cell, str) and flags.is_number(cell))
    is_known = flags.meanings(second, notes) != flags.OTHER
    if first.are_mostly(first.where(lambda c: isinstance(c, str) and flags.is_number(c))):
        return bool(is_known.all())
    is_own_wording = len(second.values) <= 3 and not any(v in first.values for v in second.values)
    return bool((is_number | is_known).all()) or (is_own_wording and "" not in second.values)


def find_review(table: Any, others: Sequence[str]) -> str | None:
    """Return the column in which an annotator accepted, rejected or passed over each line."""
    named = (name for name in others if name.lower() in VERDICTS)
    return next((n for n in named if as_strings(table[n]).isin(flags.REVIEWS).all()), None)


def reviewed(Y: Matrix, column: Any, notes: Schema) -> Matrix:
    """Make the labels unknown in the rows whose tags were not accepted."""
    is_accepted = flags.said(Cells.of([column]), notes)[:, 0] == flags.YES
    return Y if is_accepted.all() else without_labels(Y, ~is_accepted, np.nan)


def is_withdrawn(item: Any) -> bool:
    """Whether an annotation says that it does not count, by a flag or by its status."""
    return isinstance(item, dict) and any(
        _WITHDRAWN.fullmatch(value if key == "status" else key * (truth_of(value) == 1))
        for key, value in item.items()
        if isinstance(value, str) and (key == "status" or _WITHDRAWN.fullmatch(key))
    )
