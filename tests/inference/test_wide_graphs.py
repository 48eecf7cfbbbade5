"""Estimates and verdicts where exact inference is out of reach."""

import io
import signal
from _thread import interrupt_main
from dataclasses import replace
from threading import Timer
from time import process_time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from labelgraph import (
    CRF,
    ILP,
    AtLeast,
    AtMost,
    Auto,
    EngineError,
    ExactlyOne,
    LabelGraph,
    MiniBuckets,
    Potentials,
    Tempering,
    infer,
)
from labelgraph._base import progress
from labelgraph.inference import chunks
from tests.inference.several_modes import (
    blocks,
    constrained,
    disguised_blocks,
    from_spins,
    glass,
    narrow_block,
    needle,
    no_exact_inference,
    patterns,
    rare_cause,
    rival_blocks,
    solve_blocks,
)


@pytest.mark.parametrize("family", [blocks, patterns, glass, needle, constrained])
def test_auto_is_right_on_several_modes_without_exact_inference(family):
    for seed in range(2):
        potentials, marginals, log_z = family(np.random.default_rng(seed))
        with no_exact_inference():
            posterior = infer(potentials)
            assert_allclose(posterior.marginals()[0], marginals, atol=0.05)
            assert_allclose(posterior.log_partition(), log_z, atol=0.12)
            assert posterior.converged("marginals").all() and not posterior.is_exact("marginals")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("engine", ["ancestral", "gibbs"])
@pytest.mark.parametrize("family", [patterns, narrow_block, rival_blocks, disguised_blocks])
def test_an_engine_that_misses_a_mode_does_not_claim_convergence(engine, family):
    n_wrong = 0
    for seed in range(6):
        potentials, marginals, _ = family(np.random.default_rng(seed))
        posterior = infer(potentials, engine)
        if abs(posterior.marginals() - marginals).max() > 0.05:
            n_wrong += 1
            assert not posterior.converged("marginals").any()
    assert n_wrong


def test_auto_finds_a_rare_cause_of_the_evidence():
    for seed in range(4):
        potentials, marginals, _ = rare_cause(np.random.default_rng(seed))
        with no_exact_inference():
            assert_allclose(infer(potentials).marginals()[0], marginals, atol=0.05)


def test_auto_finds_the_modes_that_a_ring_of_implications_makes():
    wrong = 0
    for seed in range(3, 23):
        potentials, marginals, _ = constrained(np.random.default_rng(seed), 14)
        with no_exact_inference():
            wrong += abs(infer(potentials).marginals()[0] - marginals).max() > 0.05
    assert wrong <= 1


def test_a_full_crf_on_three_blocks_that_agree():
    rng = np.random.default_rng(0)
    Y = (rng.random((600, 3)) < 0.5).repeat(9, axis=1) ^ (rng.random((600, 27)) < 0.02)
    X = rng.normal(size=(600, 2))
    model = CRF("full").fit(X, Y)
    potentials = model.potentials(X[:2])
    # Nearly all the probability lies within three flips of the eight pure sets.
    flips = np.vstack([np.zeros(27, bool), np.eye(27, dtype=bool)])
    pure = (np.arange(8)[:, None] >> np.arange(3) & 1).repeat(9, axis=1)
    near = np.unique((flips[:, None, None] ^ flips[:, None] ^ flips).reshape(-1, 27), axis=0)
    sets = (pure[:, None] ^ near).reshape(-1, 27).astype(np.int8)
    weights = np.exp(potentials.score_sets(sets[None]))
    expected = weights @ sets / weights.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X[:2]), expected, atol=0.04)
    assert not infer(potentials, "gibbs").converged("marginals").any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("engine", [Tempering(4000), MiniBuckets(8, 2000)])
def test_standard_errors_match_the_errors(engine):
    potentials, marginals, log_z = blocks(np.random.default_rng(1))
    posteriors = [infer(potentials, engine, random_state=seed) for seed in range(20)]
    for query, truth in ("marginals", marginals), ("log_partition", log_z):
        squares = np.mean([(getattr(p, query)() - truth) ** 2 for p in posteriors])
        stated = np.mean([p.standard_error(query) ** 2 for p in posteriors])
        assert 0.5 < np.sqrt(squares / stated) < 2


