"""One row as a list of features, each of which can be taken out of it.

A word is taken out by deleting it, and a column by giving it its typical value.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from labelgraph._base.types import Array, Matrix
from labelgraph.evaluation.unwrap import first_step, table_encoder_of
from labelgraph.explanation.scores import check_model
from labelgraph.explanation.words import Words
from labelgraph.preprocessing.kinds import FEATURE_KINDS
from labelgraph.preprocessing.typical_row import sample_of, typical_row


class Row:
    """The words of a row, and then its columns that differ from their typical values.

    Attributes
    ----------
    model
        What takes the rows of ``with_only``: the model, or the later steps of its pipeline.
    features : DataFrame
        The ``feature``, ``kind``, ``column`` and ``value`` of each.
    texts : dict
        The ``Words`` of each text, by the position of its column.
    reference : str
        What is left of the row without any feature.
    """

    def __init__(self, model: Any, x: Any, background: Any = None, names: Any = None) -> None:
        """``names`` are those of the columns of x, if it is a matrix that has none."""
        check_model(model)
        X = _one_row(model, x)
        while (typical := _typical(model, X, background)) is None and (rest := _rest(model)):
            # Nothing is known of this step's input, so the columns that it makes are explained.
            step, model = rest
            names, X = _names_after(step, X, names), step.transform(X)
        self.model, self._X = model, X.tocsr() if sparse.issparse(X) else X
        self.reference = "empty text" if X.ndim == 1 else "typical row"
        if typical is None and X.ndim == 2:
            self.reference, typical = "row of zeros", sparse.csr_array(X.shape)
        elif sparse.issparse(typical) and not typical.nnz:
            self.reference = "empty row"
        self.texts: dict[int, Words] = {}
        if _is_numeric(X):
            self._read_numbers(typical)
        else:
            self._read_cells(typical)
        self.features = self._described(_column_names(model, X) if names is None else names)

    def _read_numbers(self, typical: Any) -> None:
        X = self._X.to_numpy(float, na_value=np.nan) if hasattr(self._X, "iloc") else self._X
        both = sparse.vstack([sparse.csr_array(each, dtype=float) for each in (typical, X)], "csr")
        self._stored = np.unique(both.indices)
        self._typical, self._cells = both[:, self._stored].toarray()
        is_missing = np.isnan(self._typical) & np.isnan(self._cells)
        self._changed = np.flatnonzero((self._typical != self._cells) & ~is_missing)

    def _read_cells(self, typical: Any) -> None:
        self._cells = np.array(self._X, object).ravel()
        self._stored = np.arange(len(self._cells))
        self._typical = np.full(len(self._cells), np.nan, object)
        if typical is not None:
            self._typical[:] = typical.toarray()[0] if sparse.issparse(typical) else typical
        encoder = table_encoder_of(self.model)
        is_known = encoder is not None and len(encoder.kinds_) == len(self._cells)
        changed = []
        for place, (cell, usual) in enumerate(zip(self._cells, self._typical, strict=True)):
            kind = encoder.kinds_[place] if encoder and is_known else _kind(cell, self._X.ndim)
            if kind == "text" and isinstance(cell, str):
                self.texts[place] = Words.of(cell)
            elif kind in FEATURE_KINDS and not _are_equal(cell, usual):
                changed.append(place)
        self._changed = np.array(changed, int)

    def _described(self, names: Any) -> pd.DataFrame:
        def name(place: int) -> Any:
            return None if self._X.ndim == 1 else place if names is None else names[place]

        self.text_names = {place: name(place) for place in self.texts}
        lines = [
            (word, "word", name(place), None)
            for place, words in self.texts.items()
            for word in words.distinct
        ]
        changed = map(name, self._stored[self._changed].tolist())
        cells = self._cells[self._changed].tolist()
        lines += [(own, "column", own, cell) for own, cell in zip(changed, cells, strict=True)]
        return pd.DataFrame(lines, columns=["feature", "kind", "column", "value"], dtype=object)

    @property
    def whole(self) -> Matrix:
        """The row itself, as ``model`` takes it."""
        return self.with_only(np.ones((1, len(self.features)), bool))

    def commonest(self, n_characters: int) -> Array:
        """Return the places of the columns, and of the commonest words that fit in a length."""
        counts = [np.bincount(words.numbers) for words in self.texts.values()]
        order = np.argsort(-np.concatenate([[], *counts]), kind="stable")
        lengths = self.features["feature"].iloc[order].map(len).to_numpy()
        return np.delete(np.arange(len(self.features)), order[np.cumsum(lengths) > n_characters])

    @property
    def n_cells(self) -> int:
        """How many values a row of ``with_only`` holds."""
        return len(self._stored) if sparse.issparse(self._X) else int(np.prod(self._X.shape))

    def with_only(self, kept: Array, once: bool = False) -> Matrix:
        """Return m rows in the form of x, each with the features that (m, features) ``kept`` marks.

        With ``once``, a word is not repeated.
        """
        X, first = self._X, len(self.features) - len(self._changed)
        cells, changed = np.tile(self._cells, (len(kept), 1)), self._changed
        cells[:, changed] = np.where(kept[:, first:], self._cells[changed], self._typical[changed])
        ends = np.cumsum([len(words.distinct) for words in self.texts.values()], dtype=int)
        for (place, words), own in zip(self.texts.items(), np.split(kept, ends, 1), strict=False):
            cells[:, place] = [words.only(each, once) for each in own]
        if X.ndim == 1:
            return pd.Series(cells[:, 0], name=X.name) if hasattr(X, "iloc") else cells[:, 0]
        if cells.dtype != object:
            narrow = sparse.csr_array(cells)
            parts = narrow.data, self._stored[narrow.indices].astype(np.int32), narrow.indptr
            wide = sparse.csr_array(parts, (len(cells), X.shape[1]))
            cells = wide if sparse.issparse(X) else wide.toarray()
        return (
            pd.DataFrame(cells, columns=X.columns).infer_objects() if hasattr(X, "iloc") else cells
        )


def _one_row(model: Any, x: Any) -> Matrix:
    """Return any form of one row as an X of one row."""
    columns = getattr(model, "feature_names_in_", None)
    if isinstance(x, Mapping):
        x = pd.Series(x if columns is None else {name: x[name] for name in columns}, dtype=object)
    if isinstance(x, pd.Series) and (columns is not None or not _are_texts(model, x)):
        x = x.to_frame().T.infer_objects()
    elif sparse.issparse(x):
        x = x.reshape(1, -1) if x.ndim == 1 else x
    elif not hasattr(x, "iloc"):
        x = np.array(x, object, ndmin=1) if np.asarray(x).dtype.kind in "OU" else np.atleast_1d(x)
        if x.ndim == 1 and (columns is not None or not _are_texts(model, x)):
            x = x[None]
        if columns is not None and x.shape[1] == len(columns):
            x = pd.DataFrame(x, columns=columns).infer_objects()
    if x.shape[0] != 1:
        raise ValueError(f"explain takes one row of X; got {x.shape[0]}.")
    width = getattr(model, "n_features_in_", None)
    if x.ndim == 2 and width not in (None, x.shape[1]):
        raise ValueError(f"x has {x.shape[1]} columns, but the model was fitted on {width}.")
    return x


def _are_texts(model: Any, values: Any) -> bool:
    """Whether a vector is a list of texts, rather than the cells of one row."""
    return not hasattr(model, "n_features_in_") and any(isinstance(v, str) for v in values)


def _is_numeric(X: Matrix) -> bool:
    dtypes = X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype]
    return X.ndim == 2 and all(dtype.kind in "biuf" for dtype in dtypes)


def _typical(model: Any, X: Matrix, background: Any) -> Any:
    """Return each column's typical value, as (d,) or as a sparse (1, d); None if it is unknown."""
    if X.ndim == 1:
        return np.array([""], object)
    if background is not None:
        return _typical_of(background, X)
    step = first_step(model)
    if (own := getattr(step, "typical_row_", None)) is not None:
        return own
    if (means := getattr(step, "mean_", None)) is not None and not sparse.issparse(X):
        return sparse.csr_array(means[None])  # a scaler's or a projection's
    if sparse.issparse(X):
        return sparse.csr_array(X.shape)
    # Our own reading of tables puts the median for a missing value.
    reads_tables = hasattr(step, "views_") or getattr(step, "base_learners_", None)
    if reads_tables and getattr(step, "estimators", None) is None:
        return sparse.csr_array(np.full(X.shape, np.nan))
    return _typical_before(*rest, X) if (rest := _rest(model)) and _is_numeric(X) else None


