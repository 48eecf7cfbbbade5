from math import comb

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

from labelgraph import AtLeast, BinaryRelevance, LabelGraph, LabelPowerset, RAkEL
from labelgraph.labels.sets import all_sets
from labelgraph.learners.powersets._subsets import random_partition, random_subsets
from tests.learners.estimators import LINE, SWAP, small_data

X, Y = small_data(150, 6)


@pytest.mark.parametrize("C", [1.0, "cv"])
def test_disjoint_singletons_are_binary_relevance(C):
    model, expected = RAkEL(k=1, disjoint=True, C=C).fit(X, Y), BinaryRelevance(C=C).fit(X, Y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("n_labels", [6, 15], ids=["table", "list"])
def test_one_subset_of_all_labels_is_the_powerset(n_labels):
    X, Y = small_data(60, n_labels)
    model, expected = RAkEL(k=n_labels, disjoint=True).fit(X, Y), LabelPowerset().fit(X, Y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    assert_array_equal(model.predict(X), expected.predict(X))


def test_the_vote_is_a_strict_majority_of_powersets():
    model = RAkEL(n_subsets=8).fit(X, Y)
    margins = np.zeros(Y.shape)
    for subset in map(list, model.graph_.cliques):
        sets, classes = np.unique(Y[:, subset], axis=0, return_inverse=True)
        peer = LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(X, classes)
        margins[:, subset] += sets[peer.predict(X)] - 0.5
    assert (margins == 0).any()
    assert_array_equal(model.predict(X), margins > 0)


def test_a_classifiers_own_threshold_is_honoured():
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.01)
    assert RAkEL(eager, k=1).fit(LINE, SWAP).predict(LINE).all()


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 40), st.integers(0, 99))
def test_random_subsets_are_distinct_and_cover_the_labels(n_labels, k, extra, seed):
    k = min(k, n_labels)
    wanted = -(-n_labels // k) + extra
    subsets = random_subsets(n_labels, k, wanted, seed)
    assert len(set(map(frozenset, subsets))) == len(subsets) == min(wanted, comb(n_labels, k))
    assert {len(set(subset)) for subset in subsets} == {k}
    assert set().union(*subsets) == set(range(n_labels))
    parts = random_partition(n_labels, k, seed)
    assert sorted(sum(parts, ())) == list(range(n_labels)) and len(parts) == -(-n_labels // k)


def test_the_number_of_subsets():
    assert len(RAkEL().fit(X, Y).graph_.cliques) == 12
    assert RAkEL(k=3, n_subsets=6).fit(X, Y[:, :3]).graph_.cliques == ((0, 1, 2),)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"k": 0}, "k == 0"),
        ({"n_subsets": 1}, "cannot cover 6 labels; that takes 2"),
        ({"n_subsets": 4, "disjoint": True}, "leave it out"),
        ({"graph": "ring"}, "graph must be"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        RAkEL(**parameters).fit(X, Y)


def test_too_many_subsets_are_refused():
    with pytest.raises(ValueError, match="past the limit of 10,000"):
        RAkEL(k=30, n_subsets=10**12).fit(np.eye(60), np.eye(60))


def test_subsets_from_a_graph():
    given = LabelGraph.from_cliques(6, [[3, 0, 1, 2], [2, 4]])
    assert RAkEL(graph=given).fit(X, Y).graph_.cliques == ((3, 0, 1, 2), (2, 4), (5,))
    assert RAkEL(graph="tree").fit(X, Y).graph_ == LabelGraph.chow_liu(Y)
    assert RAkEL(graph=nx.path_graph(6)).fit(X, Y).graph_ == LabelGraph.chain(6)


@pytest.mark.parametrize("parameters", [{"graph": "sparse"}, {"graph": "full", "disjoint": True}])
def test_learned_subsets_find_the_labels_that_belong_together(parameters):
    rows = np.arange(144)
    first, second = np.eye(3, dtype=int)[rows % 3], np.eye(3, dtype=int)[rows // 3 % 3]
    labels = np.stack([first, second], axis=2).reshape(144, 6)
    assert RAkEL(**parameters).fit(X[:144], labels).graph_.cliques == ((0, 2, 4), (1, 3, 5))


def test_independent_labels_keep_their_probabilities_in_any_number_of_subsets():
    labels = all_sets(4).repeat(3 ** all_sets(4)[:, 0] * 2 ** all_sets(4)[:, 2], axis=0)
    uneven = LabelGraph.from_cliques(4, [[0, 1, 2], [0, 1, 3], [0, 2], [0, 3]])
    model = RAkEL(graph=uneven).fit(np.zeros((len(labels), 1)), labels)
    assert_allclose(model.predict_proba([[0]]), [[3 / 4, 1 / 2, 2 / 3, 1 / 2]])


def test_subsets_in_a_tree_keep_their_own_distributions():
    tree = LabelGraph.from_cliques(6, [[0, 1, 2], [2, 3], [2, 4, 5]])
    pairs = RAkEL(graph=tree).fit(0 * X, Y).posterior(0 * X[:1]).pair_marginals()[0]
    assert_allclose(pairs[*tree.edge_index.T], (Y.T @ (Y / 150))[*tree.edge_index.T], atol=1e-7)


@pytest.mark.parametrize("decision", ["vote", "map", "marginal"])
def test_conditions_that_no_training_set_meets(decision):
    features, labels = np.eye(5).repeat(8, axis=0), np.eye(5, dtype=int).repeat(8, axis=0)
    model = RAkEL(decision=decision).fit(features, labels)
    assert_array_equal(model.predict(features[:1], evidence={0: 1, 1: 1}), [[1, 1, 0, 0, 0]])
    assert model.predict(features, constraints=[AtLeast(4)]).sum(axis=1).min() >= 4


def test_certain_classifiers_that_disagree_still_give_a_distribution():
    model = RAkEL(DecisionTreeClassifier()).fit(X, Y)
    posterior = model.posterior(np.random.default_rng(0).normal(size=(50, 5)) * 100)
    assert np.isfinite(posterior.marginals()).all()
    assert np.isfinite(posterior.log_prob(Y[:50])).all()


@pytest.mark.parametrize("name", ["scene", "yeast"])
def test_marginals_are_about_as_calibrated_as_binary_relevance(real_set, name):
    X, Y = real_set(name)
    ours, theirs = (
        log_loss(Y[1::8].ravel(), model.fit(X[::2], Y[::2]).predict_proba(X[1::8]).ravel())
        for model in (RAkEL(), BinaryRelevance())
    )
    assert ours < 1.05 * theirs
