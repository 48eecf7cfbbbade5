import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from labelgraph import RankSVM
from tests.learners.estimators import small_data
from tests.learners.rankers.margins import (
    EXACT,
    KERNEL,
    append_ones,
    general_qp,
    kernel_values,
    ranking_constraints,
)

X, Y = small_data(60, 3)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("kernel", "C"), [("linear", 0.5), ("linear", 30), ("poly", 1), ("rbf", 2)]
)
def test_matches_a_general_solver(kernel, C, form):
    rows, labels = X[:16], Y[:16].copy()
    labels[0], labels[1] = 0, 1
    gram = kernel_values(kernel, rows, rows) + 1
    values, vectors = np.linalg.eigh(gram)
    to_features = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    A, prices = ranking_constraints(gram @ to_features, labels, C)
    weights, minimum = general_qp(np.eye(A.shape[1]), A, prices)

    model = RankSVM(C=C, kernel=kernel, **KERNEL, **EXACT).fit(form(rows), labels)
    assert model.objective_ == pytest.approx(minimum, rel=1e-6)
    expected = (kernel_values(kernel, X, rows) + 1) @ to_features @ weights.reshape(3, -1).T
    assert_allclose(model.raw_scores(form(X)), expected, atol=2e-3)


@pytest.mark.parametrize("units", [1, [1e3, 1e-3, 30, 1, 1]])
def test_the_gap_bounds_what_is_left_to_gain(units):
    features = X * units
    A, prices = ranking_constraints(append_ones(features), Y, 1.0)
    model = RankSVM(C=1, scale=False, tol=0.05).fit(features, Y)
    weights = np.column_stack([model.coef_, model.intercept_]).ravel()
    objective = weights @ weights / 2 + prices @ np.maximum(1 - A @ weights, 0)
    assert model.objective_ == pytest.approx(objective)
    minimum = RankSVM(C=1, **EXACT | {"tol": 1e-7}).fit(features, Y).objective_
    assert 0 < objective - minimum <= model.duality_gap_ * objective <= 0.05 * objective


def test_one_label_is_an_ordinary_svm():
    # Its two scores are ±v/2, so the penalty is ‖v‖²/4 on the margin v·x.
    peer = LinearSVC(C=2.0, loss="hinge", tol=1e-9, max_iter=10**6).fit(X, Y[:, 0])
    model = RankSVM(C=1, **EXACT).fit(X, Y[:, 0])
    assert_allclose(model.raw_scores(X)[:, 0], peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_units_do_not_matter(kernel):
    features = X * [1e6, 1e-6, 1, 1, 1] + [0, 0, 1e4, 0, 0]
    expected = RankSVM(kernel=kernel).fit(X, Y).decision_function(X)
    model = RankSVM(kernel=kernel).fit(features, Y)
    assert_allclose(model.decision_function(features), expected, atol=1e-6)


def test_badly_scaled_features_converge_as_given():
    features = X * [1e6, 1e-6, 1, 1, 1] + [0, 0, 1e4, 0, 0]
    assert RankSVM(scale=False).fit(features, Y).duality_gap_ <= 1e-3


def test_an_open_gap_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert RankSVM(max_iter=1, tol=1e-9).fit(X, Y).duality_gap_ > 1e-9


def test_an_overflowing_kernel_is_refused():
    with pytest.raises(ValueError, match="degree=500"):
        RankSVM(kernel="poly", degree=500, gamma=100.0).fit(X, Y)
