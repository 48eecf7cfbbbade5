import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import mutual_info_score

from labelgraph.graph import LabelGraph
from labelgraph.graph.structure_learning import _StepwiseSearch
from labelgraph.labels.pair_statistics import cooccurrence


def planted(n_labels, width, seed, n_rows=8000):
    """Sample from a random k-tree: each label's parents form a clique."""
    rng = np.random.default_rng(seed)
    columns = rng.permutation(n_labels).tolist()
    Y = np.zeros((n_rows, n_labels), dtype=int)
    families, edges = [[]], []
    for count, label in enumerate(columns):
        family = families[-1] if count <= width else families[rng.integers(width + 1, count + 1)]
        parents = rng.permutation(family)[:width].astype(int).tolist()
        weights = rng.choice([-1, 1], len(parents)) * rng.uniform(1.5, 2.5, len(parents))
        Y[:, label] = rng.random(n_rows) < expit((Y[:, parents] - 0.5) @ weights)
        families.append([*parents, label])
        edges += [(parent, label) for parent in parents]
    return Y, LabelGraph.from_edges(n_labels, edges)


def tangled(seed, n_labels=10):
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(1500, 4)) @ rng.normal(size=(4, n_labels))
    return (causes + rng.normal(size=causes.shape) > 1).astype(np.int8)


@pytest.mark.parametrize("seed", range(3))
def test_recovers_a_planted_tree(seed):
    Y, tree = planted(15, 1, seed)
    assert LabelGraph.chow_liu(Y) == tree
    assert LabelGraph.bounded_treewidth(Y, max_treewidth=4) == tree


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bound", [2, 4])
def test_recovers_a_planted_graph_of_width_two(seed, bound):
    Y, graph = planted(12, 2, seed)
    assert LabelGraph.bounded_treewidth(Y, bound) == graph


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_chow_liu_agrees_with_pgmpy():
    from pgmpy.estimators import TreeSearch

    Y = pd.DataFrame(tangled(0, 7), columns=list("abcdefg"))
    tree = TreeSearch(Y, root_node="a", n_jobs=1).estimate(show_progress=False)
    assert set(LabelGraph.chow_liu(Y).edges) == set(tree.edges)


def test_gain_is_conditional_mutual_information_less_its_price():
    Y = tangled(1)
    search = _StepwiseSearch(Y, cooccurrence(Y), np.ones(len(Y)))
    given = 2 * Y[:, 2] + Y[:, 3]
    information = mutual_info_score(Y[:, 0], 2 * given + Y[:, 1]) - mutual_info_score(
        Y[:, 0], given
    )
    price = 4 * np.log(len(Y)) / 2 + np.log(10)
    assert search.gain(0, 1, {2, 3}) == pytest.approx(len(Y) * information - price)


@given(st.integers(0, 1000), st.integers(0, 4))
def test_result_is_chordal_and_within_the_bound(seed, bound):
    graph = LabelGraph.bounded_treewidth(tangled(seed), bound)
    assert nx.is_chordal(graph.to_networkx())
    assert graph.treewidth == nx.chordal_graph_treewidth(graph.to_networkx()) <= bound


@pytest.mark.parametrize("learn", [LabelGraph.chow_liu, LabelGraph.bounded_treewidth])
def test_weights_are_repeats_and_constant_labels_stay_isolated(learn):
    Y = tangled(2)
    Y[:, 0], Y[:, 5] = 1, 0
    weights = np.where(Y[:, 1] == Y[:, 2], 3, Y[:, 3])
    graph = learn(Y, sample_weight=weights)
    assert graph == learn(Y.repeat(weights, axis=0)) != learn(Y)
    assert {0, 5} <= set(nx.isolates(graph.to_networkx()))
    assert learn(Y[:, :1]) == LabelGraph.independent(1)


def test_noise_is_left_out():
    Y = np.random.default_rng(0).random((3000, 40)) < 0.3
    assert LabelGraph.bounded_treewidth(Y).edges == ()


@pytest.mark.parametrize("bound", [-1, 2.5, 40])
def test_a_bad_bound_is_refused(bound):
    with pytest.raises(ValueError, match="max_treewidth"):
        LabelGraph.bounded_treewidth([[0, 1]], bound)


def test_the_bound_holds_on_a_thousand_real_labels(real_set):
    assert LabelGraph.bounded_treewidth(real_set("delicious")[1], 3).treewidth == 3
