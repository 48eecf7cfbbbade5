from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from labelgraph import MLkNN
from tests.learners.estimators import LINE, SWAP


def by_the_formulas(X, y, query, k, s):
    """Return one label's probability as a fraction; with no query, that of each training row."""

    def count(x, skipped=None):
        others = [i for i in range(len(X)) if i != skipped]
        return sum(y[i] for i in sorted(others, key=lambda i: ((X[i] - x) ** 2).sum())[:k])

    counts = np.array([count(x, i) for i, x in enumerate(X)])

    def joint(value, c):
        n_rows, n_alike = int((y == value).sum()), int((counts[y == value] == c).sum())
        return Fraction(s + n_rows, 2 * s + len(y)) * Fraction(s + n_alike, s * (k + 1) + n_rows)

    asked = counts if query is None else [count(x) for x in query]
    return np.array([joint(1, c) / (joint(0, c) + joint(1, c)) for c in asked])


@given(k=st.integers(1, 7), s=st.integers(1, 3), seed=st.integers(0, 999))
def test_follows_the_formulas_despite_duplicates_and_ties(k, s, seed):
    rng = np.random.default_rng(seed)
    X, queries = rng.integers(0, 3, (2, 12, 2))
    Y = np.vstack([[0, 1], [1, 0], rng.integers(0, 2, (10, 2))])
    model = MLkNN(k, s=s).fit(X, Y)
    expected = np.column_stack([by_the_formulas(X, y, queries, k, s) for y in Y.T])
    assert_allclose(model.predict_proba(queries), expected.astype(float))
    assert_array_equal(model.predict(queries), expected > Fraction(1, 2))
    held_out = np.column_stack([by_the_formulas(X, y, None, k, s) for y in Y.T])
    assert_allclose(expit(model._reference_.potentials.unary), held_out.astype(float))


def test_a_row_is_not_its_own_neighbour():
    model = MLkNN(k=1, s=1).fit([[0], [1], [10], [11]], [[1], [0], [1], [0]])
    assert_allclose(model.predict_proba([[0.1]]), [[0.25]])


def test_counts_above_a_byte():
    X = np.arange(700.0)[:, None]
    model = MLkNN(k=300).fit(X, X > 349)
    assert model.predict([[0], [699]]).tolist() == [[0], [1]]
    assert model.log_odds_[300, 0] > 5


def test_too_few_rows_lower_k_with_a_warning():
    with pytest.warns(UserWarning, match="k=10 needs 11 training rows.*Using k=1") as caught:
        model = MLkNN().fit(LINE, SWAP)
    assert caught[0].filename == __file__
    assert_array_equal(model.predict(LINE), SWAP)


@pytest.mark.parametrize("setting", [{"k": 0}, {"k": 1.5}, {"s": 0}, {"s": np.nan}, {"s": "1"}])
def test_bad_parameters_are_named(setting):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(setting))} "):
        MLkNN(**{"k": 1, **setting}).fit(LINE, SWAP)
