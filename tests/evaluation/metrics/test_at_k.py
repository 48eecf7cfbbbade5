import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import ndcg_score

from labelgraph import BinaryRelevance
from labelgraph.evaluation.metrics import ndcg_at_k, precision_at_k, recall_at_k

RNG = np.random.default_rng(0)
X, NAMES = RNG.normal(size=(60, 3)), list("abcdefgh")
Y = pd.DataFrame(1 * (X @ RNG.normal(size=(3, 8)) + RNG.normal(size=(60, 8)) > 1), columns=NAMES)
LISTS = [list(Y.columns[row == 1]) for row in Y.to_numpy()]


@pytest.mark.parametrize("k", [1, 3, 20])
def test_every_form_agrees_with_the_definitions(k, monkeypatch):
    model = BinaryRelevance().fit(X, Y)
    scores = model.predict_proba(X)
    monkeypatch.setattr("labelgraph.learners._core.blocks.BLOCK_VALUES", 100)
    top = columns, probabilities = model.top_labels(X, k)
    assert_array_equal(columns, np.argsort(-scores, axis=1)[:, :k])
    np.testing.assert_allclose(probabilities, -np.sort(-scores)[:, :k])
    n_hits = np.take_along_axis(Y.to_numpy(), columns, 1).sum(axis=1)
    for truth, labels in (Y, None), (sparse.csr_matrix(Y), None), (LISTS, model.label_names_):
        for given in scores, top:
            assert precision_at_k(truth, given, k, labels=labels) == pytest.approx(
                n_hits.mean() / k
            )
            recall = np.mean(n_hits / Y.sum(axis=1).clip(1))
            assert recall_at_k(truth, given, k, labels=labels) == pytest.approx(recall)
            ndcg = ndcg_score(Y, scores, k=k)
            assert ndcg_at_k(truth, given, k, labels=labels) == pytest.approx(ndcg)


def test_a_label_that_the_model_lacks_is_missed_and_a_tie_counts_against():
    for scores in [[0.9, 0.1]], ([[0, 1]], [[0.9, 0.1]]):
        found = ndcg_at_k([["a", "new"]], scores, 2, labels=["a", "b"])
        assert found == pytest.approx(1 / (1 + 1 / np.log2(3)))
    assert precision_at_k([[1, 0]], [[0.5, 0.5]], 1) == 0


def test_top_labels_breaks_ties_by_column_and_takes_evidence():
    model = BinaryRelevance().fit(X, np.zeros((60, 4), int) + np.array([0, 0, 1, 0]))
    assert model.top_labels(X[:1], 3)[0].tolist() == [[2, 0, 1]]
    assert model.top_labels(X[:1], 1, evidence={3: 1})[0].tolist() == [[3]]


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(ValueError, match="pass labels=model"):
        precision_at_k([["a"]], ([[0]], [[0.9]]), 1)
    with pytest.raises(ValueError, match=r"k is 2, but the top labels have the shape \(1, 1\)"):
        precision_at_k([[1, 0, 0]], ([[0]], [[0.9]]), 2)
