from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from sklearn.metrics import f1_score

from labelgraph.solvers.ranking_thresholds import (
    best_row_thresholds,
    label_thresholds,
    learned_threshold,
    tuned_threshold,
)


def tied_scores(seed):
    random = np.random.default_rng(seed)
    return random.integers(4, size=(6, 4)).astype(float), random.integers(2, size=(6, 4))


@given(st.integers(0, 10**6))
def test_row_thresholds_make_the_fewest_errors(seed):
    scores, Y = tied_scores(seed)
    fewest = np.min([((scores > threshold) != Y).sum(axis=1) for threshold in range(-1, 4)], axis=0)
    assert_allclose(((scores > best_row_thresholds(scores, Y)[:, None]) != Y).sum(axis=1), fewest)


@given(st.integers(0, 10**6))
def test_the_tuned_threshold_has_the_best_f1(seed):
    scores, Y = tied_scores(seed)
    best = max(f1_score(Y.ravel(), scores.ravel() > threshold) for threshold in range(-1, 3))
    margins = tuned_threshold(scores, Y).margins(scores)
    assert f1_score(Y.ravel(), margins.ravel() > 0) == pytest.approx(best)


@given(st.integers(0, 10**6))
def test_label_thresholds_together_have_the_best_f1(seed):
    scores, Y = tied_scores(seed)
    sets = scores > np.array(list(product(range(-1, 4), repeat=4)))[:, None]
    best = (2 * (sets * Y).sum(axis=(1, 2)) / (sets + Y).sum(axis=(1, 2))).max()
    margins = label_thresholds(scores, Y).margins(scores)
    assert f1_score(Y, margins > 0, average="micro") == pytest.approx(best)


def test_of_two_equally_good_thresholds_the_lower_wins():
    assert best_row_thresholds(np.array([[3.0, 2.0, 1.0]]), np.array([[0, 1, 0]])) == [1.5]


def test_the_learned_threshold_is_a_ridge_regression_on_scores_of_deficient_rank():
    random = np.random.default_rng(0)
    scores = random.normal(size=(80, 4))
    scores -= scores.mean(axis=1, keepdims=True)
    Y = (scores + 0.3 * random.normal(size=(80, 4)) > 0.5 * scores[:, :1]).astype(np.int8)
    penalties = np.logspace(-6, 1, 15) * np.linalg.norm(scores - scores.mean(axis=0), 2) ** 2
    peer = RidgeCV(penalties).fit(scores, best_row_thresholds(scores, Y))
    assert_allclose(
        learned_threshold(scores, Y).margins(scores), scores - peer.predict(scores)[:, None]
    )
