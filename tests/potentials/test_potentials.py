import pickle

import networkx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from labelgraph import AtLeast, AtMost, ExactlyOne, Excludes, Implies, LabelGraph, Potentials
from labelgraph.potentials.components import select_labels
from tests.inference.models import CONDITIONS, KINDS, SETS

CHAIN = LabelGraph.chain(2)


@pytest.mark.parametrize(
    "kind", [k for k in KINDS if k not in ("mixture of trees", "mixture with a list")]
)
def test_scores_match_the_definitions(kind):
    model = KINDS[kind](np.random.default_rng(0))
    keywords, allowed = CONDITIONS["all constraints and evidence"]
    assert_allclose(model.potentials.score_sets(SETS[None]), model.scores, atol=1e-9)
    given = pickle.loads(pickle.dumps(model.potentials.given(**keywords)))
    expected = np.where(allowed, model.scores, -np.inf)
    assert_allclose(given.score_sets(np.tile(SETS, (5, 1, 1))), expected, atol=1e-9)
    assert_allclose(
        given.take(np.array([4, 4, 0])).tabulated().score(SETS[[22, 23, 22]]),
        expected[[4, 4, 0], [22, 23, 22]],
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: Potentials.pairwise(CHAIN, [0.0, 0.0], [0.0]),
            r"unary must have the shape \(n, 2\)",
        ),
        (lambda: Potentials.pairwise(CHAIN, [[0.0, np.nan]], [0.0]), r"unary\[0, 1\] is nan"),
        (lambda: Potentials.pairwise(CHAIN, [[0.0, 0.0]], [np.inf]), r"weights\[0\] is inf"),
        (lambda: Potentials.pairwise(CHAIN, [[0.0, 0.0]]), r"weights must have the shape \(1,\)"),
        (
            lambda: Potentials.tables(CHAIN, [np.zeros(3)]),
            r"tables\[0\] must have the shape \(4,\)",
        ),
        (lambda: Potentials.directed(CHAIN, [[0.0, 0.0]], [0.0]), "directed graph"),
        (lambda: Potentials.listed(2, [[0, 1], [0, 1]], [[0.0, 0.0]]), "only once"),
        (lambda: Potentials.mixture([]), "one or more members"),
        (lambda: Implies("a", "a"), "each named once"),
        (lambda: AtMost(-1), "whole number"),
        (lambda: AtLeast(1.5), "whole number"),
        (lambda: ExactlyOne([]), "one or more labels"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_one_string_is_not_a_list_of_labels():
    with pytest.raises(TypeError, match="one string 'cat'"):
        ExactlyOne("cat")


def test_constraints_are_values():
    assert pickle.loads(pickle.dumps(AtMost(2, ["a", "b"]))) == AtMost(2, ("a", "b"))
    assert len({Implies("a", "b"), Implies("a", "b"), Implies("b", "a"), Excludes("a", "b")}) == 3


def test_a_count_over_a_thousand_labels_stays_small():
    assert AtMost(3).factor(LabelGraph.independent(1000)).values.shape == (5,)


def test_every_form_of_hierarchy():
    edges = [("animal", "cat"), ("cat", "lion"), ("animal", "dog")]
    expected = {Implies(child, parent) for parent, child in edges}
    graph = networkx.DiGraph(edges)
    for hierarchy in (
        {"animal": ["cat", "dog"], "cat": ["lion"]},
        {"animal": {"cat": {"lion"}, "dog": None}},
        graph,
        LabelGraph.from_networkx(graph),
    ):
        assert set(Implies.from_hierarchy(hierarchy)) == expected
    with pytest.raises(TypeError, match="list of its children"):
        Implies.from_hierarchy({"cat": "animal"})
    with pytest.raises(ValueError, match="must be directed"):
        Implies.from_hierarchy(graph.to_undirected())


def test_excludes_takes_a_list_too():
    assert Excludes(["a", "b"]) == Excludes("a", "b")
    with pytest.raises(TypeError, match="two or more labels"):
        Excludes("a")


def test_evidence_may_be_a_frame_of_floats_with_missing_values():
    frame = pd.DataFrame(np.array([[np.nan, 1.0], [0.0, np.nan]]), columns=["b", "a"])
    blank = Potentials.pairwise(LabelGraph.independent(["a", "b"]), np.zeros((2, 2)))
    assert blank.given(frame).clamps.tolist() == [[1, -1], [-1, 0]]


def test_a_component_keeps_its_constraints_on_the_same_labels():
    whole = Potentials.pairwise(LabelGraph.independent(list("abcd")), np.zeros((1, 4)))
    bounded = whole.given(constraints=[AtLeast(1, ["c", "d"]), AtMost(1, ["c", "d"])])
    (merged,) = select_labels(bounded, np.array([2, 3])).constraints
    assert [each.scope.tolist() for each in (merged, *merged.parts)] == [[0, 1]] * 3
