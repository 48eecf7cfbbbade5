"""The kernels for very many labels, against dense arithmetic and a general minimiser."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from labelgraph.solvers.shortlist import label_svms
from labelgraph.solvers.shortlist.candidates import inverted_index, merged, neighbour_votes
from labelgraph.solvers.shortlist.label_svms import LabelSVMs
from labelgraph.solvers.shortlist.label_tree import tree_order
from labelgraph.solvers.shortlist.products import Top, pair_products, strongest, top_products
from labelgraph.solvers.sparse_svm import LEAST_VARIANCE


def integers(shape, seed, low=-2):
    """Small whole numbers add up exactly, and tie often."""
    generator = np.random.default_rng(seed)
    return generator.integers(low, 4, shape) * (generator.random(shape) < 0.3).astype(np.float32)


A, B = integers((30, 20), 0), integers((20, 50), 1)


@pytest.mark.parametrize("k", [1, 7, 60])
def test_top_products_are_the_largest_of_the_dense_product(k):
    top = top_products(sparse.csr_array(A), sparse.csr_array(B), k)
    product = np.pad(A @ B, ((0, 0), (0, 10))).clip(0)
    best = np.argsort(-product, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(top.values, np.take_along_axis(product, best, 1))
    np.testing.assert_array_equal(top.columns, best * (top.values > 0))


def test_pair_products_are_entries_of_the_dense_product():
    columns = np.random.default_rng(0).integers(50, size=(30, 9))
    found = pair_products(sparse.csr_array(A), sparse.csr_array(B.T), columns)
    np.testing.assert_array_equal(found, np.take_along_axis(A @ B, columns, 1))


def test_strongest_keeps_the_largest_magnitudes():
    kept = strongest(sparse.csr_array(A), 4).toarray()
    assert ((kept == A) | (kept == 0)).all() and np.count_nonzero(kept, axis=1).max() == 4
    np.testing.assert_array_equal(np.sort(abs(kept))[:, -4:], np.sort(abs(A))[:, -4:])


def test_an_index_is_pruned_to_its_budget_and_no_further():
    items, shares = sparse.csr_array(B.T), np.linspace(0, 1, 20)
    lengths = np.diff(inverted_index(items, shares, 50).indptr)
    one_more = np.minimum(np.count_nonzero(B, axis=1), lengths.max() + 1)
    assert shares @ lengths <= 50 < shares @ one_more
    np.testing.assert_array_equal(inverted_index(items, shares, 1e6).toarray(), B)


def test_lists_are_merged_in_turn_and_filled_up():
    first = Top(np.array([[3, 1, 0]], np.int32), np.array([[2, 1, 0]], np.float32))
    second = Top(np.array([[5, 3]], np.int32), np.array([[9, 8]], np.float32))
    assert merged([first, second], np.array([1, 7, 2, 4, 6]), 8).tolist() == [[3, 5, 1, 7, 2]]


def test_neighbours_vote_for_their_own_labels():
    on = sparse.csr_array(np.array([[1, 0, 0], [0, 1, 0], [0, 2, 2]], np.float32))
    neighbours = Top(np.array([[2, 1, 0]], np.int32), np.array([[0.8, 0.4, 0]], np.float32))
    nearest, broad, _, number = neighbour_votes(neighbours, on, np.array([[1, 2, 0]]))[:, 0]
    np.testing.assert_allclose(nearest, [0.8, 0.8, 0])
    np.testing.assert_allclose(broad, [2.25 / 1.25, 2 / 1.25, 0], rtol=1e-6)
    assert number.tolist() == [3, 2, 0]


def test_the_tree_puts_similar_labels_in_one_leaf():
    generator = np.random.default_rng(0)
    topics = generator.permutation(64) // 16
    centroids = np.eye(4).repeat(10, axis=1)[topics] * generator.random((64, 40))
    order = tree_order(sparse.csr_array(centroids), 16, seed=0)
    assert sorted(order) == list(range(64))
    assert not np.ptp(topics[order].reshape(4, 16), axis=1).any()


def test_with_every_row_a_negative_the_machines_minimise_their_loss(monkeypatch):
    monkeypatch.setattr(label_svms, "N_PASSES", (100, 100))
    monkeypatch.setattr(label_svms, "LEAST_WEIGHT", 0.0)
    generator = np.random.default_rng(0)
    X, weights = generator.normal(size=(60, 8)) / 3, generator.uniform(0.5, 2, 60)
    Y = (X @ generator.normal(size=(8, 20)) > 0.3) - (generator.random((60, 20)) < 0.1).astype("i1")
    every = Top(np.tile(np.arange(20, dtype=np.int32), (60, 1)), np.ones((60, 20), np.float32))
    problem = sparse.csr_array(X), sparse.csr_array(Y), weights, every, generator.permutation(20)
    margins = LabelSVMs.fit(*problem, n_counted=0, seed=0)(problem[0], every.columns)

    def loss(w, label):
        signs, known = 2.0 * Y[:, label] - 1, Y[:, label] >= 0
        hinges = (1 - signs * (X @ w[1:] + w[0])).clip(0) ** 2
        penalty = w[1:] @ w[1:] + (w[0] + 1) ** 2 / LEAST_VARIANCE
        return label_svms.COST * (weights * known) @ hinges + penalty / 2

    for label in 0, 7, 19:
        w = minimize(loss, np.zeros(9), (label,)).x
        np.testing.assert_allclose(margins[:, label], X @ w[1:] + w[0], atol=1e-3)
