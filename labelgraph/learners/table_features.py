"""A table of numbers, categories and texts as a matrix, for the estimators that need one."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.types import Array, Matrix
from labelgraph.learners._core.features import read_features
from labelgraph.preprocessing.feature_views import Views
from labelgraph.preprocessing.table_encoder import TableEncoder, has_text
from labelgraph.preprocessing.typical_row import typical_row

#: The variance that measurements share beside texts, whose TF-IDF rows have length 1.
VARIANCE_BESIDE_TEXT = 0.25


class TableFeatures(TransformerMixin, BaseEstimator):
    """Reads features as ``LabelGraphClassifier`` does, in front of any other estimator.

    Measurements are standardised and missing values filled, categories become indicators, and texts
    TF-IDF weights. The result is sparse if there are texts or sparse counts, unless ``set_output``
    asks for a DataFrame.

    Parameters
    ----------
    for_distances : bool, default=False
        Whether measurements beside a text are scaled down together, so that they do not swamp it.
        Neighbour methods need this; a penalised linear model does better without.
    tfidf : bool, default=True
        Whether words and sparse counts get TF-IDF weights, in rows of length 1. Otherwise a count
        c above 1 becomes 1 + log c, and indicators and weights below 1 stay as they are.

    Examples
    --------
    >>> import pandas as pd
    >>> TableFeatures().fit_transform(pd.DataFrame({"year": [1990, 2010]})).tolist()
    [[-1.0], [1.0]]
    """

    def __init__(self, for_distances: bool = False, tfidf: bool = True) -> None:
        self.for_distances = for_distances
        self.tfidf = tfidf

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn the scales, the categories and the vocabulary of (n, d) features."""
        refuse_lazy(X=X)
        X = read_features(self, X, True, True)
        self.views_, self.typical_row_ = Views().fit(X), typical_row(X)
        return self

    def table_encoder(self) -> TableEncoder | None:
        """Return how the columns are read, or None if ``fit`` was given a numeric matrix."""
        return self.views_.encoder_

    def transform(self, X: Matrix) -> Matrix:
        """Return a numeric matrix with a row for each of X's."""
        check_is_fitted(self)
        refuse_lazy(X=X)
        features = self._matrix(read_features(self, X, False, True))
        chosen = getattr(self, "_sklearn_output_config", {})  # by set_output
        container = chosen.get("transform", get_config()["transform_output"])
        if sparse.issparse(features) and container != "default":
            n_rows, n_columns = features.shape
            job = f"A DataFrame of {n_rows:,} rows and {n_columns:,} features"
            check_memory(job, 8 * n_rows * n_columns, "set_output(transform='default')")
            return features.toarray()
        return features

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return a name for each column that ``transform`` gives.

        A measurement keeps its name, and ``year_missing`` says where ``year`` has no value. Words
        and categories are kept only as hashes, so they are numbered: ``plot_0``, ``plot_1``.
        """
        check_is_fitted(self)
        views, table = self.views_, self.table_encoder()
        names = self._input_names(input_features)
        if table is not None:
            pairs = zip(names, table.kinds_, strict=True)
            measured = [name for name, kind in pairs if kind in ("number", "flag", "date")]
            widths = zip(names, table.widths, strict=True)
            names = measured + [f"{name}_{at}" for name, width in widths for at in range(width)]
        encoded = np.array(names, object)
        missing = encoded[views.measured_[views.incomplete_]] + "_missing"
        used = [*encoded[views.measured_], *missing, *encoded[views.counted_]]
        return np.array(_distinct(used or ["constant"]), object)

    def _input_names(self, given: Any) -> list[str]:
        n_columns = getattr(self, "n_features_in_", 1)  # texts alone are one column
        own = getattr(self, "feature_names_in_", None)
        if given is None:
            return [f"x{at}" for at in range(n_columns)] if own is None else list(own)
        if own is not None and list(given) != list(own):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != n_columns:
            raise ValueError(f"input_features should have length equal to {n_columns}.")
        return list(map(str, given))

    def _matrix(self, X: Matrix) -> Matrix:
        views = self.views_(X)
        measured = views.get("standard", np.zeros((X.shape[0], 0 if views else 1)))
        if "tfidf" not in views:
            return measured
        if not self.tfidf:
            return views["all"]
        if self.for_distances and has_text(self.table_encoder()):
            measured = measured * np.sqrt(VARIANCE_BESIDE_TEXT / max(1, measured.shape[1]))
        return sparse.hstack([sparse.csr_array(measured), views["tfidf"]], format="csr")


def _distinct(names: list[str]) -> list[str]:
    """Lengthen each name that an earlier one has taken."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
