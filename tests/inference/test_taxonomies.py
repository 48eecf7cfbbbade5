"""The engines for taxonomies, against enumeration of random ones."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from labelgraph import (
    AtLeast,
    AtMost,
    Auto,
    EngineError,
    ExactlyOne,
    Excludes,
    Implies,
    InfeasibleError,
    LabelGraph,
    NoisyOr,
    Potentials,
    infer,
)
from labelgraph.potentials.noisy_or import noisy_or

L, N = 8, 12
SETS = np.array(list(product([0, 1], repeat=L)))


def random_dag(rng):
    order = rng.permutation(L).tolist()
    return [pair for pair in combinations(order, 2) if rng.random() < 0.3]


def random_taxonomy(seed):
    """Return potentials, and each set's probability from every way of choosing labels."""
    rng = np.random.default_rng(seed)
    edges, log_odds = random_dag(rng), rng.normal(-1, 2, (N, L))
    closed = SETS.copy()
    for _, (parent, child) in product(range(L), edges):
        closed[:, parent] |= closed[:, child]
    chosen = np.where(SETS, expit(log_odds)[:, None], expit(-log_odds)[:, None]).prod(axis=2)
    joint = chosen @ (closed[:, None] == SETS).all(axis=2)
    true = np.array([SETS[rng.choice(len(SETS), p=row)] for row in joint])
    evidence = np.where(rng.random((N, L)) < 0.4, true, np.nan)
    return noisy_or(LabelGraph.from_index(L, edges), log_odds), joint, evidence


def agreeing(evidence):
    return ~(SETS + evidence[:, None] == 1).any(axis=2)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("condition", ["plain", "evidence", "constraint"])
def test_noisy_or_agrees_with_enumeration(seed, condition):
    potentials, joint, evidence = random_taxonomy(seed)
    keywords, allowed = {
        "plain": ({}, True),
        "evidence": ({"evidence": evidence}, agreeing(evidence)),
        "constraint": ({"constraints": AtLeast(2)}, SETS.sum(axis=1) >= 2),
    }[condition]
    joint = joint * allowed
    total = joint.sum(axis=1, keepdims=True)
    posterior = infer(potentials, NoisyOr(20_000), **keywords)
    marginals, errors = posterior.marginals(), posterior.standard_error()
    assert (abs(marginals - joint @ SETS / total) <= 1e-9 + 4.5 * errors).all()
    assert posterior.is_exact("marginals") == (not errors.any())
    assert condition == "constraint" or (errors == 0).all(axis=1).mean() >= 0.5
    log_error = abs(posterior.log_partition() - np.log(total[:, 0]))
    assert (log_error <= 1e-9 + 4.5 * posterior.standard_error("log_partition")).all()

    sets, probabilities = posterior.top_k(6)
    best = -np.sort(-joint)[:, :6]
    found = np.take_along_axis(joint, sets @ 2 ** np.arange(L)[::-1], axis=1)
    assert_allclose(found * (probabilities > 0), best, rtol=1e-9)
    assert_array_equal(posterior.map(), sets[:, 0])
    assert posterior.is_exact("map")
    samples = posterior.sample(2000) @ 2 ** np.arange(L)[::-1]
    shares = (samples[..., None] == np.arange(len(SETS))).mean(axis=1)
    assert abs(shares - joint / total).max() < 0.06 and not shares[joint == 0].any()


@pytest.mark.parametrize("engine", ["exhaustive", "junction_tree", "branch_and_bound", "beam"])
def test_other_engines_read_a_noisy_or_as_the_same_model(engine):
    potentials, joint, evidence = random_taxonomy(0)
    joint = joint * agreeing(evidence)
    posterior = infer(potentials, engine, evidence)
    assert_array_equal(posterior.map(), SETS[joint.argmax(axis=1)])
    if engine in ("exhaustive", "junction_tree"):
        assert_allclose(posterior.marginals(), joint @ SETS / joint.sum(axis=1)[:, None], atol=1e-9)


def test_a_tight_constraint_on_a_noisy_or_still_gets_an_allowed_set():
    potentials = noisy_or(LabelGraph.from_index(12, [(0, 1)]), np.full((1, 12), 2.0))
    with pytest.warns(Warning, match="budget"):
        assert infer(potentials, Auto(1e-6), constraints=AtMost(2)).map().sum() == 2


def test_auto_spends_more_on_a_noisy_or_whose_constraint_is_seldom_met():
    potentials, joint, _ = random_taxonomy(0)
    joint = joint * (SETS.sum(axis=1) == 1)
    posterior = infer(potentials, constraints=ExactlyOne(range(L)))
    assert_allclose(posterior.marginals(), joint @ SETS / joint.sum(axis=1)[:, None], atol=0.04)
    assert_array_equal(posterior.map(), SETS[joint.argmax(axis=1)])
    assert posterior.converged("marginals").all() and posterior.is_exact("map")


