"""The rows of an ARFF file. Arrow splits those of bare values, and liac-arff all the others."""

import re
from collections import deque
from collections.abc import Mapping
from itertools import chain
from typing import Any

import arff
import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.spelling import quoted

_CAUSES = {
    "BadDataFormat": "the row does not have one value for each attribute",
    "BadNumericalValue": "a numeric attribute has a value that is not a number",
    "BadNominalValue": "a value is not among those that its attribute declares",
}
_BARE_VALUE = r"[^\s,'\"{}]+"
_BARE_ROW = {
    False: rf"^{_BARE_VALUE}(, *{_BARE_VALUE})*$",
    True: rf"^\{{ *(\d{{1,9}} {_BARE_VALUE} *(, *\d{{1,9}} {_BARE_VALUE} *)*)?\}}$",
}


class RowReader:
    """Reads lines of data, given each attribute's type as the header spells it."""

    def __init__(self, declarations: Mapping[str, str], is_sparse: bool) -> None:
        self.is_sparse = is_sparse
        # liac-arff gets plain names and types: it misreads some, and truncates "integer" values.
        header = [f"@attribute a{i} {kind}" for i, kind in enumerate(declarations.values())]
        self._waiting: deque[str] = deque(["@relation data", *header, "@data"])
        try:
            parsed = arff.load(
                iter(self._waiting.popleft, None),
                encode_nominal=True,
                return_type=arff.LOD_GEN if is_sparse else arff.DENSE_GEN,
            )
        except arff.ArffException:
            name = list(declarations)[-len(self._waiting)]
            raise ValueError(f"the type of {name!r} is not valid ARFF.") from None
        self._parsed_rows = parsed["data"]
        #: "NUMERIC", "STRING" or a list of values, by name.
        self.types = dict(
            zip(declarations, (kind for _, kind in parsed["attributes"]), strict=True)
        )
        lists = [tuple(kind) if isinstance(kind, list) else None for kind in self.types.values()]
        #: Each attribute's place among the distinct lists of values, or -1.
        self._list_of, distinct = pd.factorize(pd.Series(lists, dtype=object))
        self._codes = [{word: code for code, word in enumerate(each)} for each in distinct]

    def __call__(self, lines: Any) -> tuple[Any, Matrix]:
        """Return a DataFrame of the string attributes, and a matrix of numbers and nominal codes.

        ``lines`` is a Series of stripped lines, indexed by their numbers.
        """
        if "STRING" not in self.types.values() and (codes := self._bare(lines)) is not None:
            return pd.DataFrame(index=lines.index), codes
        rows = list(map(self._parsed, lines.index, lines.tolist()))
        strings = {}
        for place, (name, kind) in enumerate(self.types.items()):
            if kind == "STRING":
                strings[name] = [row.get(place) if self.is_sparse else row[place] for row in rows]
                for row in rows:
                    row[place] = 0
        frame = pd.DataFrame(strings, lines.index, dtype=object)
        if not self.is_sparse:
            return frame, np.array(rows, dtype=np.float64)
        values = np.array(list(chain.from_iterable(map(dict.values, rows))), dtype=np.float64)
        places = np.fromiter(chain.from_iterable(rows), np.int32, len(values))
        return frame, self._sparse(values, places, list(map(len, rows)))

    def _parsed(self, number: int, line: str) -> Any:
        self._waiting.append(line)
        try:
            return next(self._parsed_rows)
        except arff.ArffException as error:
            cause = _CAUSES.get(type(error).__name__, "the row is not valid ARFF")
            if re.search(r",\s*\{[^\s{}]+\}$", line):
                cause = "the row ends with an instance weight, and those are not read"
            raise ValueError(f"line {number}: {cause}: {quoted(line)}.") from None
        except ValueError as error:
            raise ValueError(f"line {number}: {error}.") from error

    def _bare(self, lines: Any) -> Matrix:
        """Return the matrix, or None unless every row is sound and has no quotes."""
        rows, width = pyarrow.array(lines), len(self.types)
        if not compute.all(compute.match_substring_regex(rows, _BARE_ROW[self.is_sparse])).as_py():
            return None
        insides = compute.ascii_trim(rows, "{ }")
        entries = compute.split_pattern(insides, ",")
        counts = np.asarray(compute.list_value_length(entries))
        words = compute.ascii_trim(compute.list_flatten(entries), " ")
        if not self.is_sparse:
            is_full = (counts == width).all()
            values = self._values(words, np.tile(np.arange(width), len(rows))) if is_full else None
            return None if values is None else values.reshape(-1, width)
        pairs = compute.split_pattern(words.filter(compute.not_equal(words, "")), " ")
        places = np.array(compute.list_element(pairs, 0).cast(pyarrow.int32()))
        if places.max(initial=0) >= width:
            return None
        if (values := self._values(compute.list_element(pairs, 1), places)) is None:
            return None
        matrix = self._sparse(values, places, counts * np.asarray(compute.not_equal(insides, "")))
        return matrix if matrix.has_canonical_format else None

    def _values(self, words: Any, places: Array) -> Array | None:
        """Return the number or nominal code of each word, or None if one is neither."""
        lists = self._list_of[places]
        is_known = np.asarray(compute.not_equal(words, "?"))
        is_number, is_nominal = is_known & (lists < 0), is_known & (lists >= 0)
        values = np.full(len(places), np.nan)
        try:
            values[is_number] = words.filter(is_number).cast(pyarrow.float64())
        except pyarrow.ArrowInvalid:
            return None
        # Each distinct pair of a list and a word is looked up once.
        which, spellings = words.filter(is_nominal).to_pandas().factorize()
        pair_of, pairs = pd.factorize(lists[is_nominal] * len(spellings) + which)
        found = [
            self._codes[pair // len(spellings)].get(spellings[pair % len(spellings)])
            for pair in pairs
        ]
        if None in found:
            return None
        values[is_nominal] = np.array(found)[pair_of]
        return values

    def _sparse(self, values: Array, places: Array, counts: Any) -> Matrix:
        starts = np.r_[0, np.cumsum(counts)]
        return sparse.csr_matrix((values, places, starts), (len(counts), len(self.types)))
