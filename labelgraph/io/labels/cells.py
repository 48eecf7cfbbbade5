"""The distinct cells of the columns that hold labels. A cell that recurs is parsed once."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from labelgraph._base.types import Array
from labelgraph.io.labels.literals import MAY_BE_VALUE, FaultyCell, plain, written_value
from labelgraph.preprocessing.cells import STRINGS, is_list
from labelgraph.preprocessing.spelling import refuse_any

#: The characters in a cell of labels. The largest public sets need a few tens of thousands.
MAX_CELL = 1_000_000


@dataclass(frozen=True)
class Cells:
    """``values[codes[row, k]]`` is the cell of ``columns[k]``: a string, a list or a dict."""

    columns: Sequence[Any]
    codes: Array
    values: list[Any]

    @classmethod
    def of(cls, columns: Sequence[Any]) -> Self:
        """Collect the distinct cells, as they are stored. A missing one is the empty string."""
        codes = np.empty((len(columns[0]), len(columns)), np.int32, order="F")
        if len(columns) == 1 and columns[0].dtype == STRINGS:
            codes[:, 0], texts = pd.factorize(columns[0].fillna("").str.strip())
            return cls(columns, codes, texts.to_numpy(object).tolist())
        places: dict[Any, int] = {}
        values: list[Any] = []
        for k, column in enumerate(columns):
            own, keys, distinct = _distinct(column)
            for key, value in zip(keys, distinct, strict=True):
                if places.setdefault(key, len(values)) == len(values):
                    values.append(value)
            codes[:, k] = np.fromiter(map(places.get, keys), np.int32, len(keys))[own]
        return cls(columns, codes, values)

    @cached_property
    def counts(self) -> Array:
        """How often each distinct cell occurs."""
        return np.bincount(self.codes.ravel("K"), minlength=len(self.values))

    @cached_property
    def is_text(self) -> Array:
        """Which distinct cells are strings, and not lists or objects."""
        if set(map(type, self.values)) == {str}:
            return np.ones(len(self.values), bool)
        return self.where(lambda cell: isinstance(cell, str))

    @cached_property
    def texts(self) -> Any:
        """The distinct cells in an Arrow array, with "" for a list or an object."""
        texts = self.values
        if not self.is_text.all():
            texts = [cell if isinstance(cell, str) else "" for cell in texts]
        return pyarrow.array(texts, pyarrow.large_string())

    @cached_property
    def lengths(self) -> Array:
        """The number of characters in each of ``texts``."""
        return np.asarray(compute.utf8_length(self.texts))

    def matching(self, pattern: str) -> Array:
        """Return which of ``texts`` hold a pattern. It spares most cells a test in Python."""
        return np.asarray(compute.match_substring_regex(self.texts, pattern))

    @property
    def title(self) -> str:
        """The columns, for a message."""
        first, last = self.columns[0].name, self.columns[-1].name
        return f"column {first!r}" if len(self.columns) == 1 else f"columns {first!r} to {last!r}"

    def parsed(self) -> Self:
        """Return the cells with any lists and objects that their text spells."""
        return self.map(
            _parsed, ~self.is_text | (self.lengths > MAX_CELL) | self.matching(MAY_BE_VALUE)
        )

    def map(self, function: Callable[[Any], Any], among: Array | None = None) -> Self:
        """Apply a function to the distinct cells. If it raises ``FaultyCell``, name the line."""
        if among is not None and not among.any():
            return self
        values = list(self.values)
        for at in range(len(values)) if among is None else np.flatnonzero(among).tolist():
            try:
                values[at] = function(values[at])
            except FaultyCell as error:
                self.refuse(np.arange(len(values)) == at, str(error))
        return replace(self, values=values)

    def where(self, test: Callable[[Any], Any], among: Array | None = None) -> Array:
        """Return which distinct cells pass a test. Those not ``among`` the chosen ones fail."""
        if among is None:
            return np.fromiter(map(bool, map(test, self.values)), bool, len(self.values))
        passed = among.copy()
        passed[among] = [bool(test(self.values[at])) for at in np.flatnonzero(among).tolist()]
        return passed

    def are_mostly(self, chosen: Array) -> bool:
        """Whether more than half of the filled cells are among the chosen distinct ones."""
        is_filled = (self.lengths > 0) | self.where(bool, ~self.is_text)
        return bool(2 * self.counts[chosen & is_filled].sum() > self.counts[is_filled].sum())

    def refuse(self, faulty: Array, cause: str) -> None:
        """Raise for the first cell that is one of the faulty distinct ones, if there is any."""
        if faulty.any() and (found := faulty[self.codes]).any():
            row = int(found.any(axis=1).argmax())
            cell = self.columns[int(found[row].argmax())].iloc[row : row + 1]
            refuse_any(cell.map(_shown) if cell.dtype == object else cell, np.ones(1, bool), cause)


class Spread(NamedTuple):
    """The cells that rows have for some of the labels, one after another in a single column.

    A further cell for each row ends the column, and stands for all the row's other labels.
    """

    cells: Cells
    rows: Array
    places: Array


def _distinct(column: Any) -> tuple[Array, Sequence[Any], Sequence[Any]]:
    """Return each row's place among the distinct cells, a key for each of those, and the cells."""
    if column.dtype != object:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        # As Python's floats, float32's 0.1 would have sixteen digits.
        stored = distinct.astype(str).astype(float) if column.dtype == np.float32 else distinct
        words = list(map(_word, stored.tolist()))
        return codes, words, words
    cells = column.tolist()
    codes, keys = pd.factorize(np.fromiter(_keys(cells), object, len(cells)))
    firsts = np.unique(codes, return_index=True)[1].tolist()
    return codes, keys, [k if isinstance(k, str) else cells[at] for k, at in zip(keys, firsts)]  # noqa: B905


def _keys(cells: list[Any]) -> Iterable[Any]:
    """Yield what tells cells apart: the text, a flat list's items, or else the cell's identity."""
    for cell in cells:
        if isinstance(cell, list | tuple | np.ndarray | dict):
            key: Any = tuple(cell.items() if isinstance(cell, dict) else cell)
            try:
                hash(key)
            except TypeError:
                key = id(cell)
            yield key
        else:
            yield _word(cell)


def _word(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    text = "" if pd.isna(cell) else str(plain(cell))
    return text.removesuffix(".0") if isinstance(cell, float) else text


def _parsed(cell: Any) -> Any:
    if isinstance(cell, str) and len(cell) > MAX_CELL:
        raise FaultyCell(f"has over {MAX_CELL:,} characters, which is too many for labels.")
    value = written_value(cell) if isinstance(cell, str) else plain(cell)
    is_single = isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)
    # A printed list that was put into a list again.
    return written_value(value[0]) if is_single and value[0].startswith(("['", '["')) else value


def _shown(cell: Any) -> Any:
    """Spell a stored list as the file does, and not as NumPy would."""
    if not (is_list(cell) or isinstance(cell, dict)):
        return cell
    return json.dumps(cell, ensure_ascii=False, default=_as_json)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
