"""Shortlists, held to an enumeration of all label sets that is written out here."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

from labelgraph import (
    AtLeast,
    AtMost,
    EngineError,
    ExactlyOne,
    Excludes,
    Implies,
    InfeasibleError,
    LabelGraph,
    Shortlist,
    Threshold,
    TopLabels,
    decide,
    infer,
)
from labelgraph.potentials.shortlist import sparse_constraints

L, N_ROWS, N_LISTED, N_COUPLED = 9, 6, 4, 3
NAMES = list("abcdefghi")
SETS = np.array(list(itertools.product([0, 1], repeat=L)), np.int8)
A, B, C, D, E, F, G, H, I_ = SETS.T.astype(bool)
SIZES = SETS.sum(axis=1)
CASES = {
    "none": (None, SIZES >= 0),
    "implies": ([Implies("a", "i"), Implies("i", "c")], (I_ | ~A) & (C | ~I_)),
    "any_of": ([Implies("b", any_of=["g", "h"]), Excludes("a", "g")], (~B | G | H) & ~(A & G)),
    "one_of": ([ExactlyOne(["d", "e", "f"]), AtLeast(1)], 1 * D + E + F == 1),
    "single": ([ExactlyOne(None)], SIZES == 1),
}


def example(seed):
    """Return a shortlist, its (L, L) weights, and the (n, sets) scores by its definition."""
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.normal(size=(L, L)) * (rng.random((L, L)) < 0.6), 1)
    graph = LabelGraph.from_index(NAMES, np.argwhere(weights))
    columns = np.argsort(rng.random((N_ROWS, L)))[:, :N_LISTED]
    own, tail, sizes = rng.normal(size=columns.shape), -1 - 2 * rng.random(L), rng.normal(size=3)
    listed = Shortlist.of(graph, columns, own, tail, weights[*graph.edge_index.T])
    coupled = listed.slot_weights[:, :N_COUPLED, :N_COUPLED]
    listed = replace(listed, slot_weights=coupled, size_scores=sizes, empty_score=-2.0)
    scores = np.empty((N_ROWS, len(SETS)))
    for row, labels in enumerate(columns):
        unary, first = tail.copy(), SETS * np.isin(np.arange(L), labels[:N_COUPLED])
        unary[labels] = own[row]
        scores[row] = SETS @ unary + np.einsum("sj,jk,sk->s", first, weights, first)
        scores[row] += sizes[first.sum(axis=1).clip(max=2)] - 2.0 * (SIZES == 0)
    return listed, weights + weights.T, scores


def assert_agrees(posterior, scores):
    log_partition = logsumexp(scores, axis=1)
    probabilities = np.exp(scores - log_partition[:, None])
    marginals, order = probabilities @ SETS, np.argsort(-scores, axis=1)[:, :3]
    assert np.allclose(posterior.log_partition(), log_partition)
    assert np.allclose(posterior.marginals(), marginals)
    assert (posterior.map() == SETS[order[:, 0]]).all()
    sets, of_sets = posterior.top_k(3)
    assert (sets == SETS[order]).all()
    assert np.allclose(of_sets, np.take_along_axis(probabilities, order, 1))
    assert np.allclose(np.exp(posterior.log_prob(sparse.csr_array(sets[:, 2]))), of_sets[:, 2])
    columns, values = posterior.top_labels(6)
    assert np.allclose(values, -np.sort(-marginals)[:, :6])
    assert np.allclose(values, np.take_along_axis(marginals, columns, 1))
    assert np.allclose(posterior.potentials.score_sets(SETS[None]), scores)
    assert all(map(posterior.is_exact, ["map", "top_k", "marginals", "log_prob"]))
    return probabilities


@pytest.mark.parametrize("case", CASES)
def test_queries_and_decisions_agree_with_enumeration(case):
    (constraints, allowed), (listed, _, scores) = CASES[case], example(len(case))
    posterior = infer(listed, constraints=constraints)
    marginals = assert_agrees(posterior, np.where(allowed, scores, -np.inf)) @ SETS
    for t in 0.5, 0.08:
        gains = np.where(allowed, (marginals - t) @ SETS.T, -np.inf)
        assert (decide(posterior, Threshold(t)) == SETS[gains.argmax(axis=1)]).all()
    k = 1 if case == "single" else 5
    gains = np.where(allowed & (k == SIZES), marginals @ SETS.T, -np.inf)
    assert (decide(posterior, TopLabels(k)) == SETS[gains.argmax(axis=1)]).all()


def test_queries_about_every_label_agree_with_enumeration():
    (constraints, allowed), (listed, _, scores) = CASES["implies"], example(0)
    posterior, scores = infer(listed, constraints=constraints), np.where(allowed, scores, -np.inf)
    p = np.exp(scores - logsumexp(scores, axis=1, keepdims=True))
    assert np.allclose(posterior.pair_marginals(), np.einsum("ns,sj,sk->njk", p, SETS, SETS))
    by_size = np.einsum("ns,sj,sk->njk", p, SETS, SIZES[:, None] == np.arange(L + 1))
    assert np.allclose(posterior.size_marginals(), by_size)
    assert np.allclose(posterior.entropy(), -(p * np.log(p.clip(1e-300))).sum(axis=1))
    assert np.abs(posterior.sample(4000).mean(axis=1) - p @ SETS).max() < 0.04
    one_row = infer(posterior.potentials.over_labels(2))
    assert np.allclose(one_row.marginals(), p[2] @ SETS)


def test_evidence_brings_a_label_in_with_its_edges():
    listed, weights, scores = example(1)
    for row, labels in enumerate(listed.columns):
        own = listed.scores[row, labels == 7].sum() if 7 in labels else listed.tail.log_odds[7]
        others = labels[N_COUPLED:] if 7 in labels[:N_COUPLED] else labels
        others = np.union1d(others, [] if 2 in labels else [2]).astype(int)
        scores[row] += expit(-own) * SETS[:, others] @ weights[7, others]
    assert_agrees(infer(listed, evidence={"h": 1, "c": 0}), np.where(H & ~C, scores, -np.inf))


def test_a_limit_on_size_is_obeyed_and_its_sums_are_not_called_exact():
    listed, _, scores = example(2)
    posterior = infer(listed, constraints=[AtLeast(3), AtMost(4)])
    scores[:, (SIZES < 3) | (SIZES > 4)] = -np.inf
    assert (posterior.map() == SETS[scores.argmax(axis=1)]).all()
    assert posterior.is_exact("map")
    assert not posterior.is_exact("marginals")
    assert np.isnan(posterior.standard_error()).all()


def test_many_constraints_bring_in_only_what_a_row_needs(monkeypatch):
    monkeypatch.setattr(sparse_constraints, "FEW_NAMED", 0)
    listed, _, scores = example(3)
    chain = [Implies(child, parent) for parent, child in itertools.pairwise("abcd")]
    posterior = infer(listed, constraints=[*chain, Excludes("h", "i")])
    scores[:, (B & ~A) | (C & ~B) | (D & ~C) | (H & I_)] = -np.inf
    assert (posterior.map() == SETS[scores.argmax(axis=1)]).all()
    assert (np.diff(posterior.marginals()[:, :4]) <= 1e-12).all()
    assert posterior.marginals()[:, :4].min() > 0
    assert not posterior.is_exact("marginals")


def test_the_probability_of_a_set_allows_for_a_taxonomy_s_unlisted_labels(monkeypatch):
    monkeypatch.setattr(sparse_constraints, "FEW_NAMED", 0)
    rng = np.random.default_rng(0)
    tail, own, columns = -1 - rng.random(L), rng.normal(size=(2, 3)), [[0, 4, 1], [5, 4, 0]]
    listed = Shortlist.of(LabelGraph.independent(NAMES), columns, own, tail)
    rules = Implies.from_hierarchy({"a": ["b", "c", "d"], "e": ["f", "g"], "h": ["i"]})
    unary = np.tile(tail, (2, 1))
    np.put_along_axis(unary, np.array(columns), own, 1)
    # Of the unlisted branch below "h", only its top counts.
    counted = SETS[(A | ~(B | C | D)) & (E | ~(F | G)) & ~I_]
    posterior = infer(listed, constraints=rules)
    assert np.allclose(posterior.log_partition(), logsumexp(unary @ counted.T, axis=1))
    assert not posterior.is_exact("log_partition")


@pytest.mark.parametrize("seed", range(3))
def test_a_taxonomy_and_a_few_more_constraints_share_one_graph(seed, monkeypatch):
    monkeypatch.setattr(sparse_constraints, "FEW_NAMED", 4)
    rng = np.random.default_rng(seed)
    columns = rng.random((20, L)).argsort(axis=1)[:, :2]
    tail, own = -20 - rng.random(L), rng.normal(1, 2, size=(20, 2))
    listed = Shortlist.of(LabelGraph.independent(NAMES), columns, own + 20, tail)
    listed = listed.with_rows(columns, own + 20)  # no slots are coupled
    rules = Implies.from_hierarchy({"a": ["b", "c", "d"], "e": ["f", "g"], "h": ["i"]})
    posterior = infer(listed, constraints=[*rules, Excludes("d", "i"), Implies("c", "g")])
    unary = np.tile(tail, (20, 1))
    np.put_along_axis(unary, columns, own + 20, 1)
    allowed = SETS[(A | ~(B | C | D)) & (E | ~(F | G)) & (H | ~I_) & ~(D & I_) & (G | ~C)]
    assert len(posterior.slots()) == 1
    assert (posterior.map() == allowed[(unary @ allowed.T).argmax(axis=1)]).all()
    assert np.allclose(posterior.marginals(), softmax(unary @ allowed.T, 1) @ allowed, atol=1e-6)


def test_a_contradiction_names_its_row_and_labels():
    known = np.full((N_ROWS, L), np.nan)
    known[4, [0, 8]] = 1, 0
    posterior = infer(example(0)[0], evidence=known, constraints=[Implies("a", "i")])
    with pytest.raises(InfeasibleError, match=r"row 4.*Implies\('a', 'i'\).*'[ai]' = [01]"):
        posterior.map()


def test_what_a_shortlist_cannot_do_is_refused():
    listed = example(0)[0]
    with pytest.raises(EngineError, match="its own labels"):
        infer(listed, "support")
    with pytest.raises(ValueError, match="no further factors"):
        listed.with_size_scores([0.0, 1.0])
    with pytest.raises(ValueError, match="Row 0 must list distinct labels"):
        Shortlist.of(LabelGraph.independent(3), [[1, 1]], [[0.0, 0.0]], [-1.0] * 3)


def test_a_dense_answer_that_cannot_fit_names_top_labels():
    n_labels, n_rows = 100_000, 100_000
    columns, graph = np.arange(n_rows)[:, None], LabelGraph.independent(n_labels)
    posterior = infer(Shortlist.of(graph, columns, columns * 0.0, np.full(n_labels, -14.0)))
    with pytest.raises(ValueError, match="top_labels"):
        posterior.marginals()
    assert (posterior.top_labels(1)[0] == columns).all()
