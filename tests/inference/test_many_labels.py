"""Beyond the reach of enumeration, where unrelated engines check each other."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import poisson_binom

from labelgraph import (
    ILP,
    ApproximationWarning,
    AtLeast,
    AtMost,
    BranchAndBound,
    EngineError,
    ExactlyOne,
    Excludes,
    Implies,
    LabelGraph,
    Potentials,
    decide,
    infer,
)
from labelgraph.inference.derived.f1_moments import reciprocal_series

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
L = 120
RULES = [
    *Implies.from_hierarchy({60: {10: [110, 5], 70: [20]}}),
    Excludes(1, 50, 100, 119),
    ExactlyOne([3, 33, 63, 93, 113]),
    AtLeast(3),
    AtMost(5),
]


def model(kind):
    rng = np.random.default_rng(0)
    unary = rng.normal(-5, 2, size=(3, L))
    tree = LabelGraph.from_index(L, np.column_stack([rng.integers(np.arange(1, L)), range(1, L)]))
    full = rng.normal(0, 0.3, L * (L - 1) // 2)
    if kind == "mixture":
        return Potentials.mixture([model("chain"), model("tree")])
    if kind == "chain":
        return Potentials.directed(LabelGraph.full(L, directed=True), unary, full)
    if kind == "full":
        return Potentials.pairwise(LabelGraph.full(L), unary, full)
    return Potentials.pairwise(tree, unary, rng.normal(0, 2, L - 1))


def obey(sets):
    sizes = sets.sum(axis=-1)
    implied = sets[..., [10, 70, 110, 5, 20]] <= sets[..., [60, 60, 10, 10, 70]]
    return (
        implied.all()
        and (sets[..., [1, 50, 100, 119]].sum(axis=-1) <= 1).all()
        and (sets[..., [3, 33, 63, 93, 113]].sum(axis=-1) == 1).all()
        and ((sizes >= 3) & (sizes <= 5)).all()
    )


@pytest.mark.filterwarnings("ignore::labelgraph.ApproximationWarning")
@pytest.mark.parametrize("kind", ["tree", "chain", "full", "mixture"])
def test_all_five_constraints_on_every_kind(kind):
    posterior = infer(model(kind), constraints=RULES, evidence={110: 1})
    sets, probabilities = posterior.top_k(3)
    assert obey(sets) and obey(posterior.sample(50)) and (np.diff(probabilities) <= 0).all()
    marginals = posterior.marginals()
    assert_allclose(marginals[:, [110, 10, 60]], 1)
    assert_allclose(marginals[:, [3, 33, 63, 93, 113]].sum(axis=1), 1)


def test_the_exact_engines_agree_on_a_constrained_tree():
    posteriors = [infer(model("tree"), name, constraints=RULES) for name in ("viterbi", "ilp")]
    assert_array_equal(posteriors[0].top_k(2)[0], posteriors[1].top_k(2)[0])
    exact = infer(model("tree"), constraints=RULES)
    assert exact.is_exact("marginals") and exact.is_exact("top_k")
    sampled = infer(model("tree"), "ancestral", constraints=RULES)
    assert_allclose(sampled.marginals(), exact.marginals(), atol=0.08)
    assert_allclose(sampled.log_partition(), exact.log_partition(), atol=0.15)


def test_search_on_a_long_directed_chain_agrees_with_viterbi():
    rng = np.random.default_rng(1)
    graph = LabelGraph.chain(L, directed=True)
    chain = Potentials.directed(graph, rng.normal(-6, 2, (5, L)), rng.normal(0, 2, L - 1))
    for keywords in {}, {"evidence": {L - 1: 1}}, {"constraints": [AtLeast(1), AtMost(2)]}:
        found = [infer(chain, e, **keywords).top_k(3)[0] for e in ("branch_and_bound", "viterbi")]
        assert_array_equal(*found)


def test_counts_over_independent_labels_match_closed_forms():
    unary = np.random.default_rng(2).normal(-1, 1, size=(1, 300))
    potentials = Potentials.pairwise(LabelGraph.independent(300), unary)
    assert_allclose(infer(potentials, constraints=[ExactlyOne(None)]).marginals(), softmax(unary))
    few = Potentials.pairwise(LabelGraph.independent(60), unary[:, :60])
    by_size = infer(few).size_marginals()[0].sum(axis=0)
    sizes = np.arange(61)
    assert_allclose(by_size, sizes * poisson_binom.pmf(sizes, expit(unary[0, :60])), atol=1e-11)


def test_a_search_that_runs_out_of_budget_says_so():
    unary = np.random.default_rng(3).normal(0, 0.1, (2, 60))
    unary[0] = -9.0
    vague = Potentials.directed(LabelGraph.full(60, directed=True), unary, np.zeros(1770))
    with pytest.raises(EngineError, match=r"budget in 1 of 2 rows \(the first is row 1\)"):
        infer(vague, BranchAndBound(budget=1000)).map()
    posterior = infer(vague)
    with pytest.warns(ApproximationWarning, match="1 of 2 rows"):
        assert_array_equal(posterior.map(), unary > 0)
    assert not posterior.is_exact("map") and posterior.converged("map").tolist() == [True, False]


def test_auto_owns_up_to_approximating():
    posterior = infer(model("full"))
    assert not any(map(posterior.is_exact, ["marginals", "log_prob", "top_k", "entropy", "sample"]))


@pytest.mark.parametrize("constraints", [None, [AtMost(3), Implies(4, 9)]])
def test_the_k_best_on_a_tree_with_ties_agree_with_search(constraints):
    rng = np.random.default_rng(4)
    tree = model("tree").graph
    whole = Potentials.pairwise(tree, rng.integers(-9, 1, (4, L)) - 1, rng.integers(-2, 3, L - 1))
    for potentials in model("tree"), whole:
        posteriors = [
            infer(potentials, e, constraints=constraints) for e in ("viterbi", "branch_and_bound")
        ]
        assert_array_equal(posteriors[0].top_k(9)[0], posteriors[1].top_k(9)[0])


def test_search_on_a_wide_graph_agrees_with_the_integer_program():
    rng = np.random.default_rng(5)
    edges = np.column_stack(np.triu_indices(70, 1))[rng.permutation(70 * 69 // 2)[:250]]
    graph = LabelGraph.from_index(70, edges)
    crf = Potentials.pairwise(graph, rng.normal(-1, 2, (4, 70)), rng.normal(0, 1, (4, 250)))
    given = {"evidence": {7: 1, 50: 0}}
    assert_array_equal(*(infer(crf, e, **given).map() for e in ("branch_and_bound", "ilp")))


def test_f1_on_many_independent_labels_matches_the_closed_form():
    unary = np.random.default_rng(6).normal([[-4], [-1], [3]], 1.5, size=(3, 50))
    posterior = infer(Potentials.pairwise(LabelGraph.independent(50), unary))
    others = np.arange(50)
    for probabilities, chosen in zip(expit(unary), decide(posterior, "f1_samples"), strict=True):
        by_size = [
            p * poisson_binom.pmf(others, np.delete(probabilities, j))
            for j, p in enumerate(probabilities)
        ]
        gains = 2 / (others + 2 + others[:, None]) @ np.transpose(by_size)  # (k - 1, label)
        best = np.sort(gains)[:, ::-1].cumsum(axis=1).diagonal().max()
        assert gains[chosen.sum() - 1] @ chosen == pytest.approx(best, abs=1e-9)
    assert posterior.is_exact("f1_samples")


@pytest.mark.parametrize("n_labels", [1, 6, 33, 34, 983, 5000])
def test_the_series_for_reciprocals_is_accurate(n_labels):
    rates, weights = reciprocal_series(n_labels)
    x = np.arange(1, 2 * n_labels + 1)
    assert_allclose(np.exp(-np.outer(x, rates)) @ weights, 1 / x, rtol=1e-11)


@pytest.mark.parametrize("evidence", [None, {7: 1}])
def test_a_chain_with_huge_log_odds_enumerates_like_its_tables(evidence):
    rng = np.random.default_rng(7)
    log_odds = rng.normal(size=(4, 8)) * np.array([[1], [60], [150], [1000]])
    chain = Potentials.directed(LabelGraph.full(8, directed=True), log_odds, rng.normal(0, 3, 28))
    ours, tables = (infer(chain, e, evidence) for e in ("exhaustive", "junction_tree"))
    assert_allclose(ours.marginals(), tables.marginals(), atol=1e-12)
    assert_allclose(ours.log_partition(), tables.log_partition(), atol=1e-9)


def test_a_search_resumes_where_it_paused():
    rows = model("full").take(np.arange(3).repeat(8))  # each uses up its budget of 10**5 nodes
    hard = replace(rows, unary=rows.unary + 4)
    sets, proved = BranchAndBound(100_000).map(hard)
    assert not proved.any()
    assert_array_equal(sets[::8].repeat(8, axis=0), sets)


def test_an_integer_program_that_runs_out_of_time_says_so():
    hard = replace(model("full"), unary=model("full").unary + 4).take(slice(1))
    with pytest.raises(EngineError, match="budget"):
        infer(hard, ILP(max_seconds=0.01)).map()
