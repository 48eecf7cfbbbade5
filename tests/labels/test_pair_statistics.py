import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from labelgraph.labels.pair_statistics import cooccurrence, known_pair_tables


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


@pytest.mark.parametrize(("density", "hidden"), [(0.04, 0.02), (0.5, 0.3), (0.5, 0)])
def test_each_pair_is_judged_on_the_rows_where_both_are_known(density, hidden):
    rng = np.random.default_rng(0)
    Y = rng.random((900, 4)) < density
    Y[:400, 1] = Y[:400, 0]
    unknown = rng.random(Y.shape) < hidden
    on, pairs = Y & ~unknown, np.array([[0, 1], [3, 1], [2, 3]])
    tables = known_pair_tables(on, unknown).at(pairs)
    for place, pair in enumerate(pairs):
        a, b = Y[~unknown[:, pair].any(axis=1)][:, pair].T
        n = np.bincount(2 * a + b, minlength=4) + 0.5
        assert tables.mutual_information()[place] == pytest.approx(mutual_info_score(a, b))
        assert tables.correlation()[place] == pytest.approx(np.corrcoef(a, b)[0, 1])
        assert tables.expected()[place] == pytest.approx(a.sum() * b.mean())
        assert tables.log_odds_ratio()[place] == pytest.approx(np.log(n[0] * n[3] / n[1] / n[2]))
