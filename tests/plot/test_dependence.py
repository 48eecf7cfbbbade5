import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from labelgraph import CRF, BinaryRelevance, make_graph_classification, plot
from labelgraph.plot.dependence import dependence
from tests.plot.drawing import assert_legible, caption_of, new_axes


def pairs_marked(found, marks):
    return {"".join(sorted(found.labels[i] for i in pair)) for pair in np.argwhere(marks)}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    arrays(np.int8, st.tuples(st.integers(2, 12), st.integers(1, 5)), elements=st.integers(0, 1))
)
def test_observed_is_the_correlation_of_the_columns(Y):
    found = dependence(Y)
    expected = pd.DataFrame(Y[:, found.labels]).corr().to_numpy(copy=True)
    np.fill_diagonal(expected, np.nan)
    np.testing.assert_allclose(found.observed, expected, atol=1e-12)


def test_a_shared_cause_in_x_is_told_from_a_hidden_one():
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(1500, 1)), rng.normal(size=(1500, 1))
    causes = 3 * np.hstack([X, hidden, X, hidden])
    Y = pd.DataFrame(causes + rng.logistic(size=causes.shape) > 0, columns=list("acbd"))
    model = make_pipeline(StandardScaler(), BinaryRelevance()).fit(X, Y)
    found = dependence(Y[list("dcba")], model, X)
    assert pairs_marked(found, found.associated) == {"ab", "cd"}
    assert pairs_marked(found, found.dependent) == {"cd"}
    assert set(found.labels[:2]) in ({"a", "b"}, {"c", "d"})
    a, b, c, d = map(found.labels.index, "abcd")
    assert found.expected[a, b] == pytest.approx(found.observed[a, b], abs=0.05)
    assert found.expected[c, d] == pytest.approx(0, abs=0.01)
    ax = plot.cooccurrence(Y, model, X, new_axes())
    assert "Of the 2 such pairs observed, 1 still" in caption_of(ax)
    assert "approximate" not in caption_of(ax)
    assert_legible(ax)


def test_rare_labels_are_marked_only_on_good_evidence():
    Y = (np.random.default_rng(0).random((1000, 30)) < 0.004).astype(int)
    assert not dependence(Y).associated.any()
    Y[:12, :2] = 1
    assert dependence(Y).associated.sum() == 2


@pytest.mark.parametrize("n_labels", [5, 18])
def test_expected_matches_pair_marginals_and_says_when_it_is_sampled(n_labels):
    X, Y = make_graph_classification(300, 4, n_labels, return_X_y=True)
    model = CRF(graph="tree").fit(X, Y)
    found = dependence(Y, model, X, max_labels=4)
    both = model.posterior(X).pair_marginals().mean(axis=0)[np.ix_(found.labels, found.labels)]
    on = both.diagonal()
    expected = (both - np.outer(on, on)) / np.sqrt(np.outer(on * (1 - on), on * (1 - on)))
    np.fill_diagonal(expected, np.nan)
    np.testing.assert_allclose(found.expected, expected, atol=0.05 if n_labels > 16 else 1e-9)
    caption = caption_of(plot.cooccurrence(Y, model, X, new_axes(), max_labels=4))
    assert f"4 of {n_labels} labels" in caption
    assert ("approximate" in caption) == (n_labels > 16)


def test_unknown_cells_are_skipped():
    assert dependence([[1, 1], [0, 0], [np.nan, np.nan]]).observed[0, 1] == pytest.approx(1)


def test_refusals():
    X, Y = np.eye(3), np.eye(3)
    model = BinaryRelevance().fit(X, Y)
    with pytest.raises(ValueError, match="both model and X"):
        dependence(Y, model)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        dependence(Y, model, X[:2])
