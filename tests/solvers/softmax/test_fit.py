import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from labelgraph.solvers.softmax import newton_cg
from labelgraph.solvers.softmax.fit import fit_softmax
from labelgraph.solvers.softmax.objective import Features, SoftmaxBatch
from tests.solvers.peers import logistic_regression

pytestmark = pytest.mark.filterwarnings("error")


def problems(n, d, sizes, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    targets = np.array(
        [
            (signal * X @ rng.normal(size=(d, size)) + rng.gumbel(size=(n, size))).argmax(axis=1)
            for size in sizes
        ]
    )
    for target, size in zip(targets, sizes, strict=True):
        target[:size] = np.arange(size)
    return X, targets


def objective(X, target, coef, intercept, C):
    log_probs = log_softmax(X @ coef + intercept, axis=1)
    return (coef**2).sum() / 2 - C * log_probs[np.arange(len(target)), target].sum()


def reference(X, target, C, weights=None):
    return logistic_regression(C, solver="newton-cholesky", tol=1e-11).fit(X, target, weights)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([0.01, 1.0, 100.0]), st.booleans())
def test_probabilities_are_scikit_learns(seed, C, is_sparse):
    sizes = [3, 2, 1, 5]
    X, targets = problems(40, 3, sizes, seed)
    weights = np.random.default_rng(seed).uniform(0.1, 3, 40)
    fit = fit_softmax(sparse.csr_array(X) if is_sparse else X, targets, C=C, sample_weight=weights)
    scores = np.split(X @ fit.coef + fit.intercept, np.cumsum(sizes)[:-1], axis=1)
    for own, target in zip(scores, targets, strict=True):
        expected = reference(X, target, C, weights).predict_proba(X) if target.any() else 1.0
        assert_allclose(softmax(own, axis=1), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("scale", "offset", "C"),
    [(1, 0, 1.0), (1, 1e4, 1.0), (1, 0, 1e3), (np.logspace(-6, 6, 20), 0, 1.0)],
    ids=["plain", "offset", "weak penalty", "uneven scales"],
)
def test_larger_problems_reach_the_optimum(scale, offset, C):
    X, (target,) = problems(700, 20, [8])
    X *= scale
    fit = fit_softmax(X + offset, target[None], C=C)
    coef, intercept = fit.coef, fit.intercept + offset * fit.coef.sum(axis=0)
    # Newton's decrement, from the whole Hessian, is the gain that is left.
    norms = np.append(np.linalg.norm(X, axis=0), 1.0)
    inputs, probabilities = np.c_[X, np.ones(700)] / norms, softmax(X @ coef + intercept, axis=1)
    penalised = np.append(np.ones(20), 0.0) / norms
    gradient = C * inputs.T @ (probabilities - np.eye(8)[target])
    gradient += np.vstack([coef, intercept]) * penalised[:, None]
    spread = probabilities[:, :, None] * (np.eye(8) - probabilities[:, None])
    hessian = C * np.einsum("ni,nj,nkl->ikjl", inputs, inputs, spread, optimize=True)
    hessian = hessian.reshape(168, 168) + np.diag(np.repeat(penalised**2, 8))
    hessian += 1e-9 * np.eye(168)
    left = gradient.ravel() @ np.linalg.solve(hessian, gradient.ravel()) / 2
    assert left < 1e-5 * objective(X, target, coef, intercept, C)


def test_wide_sparse_features_with_rare_classes():
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 2500), density=0.01, format="csr", rng=rng) * 3
    assert len(np.unique(X.indices)) < 2500
    target = np.append(np.arange(30), rng.integers(4, size=270))
    fit = fit_softmax(X, target[None])
    peer = LogisticRegression(solver="newton-cg", tol=1e-7).fit(X, target)
    expected = objective(X, target, peer.coef_.T, peer.intercept_, 1.0)
    assert objective(X, target, fit.coef, fit.intercept, 1.0) == pytest.approx(expected, rel=1e-5)


def test_derivatives_match_finite_differences():
    X, targets = problems(30, 4, [3, 4])
    rng = np.random.default_rng(1)
    row_weights = rng.uniform(size=targets.shape)
    batch = SoftmaxBatch(Features(X, np.ones(30)), targets, row_weights, np.array([0.5, 2]), True)
    weights, direction = rng.normal(size=(2, 5, 7))
    for classes in slice(3), slice(3, 7):
        direction[:, classes] -= direction[:, classes].mean(axis=1, keepdims=True)
    here, ahead, behind = (batch.at(weights + step * direction) for step in (0, 1e-5, -1e-5))
    slopes = batch.dots(batch.gradient(here), direction)
    assert_allclose(slopes, (ahead.objective - behind.objective) / 2e-5, rtol=1e-6)
    change = (batch.gradient(ahead) - batch.gradient(behind)) / 2e-5
    assert_allclose(batch.hessian_times(here.probabilities, direction), change, atol=1e-6)


def test_cross_validation_tells_noise_from_signal():
    X, clear = problems(150, 8, [3], signal=10.0)
    noise = np.random.default_rng(5).integers(4, size=150)
    noise[0] = 4  # a class that cannot be held out
    fit = fit_softmax(X, np.vstack([clear, noise]), C="cv")
    assert fit.C[0] >= 10 and fit.C[1] <= 0.01
    assert_allclose(fit.coef[:, :3], fit_softmax(X, clear, C=fit.C[0]).coef, atol=1e-6)
    assert fit_softmax(X[:3], np.array([[0, 1, 2]]), C="cv").C == 1


def test_batches_and_threads_do_not_change_the_fit(capsys):
    X, targets = problems(100, 4, [8] * 40)
    fit = fit_softmax(X, targets)
    assert_array_equal(fit.coef, fit_softmax(X, targets, n_jobs=2, verbose=True).coef)
    assert "2/2" in capsys.readouterr().err
    peer = reference(X, targets[-1], 1.0)
    best = objective(X, targets[-1], peer.coef_.T, peer.intercept_, 1.0)
    assert objective(X, targets[-1], fit.coef[:, -8:], fit.intercept[-8:], 1.0) < best * (1 + 2e-5)


def test_failure_to_converge_is_reported(monkeypatch):
    monkeypatch.setattr(newton_cg, "_MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        fit_softmax(*problems(40, 3, [3]))


@pytest.mark.parametrize("C", [0, -1.0, np.inf, "auto"])
def test_a_bad_C_is_refused(C):
    with pytest.raises(ValueError, match="C must be"):
        fit_softmax(*problems(10, 2, [3]), C=C)


def test_separable_classes_under_a_negligible_penalty_converge():
    X = np.arange(6.0)[:, None] * 1e6
    fit = fit_softmax(X, np.arange(6)[None])
    assert_allclose(softmax(X @ fit.coef + fit.intercept, axis=1), np.eye(6), atol=1e-6)
