"""Sparse labels give what dense ones do, and what scikit-learn does."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as sk

from labelgraph import BinaryRelevance, evaluate, metrics
from labelgraph.evaluation.metrics import HIERARCHICAL_METRICS, METRICS, SET_METRICS, USUAL_AT_K
from labelgraph.labels import matrix

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 8))
Y = (X + RNG.normal(size=X.shape) > 1).astype(int)
Y[:, 0] |= ~Y.any(axis=1)
PREDICTED = (X > 0.8).astype(int)
PARTLY = np.where((RNG.random(Y.shape) < 0.1) | (np.arange(60)[:, None] == 3), np.nan, Y)
TREE = {"group": [0, 1], 1: [2, 3], 4: [3]}


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("subset_accuracy", sk.accuracy_score),
        ("hamming_loss", sk.hamming_loss),
        ("jaccard", partial(sk.jaccard_score, average="samples")),
        *((f"{a}_f1", partial(sk.f1_score, average=a)) for a in ("micro", "macro", "samples")),
    ],
)
def test_sets_against_scikit_learn(name, peer):
    found = SET_METRICS[name](sparse.csr_array(Y), sparse.csc_matrix(PREDICTED))
    assert found == pytest.approx(peer(Y, PREDICTED))


def test_a_large_job_scores_as_a_small_one(monkeypatch):
    model, names = BinaryRelevance().fit(X, Y), [*METRICS, *USUAL_AT_K]
    expected = evaluate(model, X, PARTLY, names, hierarchy=TREE)
    for name, metric in HIERARCHICAL_METRICS.items():
        assert metric(sparse.csr_array(PARTLY), model.predict(X), TREE) == expected[name]
    monkeypatch.setattr(matrix, "MOST_CELLS", 0)
    monkeypatch.setattr(metrics, "_BLOCK_CELLS", 8 * 35)
    found = evaluate(model, X, sparse.csr_array(PARTLY), names, hierarchy=TREE)
    assert found == pytest.approx(expected)

    usual = evaluate(model, X, Y)
    assert "ranking_loss" not in usual
    assert usual["ndcg_at_5"] == pytest.approx(sk.ndcg_score(Y, model.predict_proba(X), k=5))


def test_labels_that_the_model_lacks_count_as_missed():
    model, n_unseen = BinaryRelevance().fit(X, Y), np.arange(60) % 3
    wider = np.hstack([Y, n_unseen[:, None] > np.arange(2)])
    scores = np.pad(model.predict_proba(X), [(0, 0), (0, 2)])
    found = evaluate(model, X, Y, "ndcg_at_4", n_unseen=n_unseen)
    assert found == {"ndcg_at_4": pytest.approx(sk.ndcg_score(wider, scores, k=4))}


def test_memory_stays_far_below_rows_times_labels():
    n = 20_000
    truth = sparse.eye_array(n, format="csr")
    predicted, top = truth + sparse.eye_array(n, k=1), (np.arange(n)[:, None], np.ones((n, 1)))
    tracemalloc.start()
    try:
        assert metrics.micro_recall(truth, predicted) == metrics.ndcg_at_k(truth, top, 1) == 1
        assert metrics.hamming_loss(truth, predicted) == (n - 1) / n**2
        assert metrics.hierarchical_recall(truth, predicted, {0: [1, 2]}) == 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * n / 10
