from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from labelgraph import CRF, BinaryRelevance, ClassifierChain, make_graph_classification, plot
from tests.plot.drawing import caption_of, new_axes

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


def test_approximations_say_so():
    chain, field = ClassifierChain().fit(X, Y), CRF(engine="mean_field").fit(X, Y)
    assert "approximate inference (greedy)" in caption_of(plot.confusion(chain, X, Y, new_axes()))
    assert "approximate" not in caption_of(plot.calibration(chain, X, Y, new_axes(), labels=[]))
    assert "(mean_field)" in caption_of(plot.calibration(field, X, Y, new_axes(), labels=[]))
