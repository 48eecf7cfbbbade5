import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from labelgraph import CRF, BinaryRelevance, ClassifierChain, make_graph_classification, plot
from labelgraph.inference import ApproximationWarning
from labelgraph.plot.figures.errors import mistakes
from tests.plot.drawing import assert_legible, caption_of, new_axes

X, Y = make_graph_classification(200, 3, 4, return_X_y=True)


def test_calibration_curves_are_scikit_learn_s():
    model = BinaryRelevance().fit(X, Y)
    probabilities = model.predict_proba(X)
    pooled, single = plot.calibration(model, X, Y, new_axes(), labels=[2]).child_axes
    for panel, columns, n_bins in (pooled, slice(None), 10), (single, 2, 5):
        expected = calibration_curve(
            Y[:, columns].ravel(),
            probabilities[:, columns].ravel(),
            n_bins=n_bins,
            strategy="uniform",
        )
        np.testing.assert_allclose(panel.lines[-1].get_data(), expected[::-1])
    lowest = Y[probabilities < 0.1]
    interval = binomtest(lowest.sum(), len(lowest)).proportion_ci()
    np.testing.assert_allclose(pooled.collections[0].get_segments()[0][:, 1], interval, atol=1e-9)


def test_calibration_skips_unknown_cells_of_any_model():
    model = SimpleNamespace(predict_proba=lambda X: np.full((2, 3), 0.5))
    ax = plot.calibration(model, X[:2], [[1, np.nan, np.nan], [0, 0, 0]], new_axes())
    assert ax.child_axes[0].lines[-1].get_ydata().tolist() == [0.25]
    with pytest.raises(TypeError, match="predict_proba"):
        plot.calibration(object(), X, Y)


def test_mistakes_worked_by_hand():
    truth = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 0], [-1, 0, 1], [0, 1, 0]])
    predicted = np.array([[0, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0]])
    expected = [[0, 2, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 1, 0]]
    assert mistakes(truth, predicted).tolist() == expected


def test_confusion_keeps_the_most_confused_labels():
    model = SimpleNamespace(predict=lambda X: np.eye(4)[[3, 3, 2]])
    ax = plot.confusion(model, X[:3], np.eye(4)[[1, 1, 0]], new_axes(), max_labels=2)
    (panel,) = ax.child_axes
    assert [name.get_text() for name in panel.get_yticklabels()] == ["1", "3", "(nothing)"]
    assert [(text.get_position(), text.get_text()) for text in panel.texts] == [((1, 0), "2")]
    assert "2 of 4 labels" in caption_of(ax)
    assert_legible(ax)


def test_a_search_that_gives_up_is_in_the_caption_and_still_warns():
    def predict(X):
        warnings.warn("Out of budget.", ApproximationWarning, stacklevel=1)
        return Y

    with pytest.warns(ApproximationWarning):
        ax = plot.confusion(SimpleNamespace(predict=predict), X, Y, new_axes())
    assert "ran out of budget" in caption_of(ax)


def test_approximations_say_so():
    chain, field = ClassifierChain().fit(X, Y), CRF(engine="mean_field").fit(X, Y)
    assert "approximate inference (greedy)" in caption_of(plot.confusion(chain, X, Y, new_axes()))
    assert "approximate" not in caption_of(plot.calibration(chain, X, Y, new_axes(), labels=[]))
    assert "(mean_field)" in caption_of(plot.calibration(field, X, Y, new_axes(), labels=[]))
