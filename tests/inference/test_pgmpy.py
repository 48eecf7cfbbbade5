"""The pgmpy engine; and the other engines against pgmpy networks that are built by hand."""

from itertools import combinations, pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from labelgraph import (
    Ancestral,
    AtMost,
    EngineError,
    Implies,
    InfeasibleError,
    LabelGraph,
    Potentials,
    infer,
)
from labelgraph.interop.pgmpy_models import load_pgmpy

pgmpy = load_pgmpy()
DiscreteFactor, TabularCPD = (
    pgmpy.factors.discrete.DiscreteFactor,
    pgmpy.factors.discrete.TabularCPD,
)

NAMES = list("abcdefg")
CHAIN = list(pairwise(NAMES))
TREE = [tuple(edge) for edge in ["da", "db", "be", "ec", "ef", "cg"]]
LOOPS = [*TREE, ("a", "g"), ("d", "f"), ("b", "c")]
EVIDENCE = pytest.mark.parametrize("evidence", [{}, {"g": 1}, {"g": 0, "b": 1}], ids=str)


def pgmpy_answers(network, evidence):
    solver = pgmpy.inference.VariableElimination(network)
    free = [name for name in NAMES if name not in evidence]
    best = solver.map_query(free, evidence, show_progress=False) | evidence
    tables = solver.query(free, evidence, joint=False)
    probabilities = {name: table.values[1] / table.values.sum() for name, table in tables.items()}
    return [[best[name] for name in NAMES]], [[(probabilities | evidence)[name] for name in NAMES]]


@EVIDENCE
@pytest.mark.parametrize(
    ("edges", "maximiser", "adder"),
    [
        (CHAIN, "viterbi", "forward_backward"),
        (TREE, "viterbi", "forward_backward"),
        (LOOPS, "junction_tree", "junction_tree"),
    ],
)
def test_undirected_engines_agree_with_pgmpy(edges, maximiser, adder, evidence):
    rng = np.random.default_rng(1)
    unary, weights = rng.normal(size=len(NAMES)), rng.normal(0, 2, len(edges))
    network = pgmpy.models.DiscreteMarkovNetwork(edges)
    for name, score in zip(NAMES, unary, strict=True):
        network.add_factors(DiscreteFactor([name], [2], [1, np.exp(score)]))
    for edge, weight in zip(edges, weights, strict=True):
        network.add_factors(DiscreteFactor(edge, [2, 2], [1, 1, 1, np.exp(weight)]))
    potentials = Potentials.pairwise(LabelGraph.from_edges(NAMES, edges), [unary], weights)
    best, marginals = pgmpy_answers(network, evidence)
    assert_array_equal(infer(potentials, maximiser, evidence).map(), best)
    assert_allclose(infer(potentials, adder, evidence).marginals(), marginals)
    log_partition = np.log(network.get_partition_function())
    assert_allclose(infer(potentials, adder).log_partition(), log_partition)


@EVIDENCE
@pytest.mark.parametrize("edges", [CHAIN, LOOPS, list(combinations(NAMES, 2))], ids=len)
def test_chain_engines_agree_with_pgmpy(edges, evidence):
    rng = np.random.default_rng(2)
    base, weights = rng.normal(size=len(NAMES)), {edge: rng.normal(0, 2) for edge in edges}
    network = pgmpy.models.DiscreteBayesianNetwork(edges)
    for name, log_odds in zip(NAMES, base, strict=True):
        parents = [parent for parent, child in edges if child == name]
        pushes = [weights[parent, name] for parent in parents]
        on = expit([log_odds + np.dot(y, pushes) for y in product([0, 1], repeat=len(parents))])
        given = (parents, [2] * len(parents)) if parents else ()
        network.add_cpds(TabularCPD(name, 2, [1 - on, on], *given))
    graph = LabelGraph.from_edges(NAMES, edges, directed=True)
    potentials = Potentials.directed(graph, [base], list(weights.values()))
    best, marginals = pgmpy_answers(network, evidence)
    for engine in "branch_and_bound", "exhaustive", "junction_tree":
        assert_array_equal(infer(potentials, engine, evidence).map(), best)
    for engine, tolerance in (
        ("exhaustive", 1e-9),
        ("junction_tree", 1e-9),
        (Ancestral(20_000), 0.02),
    ):
        assert_allclose(infer(potentials, engine, evidence).marginals(), marginals, atol=tolerance)


@pytest.mark.parametrize("tied", [False, True])
def test_components_too_large_for_one_joint_table(tied):
    rng = np.random.default_rng(3)
    ladder = [(j, j + step) for j in range(28) for step in (1, 2)]
    edges = rng.permutation(34)[np.array([*ladder, (30, 31)])]
    draw = (lambda n: rng.integers(-1, 2, n)) if tied else (lambda n: rng.normal(size=n))
    potentials = Potentials.pairwise(LabelGraph.from_index(34, edges), draw((2, 34)), draw(57))
    ours, theirs = (infer(potentials, name, {5: 1}) for name in ("junction_tree", "pgmpy"))
    for query in "map", "marginals", "log_partition":
        assert_allclose(theirs.ask(query), ours.ask(query), atol=1e-10)


def test_a_partition_function_beyond_floats():
    potentials = Potentials.pairwise(LabelGraph.chain(3), [[600.0] * 3], [0.0, 0.0])
    assert_allclose(infer(potentials, "pgmpy").log_partition(), 1800)


def test_underflow_is_refused_and_told_apart_from_a_contradiction():
    potentials = Potentials.pairwise(LabelGraph.full(3), [[500.0] * 3], [-np.inf] * 3)
    for query in "map", "marginals", "log_partition":
        with pytest.raises(EngineError, match="too small for a float"):
            infer(potentials, "pgmpy").ask(query)
        with pytest.raises(InfeasibleError, match="row 0"):
            infer(potentials, "pgmpy", {0: 1}, [Implies(0, 1)]).ask(query)


@pytest.mark.parametrize(
    ("graph", "constraints", "message"),
    [
        (LabelGraph.full(40), [], "operations per row"),
        (LabelGraph.chain(300), [], "operations per row"),
        (LabelGraph.independent(100), [AtMost(3)], "one table over 100 labels"),
    ],
)
def test_what_is_too_large_is_refused(graph, constraints, message):
    potentials = Potentials.pairwise(graph, [[0] * graph.n_labels], [1] * len(graph.edges))
    with pytest.raises(EngineError, match=message):
        infer(potentials, "pgmpy", constraints=constraints)
