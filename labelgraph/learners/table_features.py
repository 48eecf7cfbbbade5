"""A table of numbers, categories and texts as a matrix, for the estimators that need one."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from labelgraph._base.parallel.dask_backend import refuse_lazy
from labelgraph._base.types import Matrix
from labelgraph.learners._core.features import read_features
from labelgraph.preprocessing.feature_views import Views
from labelgraph.preprocessing.table_encoder import TableEncoder, has_text
from labelgraph.preprocessing.typical_row import typical_row

#: The variance that measurements share beside texts, whose TF-IDF rows have length 1.
VARIANCE_BESIDE_TEXT = 0.25


class TableFeatures(TransformerMixin, BaseEstimator):
    """Reads features as ``LabelGraphClassifier`` does, in front of any other estimator.

    Measurements are standardised and missing values filled, categories become indicators, and texts
    TF-IDF weights. The result is sparse if there are texts or sparse counts.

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
        X = read_features(self, X, False, True)
        views = self.views_(X)
        measured = views.get("standard", np.zeros((X.shape[0], 0 if views else 1)))
        if "tfidf" not in views:
            return measured
        if not self.tfidf:
            return views["all"]
        if self.for_distances and has_text(self.table_encoder()):
            measured = measured * np.sqrt(VARIANCE_BESIDE_TEXT / max(1, measured.shape[1]))
        return sparse.hstack([sparse.csr_array(measured), views["tfidf"]], format="csr")
