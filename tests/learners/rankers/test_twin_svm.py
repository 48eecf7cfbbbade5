import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from labelgraph import MLTSVM
from labelgraph.learners.rankers import _twin_qp as planes
from tests.learners.estimators import small_data
from tests.learners.rankers.margins import EXACT, KERNEL, append_ones, general_qp, kernel_values

X, Y = small_data(60, 3)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("narrow", [0, 256])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_matches_a_general_solver(kernel, narrow, form, monkeypatch):
    monkeypatch.setattr(planes, "NARROW", narrow)
    rows, labels = X[:12], Y[:12]
    model = MLTSVM(c=0.7, ridge=0.2, kernel=kernel, **KERNEL, **EXACT).fit(form(rows), labels)
    features = append_ones(X if kernel == "linear" else kernel_values(kernel, X, rows))
    total = 0
    for scores, y in zip(model.raw_scores(form(X)).T, labels.T, strict=True):
        H, G = features[:12][y == 1], features[:12][y == 0]
        plane, minimum = general_qp(H.T @ H + 0.2 * np.eye(H.shape[1]), -G, np.full(len(G), 0.7))
        assert_allclose(scores, features @ plane, atol=2e-3)
        total += minimum
    assert model.objective_ == pytest.approx(total, rel=1e-6)


def test_the_gap_bounds_what_is_left_to_gain():
    model = MLTSVM(c=1, scale=False, tol=0.05).fit(X, Y)
    scores = model.raw_scores(X)
    losses = np.where(Y, scores**2 / 2, np.maximum(1 + scores, 0))
    objective = losses.sum() + ((model.coef_**2).sum() + (model.intercept_**2).sum()) / 2
    assert model.objective_ == pytest.approx(objective)
    left = objective - MLTSVM(c=1, **EXACT).fit(X, Y).objective_
    assert 0 < left <= model.duality_gap_ * objective <= 0.05 * objective


def test_the_published_distance_rule():
    model = MLTSVM(threshold="distance", scale=False).fit(X, Y)
    queries = np.vstack([X, 20 * X])
    norms = np.linalg.norm(model.coef_, axis=1)
    distances = np.abs(queries @ model.coef_.T + model.intercept_) / norms
    within = distances <= (1 / norms).min()
    assert (within.sum(axis=1) == 0).any() and (within.sum(axis=1) > 1).any()
    within[np.arange(len(queries)), distances.argmin(axis=1)] = True
    assert_array_equal(model.predict(queries), within)


def test_a_constant_label_is_never_the_nearest_plane():
    labels = np.column_stack([Y, np.ones(60), np.zeros(60)])
    expected = MLTSVM(threshold="distance").fit(X, Y).predict(9 * X)
    sets = MLTSVM(threshold="distance").fit(X, labels).predict(9 * X)
    assert_array_equal(sets, np.column_stack([expected, labels[:, 3:]]))


def test_badly_scaled_features_converge_as_given():
    features = X * [1e6, 1e-6, 1, 1, 1] + [0, 0, 1e4, 0, 0]
    assert MLTSVM(scale=False).fit(features, Y).duality_gap_ <= 1e-3


def test_a_ridge_that_rounding_would_hide_is_refused():
    wide = sparse.hstack([1e7 * X, sparse.eye_array(60, 1000)], format="csr")
    with pytest.raises(ValueError, match="ridge=1 is lost in rounding"):
        MLTSVM(scale=False, ridge=1).fit(wide, Y)
