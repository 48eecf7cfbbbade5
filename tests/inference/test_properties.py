"""Random graphs, scores and constraints, which the fixed models would not think of."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from labelgraph import (
    AtLeast,
    AtMost,
    ExactlyOne,
    Excludes,
    Implies,
    InfeasibleError,
    LabelGraph,
    Potentials,
    infer,
)


@st.composite
def problems(draw):
    """Return potentials, keywords of infer, all sets, and their scores under those keywords."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_labels = int(rng.integers(1, 9))
    sets = np.array(list(product([0, 1], repeat=n_labels)))
    pairs = combinations(rng.permutation(n_labels).tolist(), 2)
    edges = [pair for pair in pairs if rng.random() < 0.5]
    scale, directed = rng.choice([0.5, 1.0, 500.0]), rng.random() < 0.4
    unary, weights = (scale * rng.integers(-2, 3, size) for size in (n_labels, len(edges)))
    matrix = np.zeros((n_labels, n_labels))
    for edge, weight in zip(edges, weights, strict=True):
        matrix[edge] = weight
    log_odds = unary + sets @ matrix
    scores = (-np.logaddexp(0, (1 - 2 * sets) * log_odds) if directed else sets * log_odds).sum(
        axis=1
    )
    graph = LabelGraph.from_edges(n_labels, edges, directed)
    potentials = (Potentials.directed if directed else Potentials.pairwise)(graph, [unary], weights)

    constraints, allowed = [], np.ones(len(sets), bool)
    for _ in range(rng.integers(4) if n_labels > 1 else 0):
        some = rng.permutation(n_labels)[: rng.integers(2, n_labels + 1)].tolist()
        k, count = int(rng.integers(len(some) + 1)), sets[:, some].sum(axis=1)
        constraint, holds = [
            (Implies(*some[:2]), sets[:, some[0]] <= sets[:, some[1]]),
            (Excludes(*some), count <= 1),
            (AtLeast(k, some), count >= k),
            (AtMost(k, some), count <= k),
            (ExactlyOne(some), count == 1),
        ][rng.integers(5)]
        constraints, allowed = [*constraints, constraint], allowed & holds
    evidence = {label: int(rng.integers(2)) for label in range(n_labels) if rng.random() < 0.15}
    for label, value in evidence.items():
        allowed &= sets[:, label] == value
    keywords = {"constraints": constraints, "evidence": evidence or None}
    return potentials, keywords, sets, np.where(allowed, scores, -np.inf)


@pytest.mark.parametrize(
    "engine", ["auto", "exhaustive", "junction_tree", "branch_and_bound", "ilp"]
)
@settings(max_examples=80)
@given(problem=problems())
def test_exact_engines_agree_with_enumeration(engine, problem):
    potentials, keywords, sets, scores = problem
    if np.isneginf(scores).all():
        with pytest.raises(InfeasibleError, match=r"In row 0|in any row"):
            infer(potentials, engine, **keywords).map()
        return
    posterior = infer(potentials, engine, **keywords)
    ranking = np.argsort(-scores.round(8), kind="stable")[: min(3, np.isfinite(scores).sum())]
    found, top_probabilities = posterior.top_k(3)
    probabilities = np.exp(scores - logsumexp(scores))
    assert_array_equal(found[0, : len(ranking)], sets[ranking])
    assert_array_equal(posterior.map()[0], sets[ranking[0]])
    assert_allclose(top_probabilities[0].sum(), probabilities[ranking].sum())
    if engine not in ("branch_and_bound", "ilp"):
        assert_allclose(posterior.marginals()[0], probabilities @ sets, atol=1e-10)
        assert_allclose(posterior.log_partition()[0], logsumexp(scores), atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("engine", ["greedy", "beam", "loopy_bp", "ancestral"])
@settings(max_examples=80)
@given(problem=problems())
def test_approximations_obey_the_constraints_or_say_that_none_can(engine, problem):
    potentials, keywords, sets, scores = problem

    def decode():
        posterior = infer(potentials, engine, **keywords)
        return posterior.sample(5)[0] if engine == "ancestral" else posterior.map()

    if np.isneginf(scores).all():
        with pytest.raises(InfeasibleError, match=r"In row 0|in any row"):
            decode()
    else:
        assert {tuple(y) for y in decode()} <= {tuple(y) for y in sets[np.isfinite(scores)]}
