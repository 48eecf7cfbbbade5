import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from labelgraph.solvers import Design, linear_scores


@given(
    n=st.integers(1, 70),
    d=st.integers(1, 20),
    L=st.integers(1, 35),
    density=st.sampled_from([0, 0.3, 1]),
    convert=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_products_match_numpy(n, d, L, density, convert, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, d)) * (rng.random((n, d)) < density)).astype(dtype)
    weights, residuals = rng.normal(size=(d + 1, L)), rng.normal(size=(n, L))
    full, design = np.c_[X, np.ones(n)], Design(convert(X))
    for scores in design.scores(weights), linear_scores(convert(X), weights[:-1], weights[-1]):
        assert scores.flags.c_contiguous
        np.testing.assert_allclose(scores, full @ weights, atol=1e-12)
    np.testing.assert_allclose(design.gradient(residuals), full.T @ residuals, atol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_no_rows_give_no_scores(convert):
    assert linear_scores(convert(np.ones((0, 3))), np.ones((3, 2)), np.ones(2)).shape == (0, 2)


def test_mismatched_shapes_are_refused():
    design = Design(sparse.csr_matrix(np.ones((5, 3))))
    with pytest.raises(ValueError, match="3 features"):
        design.scores(np.ones((3, 2)))
    with pytest.raises(ValueError, match="5 rows"):
        design.gradient(np.ones((6, 2)))
    with pytest.raises(ValueError, match="Expected shape"):
        design.preconditioner(np.ones(2), 1.0)(np.ones((3, 2)))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_preconditioner_inverts_the_hessian_within_a_factor_of_two(convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5)).cumsum(axis=1) * [1e3, 1, 1e-3, 1, 1] + 50
    weight, full = rng.uniform(0, 2, 60), np.c_[X, np.ones(60)]
    curvature, C = np.array([0.2, 0.003]), np.array([1.0, 30.0])
    apply = Design(convert(X), weight).preconditioner(curvature, C)
    inverses = np.array([apply(np.outer(unit, [1, 1])) for unit in np.eye(6)])
    for j in range(2):
        hessian = curvature[j] * (full.T * weight) @ full + np.diag([1 / C[j]] * 5 + [0])
        ratios = np.linalg.eigvals(inverses[:, :, j] @ hessian).real
        assert 0.5 <= ratios.min() <= ratios.max() <= 2


def test_wide_matrices_get_the_centred_diagonal():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20, 3000), density=0.1, format="csr", rng=rng)
    gradient, dense = rng.normal(size=3001), X.toarray()
    step = Design(X).preconditioner(np.array([0.1]), 2.0)(gradient[:, None])[:, 0]
    mean = dense.mean(axis=0)
    expected = (gradient[:-1] - mean * gradient[-1]) / (0.1 * 20 * dense.var(axis=0) + 0.5)
    np.testing.assert_allclose(step, np.r_[expected, gradient[-1] / 2 - mean @ expected])


@pytest.mark.parametrize(("n", "d", "L"), [(256, 256, 8), (1003, 67, 2), (389, 171, 13)])
def test_long_dense_products_match_numpy(n, d, L):
    rng = np.random.default_rng(0)
    X, weights, residuals = (rng.normal(size=shape) for shape in ((n, d), (d + 1, L), (n, L)))
    full, design = np.c_[X, np.ones(n)], Design(X)
    np.testing.assert_allclose(design.scores(weights), full @ weights, atol=1e-11)
    np.testing.assert_allclose(design.gradient(residuals), full.T @ residuals, atol=1e-11)


@pytest.mark.parametrize(("n", "d"), [(5, 1), (300, 8), (4200, 19)])
def test_local_preconditioner_is_the_inverse_hessian(n, d):
    rng = np.random.default_rng(0)
    X, curvatures = rng.normal(3, size=(n, d)), rng.random((n, 2))
    gradient, C, full = rng.normal(size=(d + 1, 2)), np.array([0.5, 7]), np.c_[X, np.ones(n)]
    steps = Design(X).local_preconditioner(curvatures, C, full=True)(gradient)
    for j in range(2):
        hessian = (full.T * curvatures[:, j]) @ full + np.diag([1 / C[j]] * d + [0])
        np.testing.assert_allclose(hessian @ steps[:, j], gradient[:, j], atol=1e-8)
