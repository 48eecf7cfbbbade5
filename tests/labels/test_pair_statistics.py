import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from labelgraph.labels.pair_statistics import cooccurrence


@pytest.mark.parametrize("density", [0.02, 0.6])
def test_agrees_with_scikit_learn_and_with_repeated_rows(density):
    rng = np.random.default_rng(0)
    Y = (rng.random((600, 4)) < density).astype(int)
    Y[:300, 1] = Y[:300, 0]
    weights = rng.integers(0, 4, len(Y))
    repeated = Y.repeat(weights, axis=0)
    information = [[mutual_info_score(a, b) for a in repeated.T] for b in repeated.T]
    for statistics in cooccurrence(repeated), cooccurrence(Y, weights):
        np.testing.assert_array_equal(statistics.counts, repeated.T @ repeated)
        np.testing.assert_allclose(statistics.mutual_information, information, atol=1e-12)


def test_lift_and_constant_labels_by_hand():
    Y = [[1, 1, 0, 1], [1, 0, 0, 1], [0, 0, 0, 1]]
    statistics = cooccurrence(Y, sample_weight=[0.1, 0.1, 0.2])
    np.testing.assert_allclose(statistics.lift[0], [2, 2, 1, 1])
    assert not statistics.mutual_information[2:].any()


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        cooccurrence([[0], [1]], weights)


def test_blocks_change_nothing(monkeypatch):
    Y = np.random.default_rng(0).integers(2, size=(50, 7))
    whole = cooccurrence(Y).mutual_information
    monkeypatch.setattr("labelgraph.labels.pair_statistics._BLOCK_VALUES", 20)
    blocked = cooccurrence(Y)
    assert (blocked.counts == Y.T @ Y).all() and (blocked.mutual_information == whole).all()
