from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.legend import Legend
from scipy.special import softmax

import labelgraph as lg
from labelgraph import LabelGraph, Potentials, plot
from labelgraph.plot.canvas import ATTRACTS
from labelgraph.plot.explanation import explanation
from tests.plot.drawing import assert_legible, caption_of, new_axes

X, Y = lg.make_graph_classification(120, 3, 4, return_X_y=True)


def model_of(potentials):
    """An estimator that has these potentials in every row."""

    class Fixed(lg.BinaryRelevance):
        def _fit(self, X, Y, sample_weight):
            self.graph_ = potentials.graph

        def _potentials(self, X):
            return potentials.take(np.zeros(len(X), int))

        _known_marginals = _known_modes = _choices = lambda self, X: None

    labels = potentials.graph.labels
    return Fixed().fit(
        [[0.0], [1.0]], pd.DataFrame([[0], [1]] * np.ones(len(labels)), None, labels)
    )


def test_a_crf_s_marginals_and_sets_are_the_enumerated_ones():
    unary, weights = np.array([0.5, -1.0, 2.0]), np.array([1.5, -2.0])
    graph = LabelGraph.from_index(3, [[0, 2], [2, 1]])
    found = explanation(model_of(Potentials.pairwise(graph, [unary], weights)), [[0.0]], k=20)
    sets = np.array(list(product([0, 1], repeat=3)))
    probabilities = softmax(sets @ unary + sets[:, 2] * (sets[:, :2] @ weights))
    np.testing.assert_allclose(found.marginals, probabilities @ sets)
    np.testing.assert_allclose(found.probabilities, np.sort(probabilities)[::-1])
    assert found.routes.order.tolist() == [0, 2, 1]


@pytest.fixture(scope="module")
def text_model():
    texts = ["a red rose", "the blue sea", "a red boat on the sea", "snow"] * 5
    return lg.LabelGraphClassifier().fit(texts, [["red"], ["sea"], ["red", "sea"], []] * 5)


def words_of(ax):
    return {text.get_text(): text.get_position() for text in ax.texts if text.get_gid() == "word"}


def test_the_text_is_shown_as_it_is_with_the_telling_word_marked(text_model):
    ax = plot.explain(text_model, "Red costs $5\\x$\n<b> снег\x00", new_axes(), labels=["red"], k=0)
    assert {"Red", "costs", "$", "\\", "<", "снег", '"red"'} <= set(assert_legible(ax))
    strongest = max(ax.patches, key=lambda mark: mark.get_alpha())
    assert strongest.get_gid() == "Red" and to_hex(strongest.get_facecolor()) == ATTRACTS.lower()
    lines = lg.explain(text_model, "Red costs $5\\x$\n<b> снег\x00", ["red"])
    (bars,) = ax.child_axes
    widths = [bar.get_width() for bar in bars.patches]
    assert sum(widths) == pytest.approx(lines["contribution"].sum(), abs=0.1)


def test_a_long_text_is_shown_around_its_strongest_words(text_model):
    text = "snow and " * 400 + "a red one" + " snow" * 400
    ax = plot.explain(text_model, text, new_axes(), labels=["red"], k=0)
    assert {"red", "…"} <= set(words_of(ax)) and len(assert_legible(ax)) < 120


def test_hebrew_runs_from_the_right(text_model):
    at = words_of(plot.explain(text_model, "שלום red boat עולם", new_axes(), labels=["red"], k=0))
    assert sorted(at, key=at.get) == ["עולם", "red", "boat", "שלום"]


def test_the_trellis_shows_where_greedy_goes_wrong():
    # P(a) = 0.6, after which b is nearly a toss-up; without a, b has 0.9.
    graph = LabelGraph.chain(["a", "b"], directed=True)
    links = Potentials.directed(graph, np.log([[1.5, 9]]), [np.log(0.55 / 0.45 / 9)])
    ax = plot.explain(model_of(links), [0.0], new_axes())
    texts = assert_legible(ax)
    assert {"exact: probability 0.36", "greedy: probability 0.33"} <= set(texts)
    assert len(ax.findobj(Legend)) == 2
    trellis = ax.child_axes[-1]
    assert [line.get_ydata().round().tolist() for line in trellis.lines[-2:]] == [[0, 1], [1, 1]]
    assert [text.get_text() for text in trellis.texts] == ["0.40", "0.90", "0.60", "0.55"]


@pytest.mark.parametrize(
    "model",
    [lg.BinaryRelevance(), lg.RAkEL(), lg.LabelPowerset(), lg.EnsembleClassifierChain()],
    ids=repr,
)
def test_every_kind_of_potentials_is_explained(model):
    found = explanation(model.fit(X, Y), X[:1])
    np.testing.assert_allclose(found.marginals, model.predict_proba(X[:1])[0])
    assert "approximate" not in caption_of(plot.explain(model, X[0], new_axes()))


def test_an_approximation_says_so():
    model = lg.CRF(graph="full", engine="mean_field").fit(X, Y)
    caption = caption_of(plot.explain(model, X[0], new_axes(), max_labels=3))
    assert "marginals are approximate (mean_field)" in caption
    assert "3 of 4 labels" in caption


def test_evidence_and_rules_bind_the_sets():
    model = lg.CRF(constraints=[lg.AtMost(1)]).fit(X, Y)
    assert explanation(model, X[:1], evidence={2: 1}).sets.tolist() == [[0, 0, 1, 0]]
    assert len(explanation(model, X[:1], 20, constraints=[lg.AtLeast(1)]).sets) == 4
    texts = assert_legible(plot.explain(model, X[0], new_axes(), evidence={2: 1}))
    assert "2 is on" in texts


@pytest.mark.parametrize("constraints", [[], [lg.AtLeast(1, [1])]])
def test_a_forest_keeps_its_hierarchy_under_constraints(constraints):
    model = lg.HierarchyForest(hierarchy={0: [1]}, n_estimators=5, constraints=[lg.AtMost(3)])
    model.fit(X, Y)
    found = explanation(model, X[:1], 16, constraints=constraints)
    assert (found.sets[:, 0] >= found.sets[:, 1]).all()
    np.testing.assert_array_equal(found.sets[:1], model.predict(X[:1], constraints=constraints))
    expected = model.predict_proba(X[:1], constraints=constraints)[0]
    np.testing.assert_allclose(found.marginals, expected)


def test_the_first_set_is_the_one_that_the_methods_own_rule_predicts():
    model = lg.MLTSVM(threshold=-9.0).fit(X, Y)
    found = explanation(model, X[:1], 3)
    assert found.sets[0].all() and found.probabilities[0] < found.probabilities[1]
    np.testing.assert_array_equal(found.sets[1:], model.posterior(X[:1]).top_k(2)[0][0])
    axes = plot.explain(model, X[0], new_axes())
    assert axes.child_axes[1].get_title() == "Predicted, then the best"
    assert_legible(axes)
