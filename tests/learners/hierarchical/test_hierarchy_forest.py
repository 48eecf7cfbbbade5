import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier

from labelgraph import HierarchyForest, InfeasibleError, LabelGraph
from labelgraph.decisions import DECISIONS
from labelgraph.learners._core.taxonomy_potentials import with_marginals
from labelgraph.learners.hierarchical._hierarchy import families, learned_hierarchy, meta_labels
from labelgraph.learners.hierarchical._node_forest import NodeForest
from labelgraph.solvers.packed_forest import tree_features
from tests.learners.estimators import LINE, SWAP, make, small_data

X, Y = small_data()
TAGS = pd.DataFrame(Y, columns=["animal", "cat", "dog", "oak"], copy=True)
TAGS["animal"] |= TAGS.cat | TAGS.dog
NESTED = {"animal": {"pet": ["cat", "dog"]}}
EDGES = [("animal", "pet"), ("pet", "cat"), ("pet", "dog")]


def test_a_score_is_the_product_along_the_path():
    def probability(target, rows):
        return LogisticRegression().fit(X[rows], target[rows]).predict_proba(X)[:, 1]

    everywhere, pet = np.ones(120, bool), TAGS.cat | TAGS.dog
    animal = probability(TAGS.animal, everywhere)
    to_pet = animal * probability(pet, TAGS.animal > 0)
    expected = [animal, *(to_pet * probability(TAGS[name], pet > 0) for name in ("cat", "dog"))]
    model = HierarchyForest(LogisticRegression(), hierarchy=NESTED).fit(X, TAGS)
    assert_allclose(
        model.predict_proba(X).T, [*expected, probability(TAGS.oak, everywhere)], atol=1e-8
    )


@pytest.mark.parametrize("estimator", [None, DummyClassifier()], ids=str)
def test_marginals_are_not_conditioned_on_the_hierarchy_again(estimator):
    children = np.random.default_rng(0).permuted(np.tile(np.arange(300) % 2, (8, 1)), axis=1).T
    labels = np.vstack([np.c_[np.ones(300), children], np.zeros((700, 9))])
    model = HierarchyForest(estimator, hierarchy={0: list(range(1, 9))})
    model.fit(np.ones((1000, 1)), labels)
    assert_allclose(model.predict_proba([[1.0]])[0], [0.3] + [0.15] * 8, atol=0.01)
    assert_allclose(model.posterior([[1.0]]).marginals(), model.predict_proba([[1.0]]))
    samples = model.posterior([[1.0]]).sample(500)[0]
    assert (samples[:, 1:] <= samples[:, :1]).all() and samples[:, 1:].any()


@settings(max_examples=15)
@given(seed=st.integers(0, 999), most_parents=st.integers(1, 3))
def test_any_marginals_that_a_tree_or_a_dag_allows_are_reached(seed, most_parents):
    rng, edges, marginals = np.random.default_rng(seed), [], np.ones((5, 7))
    marginals[:, :2] = rng.random((5, 2))
    for label in range(2, 7):  # label 0 stands alone
        for parent in set(rng.integers(1, label, size=most_parents).tolist()):
            edges.append((parent, label))
            through = marginals[:, parent] * rng.uniform(0, 1.2, 5).clip(max=1)
            marginals[:, label] = np.minimum(marginals[:, label], through)
    unary = with_marginals(LabelGraph.from_index(7, edges), marginals).unary
    sets = np.array([y for y in np.ndindex((2,) * 7) if all(y[a] >= y[b] for a, b in edges)])
    assert_allclose(softmax(unary @ sets.T, axis=1) @ sets, marginals, atol=1e-3)


def test_a_dag_too_wide_to_solve_keeps_its_probabilities_and_constraints(monkeypatch):
    monkeypatch.setattr("labelgraph.learners._core.taxonomy_potentials.ROW_BUDGET", 0)
    labels = pd.DataFrame(
        np.c_[Y.any(axis=1), Y[:, :2], Y[:, :2].all(axis=1)], columns=list("tlrb")
    )
    diamond = {"t": ["l", "r"], "l": ["b"], "r": ["b"]}
    model = HierarchyForest(DummyClassifier(), hierarchy=diamond).fit(X, labels)
    assert_allclose(model.predict_proba(X[:1])[0], labels.mean(), atol=0.01)
    posterior = model.posterior(X[:1])
    assert_allclose(posterior.marginals(), model.predict_proba(X[:1]))
    top, left, right, bottom = posterior.sample(200)[0].T
    assert (bottom <= left * right).all() and (left | right <= top).all()


def test_predict_picks_the_labels_above_a_half():
    model = HierarchyForest(hierarchy=NESTED, n_estimators=8).fit(X, TAGS)
    assert_array_equal(model.predict(X + 0.5), model.predict_proba(X + 0.5) > 0.5)


def test_constant_labels_keep_to_the_hierarchy():
    labels = TAGS.assign(thing=1, yeti=0)
    hierarchy = {"thing": ["animal", "oak"], "animal": ["cat", "yeti"]}
    model = HierarchyForest(hierarchy=hierarchy, n_estimators=8).fit(X, labels)
    animal, *_, thing, yeti = model.predict_proba(X).T
    assert_allclose([thing, yeti], [[241 / 242] * 120, np.minimum(1 / 242, animal)], atol=1e-6)


