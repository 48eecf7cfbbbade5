import numpy as np
import pandas as pd
import pytest

from labelgraph.graph.dag_search import _TableBIC, learned_dag

RNG = np.random.default_rng(0)
CAUSES = RNG.random((1500, 3)) < 0.4
#: 0 -> 2 <- 1 and 2 -> 3; label 4 is noise and label 5 is constant.
EFFECT = (CAUSES[:, 0] | CAUSES[:, 1]) ^ (RNG.random(1500) < 0.05)
Y = np.column_stack(
    [CAUSES[:, :2], EFFECT, EFFECT ^ (RNG.random(1500) < 0.3), CAUSES[:, 2], np.zeros(1500)]
).astype(np.int8)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_score_is_pgmpys_bic_on_repeated_rows():
    from pgmpy.structure_score import BIC

    weights = np.arange(1500) % 3
    theirs, ours = BIC(pd.DataFrame(Y.repeat(weights, 0))), _TableBIC(Y, weights)
    for parents in (), (1,), (2, 0, 1):
        assert ours(3, parents) == pytest.approx(theirs.local_score(3, parents))


def test_finds_the_true_graph_given_its_order():
    assert learned_dag(Y, order=np.arange(6)).edges == ((0, 2), (1, 2), (2, 3))


def test_finds_the_dependencies_and_leaves_out_noise():
    skeleton = {frozenset(edge) for edge in learned_dag(Y).edges}
    assert {frozenset(edge) for edge in [(0, 2), (1, 2), (2, 3)]} <= skeleton
    assert set().union(*skeleton) == {0, 1, 2, 3} and len(skeleton) <= 4


def test_many_labels_are_searched_in_groups():
    shuffle = RNG.permutation(40)
    chain = (RNG.random((2000, 40)) < np.r_[0.5, np.full(39, 0.15)]).cumsum(axis=1) % 2
    edges = shuffle[learned_dag(chain[:, shuffle]).edge_index]
    assert (np.abs(np.diff(edges)) == 1).sum() == 39 and len(edges) <= 41


def test_limits_on_parents_and_candidates():
    one_of_six = np.eye(6, dtype=int).repeat(50, axis=0)
    for limits, most in ({}, 4), ({"max_parents": 2}, 2), ({"n_candidates": 1}, 1):
        assert np.bincount(learned_dag(one_of_six, **limits).edge_index[:, 1]).max() == most


def test_weights_repeat_rows():
    weights = np.arange(1500) % 4
    assert learned_dag(Y, weights) == learned_dag(Y.repeat(weights, axis=0))


@pytest.mark.parametrize("labels", [[[1]], [[0, 0], [0, 0]], [[0, 1]]])
def test_nothing_to_learn(labels):
    graph = learned_dag(labels)
    assert graph.directed and graph.edges == ()


@pytest.mark.parametrize("setting", [{"max_parents": 17}, {"n_candidates": 0}, {"order": [0, 0]}])
def test_bad_parameters_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        learned_dag(Y, **setting)
