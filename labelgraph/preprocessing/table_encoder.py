"""Turning a table of numbers, categories and texts into numbers."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix

#: A word, a sign such as "?" or an emoji, or one character of a script that has no spaces.
TOKEN = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[^\w\s]"
#: A column of strings is text from this many words a cell, unless it has few distinct values.
TEXT_WORDS, FEW_VALUES = 3, 20
#: Below this many rows, a word or a category that occurs once is kept too.
FEW_ROWS = 100
#: The key in a DataFrame's ``attrs`` that lists columns known to be text.
TEXT_COLUMNS = "labelgraph.text_columns"


def is_table(X: Matrix) -> bool:
    """Whether X may hold anything but numbers."""
    return hasattr(X, "iloc") or X.dtype.kind in "OUS"


class TableEncoder:
    """Numbers and dates stay numbers, categories become indicators, and texts word counts.

    Attributes
    ----------
    kinds_ : tuple of str
        "number", "date", "category" or "text" for each column.
    """

    def fit(self, X: Matrix) -> "TableEncoder":
        from sklearn.feature_extraction.text import CountVectorizer

        columns = _columns(X)
        texts = getattr(X, "attrs", {}).get(TEXT_COLUMNS, ())
        if X.ndim == 1 and _kind(columns[0]) == "category":  # a bare list of strings is texts
            texts = (columns[0].name,)
        self.kinds_ = tuple("text" if column.name in texts else _kind(column) for column in columns)
        least = 1 if X.shape[0] < FEW_ROWS else 2
        vocabularies = []
        for column, kind in zip(columns, self.kinds_, strict=True):
            terms: Any = ()
            if kind == "category":
                counts = _strings(column).value_counts()
                terms = sorted(counts.index[(counts >= least) & (counts < len(column))])
            elif kind == "text":
                vectoriser: CountVectorizer = _vectoriser(None)
                found = vectoriser.fit_transform(_strings(column))
                terms = vectoriser.get_feature_names_out()[found.getnnz(axis=0) >= least]
            vocabularies.append(tuple(terms))
        self.vocabularies_ = tuple(vocabularies)
        return self

    def __call__(self, X: Matrix) -> tuple[Array, Matrix]:
        """Return the numbers and dates, with NaN for gaps, and the sparse counts of the rest."""
        import pandas as pd

        n_rows = X.shape[0]
        numbers, counts = [np.empty((n_rows, 0))], [sparse.csr_array((n_rows, 0))]
        for column, kind, terms in zip(_columns(X), self.kinds_, self.vocabularies_, strict=True):
            if kind in ("number", "date"):
                numbers.append(_numbers(column, kind)[:, None])
            elif kind == "text" and terms:
                counts.append(_vectoriser(terms).transform(_strings(column)))
            elif terms:
                places = pd.Index(terms).get_indexer(_strings(column))
                rows = np.flatnonzero(places >= 0)
                counts.append(
                    sparse.csr_array(
                        (np.ones(len(rows)), (rows, places[rows])), (n_rows, len(terms))
                    )
                )
        return np.hstack(numbers), sparse.hstack(counts, format="csr", dtype=np.float64)


def _columns(X: Matrix) -> list[Any]:
    import pandas as pd

    return [column for _, column in pd.DataFrame(X).items()]


def _vectoriser(vocabulary: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), vocabulary=vocabulary)


def _strings(column: Any) -> Any:
    """Return the cells as strings, "" for a gap. A gap can turn 3 into 3.0, so that is undone."""
    cells = column.astype(object).where(column.notna(), "").map(str)
    return cells.astype(object).str.strip().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _kind(column: Any) -> str:
    import pandas as pd

    if pd.api.types.infer_dtype(column) in ("date", "datetime", "datetime64", "period"):
        return "date"
    if pd.api.types.is_timedelta64_dtype(column):
        return "number"
    if isinstance(column.dtype, pd.CategoricalDtype) or column.isna().all():
        return "category"
    if pd.api.types.is_numeric_dtype(column):
        return "number"
    for cell in column[column.map(lambda cell: isinstance(cell, dict))][:1]:
        raise TypeError(f"Each argument must be a string or a number; {column.name!r} has {cell}.")
    strings = _strings(column)
    strings = strings[strings != ""]
    if pd.to_numeric(strings, errors="coerce").notna().all():
        return "number"
    return string_kind(strings)


def string_kind(strings: Any) -> str:
    """Return "text" or "category" for a Series of non-empty strings."""
    strings = strings.astype(object)
    words = (
        strings[:: max(1, len(strings) // 1000)].str.count(re.sub(r"\|[^|]*$", "", TOKEN)).mean()
    )
    repeats = strings.nunique() <= min(FEW_VALUES, len(strings) / 5)
    return "text" if (words >= TEXT_WORDS and not repeats) or _shares_words(strings) else "category"


def _shares_words(strings: Any) -> bool:
    """Whether short cells, such as titles or keywords, mostly differ but have words in common."""
    return bool(
        strings.nunique() > len(strings) / 2 and strings.str.contains(r"[\s,;|]").mean() > 0.5
    )


def _numbers(column: Any, kind: str) -> Array:
    import pandas as pd

    try:
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        elif pd.api.types.is_timedelta64_dtype(column):
            column = column.dt.total_seconds()
        if kind == "date":
            since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            return since.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        if not pd.api.types.is_numeric_dtype(column):
            column = pd.to_numeric(column.where(_strings(column) != ""))
        values = column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} held a {kind} in training: {error}") from error
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise ValueError(f"X contains infinity in row {row}, column {column.name!r}.")
    return values
