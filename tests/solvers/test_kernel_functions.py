import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from labelgraph.preprocessing.scaling import Scaling
from labelgraph.solvers import kernel_functions as kernels
from labelgraph.solvers.kernel_functions import Kernel, directions, natural_gamma

X = np.array([[1e6, 0, 7, 0], [3e6, 0, 7, 0], [2e6, 1e-6, 7, 0], [2e6, 0, 7, 0]])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_scaling_centres_only_features_that_are_mostly_set(form):
    given = form(X.copy())
    scaled = sparse.csr_array(Scaling.by_range(given)(given)).toarray()
    by_range = np.array([[-0.5, 0, 0, 0], [0.5, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
    assert_allclose(scaled, by_range / np.sqrt(1.5 / 4), atol=1e-12)
    assert_array_equal(sparse.csr_array(given).toarray(), X)


def test_natural_gamma():
    assert natural_gamma(X) == pytest.approx(1 / X.var(axis=0).sum())
    assert natural_gamma(np.full((3, 2), 0.1)) == 1


def test_expanding_in_chunks(monkeypatch):
    monkeypatch.setattr(kernels, "_CHUNK_VALUES", 10)
    rows, basis, coef = np.split(np.random.default_rng(0).normal(size=(13, 2)), [7, 10])
    values = Kernel("rbf", 0.5, 1, 0.0).expand(rows, sparse.csr_array(basis), coef)
    assert_allclose(values, rbf_kernel(rows, basis, gamma=0.5) @ coef)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_an_empty_row_is_at_right_angles_to_the_others(form):
    rows = sparse.csr_array(directions(form([[3.0, 4.0], [0.0, 0.0]])))
    assert_allclose(rows.toarray(), [[0.6, 0.8, 0], [0, 0, 1]])