def _typical_before(step: Any, later: Any, X: Matrix) -> Any:
    """Return the row that a transformer turns into the later steps' typical row, if it can tell."""
    if (after := _typical(later, step.transform(X), None)) is None or not sparse.issparse(after):
        return None
    try:
        before = np.asarray(step.inverse_transform(after.toarray()), float)
        again = step.transform(
            pd.DataFrame(before, None, X.columns) if hasattr(X, "iloc") else before
        )
        return sparse.csr_array(before) if np.allclose(again, after.toarray()) else None
    except (AttributeError, TypeError, ValueError):  # it has no inverse
        return None


def _typical_of(background: Any, X: Matrix) -> Any:
    """Return the medians of other rows, and the commonest value where there are no numbers."""
    if sparse.issparse(background):
        background = background.tocsr()
    elif not hasattr(background, "iloc"):
        background = np.asarray(background)
    if background.ndim != 2 or background.shape[1] != X.shape[1] or not background.shape[0]:
        raise ValueError(
            f"background must have rows of {X.shape[1]} columns, as x has; "
            f"got the shape {background.shape}."
        )
    if hasattr(background, "iloc") and hasattr(X, "iloc"):
        background = background[X.columns]
    if _is_numeric(X):
        return typical_row(background)
    sample = pd.DataFrame(sample_of(background)).infer_objects()
    medians: Any = typical_row(sample)
    typical = medians.toarray()[0].astype(object)
    for place in np.flatnonzero(pd.isna(typical)):
        typical[place] = next(iter(sample.iloc[:, place].value_counts().index), np.nan)
    return typical


def _rest(model: Any) -> tuple[Any, Any] | None:
    """Return a pipeline's first step and what follows it."""
    if hasattr(model, "best_estimator_"):
        return _rest(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return None
    return (model[:1], model[1:]) if len(model) > 1 else _rest(model[0])


def _names_after(step: Any, X: Matrix, names: Any) -> Any:
    try:
        return step.get_feature_names_out(names)
    except (AttributeError, ValueError):  # not every transformer names its columns
        return None


def _column_names(model: Any, X: Matrix) -> Any:
    return X.columns if hasattr(X, "columns") else getattr(model, "feature_names_in_", None)


def _kind(cell: Any, n_axes: int) -> str:
    """Guess what a cell is to a model that does not say."""
    return "text" if isinstance(cell, str) and (n_axes == 1 or " " in cell.strip()) else "category"


def _are_equal(cell: Any, usual: Any) -> bool:
    if pd.isna(cell) or pd.isna(usual):
        return bool(pd.isna(cell) and pd.isna(usual))
    return bool(cell == usual)
