"""The sweeps of pairwise models in single precision, and the errors that their chains state."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph import Gibbs, LabelGraph, Potentials, Tempering, infer
from labelgraph.inference.derived.path_sampling import PathSampling
from tests.inference.several_modes import disguised_blocks, from_spins, narrow_block, solve_blocks


def ladder(n_rows, per_row=False):
    """Forty labels, so three blocks of lanes, on a graph that is narrow enough to be summed."""
    rng = np.random.default_rng(0)
    order = rng.permutation(40)
    graph = LabelGraph.from_edges(40, [(order[a], order[a + d]) for d in (1, 2) for a in range(38)])
    weights = rng.normal(0, 1, (n_rows, 76) if per_row else 76)
    return Potentials.pairwise(graph, rng.normal(-1, 1.5, (n_rows, 40)), weights)


@pytest.mark.parametrize("per_row", [False, True])
def test_long_chains_show_no_bias(per_row):
    potentials, evidence = ladder(2, per_row), {3: 1, 20: 0}
    posterior = infer(potentials, Gibbs(400_000), evidence=evidence)
    truth = infer(potentials, "junction_tree", evidence=evidence).marginals()
    assert (abs(posterior.marginals() - truth) <= 5 * posterior.standard_error() + 2e-5).all()
    assert posterior.standard_error().max() < 0.002
    assert_array_equal(posterior.marginals()[:, [3, 20]], [[1, 0], [1, 0]])


def test_a_row_with_a_forbidden_pair_does_not_change_the_others():
    potentials = ladder(3, per_row=True)
    weights = potentials.weights.copy()
    weights[1, :5] = -np.inf
    mixed = replace(potentials, weights=weights)
    found = infer(mixed, Gibbs(20_000)).marginals()
    assert_array_equal(found[::2], infer(potentials, Gibbs(20_000)).marginals()[::2])
    assert_allclose(found, infer(mixed, "junction_tree").marginals(), atol=0.02)


def test_chains_that_went_on_state_their_errors_and_give_every_statistic():
    potentials = from_spins(np.full(40, 0.01), np.full((40, 40), 0.03))
    marginals, _ = solve_blocks(potentials, np.zeros(40))
    posteriors = [infer(potentials, random_state=seed) for seed in range(20)]
    squares = np.mean([(each.marginals() - marginals) ** 2 for each in posteriors])
    stated = np.mean([each.standard_error() ** 2 for each in posteriors])
    assert 0.5 < np.sqrt(squares / stated) < 1.5
    assert_allclose(posteriors[0].size_marginals()[0].sum(axis=1), marginals, atol=0.04)


def test_samples_of_a_slow_chain_are_drawn_further_apart():
    potentials = from_spins(np.zeros(40), np.full((40, 40), 0.032))  # each marginal is one half
    posterior = infer(potentials.take(np.zeros(200, int)), "gibbs")
    sides = np.sign(posterior.sample(2).sum(axis=2) - 20)[posterior.converged("sample")]
    assert len(sides) == 200 and abs(sides[:, 0].mean()) < 0.2 and sides.prod(axis=1).mean() < 0.5


def test_tempering_is_not_fooled_by_eight_runs_that_agree_by_luck():
    potentials, marginals, _ = disguised_blocks(np.random.default_rng(1008))
    found = Tempering(4000, random_state=1008).marginals(potentials)
    assert 0.05 < abs(found.value - marginals).max() < 4 * found.error.max()
    assert not found.converged.any()


def test_path_sampling_gives_log_z_and_declines_a_jump_between_modes():
    potentials = ladder(2, per_row=True).given({3: 1, 20: 0}, None)
    found = PathSampling(8000, 0).log_partition(potentials)
    assert found.converged.all()
    assert (abs(found.value - infer(potentials).log_partition()) < 4 * found.error).all()
    two_modes = narrow_block(np.random.default_rng(0))[0]
    assert not PathSampling(8000, 0).log_partition(two_modes).converged.any()