@pytest.mark.parametrize("hierarchy", [None, {"a": [0, 1], "b": [1, 2], "c": ["a", "b"]}])
def test_base_rates_multiply_to_the_labels_frequencies(hierarchy):
    X, Y = small_data(120, 11)
    model = HierarchyForest(DummyClassifier(), hierarchy=hierarchy).fit(X, Y)
    assert_allclose(model.predict_proba(X[:1])[0], Y.mean(axis=0))


@pytest.mark.parametrize(
    "hierarchy",
    [
        {"animal": ["pet"], "pet": ["cat", "dog"]},
        nx.DiGraph(EDGES),
        LabelGraph.from_edges(["dog", "pet", "cat", "animal"], EDGES, directed=True),
    ],
    ids=["mapping", "networkx", "LabelGraph"],
)
def test_every_form_of_hierarchy_gives_the_same_model(hierarchy):
    model = make(HierarchyForest, hierarchy=hierarchy).fit(X, TAGS)
    expected = make(HierarchyForest, hierarchy=NESTED).fit(X, TAGS)
    assert model.graph_.edges == (("animal", "cat"), ("animal", "dog"))
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_a_label_implies_those_above_it_even_if_training_rows_do_not():
    model = make(HierarchyForest, hierarchy={0: {"group": [1, 2]}}).fit(X, Y)
    assert (Y[:, 1] > Y[:, 0]).any()
    for decision in DECISIONS:
        sets = model.predict(X, decision=decision)
        assert (sets[:, 1:3] <= sets[:, :1]).all()
    assert_allclose(model.predict_proba(X, evidence={1: 1})[:, 0], 1)
    assert (model.couplings().sign == "attracts").all()
    with pytest.raises(InfeasibleError, match=r"Implies\(1, 0\)"):
        model.predict(X, evidence={0: 0, 1: 1})


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        (
            {"hierarchy": {"animal": ["cats"]}},
            ValueError,
            "'cats'.*Did you mean 'cat'",
        ),
        ({"hierarchy": {"cat": ["dog"], "dog": ["cat"]}}, ValueError, "cycle"),
        ({"hierarchy": nx.Graph(EDGES)}, ValueError, "must be directed"),
        ({"hierarchy": "tree"}, TypeError, "hierarchy must be"),
        ({"n_children": 1}, ValueError, "n_children"),
    ],
)
def test_bad_hierarchies_are_refused(parameters, error, message):
    with pytest.raises(error, match=message):
        HierarchyForest(**parameters).fit(X, TAGS)


@settings(max_examples=20)
@given(st.integers(1, 30), st.integers(2, 5), st.integers(0, 99))
def test_learned_hierarchies_are_balanced_trees(n_labels, n_children, seed):
    labels = np.random.default_rng(seed).integers(2, size=(9, n_labels))
    hierarchy = learned_hierarchy(labels, tuple(range(n_labels)), n_children, seed)
    leaves_below = meta_labels(hierarchy, np.eye(n_labels)).sum(axis=1)
    for parent, children in families(hierarchy):
        assert len(children) == min(n_children, leaves_below[parent])
        assert leaves_below[children].sum() == leaves_below[parent]
        assert np.ptp(leaves_below[children]) <= 1


def test_labels_that_occur_together_become_siblings():
    rng = np.random.default_rng(0)
    labels = np.tile(rng.integers(2, size=(200, 3)), 3) ^ (rng.random((200, 9)) < 0.05)
    hierarchy = learned_hierarchy(labels, tuple(range(9)), 3, seed=0)
    groups = sorted(children.tolist() for _, children in families(hierarchy)[1:])
    assert groups == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_a_forests_probabilities_are_scikit_learns():
    node = NodeForest.grow(tree_features(X), Y, 20, seed=0)
    peer = RandomForestRegressor(20, max_features="sqrt", oob_score=True, random_state=0).fit(X, Y)
    assert_allclose(node.probabilities(tree_features(X)), peer.predict(X), atol=0.005)
    assert_allclose(
        node.probabilities(tree_features(X), np.arange(120)), peer.oob_prediction_, atol=0.04
    )


def test_training_potentials_are_out_of_bag():
    rng = np.random.default_rng(0)
    features, noise = rng.normal(size=(300, 5)), rng.integers(2, size=(300, 5))
    model = HierarchyForest(n_hierarchies=1, n_estimators=15).fit(features, noise)
    assert roc_auc_score(noise, model.potentials(features).unary) > 0.75
    assert abs(roc_auc_score(noise, model._reference_.potentials.unary) - 0.5) < 0.06


def test_a_classifiers_own_threshold_is_honoured():
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.01)
    assert HierarchyForest(eager).fit(LINE, SWAP).predict(LINE).all()


def test_features_past_the_range_of_float32():
    features, labels = np.repeat(LINE - 1.5, 9, axis=0) * 1e100, np.repeat(SWAP, 9, axis=0)
    assert_array_equal(make(HierarchyForest).fit(features, labels).predict(features), labels)
