"""The rows of an ARFF file. Arrow splits those of bare values, and a tokeniser all the others."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.io.formats.arff.header import Attribute
from labelgraph.io.formats.arff.syntax import has_open_quote, split_words, unquoted
from labelgraph.labels.names import listing
from labelgraph.preprocessing.spelling import quoted

_BARE_VALUE = r"[^\s\v,'\"{}%]+"
_BARE_ROW = {
    False: rf"^{_BARE_VALUE}(, *{_BARE_VALUE})*$",
    True: rf"^\{{ *(\d{{1,9}} {_BARE_VALUE} *(, *\d{{1,9}} {_BARE_VALUE} *)*)?\}}$",
}


class _Entries(NamedTuple):
    """The values that some rows state, one after another."""

    words: Any  # Arrow strings, null where missing
    places: Array  # each word's attribute
    counts: Array  # (n,): the words in each row


class RowReader:
    """Reads lines of data, given the header's attributes."""

    def __init__(self, attributes: Mapping[str, Attribute], is_sparse: bool) -> None:
        self.attributes, self.is_sparse = attributes, is_sparse
        lists = [each.values if each.kind == "nominal" else None for each in attributes.values()]
        #: Each attribute's place among the distinct lists of values, or -1.
        self._list_of, distinct = pd.factorize(pd.Series(lists, dtype=object))
        self._codes = [{word: code for code, word in enumerate(each)} for each in distinct]
        self._is_string = np.array([each.holds_strings for each in attributes.values()])

    def __call__(self, lines: Any) -> tuple[Any, Matrix]:
        """Return a DataFrame of the string attributes, and a matrix of numbers and nominal codes.

        ``lines`` is a Series of stripped lines, indexed by their numbers.
        """
        words, places, counts = self._bare(lines) or self._tokenised(lines)
        rows, width = np.repeat(np.arange(len(lines)), counts), len(self.attributes)
        cells = rows * width + places
        if not (in_order := (cells[1:] > cells[:-1]).all()):
            for entry in np.flatnonzero(pd.Index(cells).duplicated())[:1]:
                line = lines.index[rows[entry]]
                raise ValueError(f"line {line}: the row has the index {places[entry]} twice.")
        values = self._values(words, places, lines.index.to_numpy(), rows)

        names, strings = list(self.attributes), np.flatnonzero(self._is_string)
        table = np.full((len(lines), len(strings)), None, object)
        if len(strings):
            own = self._is_string[places]
            table[rows[own], strings.searchsorted(places[own])] = words.filter(own).to_pylist()
        frame = pd.DataFrame(table, lines.index, [names[place] for place in strings], dtype=object)
        if self.is_sparse:
            starts = np.r_[0, np.cumsum(counts)]
            return frame, sparse.csr_matrix((values, places, starts), (len(lines), width))
        if in_order and len(values) == len(lines) * width:
            return frame, values.reshape(-1, width)
        matrix = np.zeros(len(lines) * width)
        matrix[cells] = values
        return frame, matrix.reshape(-1, width)

    def _bare(self, lines: Any) -> _Entries | None:
        """Split all lines at once, or return None unless every row is sound and has no quotes."""
        rows, width = pyarrow.array(lines), len(self.attributes)
        if not compute.all(compute.match_substring_regex(rows, _BARE_ROW[self.is_sparse])).as_py():
            return None
        insides = compute.ascii_trim(rows, "{ }")
        entries = compute.split_pattern(insides, ",")
        counts = np.asarray(compute.list_value_length(entries))
        words = compute.ascii_trim(compute.list_flatten(entries), " ")
        if self.is_sparse:
            pairs = compute.split_pattern(words.filter(compute.not_equal(words, "")), " ")
            places = np.array(compute.list_element(pairs, 0).cast(pyarrow.int32()))
            words = compute.list_element(pairs, 1)
            counts = counts * np.asarray(compute.not_equal(insides, ""))
        else:
            places = np.tile(np.arange(width), len(rows))
        if places.max(initial=0) >= width or not (self.is_sparse or (counts == width).all()):
            return None
        if compute.any(is_missing := compute.equal(words, "?")).as_py():
            words = compute.if_else(is_missing, None, words)
        return _Entries(words, places, counts)

    def _tokenised(self, lines: Any) -> _Entries:
        places, rows = zip(*map(self._parsed, lines.index, lines.tolist()), strict=True)
        words = [
            None if word in ("?", "") else unquoted(word) for word in chain.from_iterable(rows)
        ]
        return _Entries(
            pyarrow.array(words, pyarrow.large_string()),
            np.fromiter(chain.from_iterable(places), np.int32, len(words)),
            np.array(list(map(len, rows))),
        )

    def _parsed(self, number: int, line: str) -> tuple[Any, list[str]]:
        """Return the attributes that one row states, and its words for them."""

        def refuse(cause: str) -> NoReturn:
            raise ValueError(f"line {number}: {cause}: {quoted(line)}.")

        words, width = split_words(line), len(self.attributes)
        if has_open_quote(words):
            refuse("a quote is not closed")
        if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
            refuse("the row ends with an instance weight, and those are not read")
        is_sparse = words[0] == "{" and words[-1] == "}"
        words = words[1:-1] if is_sparse else words
        if "{" in words or "}" in words:
            refuse("the row is not valid ARFF, since its braces do not enclose it")
        if not is_sparse:
            words += [""] * (len(words) == width - 1 and line.endswith(","))
            if len(words) != width:
                refuse(
                    f"the row does not have one value for each attribute, but {len(words)} for "
                    f"{width} (a value with a space, a comma or % needs quotes)"
                )
            return range(width), words
        if len(words) % 2 or not all(word.isdecimal() and len(word) < 10 for word in words[::2]):
            refuse("the row is not valid ARFF, since a sparse row is {index value, ...}")
        places = list(map(int, words[::2]))
        if max(places, default=0) >= width:
            refuse(f"the row does not have only the indices 0 to {width - 1}, one per attribute")
        return places, words[1::2]

    def _values(self, words: Any, places: Array, lines: Array, rows: Array) -> Array:
        """Return the number or nominal code of each word: NaN if missing, and 0 for a string."""

        def refuse(entry: Any, cause: str) -> NoReturn:
            name = list(self.attributes)[places[entry]]
            values = self.attributes[name].values
            raise ValueError(
                f"line {lines[rows[entry]]}: {cause}: {quoted(words[entry].as_py())} for {name!r}"
                + (f", which has {listing(values)}." if values else ".")
            )

        lists, is_string = self._list_of[places], self._is_string[places]
        is_known = np.asarray(words.is_valid()) & ~is_string
        is_number, is_nominal = is_known & (lists < 0), is_known & (lists >= 0)
        values = np.where(is_string, 0.0, np.nan)
        try:
            values[is_number] = words.filter(is_number).cast(pyarrow.float64())
        except pyarrow.ArrowInvalid:
            written = words.filter(is_number).to_pylist()
            for entry, word in zip(np.flatnonzero(is_number), written, strict=True):
                try:
                    values[entry] = float(word)
                except ValueError:
                    refuse(entry, "a numeric attribute has a value that is not a number")
        # Each distinct pair of a list and a word is looked up once.
        which, spellings = words.filter(is_nominal).to_pandas().factorize()
        pair_of, pairs = pd.factorize(lists[is_nominal] * len(spellings) + which)
        found = [
            self._codes[pair // len(spellings)].get(spellings[pair % len(spellings)])
            for pair in pairs
        ]
        if None in found:
            entry = np.flatnonzero(is_nominal)[np.argmax(pair_of == found.index(None))]
            refuse(entry, "a value is not among those that its attribute declares")
        values[is_nominal] = np.array(found)[pair_of]
        return values
