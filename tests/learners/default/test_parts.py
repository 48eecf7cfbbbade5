"""The numerical parts of a CRF over scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from labelgraph import Exhaustive, LabelGraph, Potentials, infer
from labelgraph.learners._stacking.base_learner import Holdout
from labelgraph.learners.default import _kernel_ridge as kernel_ridge
from labelgraph.learners.default import _neighbours as neighbours
from labelgraph.learners.default._base_learners import Ensemble, Keywords
from labelgraph.learners.default._set_bonus import fit_set_bonus
from labelgraph.preprocessing.feature_views import Views
from labelgraph.solvers.crf.likelihoods import loss_of_rows
from labelgraph.solvers.crf.on_scores import ScoreDesign, ScoreObjective
from labelgraph.solvers.crf.template import blank_potentials

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 3)), RNG.integers(2, size=(40, 3)).astype(np.int8)


GROUPS = np.r_[np.zeros(12, int), 1 + np.arange(18) // 3, 7:17][RNG.permutation(40)]
WEIGHTS, SINGLES = RNG.uniform(0.5, 2, 40), np.array([3, 17, 4])
#: For each held-out score, its row and the rows that it may have seen.
HELD_OUT = [
    *((row, GROUPS[row] != GROUPS) for row in range(40)),
    *((row, np.arange(40) != row) for row in SINGLES),
]


@pytest.mark.parametrize("n_landmarks", [None, 15])
@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean"])
def test_kernel_ridge_equals_refitting_without_each_group(metric, n_landmarks, monkeypatch):
    if n_landmarks:
        monkeypatch.setattr(kernel_ridge, "MAX_EXACT_ROWS", 20)
        monkeypatch.setattr(kernel_ridge, "N_LANDMARKS", n_landmarks)
        monkeypatch.setattr(kernel_ridge, "_LARGE_GROUP", 10)
    rows = kernel_ridge.Rows(Y, WEIGHTS, GROUPS, SINGLES)
    bank, held_out = kernel_ridge.fit_kernel_ridge_bank(
        X, rows, metric == "cityblock", [(2, 0.5)], 0
    )
    values, among = (
        1 + np.exp(-bank.gammas[0] * cdist(A, bank.basis, metric)) for A in (X, bank.basis)
    )

    def refit(rows):
        if not n_landmarks:
            penalty = np.diag(0.5 / WEIGHTS[rows])
            return values[:, rows] @ np.linalg.solve(values[rows][:, rows] + penalty, Y[rows])
        penalty, weighted = (
            0.5 * (among + 0.01 * np.eye(n_landmarks)),
            values[rows].T * WEIGHTS[rows],
        )
        return values @ np.linalg.solve(weighted @ values[rows] + penalty, weighted @ Y[rows])

    assert_allclose(bank(X)[0], refit(np.ones(40, bool)), atol=1e-3)
    assert_allclose(held_out[0], [refit(seen)[row] for row, seen in HELD_OUT], atol=1e-3)


@pytest.mark.parametrize("n_voters", [40, 25])
def test_neighbours_equal_a_plain_vote_without_each_group(n_voters, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_VOTERS", n_voters)
    monkeypatch.setattr(neighbours, "N_NEIGHBOURS", 12)
    learner = neighbours.Neighbours(None)
    held_out = learner.fit(X, Y, 0, WEIGHTS, Holdout(GROUPS, SINGLES))
    vectors = np.c_[(X - X.mean(axis=0)) @ learner.projection_, np.full(40, 0.5)]
    squares = 2 * cdist(vectors, vectors, "cosine")
    is_voter = np.isin(WEIGHTS, learner.weights_)
    assert is_voter.sum() == n_voters

    def nearest(row, seen):
        return np.argsort(np.where(seen & is_voter, squares[row], np.inf))[:12]

    def scale(row, seen):
        return np.sqrt(squares[row, nearest(row, seen)[:10]].mean())

    scales = np.array([scale(*each) for each in HELD_OUT[:40]])

    def vote(row, seen):
        near = nearest(row, seen)
        own = squares[row, near]
        shares = np.exp(-10 * own / scale(row, seen) / scales[near]) * (own.max() - own)
        return np.average(Y[near], axis=0, weights=shares * WEIGHTS[near])

    assert_allclose(held_out[1], [vote(*each) for each in HELD_OUT], atol=1e-4)
    assert_allclose(learner(X)[1], [vote(row, True) for row in range(40)], atol=1e-4)


def test_equal_labels_are_learned_once_and_all_scored():
    places, holdout = [1, 0, 1, 2, 0], Holdout(GROUPS, SINGLES)
    once, repeated = Ensemble(None, None, False), Ensemble(None, None, False)
    held_out = once.fit(X, Y[:, [1, 0, 2]], 0, None, holdout)[..., [0, 1, 0, 2, 1]]
    assert_allclose(repeated.fit(X, Y[:, places], 0, None, holdout), held_out)
    assert_allclose(repeated(X), once(X)[..., [0, 1, 0, 2, 1]])


def test_keywords_equal_counting_without_each_group():
    words = np.c_[RNG.random((40, 6)) < 0.3, np.eye(40)]
    held_out = Keywords().fit(sparse.csr_array(words), Y, 0, WEIGHTS, Holdout(GROUPS, SINGLES))
    prior = np.average(Y, axis=0, weights=WEIGHTS)
    for found, (row, seen) in zip(held_out[1], HELD_OUT, strict=True):
        weighted = words[seen].T * WEIGHTS[seen]
        rates = (weighted @ Y[seen] + 5 * prior) / (weighted.sum(axis=1, keepdims=True) + 5)
        assert_allclose(found, (words[row] @ rates**4) ** 0.25, atol=1e-5)


@pytest.mark.parametrize("exact", [True, False])
def test_gradients_match_finite_differences(exact, monkeypatch):
    monkeypatch.setattr("labelgraph.solvers.crf.objective.BLOCK_SCORES", 30)  # two blocks
    shape, weights = blank_potentials(LabelGraph.full(3), n_sizes=3), RNG.uniform(0, 2, 40)
    labels, probabilities = np.where(X > 1, np.int8(-1), Y), RNG.random(Y.shape)
    if exact:
        loss = loss_of_rows(shape, labels, weights, Exhaustive())
    else:
        loss = loss_of_rows(shape, Y, weights)
    design = ScoreDesign(RNG.normal(size=(4, 40, 3)), labels, weights)
    problem = ScoreObjective(design, shape, loss, RNG.normal(size=4), 3.0, 0.5, probabilities)
    point = RNG.normal(size=len(problem.penalty))
    assert_allclose(
        problem(point)[1], approx_fprime(point, lambda v: problem(v)[0], 1e-7), atol=1e-3
    )


def test_the_bonus_learns_how_often_a_set_is_new():
    common = np.repeat(RNG.integers(2, size=(4, 16)), 100, axis=0)
    labels = np.vstack([common, RNG.integers(2, size=(100, 16))]).astype(np.int8)
    uniform = Potentials.pairwise(LabelGraph.independent(16), np.zeros((500, 16)))
    fit = fit_set_bonus(uniform, labels, np.ones(500), np.arange(500), 0)
    posterior = infer(fit.fitted(uniform, np.zeros((500, 1))))
    assert_allclose(np.exp(posterior.log_prob(labels)[:400]), 0.2, atol=0.02)
    # To its own row, a set that no other row has is as unlikely as any unseen one.
    held_out = infer(fit.fitted(uniform, fit.changes.toarray()))
    assert_allclose(*(held_out.log_prob(sets)[400:] for sets in (labels, 1 - labels)))


def test_a_set_does_not_recur_within_its_own_group():
    labels = RNG.integers(2, size=(100, 16)).astype(np.int8).repeat(3, axis=0)
    uniform = Potentials.pairwise(LabelGraph.independent(16), np.zeros((300, 16)))
    assert fit_set_bonus(uniform, labels, np.ones(300), np.arange(300), 0) is not None
    assert fit_set_bonus(uniform, labels, np.ones(300), np.arange(300) // 3, 0) is None


def test_ranks_interpolate_between_the_middles_of_ties():
    sample = np.column_stack([RNG.normal(size=300), RNG.poisson(1, 300), RNG.random(300) < 0.1])
    views, rows = Views().fit(sample), np.vstack([sample, RNG.normal(0, 4, (50, 3))])
    for ranks, values, known in zip(views(rows)["ranks"].T, rows.T, views.quantiles_, strict=True):
        distinct, first, n_ties = np.unique(known, return_index=True, return_counts=True)
        assert_allclose(ranks, np.interp(values, distinct, (first + n_ties / 2) / len(known)))