def test_standard_errors_of_exact_and_variational_answers():
    potentials = Potentials.pairwise(LabelGraph.chain(3), np.zeros((2, 3)), [1.0, -1.0])
    assert_array_equal(infer(potentials).standard_error(), np.zeros((2, 3)))
    assert np.isnan(infer(potentials, "mean_field").standard_error("log_partition")).all()
    with pytest.raises(ValueError, match="'map'"):
        infer(potentials).standard_error("map")


def test_bounds_tighten_with_the_width_under_wide_constraints():
    free = glass(np.random.default_rng(0), 16)[0]
    potentials = free.given({0: 1}, [AtMost(9), ExactlyOne(list(range(2, 6)))])
    log_z = infer(potentials, "exhaustive").log_partition()
    (low, high), (_, nearer) = (
        infer(potentials, MiniBuckets(width)).log_partition_bounds() for width in (2, 12)
    )
    assert low <= log_z <= nearer < high
    drawn = infer(potentials, MiniBuckets(15, 8000)).sample(200)
    assert potentials.obeyed_by(drawn).all()


def mixed_batch():
    hard = blocks(np.random.default_rng(2))[0]
    return replace(hard, unary=hard.unary + np.array([[-9.0], [0.0], [9.0], [0.01]]))


def test_a_row_that_escalates_does_not_depend_on_its_batch():
    potentials = mixed_batch()
    together = infer(potentials, n_jobs=2).marginals()
    for row in range(potentials.n_rows):
        assert_allclose(infer(potentials.take([row])).marginals()[0], together[row], atol=1e-12)


def test_auto_warns_only_when_its_effort_is_spent():
    potentials = mixed_batch()
    with pytest.warns(ConvergenceWarning) as caught:
        infer(potentials, Auto(effort=1e-5)).marginals()
    assert {1, 3} <= set(caught[0].message.rows)
    assert infer(potentials).converged("marginals").all()


def test_an_answer_is_exact_once_every_row_was_escalated_to_an_exact_engine(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**12)
    stuck = from_spins(np.array([[0.0], [0.01], [-9.0]]) + np.zeros(21), np.full((21, 21), 0.3))
    for rows, is_exact in ([0, 1], True), ([0, 2], False):
        posterior = infer(stuck.take(rows), Auto(0.01))
        assert posterior.engine_for("marginals") == "gibbs"
        assert_allclose(posterior.marginals()[0], 0.5, atol=1e-9)
        assert posterior.is_exact("marginals") == is_exact


def test_ctrl_c_stops_a_long_batch():
    slow = from_spins(np.zeros((20_000, 40)), np.full((40, 40), 0.032))  # minutes of work
    infer(slow.take([0])).marginals()
    previous, began = signal.signal(signal.SIGINT, signal.default_int_handler), process_time()
    timer = Timer(0.1, interrupt_main)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            infer(slow).marginals()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert process_time() - began < 5


def test_the_integer_program_keeps_to_its_budget_of_nodes():
    potentials = glass(np.random.default_rng(0), 14)[0]
    with pytest.raises(EngineError, match="budget"):
        infer(potentials, ILP(budget=1)).map()
    assert_array_equal(infer(potentials, ILP()).map(), infer(potentials, "exhaustive").map())


def test_a_wide_count_tightens_the_upper_bound():
    free = Potentials.pairwise(LabelGraph.chain(40), np.full((1, 40), 1.0), np.full(39, 0.2))
    for potentials in free.given(None, [AtMost(3)]), free.given({0: 0}, [AtLeast(38)]):
        log_z = infer(potentials).log_partition()
        assert log_z <= infer(potentials, MiniBuckets(2, 10)).log_partition_bounds()[1] < log_z + 3


