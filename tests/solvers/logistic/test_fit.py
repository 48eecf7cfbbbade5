import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from labelgraph.solvers import fit_logistic
from labelgraph.solvers.logistic import batched_lbfgs
from tests.solvers.peers import logistic_regression

pytestmark = pytest.mark.filterwarnings("error")
FORMATS = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])


def problem(n, d, L, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    Y = rng.random((n, L)) < expit(X @ rng.normal(size=(d, L)) * 2 / np.sqrt(d) - 0.5)
    Y[:2] = [[0], [1]]
    return X, Y.astype(np.int8)


def objective(X, y, coef, intercept, C):
    return np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept)).sum() + coef @ coef / (2 * C)


def newton_optimum(X, y, C):
    """Return the least objective, by damped Newton steps with the exact Hessian."""
    X = X - np.median(X, axis=0)
    A, penalty = np.c_[X, np.ones(len(X))], np.r_[np.full(X.shape[1], 1 / C), 0]
    w = np.zeros(A.shape[1])
    value = objective(X, y, w[:-1], w[-1], C)
    while True:
        p = expit(A @ w)
        hessian = (A.T * p * (1 - p)) @ A + np.diag(penalty)
        unit = 1 / np.sqrt(hessian.diagonal())
        scaled = hessian * unit * unit[:, None] + 1e-14 * np.eye(len(w))
        step = -unit * np.linalg.solve(scaled, unit * (A.T @ (p - y) + penalty * w))
        for length in 0.5 ** np.arange(30):
            trial = w + length * step
            if (lower := objective(X, y, trial[:-1], trial[-1], C)) < value:
                break
        else:
            return value
        w, value = trial, lower


def reference(X, y, C=1.0, sample_weight=None):
    model = logistic_regression(C, solver="newton-cholesky", tol=1e-12)
    return model.fit(X, y, sample_weight)


@given(
    n=st.integers(3, 40),
    d=st.integers(1, 12),
    C=st.sampled_from([0.01, 1.0, 50.0]),
    convert=st.sampled_from([np.asarray, sparse.csr_matrix]),
    seed=st.integers(0, 1000),
)
def test_tiny_problems_have_no_gradient_left(n, d, C, convert, seed):
    X, Y = problem(n, d, 3, seed)
    weight = np.random.default_rng(seed).uniform(0.1, 3, n)
    fit = fit_logistic(convert(X), Y, C=C, sample_weight=weight)
    residuals = weight[:, None] * (expit(X @ fit.coef + fit.intercept) - Y)
    np.testing.assert_allclose(X.T @ residuals, -fit.coef / C, atol=1e-9)
    np.testing.assert_allclose(residuals.sum(axis=0), 0, atol=1e-9)


@FORMATS
def test_conditionals_of_a_dag_match_scikit_learn(convert):
    X, Y = problem(80, 4, 20)
    rng = np.random.default_rng(0)
    order = rng.permutation(20)
    parents = (order[:, None] < order) & (rng.random((20, 20)) < 0.5)
    fit = fit_logistic(convert(X), Y, C=3.0, parents=parents)
    assert not fit.label_coef[~parents].any()
    for j, inputs in enumerate(parents.T):
        expected = reference(np.c_[X, Y[:, inputs]], Y[:, j], C=3.0)
        weights = np.r_[fit.coef[:, j], fit.label_coef[inputs, j], fit.intercept[j]]
        np.testing.assert_allclose(
            weights, np.r_[expected.coef_[0], expected.intercept_], atol=1e-7
        )


@FORMATS
def test_integer_weights_are_repeated_rows(convert):
    X, Y = problem(15, 30, 3)
    counts = np.random.default_rng(0).integers(0, 5, 15)
    weighted = fit_logistic(convert(X), Y, sample_weight=counts.astype(float))
    repeated = fit_logistic(convert(X.repeat(counts, axis=0)), Y.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-10)


