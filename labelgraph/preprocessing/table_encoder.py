"""Turning a table of numbers, categories and texts into numbers.

What needs pandas is imported on first use, so that a model of plain matrices does without it.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.ngrams import Vocabulary
from labelgraph.preprocessing.spelling import WORD, digest, folded

#: Below this many rows, a word or a category that occurs once is kept too.
FEW_ROWS = 100
#: A column is as good as lost if a smaller share of its cells is in its vocabulary.
LEAST_KEPT = 0.25


def is_table(X: Matrix) -> bool:
    """Whether X may hold anything but numbers."""
    return hasattr(X, "iloc") or X.dtype.kind in "OUS"


def holds_text(X: Matrix) -> bool:
    """Whether X, before anything is fitted to it, is texts or a table with a column of them."""
    if not is_table(X):
        return False
    from labelgraph.preprocessing.frames import columns_of, kind_of

    return X.ndim == 1 or "text" in map(kind_of, columns_of(X))


def has_text(table: "TableEncoder | None") -> bool:
    """Whether the features are a table with a column of texts, or texts alone."""
    return table is not None and "text" in table.kinds_


class Categories(NamedTuple):
    """The values of a column that are counted, by their digests: some may be short texts."""

    exact: Array  #: (c,), of each value as it is spelled ...
    loose: Array  #: ... and without its case, spacing and Unicode form

    @classmethod
    def of(cls, values: Sequence[str]) -> "Categories":
        spellings = values, map(folded, values)
        return cls(*(np.array(list(map(digest, each)), np.int64) for each in spellings))

    def places(self, strings: Any) -> Array:
        """Return the place of each string of a Series, or -1."""
        codes, distinct = strings.factorize()
        exact, loose = (dict(zip(each.tolist(), count())) for each in self)
        asked = zip(*(each.tolist() for each in Categories.of(distinct.tolist())), strict=True)
        return np.array([exact.get(own, loose.get(like, -1)) for own, like in asked], int)[codes]


class TableEncoder:
    """Numbers, flags and dates become numbers, categories indicators, and texts word counts.

    Columns are typed and read as those of a file are. Ids are left out, with a warning.

    Attributes
    ----------
    kinds_ : tuple of str
        "number", "flag", "date", "category", "text", "id" or "ignored" for each column.
    vocabularies_ : tuple
        What is counted of each column: ``Categories``, a ``Vocabulary`` of words and pairs, or ().
    conventions_ : dict
        The decimal marks, units and orders of day and month, by the place of the column.
    verbatim_ : bool
        Whether the vocabularies are tuples of strings, matched as they are, as in format 1.
    """

    vocabularies_: tuple[Any, ...]

    def fit(self, X: Matrix) -> "TableEncoder":
        from labelgraph.preprocessing.frames import columns_of, find_kinds

        columns, self.verbatim_ = columns_of(X), False
        self.kinds_, self.conventions_ = find_kinds(columns, are_texts=X.ndim == 1)
        self.vocabularies_ = tuple(map(_vocabulary, columns, self.kinds_))
        return self

    def __call__(self, X: Matrix) -> tuple[Array, Matrix]:
        """Return the numbers, flags and dates, NaN where missing, and sparse counts of the rest."""
        if self._are_plain_texts(X) and not self.verbatim_:
            return np.empty((len(X), 0)), self.vocabularies_[0](X.ravel())
        if self._are_plain_numbers(X) and not np.isinf(values := X.to_numpy(float)).any():
            return np.array(values, order="C"), sparse.csr_array((len(X), 0))
        from labelgraph.preprocessing.conventions import Conventions
        from labelgraph.preprocessing.frames import read_measurements

        n_rows, columns = X.shape[0], self._columns(X)
        counts = [sparse.csr_array((n_rows, 0))]
        for column, kind, terms in zip(columns, self.kinds_, self.vocabularies_, strict=True):
            if _width(terms):
                counts.append(
                    (_verbatim_counts if self.verbatim_ else _counts)(column, kind, terms)
                )
        conventions = Conventions(has_options=False).following(self.conventions_)
        numbers = read_measurements(dict(enumerate(columns)), self.kinds_, conventions)
        return (
            np.column_stack([np.empty((n_rows, 0)), *numbers.values()]),
            sparse.hstack(counts, format="csr", dtype=np.float64),
        )

    @property
    def widths(self) -> list[int]:
        """How many columns of the counts each column of the table has."""
        return list(map(_width, self.vocabularies_))

    @property
    def text_vocabularies(self) -> list[Vocabulary]:
        """The words and pairs of each text column."""
        return [terms for terms in self.vocabularies_ if isinstance(terms, Vocabulary)]

    def texts(self, X: Matrix) -> list[Array]:
        """Return each text column as (n,) strings, "" where missing."""
        if self._are_plain_texts(X):
            return [X.ravel()]
        from labelgraph.preprocessing.cells import read_texts

        pairs = zip(self._columns(X), self.kinds_, strict=True)
        return [read_texts(column) for column, kind in pairs if kind == "text"]

    def without_texts(self) -> "TableEncoder | None":
        """Return an encoder of the other features, if there are any."""
        if set(self.kinds_) <= {"text", "id", "ignored"}:
            return None
        rest, pairs = copy(self), zip(self.kinds_, self.vocabularies_, strict=True)
        rest.kinds_ = tuple("ignored" if kind == "text" else kind for kind in self.kinds_)
        rest.vocabularies_ = tuple(() if kind == "text" else terms for kind, terms in pairs)
        return rest

    def with_commonest_words(self, X: Matrix, most: int) -> "TableEncoder":
        """Return an encoder that counts at most so many words and pairs of each text column."""
        fewer, texts = copy(self), iter(self.texts(X))
        fewer.vocabularies_ = tuple(
            terms.commonest(next(texts), most) if isinstance(terms, Vocabulary) else terms
            for terms in self.vocabularies_
        )
        return fewer

    def least_counts(self, n_rows: int) -> Array:
        """Return, for each column of the counts, how many of so many rows it needs to be kept."""
        least = [_least_count(n_rows) if kind == "text" else 1 for kind in self.kinds_]
        return np.repeat(least, self.widths)

    def _columns(self, X: Matrix) -> list[Any]:
        from labelgraph.preprocessing.frames import columns_of

        columns = columns_of(X)
        if len(columns) != len(self.kinds_):
            raise ValueError(
                f"X has {len(columns)} columns, but the model was fitted on {len(self.kinds_)}."
            )
        return columns

    def _are_plain_numbers(self, X: Matrix) -> bool:
        """Whether a DataFrame can be read in one piece, which is far quicker if it is wide."""
        if not (hasattr(X, "columns") and self.kinds_ == ("number",) * X.shape[1]):
            return False
        return all(dtype in (np.float64, np.int64) for dtype in set(X.dtypes))

    def _are_plain_texts(self, X: Matrix) -> bool:
        """Whether X can do without pandas, which would take most of the time for one text."""
        if hasattr(X, "iloc") or self.kinds_ != ("text",) or X.size != len(X):
            return False
        return set(map(type, X.flat)) == {str}


def _vocabulary(column: Any, kind: str) -> Any:
    from labelgraph.preprocessing.cells import read_texts
    from labelgraph.preprocessing.kinds import usual_spellings

    terms: Any
    least = _least_count(len(column))
    if kind == "text":
        texts = read_texts(column)
        terms, n_filled = Vocabulary.fit(texts, least), int((texts != "").sum())
        n_kept = np.count_nonzero(np.diff(terms(texts).indptr))
    elif kind == "category":
        strings = _category_strings(column)
        spellings = strings[strings != ""].value_counts().to_dict()
        is_stated, n_filled = column.dtype == "category", sum(spellings.values())
        values = Categories.of(sorted(spellings) if is_stated else usual_spellings(spellings))
        counts = np.bincount(values.places(strings) + 1, minlength=_width(values) + 1)[1:]
        terms = Categories(*(each[(counts >= least) & (counts < len(column))] for each in values))
        n_kept = n_filled - counts[counts < least].sum()
    else:
        return ()
    if n_kept < LEAST_KEPT * n_filled and n_filled >= FEW_ROWS / 2:
        warnings.warn(
            f"Column {column.name!r} is read as {'text' if kind == 'text' else 'categories'}, "
            "but its values hardly ever recur, so little is learned from it. If it holds "
            "numbers or dates, write them all in one way.",
            stacklevel=3,
        )
    return terms


def _width(terms: Any) -> int:
    return len(terms.exact if isinstance(terms, Categories) else terms)


def _counts(column: Any, kind: str, terms: Any) -> Matrix:
    from labelgraph.preprocessing.cells import read_texts

    if kind == "text":
        return terms(read_texts(column))
    return _indicators(terms.places(_category_strings(column)), _width(terms))


def _verbatim_counts(column: Any, kind: str, terms: tuple[str, ...]) -> Matrix:
    """Count as the models of format 1 did."""
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    strings = column.astype(object).where(column.notna(), "").map(str)
    strings = _whole_numbers(strings.astype(object).str.strip())
    if kind != "text":
        return _indicators(pd.Index(terms).get_indexer(strings), len(terms))
    token = WORD + r"|[^\w\s]"
    words = CountVectorizer(token_pattern=token, ngram_range=(1, 2), vocabulary=terms)
    return words.transform(strings)


def _category_strings(column: Any) -> Any:
    from labelgraph.preprocessing.cells import as_strings

    return _whole_numbers(as_strings(column))


def _whole_numbers(strings: Any) -> Any:
    """A missing value beside them can turn 3 into 3.0."""
    return strings.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _indicators(places: Array, width: int) -> Matrix:
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, places[rows])), (len(places), width))


def _least_count(n_rows: int) -> int:
    return 1 if n_rows < FEW_ROWS else 2
