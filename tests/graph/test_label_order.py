from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import mutual_info_score

from labelgraph.graph.label_order import learned_order


def test_recovers_a_shuffled_markov_chain():
    rng = np.random.default_rng(0)
    flips = rng.random((4000, 30)) < np.r_[0.5, rng.uniform(0.05, 0.3, 29)]
    shuffle = rng.permutation(30)
    path = shuffle[learned_order(flips.cumsum(axis=1)[:, shuffle] % 2)]
    assert (np.abs(np.diff(path)) == 1).all()


def test_no_reversal_improves_the_path():
    rng = np.random.default_rng(1)
    Y = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 10)) > 0.5
    information = np.array([[mutual_info_score(a, b) for a in Y.T] for b in Y.T])
    path = learned_order(Y)
    total = information[path[:-1], path[1:]].sum()
    for start, stop in combinations(range(11), 2):
        other = np.r_[path[:start], path[start:stop][::-1], path[stop:]]
        assert information[other[:-1], other[1:]].sum() <= total + 1e-8


@given(n=st.integers(1, 20), n_labels=st.integers(1, 9), seed=st.integers(0, 99))
def test_is_a_permutation_and_weights_repeat_rows(n, n_labels, seed):
    rng = np.random.default_rng(seed)
    Y, weights = rng.integers(0, 2, (n, n_labels)), rng.integers(1, 4, n)
    path = learned_order(Y, weights)
    assert sorted(path) == list(range(n_labels))
    assert_array_equal(path, learned_order(Y.repeat(weights, axis=0)))
