from itertools import product

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multioutput
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from labelgraph import (
    ClassifierChain,
    EnsembleClassifierChain,
    infer,
    make_graph_classification,
)

X, Y = make_graph_classification(100, 4, 5, signal=1.0, return_X_y=True)
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-12)


def test_the_vote_is_that_of_scikit_learns_chains_on_repeated_rows():
    model = EnsembleClassifierChain(n_chains=4).fit(X, Y)
    votes = 0
    for chain in model.chains_:
        rows = np.arange(100).repeat(model._draws(chain.seed_, 100))
        assert len(rows) == 100 and 50 < len(set(rows)) < 75
        theirs = multioutput.ClassifierChain(LOGISTIC, order=chain.order_).fit(X[rows], Y[rows])
        votes += theirs.predict(X)
    assert (votes == 2).any()  # a tie is off
    assert_array_equal(model.predict(X), votes > 2)
    assert len({tuple(chain.order_) for chain in model.chains_}) > 2
    wrapped = EnsembleClassifierChain(LOGISTIC, n_chains=4).fit(X, Y)
    assert_allclose(wrapped.predict_proba(X), model.predict_proba(X), atol=1e-7)


def test_the_posterior_is_the_mean_of_the_chains():
    model = EnsembleClassifierChain(n_chains=3).fit(X, Y)
    sets = np.array(list(product([0, 1], repeat=5)))
    posteriors = [chain.posterior(X) for chain in model.chains_]
    joint = np.exp([[p.log_prob(np.tile(y, (100, 1))) for y in sets] for p in posteriors]).mean(0)
    assert_allclose(model.predict_proba(X), joint.T @ sets)
    assert_array_equal(model.predict(X, engine="auto", decision="map"), sets[joint.argmax(axis=0)])


def test_one_chain_on_all_rows_is_a_classifier_chain():
    model = EnsembleClassifierChain(n_chains=1, bootstrap=False, order="natural").fit(X, Y)
    assert_array_equal(model.predict(X), ClassifierChain().fit(X, Y).predict(X))


@pytest.mark.parametrize("base", [None, LOGISTIC, DecisionTreeClassifier()], ids=str)
def test_a_label_that_is_constant_only_inside_a_bootstrap(base):
    labels = np.column_stack([Y[:, :2], np.arange(100) == 0])
    model = EnsembleClassifierChain(base).fit(X, labels)
    probabilities = np.array([chain.predict_proba(X[:1])[0, 2] for chain in model.chains_])
    assert 0 < np.isclose(probabilities, 1 / 202).sum() < 10
    assert_allclose(model.predict_proba(X[:1])[0, 2], probabilities.mean())
    assert model.predict(X, evidence={2: 1})[:, 2].all()


def test_thresholds_come_from_chains_that_did_not_see_the_row():
    noise = np.random.default_rng(0).integers(0, 2, (100, 2))
    model = EnsembleClassifierChain(DecisionTreeClassifier()).fit(X, noise)
    held_out = infer(model._reference_.potentials).marginals()
    assert ((held_out > 0.5) == noise).mean() < 0.65 < 0.9 < (model.predict(X) == noise).mean()


def test_a_directed_graph_is_shared_by_all_chains():
    model = EnsembleClassifierChain(n_chains=3, graph=nx.DiGraph([(4, 0), (0, 2)])).fit(X, Y)
    assert all(set(chain.graph_.edges) == {(4, 0), (0, 2)} for chain in model.chains_)


def test_no_chains_are_refused():
    with pytest.raises(ValueError, match="n_chains"):
        EnsembleClassifierChain(n_chains=0).fit(X, Y)
