from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.legend import Legend
from scipy import sparse
from scipy.special import expit, softmax

import labelgraph as lg
from labelgraph import LabelGraph, Potentials, plot
from labelgraph.plot.explanation import explanation
from tests.plot.drawing import assert_legible, caption_of, new_axes

X, Y = lg.make_graph_classification(120, 3, 4, return_X_y=True)


def model_of(potentials):
    return SimpleNamespace(posterior=lambda X: lg.infer(potentials))


def test_a_crf_s_parts_add_up_to_the_enumerated_marginals():
    unary, weights = np.array([0.5, -1.0, 2.0]), np.array([1.5, -2.0])
    graph = LabelGraph.from_index(3, [[0, 2], [2, 1]])
    found = explanation(model_of(Potentials.pairwise(graph, [unary], weights)), [0.0], k=20)
    sets = np.array(list(product([0, 1], repeat=3)))
    probabilities = softmax(sets @ unary + sets[:, 2] * (sets[:, :2] @ weights))
    np.testing.assert_allclose(found.from_features, unary)
    np.testing.assert_allclose(expit(found.from_features + found.from_labels), probabilities @ sets)
    np.testing.assert_allclose(found.probabilities, np.sort(probabilities)[::-1])
    assert found.routes.order.tolist() == [0, 2, 1]


def test_a_table_s_own_part_is_its_log_odds_with_the_others_off():
    potentials = Potentials.tables(LabelGraph.chain(2), [[1.0, 3.0, -2.0, 9.0]])
    assert explanation(model_of(potentials), [0.0]).from_features.tolist() == [-3, 2]


def test_the_trellis_shows_where_greedy_goes_wrong():
    # P(a) = 0.6, after which b is nearly a toss-up; without a, b has 0.9.
    graph = LabelGraph.chain(["a", "b"], directed=True)
    links = Potentials.directed(graph, np.log([[1.5, 9]]), [np.log(0.55 / 0.45 / 9)])
    ax = plot.explain(model_of(links), [0.0], new_axes())
    texts = assert_legible(ax)
    assert {"exact: probability 0.36", "greedy: probability 0.33", "features"} <= set(texts)
    assert len(ax.findobj(Legend)) == 3
    trellis = ax.child_axes[-1]
    assert [line.get_ydata().round().tolist() for line in trellis.lines[-2:]] == [[0, 1], [1, 1]]
    assert [text.get_text() for text in trellis.texts] == ["0.40", "0.90", "0.60", "0.55"]


@pytest.mark.parametrize(
    "model",
    [lg.BinaryRelevance(), lg.RAkEL(), lg.LabelPowerset(), lg.EnsembleClassifierChain()],
    ids=repr,
)
def test_every_kind_of_potentials_is_explained(model):
    found = explanation(model.fit(X, Y), X[0])
    total = np.nan_to_num(found.from_features) + found.from_labels
    np.testing.assert_allclose(expit(total), model.predict_proba(X[:1])[0])
    assert np.isnan(found.from_features).all() == isinstance(model, lg.LabelPowerset)
    assert "approximate" not in caption_of(plot.explain(model, X[0], new_axes()))


def test_an_approximation_says_so():
    model = lg.CRF(graph="full", engine="mean_field").fit(X, Y)
    caption = caption_of(plot.explain(model, X[0], new_axes(), max_labels=3))
    assert "marginals are approximate (mean_field)" in caption
    assert caption.startswith("3 of 4 labels")


def test_evidence_and_rules_bind_the_sets():
    model = lg.CRF(constraints=[lg.AtMost(1)]).fit(X, Y)
    assert explanation(model, X[0], evidence={2: 1}).sets.tolist() == [[0, 0, 1, 0]]
    assert len(explanation(model, X[0], 20, constraints=[lg.AtLeast(1)]).sets) == 4
    assert " P(on) = 1" in assert_legible(plot.explain(model, X[0], new_axes(), evidence={2: 1}))


@pytest.mark.parametrize("constraints", [[], [lg.AtLeast(1, [1])]])
def test_a_forest_keeps_its_hierarchy_under_constraints(constraints):
    model = lg.HierarchyForest(hierarchy={0: [1]}, n_estimators=5, constraints=[lg.AtMost(3)])
    model.fit(X, Y)
    found = explanation(model, X[0], 16, constraints=constraints)
    assert (found.sets[:, 0] >= found.sets[:, 1]).all()
    np.testing.assert_array_equal(found.sets[:1], model.predict(X[:1], constraints=constraints))
    expected = model.predict_proba(X[:1], constraints=constraints)[0]
    np.testing.assert_allclose(found.marginals, expected)


def test_the_first_set_is_the_one_that_the_methods_own_rule_predicts():
    model = lg.MLTSVM(threshold=-9.0).fit(X, Y)
    found = explanation(model, X[0], 3)
    assert found.sets[0].all() and found.probabilities[0] < found.probabilities[1]
    np.testing.assert_array_equal(found.sets[1:], model.posterior(X[:1]).top_k(2)[0][0])
    axes = plot.explain(model, X[0], new_axes())
    assert axes.child_axes[1].get_title() == "Predicted, then the best"
    assert_legible(axes)


def test_a_row_may_come_in_any_form():
    model, frame = lg.BinaryRelevance().fit(X, Y), pd.DataFrame(X)
    forms = X[5], X[5].tolist(), X[5:6], frame.iloc[5], frame.iloc[[5]], sparse.csr_array(X)[5]
    for row in forms:
        np.testing.assert_allclose(explanation(model, row).marginals, model.predict_proba(X)[5])
    with pytest.raises(ValueError, match="one row"):
        explanation(model, X[:2])
