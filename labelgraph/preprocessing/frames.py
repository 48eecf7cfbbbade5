"""Typing the columns of a DataFrame as a file's are typed.

A DataFrame's dtypes take the place of ``kinds=``. As it has no options to resolve a doubt, what
would stop a file's reader gives a warning here.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.names import listing
from labelgraph.preprocessing.cells import as_strings, is_missing, is_typed, read_flags
from labelgraph.preprocessing.conventions import Conventions
from labelgraph.preprocessing.kinds import (
    FEATURE_KINDS,
    FEW_VALUES,
    find_kind,
    is_named_as_id,
    string_kind,
)
from labelgraph.preprocessing.spelling import CellError, quoted

#: Up to this share of the cells among numbers or dates may be mistakes.
MOST_MISTAKES = 0.1
_EPOCH = np.datetime64(0, "us")


def columns_of(X: Matrix) -> list[Any]:
    """Return a table's columns as Series, whose index names the rows in messages."""
    frame = pd.DataFrame(X)
    frame.index = frame.index.to_flat_index().rename("row")
    return [_encodable(column) if column.dtype == object else column for _, column in frame.items()]


def find_kinds(columns: Sequence[Any], are_texts: bool) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return each column's kind, and the conventions of those that are numbers or dates."""
    kinds = list(map(kind_of, columns))
    if are_texts and kinds[0] not in ("number", "date"):
        kinds = ["text"]
    if set(kinds).isdisjoint(FEATURE_KINDS):  # then the row numbers must be meant
        kinds = [
            "number" if k == "id" and is_typed(c) else k
            for c, k in zip(columns, kinds, strict=True)
        ]
    conventions, written = Conventions(has_options=False), {}
    for place, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if kind not in ("number", "date") or column.dtype.kind in "biufmM":
            continue
        strings = as_strings(column)
        is_filled = ~is_missing(strings)
        mistakes = strings[is_filled & _unreadable(column, kind)]
        if len(mistakes) and (
            len(mistakes) > MOST_MISTAKES * is_filled.sum()
            or strings.nunique() <= min(FEW_VALUES, len(strings) / 5)
        ):
            kinds[place] = "text" if are_texts else string_kind(strings[is_filled])
            continue
        written[place] = column
        if len(mistakes):
            conventions.tolerate(str(place))
            warnings.warn(
                f"Column {column.name!r} is read as {kind}s, and its other cells as missing "
                f"values: {len(mistakes):,} of them, such as {quoted(mistakes.iloc[0])} in row "
                f"{mistakes.index[0]}.",
                stacklevel=2,
            )
    read_measurements(written, kinds, conventions)
    if ids := [column.name for column, kind in zip(columns, kinds, strict=True) if kind == "id"]:
        warnings.warn(
            f"Taken for ids, and not used as features: {listing(ids)}. Drop such a column, or to "
            "use it, give it the dtype 'Float64' or 'category'.",
            stacklevel=2,
        )
    return tuple(kinds), conventions.found()


def read_measurements(
    columns: Mapping[int, Any], kinds: Sequence[str], conventions: Conventions
) -> dict[int, Array]:
    """Return the numbers, flags and dates among some columns, by place. Dates are in seconds."""
    found: dict[str, Array] = {}
    for kind in ("number", "flag", "date"):
        chosen = {str(at): column for at, column in columns.items() if kinds[at] == kind}
        try:
            if kind == "number":
                found |= conventions.numbers(chosen)
            elif kind == "flag":
                found |= {key: read_flags(column) for key, column in chosen.items()}
            else:
                for key, dates in conventions.dates(chosen).items():
                    found[key] = (dates - _EPOCH) / np.timedelta64(1, "s")
        except CellError as error:
            raise ValueError(f"Column {error.name!r} held a {kind} in training; {error}") from None
    return {place: found[str(place)] for place in columns if str(place) in found}


def kind_of(column: Any) -> str:
    if column.dtype == object:
        for cell in column[column.map(lambda cell: isinstance(cell, dict))].iloc[:1]:
            cause = f"{column.name!r} has {cell}"
            raise TypeError(f"Each argument must be a string or a number; {cause}.")
    if column.dtype.kind == "f" and column.notna().any():
        # pandas turns whole numbers beside a missing value into plain floats, ids among them.
        is_stated = isinstance(column.dtype, pd.Float64Dtype)
        if is_stated or not is_named_as_id(str(column.name)):
            return "number"
    return find_kind(column)


def _unreadable(column: Any, kind: str) -> Array:
    trial = Conventions(".", has_options=False)
    trial.tolerate("0")
    with warnings.catch_warnings(action="ignore"):
        return np.isnan(read_measurements({0: column}, [kind], trial)[0])


def _encodable(column: Any) -> Any:
    """Spell out bytes and replace half characters, neither of which Arrow holds as a string."""
    cells = [
        str(cell).encode(errors="replace").decode() if isinstance(cell, str | bytes) else cell
        for cell in column.tolist()
    ]
    return pd.Series(np.fromiter(cells, object, len(cells)), column.index, object, column.name)
