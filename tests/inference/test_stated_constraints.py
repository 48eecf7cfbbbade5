"""A factor is a constraint because it was made as one, whatever its values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from labelgraph import AtMost, Exhaustive, JunctionTree, LabelGraph, Potentials
from labelgraph.persistence.migrations import migrated
from labelgraph.solvers.crf.likelihoods import Likelihood

RNG = np.random.default_rng(0)
CHAIN = Potentials.pairwise(LabelGraph.chain(5), RNG.normal(size=(30, 5)), RNG.normal(size=4))
Y = RNG.integers(2, size=(30, 5), dtype=np.int8)


def loss(sizes, engine):
    potentials = CHAIN.with_size_scores(sizes)
    return Likelihood(potentials, Y, np.ones(30), engine, None)(potentials)


@pytest.mark.parametrize("n_sizes", [1, 3, 6])
def test_a_size_factor_at_zeros_has_its_gradient(n_sizes):
    gradient = loss(np.zeros(n_sizes), JunctionTree()).entries
    assert_allclose(gradient, loss(np.zeros(n_sizes), Exhaustive()).entries, atol=1e-9)
    steps = 1e-5 * np.eye(n_sizes)
    rises = [loss(step, Exhaustive()).value - loss(-step, Exhaustive()).value for step in steps]
    assert_allclose(gradient, np.array(rises) / 2e-5, atol=1e-5)


def test_equal_values_do_not_make_a_factor_a_constraint():
    scored = CHAIN.with_size_scores([0.0, 0.0, -np.inf])
    constrained = CHAIN.given(constraints=AtMost(1))
    assert_allclose(scored.terms[0].values, constrained.terms[0].values)
    assert constrained.conditioned and not scored.conditioned
    assert scored.without_constraints() is scored and scored.structure != constrained.structure
    assert CHAIN.given(constraints=AtMost(9)).conditioned  # though it forbids nothing


def test_format_1_counts_learn_what_they_are():
    size = {"name": "a term on the number of labels", "values": np.zeros(3)}
    assert not migrated("Count", size, 1)["is_constraint"]
    assert migrated("Count", size | {"name": "AtMost(9)"}, 1)["is_constraint"]
