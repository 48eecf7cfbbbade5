"""The junction tree's dense tables, against brute force and against closed forms."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from labelgraph import (
    AtLeast,
    AtMost,
    EngineError,
    ExactlyOne,
    Exhaustive,
    Implies,
    InfeasibleError,
    JunctionTree,
    LabelGraph,
    Potentials,
    infer,
)
from labelgraph.inference import QUERIES
from labelgraph.inference.backends.dense import passes, planning
from labelgraph.inference.derived.simplification import forced_values
from labelgraph.inference.engines import junction_tree
from labelgraph.potentials import Listed
from labelgraph.potentials.structure_cache import per_structure
from tests.inference.models import CONDITIONS, KINDS, N_ROWS, Truth
from tests.inference.test_against_enumeration import CHECKS, model_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=["whole", "simplified and checkpointed"])
def dense(request, monkeypatch):
    monkeypatch.setattr(junction_tree, "MAX_OPERATIONS", -1)
    monkeypatch.setattr(junction_tree, "circuit_for", None)
    for threshold in "SIMPLIFYING", "KEPT_BYTES":
        monkeypatch.setattr(planning, threshold, np.inf if request.param == "whole" else 0)
    monkeypatch.setattr(planning, "_plan", per_structure(planning._plan.__wrapped__))
    monkeypatch.setattr(passes, "_STAGE", 2**12)


def random_pairwise(graph, n_rows, scale=1.0):
    rng = np.random.default_rng(0)
    unary = rng.normal(size=(n_rows, graph.n_labels))
    return Potentials.pairwise(graph, unary, rng.normal(0, scale, len(graph.edge_index)))


def grid(*sides):
    return LabelGraph.from_networkx(nx.convert_node_labels_to_integers(nx.grid_2d_graph(*sides)))


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_query_against_enumeration(dense, kind, condition):
    model, (keywords, allowed) = model_of(kind), CONDITIONS[condition]
    truth, posterior = Truth(model, allowed), infer(model.potentials, "junction_tree", **keywords)
    for query in set(QUERIES) - {"top_k"} - ({"entropy"} if "mixture" in kind else set()):
        assert posterior.is_exact(query)
        CHECKS[query](posterior, truth, query, "junction_tree", True, False)
    best = np.take_along_axis(truth.probabilities, truth.ranking[:, :3], axis=1)
    assert_allclose(posterior.top_k(3)[1], best, atol=1e-8)


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", ["full with ties", "tree with -inf"])
def test_all_sets_come_in_order(dense, kind, condition):
    model, (keywords, allowed) = model_of(kind), CONDITIONS[condition]
    posterior = infer(model.potentials, "junction_tree", **keywords)
    CHECKS["top_k"](posterior, Truth(model, allowed), "top_k", "junction_tree", True, False)


@pytest.mark.parametrize("kind", ["full", "tree with weights for each row", "cliques", "size term"])
def test_expectations(dense, kind):
    potentials = model_of(kind).potentials.given(**CONDITIONS["evidence"][0])
    weights = np.arange(1.0, N_ROWS + 1)
    expected = Exhaustive().expectations(potentials, weights)
    for ours, theirs in zip(
        JunctionTree().expectations(potentials, weights), expected, strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-10)


def overlapping_tables(rng):
    """Bags of more than one block, whose members run through it in every way."""
    scopes = [rng.permutation(15)[:size].tolist() for size in (14, 13, 9, 7, 4, 3, 3, 2, 2, 2, 2)]
    tables = [rng.normal(size=(2, 2 ** len(scope))) for scope in scopes]
    for table in tables[:4]:
        table[rng.random(table.shape) < 0.2] = -np.inf
    return Potentials.tables(LabelGraph.from_cliques(15, scopes), tables)


def long_list(rng):
    sets = np.unique(rng.integers(2, size=(40, 15), dtype=np.int8), axis=0)
    listed = Listed(rng.permutation(15), rng.normal(size=(2, len(sets))), sets)
    return random_pairwise(LabelGraph.chain(15), 2).with_terms(listed)


LARGER = {
    "tables": overlapping_tables,
    "list": long_list,
    "full": lambda rng: random_pairwise(LabelGraph.full(15), 2),
    "chain": lambda rng: Potentials.directed(
        LabelGraph.from_edges(15, combinations(range(15), 2), directed=True),
        rng.normal(size=(2, 15)),
        rng.normal(size=105),
    ),
    "running totals": lambda rng: (
        random_pairwise(grid(3, 5), 2)
        .with_size_scores(rng.normal(size=3))
        .given(constraints=[ExactlyOne([0, 3, 6, 9, 12, 14]), AtMost(5), AtLeast(2)])
    ),
}


@pytest.mark.parametrize("kind", LARGER)
def test_fifteen_labels(dense, kind):
    evidence = np.full((2, 15), np.nan)
    evidence[1, [2, 7]] = 1, 0
    potentials = LARGER[kind](np.random.default_rng(1)).given(evidence)
    sets = np.array(list(product([0, 1], repeat=15)), np.int8)
    scores = potentials.score_sets(sets[None])
    p = np.exp(scores - logsumexp(scores, axis=1, keepdims=True))
    posterior = infer(potentials, "junction_tree")
    assert_allclose(posterior.log_partition(), logsumexp(scores, axis=1), atol=1e-12)
    assert_allclose(posterior.marginals(), p @ sets, atol=1e-12)
    by_size = (p[:, None] * sets.T) @ np.eye(16)[sets.sum(axis=1)]
    assert_allclose(posterior.size_marginals(), by_size, atol=1e-12)
    assert_array_equal(posterior.top_k(4)[0], sets[np.argsort(-scores)[:, :4]])
    assert_allclose(posterior.sample(2000).mean(axis=1), p @ sets, atol=0.05)


def test_a_wide_graph_against_a_transfer_matrix():
    """In a complete bipartite graph, one side's labels are independent given the other's."""
    n = 17
    graph = LabelGraph.from_edges(2 * n, product(range(n), range(n, 2 * n)))
    potentials = random_pairwise(graph, 1, scale=30.0)
    left, right = potentials.unary.reshape(2, n)
    sets = np.arange(2**n)[:, None] >> np.arange(n) & 1
    log_odds = right + sets @ potentials.coupling_matrix()[0, :n, n:]
    scores = sets @ left + np.logaddexp(0, log_odds).sum(axis=1)
    posterior = infer(potentials, "junction_tree")
    assert_allclose(posterior.log_partition(), logsumexp(scores))
    expected = np.exp(scores - logsumexp(scores)) @ sets
    assert_allclose(posterior.marginals()[0, :n], expected, atol=1e-10)


def test_evidence_and_constraints_bring_a_row_within_reach():
    potentials = random_pairwise(LabelGraph.full(60), 3)
    constraints = [Implies(label + 1, label) for label in range(9, 59)]
    evidence = np.full((3, 60), np.nan)
    evidence[0, 9], evidence[1, 59] = 0, 1
    conditioned = potentials.given(evidence, constraints)
    assert np.isfinite(JunctionTree().row_costs(conditioned, "map")).tolist() == [True, True, False]
    with pytest.raises(EngineError, match="treewidth"):
        infer(conditioned, "junction_tree")

    marginals = infer(conditioned.take(slice(2)), "junction_tree").marginals()
    for row in 0, 1:
        sets = np.array([[*free, *[row] * 51] for free in product([0, 1], repeat=9)], np.int8)
        scores = potentials.score_sets(sets[None])[row]
        assert_allclose(marginals[row], np.exp(scores - logsumexp(scores)) @ sets, atol=1e-12)

    with pytest.raises(InfeasibleError, match="In row 0"):
        infer(potentials, "junction_tree", {9: 0, 59: 1}, constraints).marginals()


def test_true_zeros_force_labels_row_by_row():
    graph = LabelGraph.from_cliques(4, [(0, 1), (1, 2, 3)])
    with np.errstate(divide="ignore"):
        copies = np.log([[1, 0, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1]])
        is_or = np.log([1, 0, 0, 0, 0, 1, 1, 1])
    evidence = [[0, np.nan, np.nan, np.nan]] * 2 + [[1, np.nan, 0, np.nan]]
    known = forced_values(Potentials.tables(graph, [copies, is_or]).given(evidence))
    assert known.tolist() == [[0, 0, 0, 0], [0, -1, -1, -1], [1, 1, 0, 1]]


def test_a_rows_samples_do_not_depend_on_its_batch():
    evidence = np.full((3, 20), np.nan)
    evidence[0, [3, 4]], evidence[1, 3:12] = 1, 0
    potentials = random_pairwise(LabelGraph.full(20), 3, 0.3).given(evidence)
    together = infer(potentials, "junction_tree", n_jobs=2).sample(20)
    assert_array_equal(infer(potentials.take(slice(1)), "junction_tree").sample(20), together[:1])


def test_a_grid_is_solved_in_less_memory_than_its_messages_take(monkeypatch):
    potentials = random_pairwise(grid(14, 30), 1)
    roomy = infer(potentials, "junction_tree")
    expected, n_bytes = (roomy.marginals(), roomy.map()), planning.dense_plan(potentials).n_bytes
    monkeypatch.setenv("LABELGRAPH_MEMORY_GIB", str(n_bytes / 3 / 2**30))
    tight = infer(potentials, "junction_tree")
    assert_allclose(tight.marginals(), expected[0], atol=1e-10)
    assert_array_equal(tight.map(), expected[1])


def test_the_memory_limit_decides_what_is_refused(monkeypatch):
    potentials = random_pairwise(grid(20, 20), 1)
    assert JunctionTree().objection(potentials) is None
    monkeypatch.setenv("LABELGRAPH_MEMORY_GIB", "0.05")
    with pytest.raises(EngineError, match=r"treewidth of about 20 needs 0\.\d+ GiB"):
        infer(potentials, "junction_tree")
