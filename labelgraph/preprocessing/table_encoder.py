"""Turning a table of numbers, categories and texts into numbers.

What needs pandas is imported on first use, so that a model of plain matrices does without it.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.spelling import WORD

#: A word, or a sign such as "?" or an emoji.
TOKEN = WORD + r"|[^\w\s]"
#: Below this many rows, a word or a category that occurs once is kept too.
FEW_ROWS = 100
#: A column is as good as lost if a smaller share of its cells is in its vocabulary.
LEAST_KEPT = 0.25


def is_table(X: Matrix) -> bool:
    """Whether X may hold anything but numbers."""
    return hasattr(X, "iloc") or X.dtype.kind in "OUS"


class TableEncoder:
    """Numbers, flags and dates become numbers, categories indicators, and texts word counts.

    Columns are typed and read as those of a file are. Ids are left out, with a warning.

    Attributes
    ----------
    kinds_ : tuple of str
        "number", "flag", "date", "category", "text", "id" or "ignored" for each column.
    vocabularies_ : tuple of tuples of str
        The categories or words of each column that are counted.
    conventions_ : dict
        The decimal marks, units and orders of day and month, by the place of the column.
    verbatim_ : bool
        Whether strings are matched as they are, and not in any case or Unicode form.
    """

    def fit(self, X: Matrix) -> "TableEncoder":
        from labelgraph.preprocessing.frames import columns_of, find_kinds

        columns, self.verbatim_ = columns_of(X), False
        self.kinds_, self.conventions_ = find_kinds(columns, are_texts=X.ndim == 1)
        self.vocabularies_ = tuple(map(self._vocabulary, columns, self.kinds_))
        return self

    def __call__(self, X: Matrix) -> tuple[Array, Matrix]:
        """Return the numbers, flags and dates, NaN where missing, and sparse counts of the rest."""
        from labelgraph.preprocessing.conventions import Conventions
        from labelgraph.preprocessing.frames import columns_of, read_measurements

        n_rows, columns = X.shape[0], columns_of(X)
        counts = [sparse.csr_array((n_rows, 0))]
        for column, kind, terms in zip(columns, self.kinds_, self.vocabularies_, strict=True):
            if kind == "text" and terms:
                counts.append(_vectoriser(terms).transform(self._strings(column, kind)))
            elif terms:
                places = self._places(self._strings(column, kind), terms)
                rows = np.flatnonzero((places >= 0) & (places < len(terms)))
                indicators = np.ones(len(rows)), (rows, places[rows])
                counts.append(sparse.csr_array(indicators, (n_rows, len(terms))))
        conventions = Conventions(has_options=False).following(self.conventions_)
        numbers = read_measurements(dict(enumerate(columns)), self.kinds_, conventions)
        return (
            np.column_stack([np.empty((n_rows, 0)), *numbers.values()]),
            sparse.hstack(counts, format="csr", dtype=np.float64),
        )

    def texts(self, X: Matrix) -> list[Array]:
        """Return each text column as (n,) strings, "" where missing."""
        if not hasattr(X, "iloc") and self.kinds_ == ("text",) and _are_strings(X):
            return [X.ravel()]  # pandas would take longer than all else in predicting one text
        from labelgraph.preprocessing.cells import read_texts
        from labelgraph.preprocessing.frames import columns_of

        pairs = zip(columns_of(X), self.kinds_, strict=True)
        return [read_texts(column) for column, kind in pairs if kind == "text"]

    def least_counts(self, n_rows: int) -> Array:
        """Return, for each column of the counts, how many of so many rows it needs to be kept."""
        least = [_least_count(n_rows) if kind == "text" else 1 for kind in self.kinds_]
        return np.repeat(least, list(map(len, self.vocabularies_)))

    def _vocabulary(self, column: Any, kind: str) -> tuple[str, ...]:
        from labelgraph.preprocessing.kinds import usual_spellings

        if kind not in ("category", "text"):
            return ()
        strings, least = self._strings(column, kind), _least_count(len(column))
        n_filled = (strings != "").sum()
        if not n_filled:
            return ()
        if kind == "text":
            vectoriser = _vectoriser(None)
            found = vectoriser.fit_transform(strings)
            is_kept = found.getnnz(axis=0) >= least
            terms, n_kept = vectoriser.get_feature_names_out()[is_kept], (found @ is_kept > 0).sum()
        else:
            spellings = strings.value_counts().to_dict()
            is_stated = column.dtype == "category"
            values = tuple(sorted(spellings) if is_stated else usual_spellings(spellings))
            counts = np.bincount(self._places(strings, values), minlength=len(values))
            terms = np.array(values, object)[(counts >= least) & (counts < len(column))]
            n_kept = n_filled - counts[counts < least].sum()
        if n_kept < LEAST_KEPT * n_filled and n_filled >= FEW_ROWS / 2:
            warnings.warn(
                f"Column {column.name!r} is read as {'text' if kind == 'text' else 'categories'}, "
                "but its values hardly ever recur, so little is learned from it. If it holds "
                "numbers or dates, write them all in one way.",
                stacklevel=2,
            )
        return tuple(terms)

    def _strings(self, column: Any, kind: str) -> Any:
        """Return the cells as strings, "" where missing, which can also turn 3 into 3.0."""
        from labelgraph.preprocessing.cells import as_strings, read_texts

        if self.verbatim_:
            strings = column.astype(object).where(column.notna(), "").map(str)
            strings = strings.astype(object).str.strip()
        elif kind == "text":
            return read_texts(column)
        else:
            strings = as_strings(column)
        return strings.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)

    def _places(self, strings: Any, terms: tuple[str, ...]) -> Array:
        """Return each string's place among the terms; outside their range if it has none."""
        import pandas as pd

        from labelgraph.preprocessing.cells import read_categories

        if self.verbatim_:
            return pd.Index(terms).get_indexer(strings)
        return read_categories(strings, terms).codes


def _are_strings(X: Array) -> bool:
    return X.size == len(X) and set(map(type, X.flat)) == {str}


def _least_count(n_rows: int) -> int:
    return 1 if n_rows < FEW_ROWS else 2


def _vectoriser(vocabulary: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), vocabulary=vocabulary)
