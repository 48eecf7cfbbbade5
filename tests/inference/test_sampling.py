"""``sample`` draws each row on its own, while estimates from samples ignore a row's place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logit

from labelgraph import (
    Ancestral,
    AtLeast,
    BinaryRelevance,
    Gibbs,
    LabelGraph,
    Potentials,
    infer,
)
from labelgraph.inference.backends.random_streams import logistics, row_seeds, split_seeds, uniforms
from tests.inference.models import KINDS, SETS, SIZES, Truth, places

CASES = [
    ("tree", "exhaustive", None),
    ("tree", "forward_backward", None),
    ("cliques", "junction_tree", [AtLeast(2)]),
    ("listed", "support", None),
    ("full", Gibbs(burn_in=20), None),
    ("chain", "ancestral", None),
    ("chain of classifiers", "ancestral", None),
    ("chain", Ancestral(100), [AtLeast(2)]),
    ("mixture of chains", "auto", None),
    ("mixture with a list", "auto", [AtLeast(2)]),
]


@pytest.mark.parametrize("engine", ["auto", "exhaustive", "junction_tree", "gibbs", "ancestral"])
def test_equal_rows_get_samples_of_their_own(engine):
    rows = Potentials.pairwise(LabelGraph.independent(1), np.full((2000, 1), logit(0.3)))
    assert 540 < infer(rows, engine).sample(1).sum() < 660


@pytest.mark.parametrize(("kind", "engine", "constraints"), CASES)
def test_one_sample_of_many_equal_rows_follows_the_distribution(kind, engine, constraints):
    model = KINDS[kind](np.random.default_rng(0))
    truth = Truth(model, (2 if constraints else 0) <= SIZES).probabilities[0]
    copies = model.potentials.take(np.zeros(3000, int))
    drawn = places(infer(copies, engine, constraints=constraints).sample(1)[:, 0])
    assert_allclose(np.bincount(drawn, minlength=len(SETS)) / 3000, truth, atol=0.03)
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.07


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("kind", "engine", "constraints"), CASES)
def test_samples_follow_the_seed_and_not_the_chunks(kind, engine, constraints, monkeypatch):
    potentials = KINDS[kind](np.random.default_rng(0)).potentials
    whole = infer(potentials, engine, constraints=constraints).sample(8, 5)
    monkeypatch.setattr("labelgraph.inference.chunks.CHUNK_BYTES", 1)
    in_pieces = infer(potentials, engine, constraints=constraints, n_jobs=2)
    assert_array_equal(in_pieces.sample(8, 5), whole)
    assert (in_pieces.sample(8, 6) != whole).any()


def test_components_are_independent_of_each_other_and_across_rows():
    edges = [(a + 24 * side, b + 24 * side) for side in (0, 1) for a in range(24) for b in range(a)]
    graph = LabelGraph.from_edges(48, edges)
    rows = Potentials.pairwise(graph, np.zeros((1000, 48)), np.zeros(len(edges)))
    drawn = infer(rows).sample(1)[:, 0]
    assert_allclose(drawn.mean(axis=0), 0.5, atol=0.07)
    assert_allclose(np.corrcoef(drawn.T), np.eye(48), atol=0.14)


def test_a_decision_that_samples_does_not_repeat_itself_from_block_to_block(monkeypatch):
    X = np.zeros((200, 1))
    model = BinaryRelevance().fit(X, np.random.default_rng(0).integers(2, size=(200, 3)))
    monkeypatch.setattr(BinaryRelevance, "_block_rows", 16)
    drawn = model.predict(X, decision=lambda posterior: posterior.sample()[:, 0])
    assert_array_equal(drawn, model.posterior(X).sample()[:, 0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_estimate_ignores_what_another_row_forbids():
    tables = [np.array([[0.0, 0.0, 0.0, 0.0], [0.0, -np.inf, 0.0, 0.0]])]
    rows = Potentials.tables(LabelGraph.chain(2), tables, np.array([[-12.0, 0.0], [0.0, 0.0]]))
    alone = infer(rows.take(slice(1)), "ancestral").marginals()
    assert_allclose(infer(rows, "ancestral").marginals()[:1], alone, rtol=1e-12)


def test_streams_are_uniform_and_unrelated():
    seeds = row_seeds(0, 4000)
    numbers = np.hstack(
        [uniforms(each, 4) for each in (*split_seeds(seeds, 2), row_seeds(1, 4000))]
    )
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 0.001
    with_next_row = np.hstack([numbers[:-1], numbers[1:]])
    assert_allclose(np.corrcoef(with_next_row.T), np.eye(24), atol=0.065)


def test_logistic_noise_is_the_logit_of_the_uniform_stream():
    seeds = row_seeds(0, 50)
    assert np.abs(logistics(seeds, 2000) - logit(uniforms(seeds, 2000))).max() < 1e-10