def test_an_unknown_cell_drops_its_row_for_that_label_only():
    X, Y = problem(50, 3, 2)
    Y[30:, 0] = -1
    fit = fit_logistic(X, Y)
    np.testing.assert_allclose(fit.coef[:, 0], reference(X[:30], Y[:30, 0]).coef_[0], atol=1e-8)
    np.testing.assert_allclose(fit.coef[:, 1], reference(X, Y[:, 1]).coef_[0], atol=1e-8)
    with pytest.raises(ValueError, match="unknown labels"):
        fit_logistic(X, Y, parents=np.zeros((2, 2), bool))


@pytest.mark.parametrize("C", [1.0, "cv"])
def test_labels_with_one_class_among_the_weighted_rows(C):
    Y = np.array([[0, 1, 1, -1], [0, 1, 0, -1], [0, 1, 0, -1]], np.int8)
    fit = fit_logistic(np.eye(3), Y, C=C, sample_weight=np.array([0.0, 1, 1]))
    np.testing.assert_allclose(fit.intercept, np.log([1 / 5, 5, 1 / 5, 1]))
    assert not fit.coef.any()


def with_outliers(X):
    X = X.copy()
    X[[3, 4, 5], [0, 1, 2]] = 1e7, -1e6, 1e5
    return X


HARD = {
    "mixed scales": lambda X: X * np.resize([1e6, 1e-6, 1], X.shape[1]),
    "offsets": lambda X: X + np.resize([1e6, -1e3, 0], X.shape[1]),
    "huge and collinear": lambda X: np.c_[X, X[:, :5]] * 1e6,
    "correlated": lambda X: X.cumsum(axis=1) * 30,
    "outliers": with_outliers,
    "heavy tails": lambda X: np.exp(3 * X),
    "one feature": lambda X: X[:, :1],
    "constant": lambda X: np.full_like(X, 1e9 / 7),
    "float32": lambda X: (X + 100).astype(np.float32),
}


@FORMATS
@pytest.mark.parametrize("C", [1.0, 1e4])
@pytest.mark.parametrize("distort", HARD.values(), ids=HARD)
def test_reaches_the_optimum_on_hard_features(distort, C, convert):
    X, Y = problem(2000, 20, 3)
    Y[6:, 0] = 0
    X = distort(X)
    fit = fit_logistic(convert(X), Y, C=C)
    for y, coef, intercept in zip(Y.T, fit.coef.T, fit.intercept, strict=True):
        best = newton_optimum(X.astype(float), y, C)
        assert objective(X, y, coef, intercept, C) <= best * (1 + 1e-4)


@FORMATS
@pytest.mark.parametrize("C", [1.0, 1e4])
def test_more_features_than_rows(C, convert):
    X, Y = problem(30, 600, 3)
    X *= np.resize([1e3, 1e-3, 1], 600)
    fit = fit_logistic(convert(X), Y, C=C)
    rotated = X @ np.linalg.svd(X, full_matrices=False).Vh.T
    for y, coef, intercept in zip(Y.T, fit.coef.T, fit.intercept, strict=True):
        assert objective(X, y, coef, intercept, C) <= newton_optimum(rotated, y, C) * (1 + 1e-4)


def test_sparse_features_that_are_almost_unpenalised(real_set):
    X, Y = real_set("enron")
    X, y = X[:, :450].multiply(np.resize([1e6, 1e-6, 1], 450)).tocsr(), Y[:, 6].astype(np.int8)
    fit = fit_logistic(X, y[:, None])
    best = newton_optimum(X.toarray(), y, 1.0)
    assert objective(X, y, fit.coef[:, 0], fit.intercept[0], 1.0) <= best * (1 + 1e-4)


def test_features_whose_squares_overflow_are_refused():
    X, Y = problem(20, 2, 1)
    with pytest.raises(ValueError, match="squares overflow"):
        fit_logistic(X * 1e200, Y)


def test_a_matrix_too_large_to_densify():
    rng = np.random.default_rng(0)
    X = sparse.random_array((100_000, 100_000), density=3e-5, format="csr", rng=rng)
    y = (X @ rng.normal(size=100_000) > 1).astype(np.int8)
    stored = X.data.copy()
    fit = fit_logistic(X, y[:, None])
    peer = LogisticRegression(tol=1e-8).fit(X, y)
    best = objective(X, y, peer.coef_[0], peer.intercept_[0], 1.0)
    assert objective(X, y, fit.coef[:, 0], fit.intercept[0], 1.0) <= best * (1 + 1e-5)
    np.testing.assert_array_equal(X.data, stored)


