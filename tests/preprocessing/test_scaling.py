import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from labelgraph.preprocessing.scaling import Scaling

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(40, 4)) * [1e6, 1e-6, 1, 1] + [0, 0, 1e4, 0]
WORDS = RANDOM.normal(size=(40, 20)) * (np.arange(800).reshape(40, 20) % 7 == 0)
FORMS = [np.asarray, sparse.csr_array, sparse.csr_matrix]


@pytest.mark.parametrize("form", FORMS)
def test_dense_values_are_standardised_and_constants_dropped(form):
    X = form(np.c_[np.full(40, 0.1), DENSE])
    assert_allclose(Scaling.fit(X)(X), StandardScaler().fit_transform(DENSE), atol=1e-9)
    assert_allclose(Scaling.fit(X, standardise=False)(X), MaxAbsScaler().fit_transform(DENSE))


@pytest.mark.parametrize("form", FORMS)
def test_sparse_values_stay_sparse_beside_a_standardised_column(form):
    X = form(np.c_[WORDS, DENSE[:, 2]])
    scaled = Scaling.fit(X)(X)
    assert scaled.nnz == np.count_nonzero(WORDS) + 40
    divisors = np.abs(WORDS).max(axis=0) / abs(scaled).max(axis=0).toarray()[:-1]
    assert np.isclose(divisors, divisors.min()).sum() == 18
    assert abs(scaled[:, :-1]).max() == 1
    assert_allclose(scaled.toarray()[:, -1:], StandardScaler().fit_transform(DENSE[:, 2:3]))


def test_huge_values_do_not_overflow():
    X = np.array([[-1e300], [1e300]])
    assert_array_equal(Scaling.fit(X)(X), [[-1], [1]])
