import os
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelgraph.graph import LabelGraph, resolve_graph

ABCD = list("abcd")


def test_fixed_shapes():
    assert LabelGraph.independent(3).labels == (0, 1, 2)
    assert LabelGraph.independent(3).cliques == ()
    assert LabelGraph.chain(ABCD).cliques == (("a", "b"), ("b", "c"), ("c", "d"))
    assert LabelGraph.full(3).edges == ((0, 1), (0, 2), (1, 2))
    assert LabelGraph.full(3, directed=True).cliques == ((0,), (0, 1), (0, 1, 2))
    assert LabelGraph.chain(1) == LabelGraph.full(1) == LabelGraph.independent(1)
    assert repr(LabelGraph.full(1000, True)) == "LabelGraph(1000 labels, 499500 edges, directed)"


def test_edges_keep_their_order_and_orientation():
    graph = LabelGraph.from_edges(ABCD, [("d", "b"), ("a", "b"), ("b", "d")])
    assert graph.edges == (("d", "b"), ("a", "b"))
    assert graph.edge_index.tolist() == [[3, 1], [0, 1]]
    assert graph.indices(["c", "a"]).tolist() == [2, 0]


def test_cliques():
    graph = LabelGraph.from_cliques(ABCD, [("c", "a", "b"), ("d",), ("a", "b", "c"), {"c", "b"}])
    assert graph.cliques == (("c", "a", "b"), ("d",), ("b", "c"))
    assert graph.edges == (("c", "a"), ("c", "b"), ("a", "b"))
    assert graph.reordered(list("bcda")).cliques == graph.cliques


def test_equality_is_by_value():
    same = [
        LabelGraph.chain(3),
        LabelGraph.from_edges(np.arange(3), [(2, 1), (1, 0)]),
        LabelGraph.from_cliques(3, [(1, 2), (0, 1)]),
    ]
    different = [
        LabelGraph.chain(3, directed=True),
        LabelGraph.from_edges(3, [(2, 1), (1, 0)], directed=True),
        LabelGraph.chain([2, 1, 0]),
        LabelGraph.full(3),
        LabelGraph.from_cliques(3, [(0, 1, 2)]),
    ]
    assert len(set(same)) == 1
    assert len({*same, *different}) == 6


def test_is_immutable_also_after_pickling():
    edges = np.array([[0, 1]])
    graph = LabelGraph.from_index(3, edges)
    edges[0, 1] = 2
    assert graph.edges == ((0, 1),)
    for each in graph, pickle.loads(pickle.dumps(graph)):
        with pytest.raises(AttributeError, match="immutable"):
            each.directed = True
        with pytest.raises(ValueError, match="read-only"):
            each.edge_index[0, 0] = 2


def test_hash_is_right_in_another_process_which_loads_no_heavy_library():
    graph = LabelGraph.chain(ABCD)
    hash(graph)
    script = (
        "import pickle, sys; from labelgraph.graph import LabelGraph\n"
        "from labelgraph.labels.matrix import as_label_matrix\n"
        "graph = pickle.load(sys.stdin.buffer); as_label_matrix([[0, None]], allow_missing=True)\n"
        "print(graph in {LabelGraph.chain(list('abcd'))}, graph.treewidth,"
        " {'networkx', 'pandas'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps(graph),
        env={**os.environ, "PYTHONHASHSEED": "1"},
    )
    assert output.strip() == b"True 1 set()"


@given(st.lists(st.lists(st.integers(0, 6), min_size=2, max_size=2, unique=True), max_size=8))
def test_directed_graphs_agree_with_networkx(edges):
    g = nx.empty_graph(7, create_using=nx.DiGraph)
    g.add_edges_from(edges)
    if not nx.is_directed_acyclic_graph(g):
        with pytest.raises(ValueError, match="cycle"):
            LabelGraph.from_networkx(g)
        return
    graph = LabelGraph.from_networkx(g)
    assert graph.topological_order.tolist() == list(nx.lexicographical_topological_sort(g))
    assert [set(family[:-1]) for family in graph.cliques] == [set(g.pred[node]) for node in g]
    assert graph.treewidth == LabelGraph.from_networkx(nx.moral_graph(g)).treewidth
    assert nx.utils.graphs_equal(graph.to_networkx(), g)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LabelGraph.chain(["a", "a"]), "repeated: 'a'"),
        (lambda: LabelGraph.chain("abc"), "list of names"),
        (lambda: LabelGraph.chain(0), "At least one"),
        (lambda: LabelGraph.chain(["sea", "sand"]).index("snad"), "nearest is 'sand'"),
        (lambda: LabelGraph.from_edges(ABCD, [("a", "a")]), "'a' has a self-loop"),
        (lambda: LabelGraph.from_edges(ABCD, [("a", "z")]), "Unknown label 'z'"),
        (lambda: LabelGraph.from_edges(ABCD, ("a", "b")), "list of label names"),
        (lambda: LabelGraph.from_edges(ABCD, [ABCD]), "two labels"),
        (lambda: LabelGraph.from_cliques(ABCD, [("a", "a", "b")]), "distinct"),
        (lambda: LabelGraph.from_index(2, [[0, 2]]), "position 2"),
        (lambda: LabelGraph.from_index(2, [[0.0, 1.0]]), "integers"),
        (lambda: LabelGraph.from_index(3, [[1, 0], [1, 2], [2, 1]], True), ": 1 -> 2 -> 1"),
        (lambda: LabelGraph.chain(ABCD).reordered(list("abce")), "missing: 'e'; unexpected: 'd'"),
        (lambda: LabelGraph.chain(3).reordered(ABCD), "3 labels .* the 4 expected"),
        (lambda: resolve_graph(nx.Graph([("a", "z")]), None, ABCD), "Unknown label 'z'"),
        (lambda: resolve_graph("ring", None, ABCD), "'sparse'"),
    ],
)
def test_refusals(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(
    ("graph", "edges"),
    [
        (LabelGraph.chain(list("cab")), (("c", "a"), ("a", "b"))),
        (LabelGraph.from_edges(3, [(2, 0)]), (("c", "a"),)),
        (nx.DiGraph([("c", "b")]), (("c", "b"),)),
        (nx.DiGraph([(2, 1)]), (("c", "b"),)),
        ("independent", ()),
        ("chain", (("a", "b"), ("b", "c"))),
        ("full", (("a", "b"), ("a", "c"), ("b", "c"))),
        ("tree", (("a", "c"),)),
        ("sparse", (("a", "c"),)),
    ],
)
def test_resolve_graph(graph, edges):
    resolved = resolve_graph(graph, [[1, 0, 1], [0, 0, 0]] * 20, list("abc"))
    assert (resolved.labels, resolved.edges) == (("a", "b", "c"), edges)


def test_a_named_graph_fits_unnamed_columns_by_position():
    assert LabelGraph.chain(list("cab")).reordered(3) == LabelGraph.chain(3)