@pytest.mark.parametrize("name", ["emotions", "cal500", "corel5k"])
def test_reaches_the_optimum_on_real_data(real_set, name):
    X, Y = real_set(name)
    by_frequency = np.argsort(Y.sum(axis=0))
    Y = Y[:, by_frequency[Y.any(axis=0)[by_frequency]][[0, -1]]].astype(np.int8)
    X = X[:, :200]
    fit = fit_logistic(X, Y)
    dense = sparse.csr_array(X, dtype=float).toarray()
    for y, coef, intercept in zip(Y.T, fit.coef.T, fit.intercept, strict=True):
        assert objective(X, y, coef, intercept, 1.0) <= newton_optimum(dense, y, 1.0) * (1 + 1e-5)


def test_cv_penalises_noise_more_than_signal():
    X, Y = problem(300, 30, 2)
    Y[:, 0] = np.random.default_rng(1).integers(0, 2, 300)
    Y[:, 1] = X[:, 0] > 0
    fit = fit_logistic(X, Y, C="cv")
    assert fit.C[0] <= 0.01
    assert fit.C[1] >= 10
    for j in range(2):
        expected = reference(X, Y[:, j], fit.C[j]).coef_[0]
        np.testing.assert_allclose(fit.coef[:, j], expected, atol=1e-6)


def test_cv_matches_leave_one_out_on_five_rows():
    grid, chosen = [0.001, 0.01, 0.1, 1, 10, 100], set()
    y = np.array([0, 0, 0, 1, 1], np.int8)
    weight = np.array([1, 2, 0.5, 3, 1])
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(5, 2)) + y[:, None]
        losses = np.zeros(len(grid))
        for row, step in np.ndindex(5, len(grid)):
            rest = np.arange(5) != row
            model = reference(X[rest], y[rest], grid[step], weight[rest])
            losses[step] -= weight[row] * model.predict_log_proba(X[[row]])[0, y[row]]
        (C,) = fit_logistic(X, y[:, None], C="cv", sample_weight=weight).C
        assert grid[losses.argmin()] == C
        chosen.add(C)
    assert len(chosen) > 1


def test_cv_holds_out_the_given_folds():
    X, Y = problem(40, 60, 1)
    Y[:, 0] = np.arange(40) % 2
    twice = np.tile(np.arange(40), 2)
    assert fit_logistic(X[twice], Y[twice], C="cv", folds=np.arange(80) // 16).C == 100
    assert fit_logistic(X[twice], Y[twice], C="cv", folds=twice // 8 * 3).C <= 0.1
    one_fold_has_the_label = np.where(Y[:, 0], 0, np.arange(40) % 5)
    assert fit_logistic(X, Y, C="cv", folds=one_fold_has_the_label).C == 1


def test_cv_keeps_the_default_for_a_class_of_one_row():
    fit = fit_logistic(np.array([[0.0], [1.0]]), np.array([[0], [1]], np.int8), C="cv")
    assert fit.C.tolist() == [1.0]
    assert fit.coef[0, 0] > 0


@FORMATS
def test_threads_do_not_change_the_result(convert):
    X, Y = problem(200, 10, 40)
    options = {"C": "cv", "parents": np.triu(np.ones((40, 40), bool), 1)}
    one, two = (fit_logistic(convert(X), Y, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    for first, second in zip(one, two, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("C", [0, -1.0, np.inf, np.nan, "auto", None, True, [1.0]])
def test_a_bad_C_is_refused(C):
    with pytest.raises(ValueError, match="C must be a positive"):
        fit_logistic(*problem(5, 2, 1), C=C)


def test_warns_when_iterations_run_out(monkeypatch):
    monkeypatch.setattr(batched_lbfgs, "_MAX_ITERATIONS", 2)
    monkeypatch.setattr(batched_lbfgs, "_ROUND_LENGTH", 2)
    with pytest.warns(ConvergenceWarning):
        fit_logistic(*problem(50, 3, 2))
