import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from labelgraph import IBLR
from tests.learners.estimators import small_data

X, Y = small_data()
QUERIES = X[:20] + 0.3


def with_scikit_learn(Y, plus):
    """Return the fitted regressions, and their inputs for the training rows and the queries."""
    search = NearestNeighbors(n_neighbors=7).fit(X)
    train, test = (Y[search.kneighbors(rows)[1]].mean(axis=1) for rows in (None, QUERIES))
    if plus:
        train, test = np.hstack([X, train]), np.hstack([QUERIES, test])
    base = {"solver": "newton-cholesky", "tol": 1e-12}
    weights = np.full(len(X), 3.0)  # the same as C=3, which scikit-learn 1.10 deprecates
    return [LogisticRegression(**base).fit(train, y, weights) for y in Y.T], train, test


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("plus", [False, True])
@pytest.mark.parametrize("labels", [Y, np.eye(120, 5, dtype=int)], ids=["common", "rare"])
def test_matches_a_build_from_scikit_learn(labels, plus, store):
    links, train, test = with_scikit_learn(labels, plus)
    model = IBLR(k=7, plus=plus, C=3.0).fit(store(X), labels)
    expected = np.column_stack([link.decision_function(test) for link in links])
    assert_allclose(model.predict_proba(store(QUERIES)), expit(expected), atol=1e-7)
    held_out = np.column_stack([link.decision_function(train) for link in links])
    assert_allclose(model._reference_.potentials.unary, held_out, atol=1e-6)


@pytest.mark.parametrize("plus", [False, True])
def test_dependencies_are_named(plus):
    links, _, _ = with_scikit_learn(Y, plus)
    model = IBLR(k=7, plus=plus, C=3.0).fit(X, pd.DataFrame(Y, columns=list("dbac")))
    table = model.dependencies()
    assert list(table.index) == list(table.columns) == list("dbac")
    assert_allclose(table["a"], links[2].coef_[0, -4:], atol=1e-6)


def test_a_tree_has_no_dependencies_to_show():
    with pytest.raises(ValueError, match="built-in learner"):
        IBLR(DecisionTreeClassifier()).fit(X, Y).dependencies()


def test_thresholds_come_from_the_sampled_rows(monkeypatch):
    monkeypatch.setattr("labelgraph.learners._core.learner.REFERENCE_ROWS", 30)
    reference = IBLR().fit(X, Y)._reference_
    assert reference.potentials.n_rows == len(reference.weights) == 30
