"""Prediction a block of rows at a time."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from labelgraph import BinaryRelevance


def test_a_wrapped_estimator_cannot_scramble_repeated_sparse_entries(monkeypatch):
    random = np.random.default_rng(0)
    X = sparse.csr_array((random.random(80), random.integers(3, size=80), np.arange(0, 81, 4)))
    dense, Y = X.toarray(), random.integers(2, size=(20, 2))
    # SciPy's abs() first sums the repeated entries in place.
    wrapped = make_pipeline(FunctionTransformer(abs), LogisticRegression())
    model = BinaryRelevance(wrapped).fit(dense, Y)
    monkeypatch.setattr(BinaryRelevance, "_block_rows", 5)
    assert_allclose(model.predict_proba(X), model.predict_proba(dense))
    assert_array_equal(X.toarray(), dense)
