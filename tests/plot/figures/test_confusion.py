import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from labelgraph import make_graph_classification, plot
from labelgraph.inference import ApproximationWarning
from labelgraph.plot.figures.confusion import mistakes
from tests.plot.drawing import assert_legible, caption_of, new_axes

X, Y = make_graph_classification(200, 3, 4, return_X_y=True)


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
