import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from labelgraph.learners.rankers._dual_ascent import Rows, Stopping, count_pairs, solve_hinge

STOPPING = Stopping(1e-8, 10_000)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_every_form_of_the_rows_closes_the_same_gap(seed, n_labels):
    random = np.random.default_rng(seed)
    X, bounds = random.normal(size=(9, 4)), random.random(9)
    Y = random.integers(2, size=(9, n_labels), dtype=np.int8)
    fit = solve_hinge(Rows.of(X), Y, bounds, STOPPING)
    scores = X @ fit.weights.T
    hinges = np.maximum(1 - scores[:, :, None] + scores[:, None], 0) * (Y[:, :, None] > Y[:, None])
    primal = (fit.weights**2).sum() / 2 + bounds @ hinges.sum(axis=(1, 2))
    totals = (fit.dual_coef * Y).sum(axis=1)  # each row's sum of α
    assert (totals <= bounds * count_pairs(Y) + 1e-12).all()
    dual = totals.sum() - ((X.T @ fit.dual_coef) ** 2).sum() / 2
    assert fit.objective == pytest.approx(primal) and dual == pytest.approx(primal, rel=2e-8)

    for rows, proximal in [
        (Rows.gram(X @ X.T), False),
        (Rows.of(sparse.csr_array(X[:, :3]), X[:, 3:]), False),
        (Rows.of(sparse.csr_array(2 * X), X, metric=np.repeat([0.5, -1], 4)), False),
        (Rows.of(X, metric=np.array([1, 0.5, 0.1, 1])), True),
    ]:
        other = solve_hinge(rows, Y, bounds, STOPPING, proximal)
        assert_allclose(rows.scores(other.weights), scores, atol=2e-3)


def test_sparse_entries_in_any_order():
    X = sparse.csr_array(([4.0, 1.0, 2.0], [1, 0, 0], [0, 3]))  # the row (3, 4)
    assert_allclose(solve_hinge(Rows.of(X), None, np.ones(1), STOPPING).weights, [[0.12, 0.16]])
