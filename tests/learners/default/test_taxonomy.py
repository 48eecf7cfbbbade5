"""The default model with a taxonomy."""

from functools import cache

import networkx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from labelgraph import (
    BinaryRelevance,
    Implies,
    LabelGraphClassifier,
    TopLabels,
    compare_models,
    find_label_issues,
    infer,
    load,
    metrics,
    save,
)
from labelgraph.learners.default import _taxonomy_field

TREE = {"animal": ["cat", "dog", "bird"], "plant": ["oak", "fern"], "cat": ["lion", "lynx"]}
DAG = TREE | {"garden": ["bird", "fern", "lynx"]}
LEAVES = ["lion", "lynx", "dog", "bird", "oak", "fern"]
NAMES = [*LEAVES, "cat", "animal", "plant", "garden"]
KINDS = ["tree", "dag", "wide"]


def rows(n, hierarchy, seed):
    """Return features, one or two leaves per row, and those with their ancestors."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    leaves = pd.DataFrame(0, range(n), NAMES)
    utilities = 1.5 * X + rng.gumbel(size=X.shape) - [2, 1, 0, 0, 0, 1]
    leaves[LEAVES] = 1 * (utilities > utilities.max(axis=1, keepdims=True) - 0.3)
    closed = leaves.copy()
    for parent in ["cat", "animal", "plant", "garden"]:
        closed[parent] = closed[hierarchy.get(parent, [])].any(axis=1).astype(int)
    return X, leaves, closed


@cache
def fitted(kind):
    hierarchy = TREE if kind == "tree" else DAG
    X, leaves, _ = rows(600, hierarchy, 0)
    with pytest.MonkeyPatch.context() as patch:
        if kind == "wide":
            patch.setattr(_taxonomy_field, "ROW_BUDGET", -1e9)
        model = LabelGraphClassifier([LogisticRegression()], hierarchy=hierarchy).fit(X, leaves)
    return model, hierarchy, *rows(1500, hierarchy, 1)


def assert_obeys(values, hierarchy):
    values = pd.DataFrame(values, columns=NAMES)
    for parent, children in hierarchy.items():
        assert (values[children].max(axis=1) <= values[parent] + 1e-12).all()


@pytest.mark.parametrize("kind", KINDS)
def test_every_answer_obeys_the_taxonomy(kind):
    model, hierarchy, X, _, _ = fitted(kind)
    X = 3 * X[:40]
    for decision in "map", "marginal", "f1_micro", "f1_macro", "f1_samples", TopLabels(2):
        assert_obeys(model.predict(X, decision=decision), hierarchy)
    posterior = model.posterior(X)
    for values in model.predict_proba(X), posterior.top_k(5)[0], posterior.sample(20):
        assert_obeys(values.reshape(-1, len(NAMES)), hierarchy)
    assert model.predict_proba(X, evidence={"lion": 1})[:, NAMES.index("animal")].min() > 1 - 1e-9
    assert ("noisy_or" in posterior.engine_for("marginals")) == (kind == "wide")
    assert set(model.graph_.edges) == {(a, b) for a in hierarchy for b in hierarchy[a]}


@pytest.mark.parametrize("kind", KINDS)
def test_the_answers_are_those_of_enumeration(kind):
    model, _, X, _, _ = fitted(kind)
    truth = infer(model.potentials(X[:30]), "exhaustive")
    assert_allclose(truth.log_partition(), model.posterior(X[:30]).log_partition(), atol=1e-9)
    assert_allclose(model.predict_proba(X[:30]), truth.marginals(), atol=1e-9)
    assert_array_equal(model.predict(X[:30]), truth.map())


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_stay_calibrated_where_conditioning_does_not(kind):
    model, hierarchy, X, leaves, Y = fitted(kind)
    assert model.score(X, leaves) == model.score(X, Y) > 0.4
    assert metrics.evaluate(model, X, leaves, "micro_f1") == metrics.evaluate(
        model, X, Y, "micro_f1"
    )
    train, _, closed = rows(600, hierarchy, 0)
    assert abs(model.predict_proba(train).mean(axis=0) - closed.mean()).max() < 0.03
    flat = LabelGraphClassifier([LogisticRegression()], graph="independent").fit(train, closed)
    conditioned = flat.predict_proba(train, constraints=Implies.from_hierarchy(hierarchy))
    assert abs(conditioned.mean(axis=0) - closed.mean()).max() > 0.06


def test_two_parents_that_come_together_keep_their_rates():
    Y = [["child"]] * 50 + [["a"]] * 10 + [["b"]] * 10 + [[]] * 130
    model = LabelGraphClassifier(hierarchy={"a": ["child"], "b": ["child"]})
    X = np.random.default_rng(0).normal(size=(200, 1))
    assert_allclose(
        model.fit(X, Y).predict_proba(X + 0.1).mean(axis=0), [0.3, 0.3, 0.25], atol=0.03
    )


def test_inner_nodes_need_not_be_labels_and_unused_branches_do_no_harm():
    X, leaves, _ = rows(200, TREE, 0)
    hierarchy = networkx.DiGraph(TREE | {"mineral": ["quartz"]})
    Y = leaves[[*LEAVES, "animal"]].astype(float)
    Y.iloc[::7, 0] = np.nan
    model = LabelGraphClassifier([LogisticRegression()], hierarchy=hierarchy).fit(X, Y)
    assert set(model.graph_.edges) == {("animal", leaf) for leaf in LEAVES[:4]}
    assert model.predict(X).shape == (200, 7) and model.label_frequencies_[-1] > 0.5


def test_texts_take_a_taxonomy_and_an_empty_one_gets_the_base_rates():
    texts = [f"{word} seen on day {day}" for day in range(20) for word in ("roar", "bark", "acorn")]
    tags = [["lion"], ["dog", "animal"], ["oak"]] * 20
    model = LabelGraphClassifier(hierarchy=TREE).fit(texts, tags)
    assert model.predict_labels(["a roar"]) == [["animal", "lion"]]
    assert_allclose(model.predict_proba([""])[0], model.label_frequencies_, atol=0.05)


@pytest.mark.parametrize("kind", ["dag", "wide"])
def test_it_is_saved_and_describes_itself(kind, tmp_path):
    model, _, X, _, _ = fitted(kind)
    save(model, tmp_path / "model.lg")
    loaded = load(tmp_path / "model.lg")
    assert_array_equal(loaded.predict_proba(X[:9]), model.predict_proba(X[:9]))
    assert (loaded.couplings()["sign"] == "attracts").all()
    assert loaded.held_out_scores_.attrs["beats_constant"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hierarchy": {"cat": ["lion"], "lion": ["cat"]}}, "cycle: '(lion|cat)' -> "),
        (
            {"hierarchy": {"Animal": ["cat"]}},
            "has 'Animal', which is not a label. Did you mean 'an",
        ),
        ({"hierarchy": {"cat": ["lions"]}}, "Did you mean 'lion'"),
        ({"hierarchy": {"x": ["y"]}}, "names none of the labels"),
        ({"hierarchy": TREE, "graph": "full"}, "leave out one of the two"),
    ],
)
def test_a_wrong_taxonomy_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        LabelGraphClassifier(**settings).fit(*rows(20, TREE, 0)[:2])


def test_hierarchical_metrics_count_every_ancestor_once():
    truth, predicted = [["lion", "lynx"], ["fern"]], [["lynx", "bird"], ["plant"]]
    # True: lion, lynx, cat, animal, garden; fern, plant, garden. Predicted: bird for lion; plant.
    assert metrics.hierarchical_precision(truth, predicted, DAG) == 5 / 6
    assert metrics.hierarchical_recall(truth, predicted, DAG) == 5 / 8
    assert metrics.hierarchical_f1(truth, predicted, DAG) == pytest.approx(10 / 14)
    partly = pd.DataFrame({"lion": [np.nan], "oak": [1]})
    assert metrics.hierarchical_f1(partly, pd.DataFrame({"lion": [1], "oak": [1]}), TREE) == 1


def test_an_ancestor_that_is_not_listed_is_no_wrong_tag():
    X, leaves, closed = rows(150, TREE, 0)
    model = LabelGraphClassifier([LogisticRegression()], hierarchy=TREE)
    listed, implied = (find_label_issues(X, Y, model) for Y in (closed, leaves))
    pd.testing.assert_frame_equal(listed, implied)


def test_a_label_with_no_edge_may_be_put_in_the_hierarchy():
    truth = [["pets"], ["cat"]]
    with pytest.raises(ValueError, match="put 'pets' in the hierarchy"):
        metrics.hierarchical_f1(truth, truth, {"pet": ["cat"]})
    assert metrics.hierarchical_f1(truth, truth, {"pet": ["cat"], "pets": []}) == 1


def test_compared_models_are_scored_on_the_same_labels():
    X, leaves, closed = rows(80, TREE, 0)
    models = [BinaryRelevance(), LabelGraphClassifier([LogisticRegression()], hierarchy=TREE)]
    names = ["hamming_loss", "hierarchical_f1"]
    listed, implied = (compare_models(models, X, Y, 2, metrics=names) for Y in (closed, leaves))
    pd.testing.assert_frame_equal(listed.means[names], implied.means[names])