@pytest.mark.parametrize("query", ["map", "marginals", "log_partition", "entropy"])
def test_a_child_without_its_parent_is_impossible(query):
    potentials = noisy_or(LabelGraph.chain(["animal", "cat", "lion"]), np.zeros((2, 3)))
    posterior = infer(potentials, evidence=[[1, np.nan, 1], [0, np.nan, 1]])
    with pytest.raises(InfeasibleError, match=r"row 1, no label set obeys Implies\('cat', 'anim"):
        getattr(posterior, query)()


@pytest.mark.parametrize("seed", range(20))
def test_graph_cut_finds_the_first_of_the_best_sets(seed):
    rng = np.random.default_rng(seed)
    implied, pairs = random_dag(rng), random_dag(rng)[: 4 * (seed % 3)]
    # Whole numbers give many ties.
    unary, weights = rng.integers(-4, 4, (N, L)), rng.integers(0, 4, (N, len(pairs)))
    if seed % 2:
        unary, weights = unary * rng.random((N, L)), weights[0] * rng.random(len(pairs))
    both = np.array([SETS[:, a] * SETS[:, b] for a, b in pairs]).reshape(-1, len(SETS))
    allowed = np.all([SETS[:, child] <= SETS[:, parent] for parent, child in implied], axis=0)
    evidence = np.where(rng.random((N, L)) < 0.2, rng.choice(SETS[allowed], N), np.nan)
    scores = np.where(allowed & agreeing(evidence), unary @ SETS.T + weights @ both, -np.inf)
    potentials = Potentials.pairwise(LabelGraph.from_index(L, pairs), unary, weights)
    constraints = [Implies(child, parent) for parent, child in implied]
    found = infer(potentials, "graph_cut", evidence, constraints).map()
    assert_array_equal(found, SETS[scores.argmax(axis=1)])


def test_graph_cut_refuses_what_is_no_cut():
    potentials = Potentials.pairwise(LabelGraph.chain(2), np.zeros((1, 2)), [1.0])
    with pytest.raises(EngineError, match="constraints like Implies"):
        infer(potentials, "graph_cut", constraints=Excludes(0, 1))
    with pytest.raises(EngineError, match="no negative pair weight"):
        infer(Potentials.pairwise(potentials.graph, potentials.unary, [-1.0]), "graph_cut")
    with pytest.raises(InfeasibleError, match="no label set obeys"):
        infer(potentials, "graph_cut", {0: 1, 1: 0}, Implies(0, 1)).map()


@pytest.mark.parametrize("engine", ["auto", "junction_tree", "branch_and_bound", "ilp"])
def test_any_of_agrees_with_enumeration(engine):
    unary = np.random.default_rng(0).normal(size=(N, L))
    constraints = [Implies(0, any_of=[1, 2]), Implies([3, 4], any_of=[0, 5]), Implies([6, 7], 1)]
    y = SETS.T
    allowed = (y[0] <= y[1] | y[2]) & (y[3] & y[4] <= y[0] | y[5]) & (y[6] & y[7] <= y[1])
    joint = np.exp(unary @ SETS.T) * allowed
    posterior = infer(
        Potentials.pairwise(LabelGraph.independent(L), unary), engine, None, constraints
    )
    assert_array_equal(posterior.map(), SETS[joint.argmax(axis=1)])
    if engine in ("auto", "junction_tree"):
        assert_allclose(posterior.marginals(), joint @ SETS / joint.sum(axis=1)[:, None])


def test_gibbs_names_the_clause_that_it_refuses():
    potentials = Potentials.pairwise(LabelGraph.independent(3), np.zeros((1, 3)))
    with pytest.raises(EngineError, match=r"such as Implies\(0, any_of=\[1, 2\]\)"):
        infer(potentials, "gibbs", constraints=Implies(0, any_of=[1, 2]))


def test_the_sides_of_an_implication_tell_it_apart():
    assert Implies([0, 1], 2) != Implies(0, any_of=[1, 2])
    assert Implies(np.arange(2), 2) == Implies({0, 1}, 2) == Implies([0, 1], 2)
    assert Implies(0, any_of=[1]) == Implies([0], 1) == Implies(0, 1)
    for wrong in (
        {},
        {"b": 1, "any_of": [2]},
        {"b": [1, 2]},
        {"b": {1}},
        {"any_of": "cat"},
        {"any_of": 1},
    ):
        with pytest.raises(TypeError, match="one label b or a list any_of"):
            Implies(0, **wrong)
    with pytest.raises(ValueError, match="a label on each side"):
        Implies(0, any_of=[])
