import numpy as np

from labelgraph.learners.hierarchical import _hierarchy as hierarchy


def test_greedy_seating_is_balanced_and_near_the_best(monkeypatch):
    affinities, seats = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 3
    best = hierarchy._seat(affinities, seats)
    monkeypatch.setattr(hierarchy, "_MAX_MATCHED", 0)
    greedy = hierarchy._seat(affinities, seats)
    assert np.bincount(greedy).tolist() == [67, 67, 66]
    assert np.choose(greedy, affinities.T).sum() > 0.98 * np.choose(best, affinities.T).sum()
