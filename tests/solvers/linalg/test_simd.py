"""The dense kernels are called directly, since only some processors are given them."""

import numpy as np
import pytest

from labelgraph.solvers.linalg import simd


@pytest.mark.parametrize(("n", "d", "L"), [(1, 1, 1), (256, 256, 8), (389, 171, 13)])
def test_dense_products_match_numpy(n, d, L):
    rng = np.random.default_rng(0)
    X, weights, residuals = (rng.normal(size=shape) for shape in ((n, d), (d + 1, L), (n, L)))
    full, scores, product = np.c_[X, np.ones(n)], np.empty((n, L)), np.empty((d + 1, L))
    simd.multiply(X, weights[:-1], weights[-1], scores)
    simd.multiply_transposed(X, residuals, product)
    np.testing.assert_allclose(scores, full @ weights, atol=1e-11)
    np.testing.assert_allclose(product, full.T @ residuals, atol=1e-11)
