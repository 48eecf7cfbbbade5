"""Y as one collection of label names per row: telling it from a matrix, and encoding it."""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph.labels.names import Names, as_names, locate, positions_of
from labelgraph.labels.values import NUMBER_TYPES, as_number, is_missing

_ROW_TYPES = (list, tuple, Set, np.ndarray)


def holds_names(rows: Sequence[Any], names: Names | None) -> bool:
    """Tell collections of label names from the rows of a matrix."""
    row_types = set(map(type, rows))
    if not all(issubclass(row_type, _ROW_TYPES) for row_type in row_types):
        index, row = next(item for item in enumerate(rows) if not isinstance(item[1], _ROW_TYPES))
        raise ValueError(
            f"Y must be 2-D, but row {index} is the bare value {row!r}. "
            "Give each row as a list of label names, or of 0/1 values."
        )
    widths = set(map(len, rows))
    if widths <= {0} or any(issubclass(row_type, Set) for row_type in row_types):
        return True
    examples = {type(entry): entry for entry in chain.from_iterable(rows)}.values()
    if any(isinstance(entry, _ROW_TYPES) and not isinstance(entry, tuple) for entry in examples):
        raise ValueError("Y must be 2-D, but its rows hold further lists.")
    are_numbers = all(isinstance(entry, NUMBER_TYPES) or is_missing(entry) for entry in examples)
    if not (are_numbers or _spells_a_matrix(rows, widths, names)):
        return True
    if len(widths) > 1 and _repeats_an_entry(rows):
        # Label numbers would not repeat inside a row, so this is a matrix that lacks an entry.
        index = next(index for index, row in enumerate(rows) if len(row) != len(rows[0]))
        raise ValueError(
            f"Row {index} of Y has {len(rows[index])} values, but row 0 has {len(rows[0])}."
        )
    return len(widths) > 1


def _spells_a_matrix(rows: Sequence[Any], widths: set[int], names: Names | None) -> bool:
    """Whether rows of strings are entries such as "0" and "1", which make no sense as names."""
    counts = Counter(chain.from_iterable(rows))
    values = {entry: as_number(entry) for entry in counts}
    known = [entry for entry, value in values.items() if value in (0, 1, -1)]
    n_entries, n_known = counts.total(), sum(counts[entry] for entry in known)
    n_others = n_entries - n_known - sum(counts[c] for c, value in values.items() if value != value)
    if n_others:  # a matrix with a few wrong entries, which will be named
        return len(widths) == 1 and n_known > n_others and _repeats_an_entry(rows)
    if not known or _repeats_an_entry(rows):
        return bool(known)
    if names is not None:
        return widths == {len(names)} and not counts.keys() <= set(names)
    # As names, ["0", "1"] and ["1", "0"] would give every row every label.
    return len(widths) == 1 and max(2, len(known)) <= len(rows[0])


def _repeats_an_entry(rows: Sequence[Any]) -> bool:
    return any(len(set(row)) < len(row) for row in rows)


def encode_names(rows: Sequence[Any], names: Names | None) -> tuple[sparse.csr_array, Names]:
    """Return the indicator matrix of collections of names."""
    mentions = list(chain.from_iterable(rows))
    row_of = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    seen = dict.fromkeys(mentions)
    for name in seen:
        if is_missing(name) or name != name:
            row = next(row for row, other in zip(row_of, mentions, strict=True) if other is name)
            raise ValueError(f"Row {row} of Y has {name!r} as a label name.")
    if names is None:
        try:
            names = as_names(sorted(seen))
        except TypeError as error:
            raise ValueError(f"The label names in Y must be of one type: {error}.") from None
    positions = positions_of(names)
    for name in seen:
        if name not in positions:
            locate(name, positions, f" in row {row_of[mentions.index(name)]} of Y")
    entries = row_of, np.fromiter(map(positions.__getitem__, mentions), np.int64, len(mentions))
    return sparse.csr_array((np.ones(len(mentions), bool), entries), (len(rows), len(names))), names
