import numpy as np
import pytest
from numpy.testing import assert_allclose

from labelgraph.solvers.linalg.pair_sums import pair_sums


@pytest.mark.parametrize("n_pairs", [0, 5, 300])
def test_few_pairs_and_many(n_pairs):
    random = np.random.default_rng(0)
    (A, B), pairs = random.normal(size=(2, 30, 40)), random.integers(40, size=(n_pairs, 2))
    expected = [A[:, j] @ B[:, k] + A[:, k] @ B[:, j] for j, k in pairs]
    assert_allclose(pair_sums(A, B, pairs), expected)
