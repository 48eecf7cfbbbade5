from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multioutput
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from labelgraph import (
    ClassifierChain,
    EnsembleClassifierChain,
    LabelGraph,
    ProbabilisticClassifierChain,
    make_graph_classification,
)
from tests.learners.estimators import LINE, SWAP

X, Y = make_graph_classification(200, 4, LabelGraph.chain(4), signal=1.0, return_X_y=True)
NAMED = pd.DataFrame(Y, columns=list("abcd"))
ORDER = [2, 0, 3, 1]
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-12)
SETS = np.array(list(product([0, 1], repeat=4)))
either_chain = pytest.mark.parametrize("cls", [ClassifierChain, ProbabilisticClassifierChain])


@pytest.mark.parametrize(
    "base",
    [None, LOGISTIC, LinearSVC(), GaussianNB(), FixedThresholdClassifier(LOGISTIC, threshold=0.8)],
    ids=lambda base: type(base).__name__,
)
def test_greedy_sets_are_those_of_scikit_learn(base):
    theirs = multioutput.ClassifierChain(base or LOGISTIC, order=ORDER).fit(X, Y)
    assert_array_equal(ClassifierChain(base, order=ORDER).fit(X, Y).predict(X), theirs.predict(X))


@pytest.mark.parametrize("base", [None, GaussianNB()], ids=str)
def test_the_mode_and_marginals_come_from_the_product_of_scikit_learns_links(base):
    links = multioutput.ClassifierChain(base or LOGISTIC, order=ORDER).fit(X, Y).estimators_
    joint = np.ones((len(X), len(SETS)))
    for (column, y), (place, link) in product(enumerate(SETS[:, ORDER]), enumerate(links)):
        inputs = np.hstack([X, np.tile(y[:place], (len(X), 1))])
        joint[:, column] *= link.predict_proba(inputs)[:, y[place]]
    model = ProbabilisticClassifierChain(base, order=ORDER).fit(X, Y)
    assert_array_equal(model.predict(X), SETS[joint.argmax(axis=1)])
    assert_allclose(model.predict_proba(X), joint @ SETS, atol=1e-7)
    assert (model.predict(X) != model.predict(X, engine="greedy")).any()


@either_chain
def test_columns_come_back_in_the_callers_order(cls):
    model = cls(DecisionTreeClassifier(), order=(1, 0)).fit(LINE, SWAP)
    assert_array_equal(model.predict(LINE), SWAP)
    assert_allclose(model.predict_proba(LINE), SWAP, atol=1e-9)  # P(on), not P(chosen value)


@either_chain
def test_probabilities_are_not_those_along_the_greedy_path(cls):
    model = cls(DecisionTreeClassifier()).fit(np.zeros((100, 1)), [[1, 1]] * 40 + [[0, 0]] * 60)
    assert_allclose(model.predict_proba([[0]]), [[0.4, 0.4]])


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (None, [0, 1, 2, 3]),
        ("natural", [0, 1, 2, 3]),
        ("frequency", [3, 1, 0, 2]),
        (list("cadb"), ORDER),
        (np.array(ORDER), ORDER),
    ],
)
def test_orders(order, expected):
    labels = pd.DataFrame(np.arange(200)[:, None] < [60, 90, 30, 120], columns=list("abcd"))
    model = ClassifierChain(order=order).fit(X, labels)
    assert model.order_.tolist() == model.graph_.topological_order.tolist() == expected


def test_a_random_order_follows_the_seed():
    orders = [
        ClassifierChain(order="random", random_state=seed).fit(X, Y).order_.tolist()
        for seed in (0, 0, 1)
    ]
    assert orders[0] == orders[1] != orders[2]


@either_chain
def test_a_learned_order_finds_the_true_chain(cls):
    model = cls(order="learned", graph="chain").fit(X, NAMED[list("cadb")])
    assert {"".join(sorted(edge)) for edge in model.graph_.edges} == {"ab", "bc", "cd"}


@pytest.mark.parametrize("base", [None, LOGISTIC], ids=["built-in", "wrapped"])
def test_a_link_sees_only_its_parents(base):
    model = ClassifierChain(base, graph=nx.DiGraph([("d", "a"), ("b", "a")])).fit(X, NAMED)
    alone = LogisticRegression(**LOGISTIC.get_params()).fit(np.hstack([X, Y[:, [1, 3]]]), Y[:, 0])
    assert_allclose([*model.coef_[0], *model.label_coef_[[1, 3], 0]], alone.coef_[0], atol=1e-6)
    assert np.count_nonzero(model.label_coef_) == 2


@pytest.mark.parametrize("order", [None, ORDER, "learned", "random"], ids=str)
@pytest.mark.parametrize(
    "cls", [ClassifierChain, ProbabilisticClassifierChain, EnsembleClassifierChain]
)
def test_a_learned_graph_holds_the_true_edges_and_respects_the_order(cls, order):
    model = cls(order=order, graph="learned").fit(X, NAMED)
    assert {"ab", "bc", "cd"} <= {"".join(sorted(edge)) for edge in model.graph_.edges}
    for chain in getattr(model, "chains_", [model]):
        parents, children = np.argsort(chain.order_)[chain.graph_.edge_index.T]
        assert (parents < children).all() and len(parents) < 6
        assert order != ORDER or chain.order_.tolist() == ORDER


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": "best"}, "order must be.*learned"),
        ({"order": [0, 1, 1, 2]}, "each of the 4 labels once"),
        ({"order": list("abce")}, "'e'"),
        ({"graph": "learnt"}, "graph must be.*learned"),
        ({"graph": nx.DiGraph([("a", "b"), ("b", "a")])}, "cycle"),
        ({"graph": nx.DiGraph([("b", "a")]), "order": "natural"}, "'a' before its parent 'b'"),
    ],
)
def test_bad_orders_and_graphs_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        ClassifierChain(**settings).fit(X, NAMED)
