from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelgraph.graph import LabelGraph, elimination_order

N = 12
scope_lists = st.lists(
    st.lists(st.integers(0, N - 1), min_size=1, max_size=3, unique=True), min_size=5, max_size=25
)


def graph_of(scopes):
    g = nx.empty_graph(N)
    g.add_edges_from(pair for scope in scopes for pair in combinations(scope, 2))
    return g


def eliminate(g, label):
    bag_size = g.degree(label) + 1
    g.add_edges_from(combinations(list(g[label]), 2))
    g.remove_node(label)
    return bag_size


@given(scope_lists)
def test_matches_min_fill_recounted_at_every_step(scopes):
    g = graph_of(scopes)

    def cost(label):
        return sum(not g.has_edge(*pair) for pair in combinations(g[label], 2)), len(g[label])

    for label, bag_size in zip(*elimination_order(N, scopes), strict=True):
        assert label == min(g, key=cost)
        assert bag_size == eliminate(g, label)


@given(scope_lists, st.integers(0, 3))
def test_giving_up_leaves_upper_bounds(scopes, max_width):
    g = graph_of(scopes)
    result = elimination_order(N, scopes, max_width)
    assert sorted(result.order) == list(range(N))
    assert (result.bag_sizes >= [eliminate(g, label) for label in result.order]).all()
    assert (result.width <= max_width) == (elimination_order(N, scopes).width <= max_width)


@pytest.mark.parametrize(
    ("graph", "width"),
    [
        (LabelGraph.independent(4), 0),
        (LabelGraph.chain(1000), 1),
        (LabelGraph.from_networkx(nx.cycle_graph(9)), 2),
        (LabelGraph.from_networkx(nx.grid_2d_graph(5, 6)), 5),
        (LabelGraph.full(1000), 999),
    ],
    ids=repr,
)
def test_known_widths(graph, width):
    assert graph.treewidth == width


def test_edges_and_scopes_combine():
    assert elimination_order(3, [(0, 1)], edges=np.array([[1, 2], [2, 0]])).width == 2


@pytest.mark.parametrize("sides", [(20, 20), (16, 40)])
def test_the_search_finds_the_width_of_a_shuffled_grid(sides):
    g = nx.convert_node_labels_to_integers(nx.grid_2d_graph(*sides))
    names = np.random.default_rng(0).permutation(len(g))
    edges = names[np.array(g.edges)]
    found = elimination_order(len(g), edges=edges, search=True)
    assert found.width == min(sides) < elimination_order(len(g), edges=edges).width
    assert (found.order == elimination_order(len(g), edges=edges, search=True).order).all()
    g = nx.Graph(edges.tolist())
    assert found.bag_sizes.tolist() == [eliminate(g, label) for label in found.order]
