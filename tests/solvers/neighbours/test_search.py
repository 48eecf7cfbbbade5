import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from labelgraph.solvers.neighbours.search import nearest_neighbours

either_storage = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
NOISE = np.random.default_rng(0).normal(size=(300, 7))
HARD = {
    "large offset": NOISE + 1e9,
    "huge beside tiny": np.column_stack([1e6 * (NOISE[:, 0] > 0), 1e-3 * NOISE[:, 1:]]),
    "every scale": NOISE * 10.0 ** np.arange(-6, 8, 2),
    "far clusters": NOISE + 1e7 * (NOISE[:, :1] > 0),
    "one outlier": np.vstack([NOISE, np.full(7, 1e30)]),
    "all tiny": NOISE * 1e-60,
    "all huge": NOISE * 1e100,
    "near ties": np.sign(NOISE) + 1e-9 * NOISE[::-1],
    "duplicates": NOISE[np.arange(300) % 4],
    "zeros": 0 * NOISE,
    "float32": NOISE.astype(np.float32),
}


def by_sorting(X, k, queries=None):
    distances = cdist(X if queries is None else queries, X, "sqeuclidean")
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


@either_storage
@pytest.mark.parametrize("case", HARD)
def test_rounding_never_changes_a_neighbour(case, store):
    X = HARD[case]
    assert_array_equal(nearest_neighbours(store(X), 9), by_sorting(X, 9))
    assert_array_equal(nearest_neighbours(store(X[50:]), 9, X[:50]), by_sorting(X[50:], 9, X[:50]))


@either_storage
@given(n=st.integers(2, 150), d=st.integers(1, 6), share=st.floats(0, 1), seed=st.integers(0, 99))
def test_ties_go_to_the_lowest_index_for_any_k(store, n, d, share, seed):
    X, queries = np.random.default_rng(seed).integers(-1, 2, (2, n, d))
    k = round(share * (n - 1))
    assert_array_equal(nearest_neighbours(store(X), k), by_sorting(X, k))
    found = nearest_neighbours(store(X), k + 1, sparse.coo_matrix(queries))
    assert_array_equal(found, by_sorting(X, k + 1, queries))


def test_agrees_with_scikit_learn_on_sparse_rows():
    X = sparse.random_array((400, 900), density=0.03, format="csr", rng=0)
    expected = NearestNeighbors(n_neighbors=10).fit(X).kneighbors(return_distance=False)
    assert_array_equal(nearest_neighbours(X, 10, n_jobs=2), expected)


def test_unsorted_and_repeated_entries_are_summed_without_touching_the_input():
    X = sparse.csr_array(([1.0, 2, 2, 4, 1, 3], [1, 0, 0, 0, 1, 0], [0, 3, 5, 6]), shape=(3, 2))
    assert nearest_neighbours(X, 1).tolist() == [[1], [0], [0]]
    assert X.indices.tolist() == [1, 0, 0, 0, 1, 0]


@either_storage
def test_a_query_does_not_depend_on_its_batch(store):
    queries = np.vstack([NOISE[::-1] + 0.1, 1e9 * NOISE[:3], 1e100 * NOISE[:1]])
    whole = nearest_neighbours(store(NOISE), 5, queries, n_jobs=2)
    assert_array_equal(whole[:-1], by_sorting(NOISE, 5, queries[:-1]))
    for row in 0, 299, 301, 303:
        assert_array_equal(whole[[row]], nearest_neighbours(store(NOISE), 5, queries[[row]]))
    assert nearest_neighbours(store(NOISE), 5, queries[:0]).shape == (0, 5)


def test_memory_is_far_below_a_whole_distance_matrix():
    X = np.random.default_rng(0).normal(size=(8000, 3))
    nearest_neighbours(X[:9], 3)
    tracemalloc.start()
    nearest_neighbours(X, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) ** 2 / 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((NOISE, 300), "k=300 needs 301 rows"),
        ((NOISE, -1), "k == -1"),
        ((NOISE, 3, NOISE[:, :2]), "7 features"),
        ((NOISE * 1e200, 3), "overflow"),
        ((sparse.csr_array(NOISE), 3, NOISE * np.nan), "finite"),
        ((np.zeros((50_000, 1)), 40_000), "2,000,000,000 neighbours"),
    ],
)
def test_bad_requests_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbours(*arguments)