@pytest.mark.parametrize("effort", [0, -1, np.nan, np.inf, "high"])
def test_a_bad_effort_is_refused(effort):
    with pytest.raises((ValueError, TypeError), match="effort"):
        infer(mixed_batch(), Auto(effort))


@pytest.mark.filterwarnings("ignore")
def test_auto_answers_a_model_with_one_solution_at_any_effort():
    rng = np.random.default_rng(0)
    solution = rng.integers(2, size=30)
    graph = LabelGraph.from_cliques(30, [rng.choice(30, 3, replace=False) for _ in range(60)])
    parity = np.array([bin(entry).count("1") % 2 for entry in range(8)])
    tables = [
        np.where(parity == solution[list(clique)].sum() % 2, 0.0, -np.inf)
        for clique in graph.clique_index
    ]
    potentials = Potentials.tables(graph, tables, 3.0 * (1 - 2 * solution[None]))
    with no_exact_inference():
        posterior = infer(potentials, Auto(1e-5))
        assert_allclose(posterior.marginals()[0], solution)
        assert_array_equal(posterior.map()[0], solution)


def test_a_long_batch_shows_progress_only_in_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**12)
    monkeypatch.delitem(progress.sys.modules, "ipykernel", raising=False)
    potentials = from_spins(np.zeros((100, 4)), np.ones((4, 4)))
    for stream in Terminal(), io.StringIO():
        monkeypatch.setattr("sys.stderr", stream)
        infer(potentials).marginals()
        assert ("/100" in stream.getvalue()) == stream.isatty()


def block_among_rare_labels(attraction):
    """Twelve labels that come on together or not at all, and repel 48 others."""
    graph, in_block = LabelGraph.full(60), np.arange(60) < 12
    weights = np.array([0.001, -0.6, attraction])[in_block[graph.edge_index].sum(axis=1)]
    unary = np.where(in_block, 0.3 - 5.5 * attraction, -2.5)
    potentials = Potentials.pairwise(graph, unary[None], weights)
    return potentials, *solve_blocks(potentials, in_block)


def test_a_block_that_no_random_start_leads_to():
    potentials, marginals, log_z = block_among_rare_labels(1.5)
    assert marginals[0] > 0.4
    assert not infer(potentials, "gibbs").converged("marginals").any()
    assert_allclose(infer(potentials).log_partition(), log_z, atol=0.12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_tempering_notices_that_all_its_runs_missed_a_block():
    potentials, marginals, _ = block_among_rare_labels(3.0)
    posterior = infer(potentials, Tempering(4000))
    assert abs(posterior.marginals() - marginals).max() > 0.3
    assert not posterior.converged("marginals").any()


def test_chains_that_mix_slowly_get_more_sweeps_before_tempering():
    potentials = from_spins(np.zeros(40), np.full((40, 40), 0.032))
    with chunks.engines_run() as engines:
        assert_allclose(infer(potentials).marginals(), 0.5, atol=0.04)
    assert [name for name, _ in engines] == ["gibbs"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_full_crf_on_a_block_that_excludes_the_other_labels():
    rng = np.random.default_rng(1)
    on = rng.random((2000, 1)) < 0.4
    Y = np.hstack([on ^ (rng.random((2000, 10)) < 0.005), ~on & (rng.random((2000, 40)) < 0.2)])
    model = CRF("full").fit(rng.normal(size=(2000, 2)) + on / 2, Y)
    potentials = model.potentials([[2.0, 2.0]])
    # With the block held, either mode is easy to sum. The second is the more probable.
    held = [infer(potentials, evidence=dict.fromkeys(range(10), value)) for value in (0, 1)]
    assert held[1].log_partition() > held[0].log_partition()
    assert not infer(potentials, "gibbs").converged("marginals").any()


def test_bounds_meet_where_the_effort_pays_for_exact_inference():
    potentials = from_spins(np.full(26, 0.1), np.full((26, 26), -0.3))
    posterior = infer(potentials)
    assert not posterior.is_exact("log_partition")
    _, log_z = solve_blocks(potentials, np.zeros(26))
    assert_allclose(posterior.log_partition_bounds(), log_z, atol=1e-9)
