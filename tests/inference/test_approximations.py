"""What each approximation guarantees, and how it reports falling short."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from labelgraph import (
    Ancestral,
    AtLeast,
    AtMost,
    Beam,
    EngineError,
    ExactlyOne,
    Excludes,
    Gibbs,
    Implies,
    LabelGraph,
    LoopyBP,
    Potentials,
    Support,
    infer,
)
from tests.inference.models import CONDITIONS, KINDS, SETS, SIZES, Truth


def model_of(kind):
    return KINDS[kind](np.random.default_rng(7))


@pytest.mark.parametrize("condition", ["plain", "evidence"])
@pytest.mark.parametrize("kind", ["tree", "tree with huge scores", "tree with -inf", "listed"])
def test_belief_propagation_is_right_without_cycles(kind, condition):
    model, (keywords, allowed) = model_of(kind), CONDITIONS[condition]
    posterior, truth = (
        infer(model.potentials, LoopyBP(tol=1e-11), **keywords),
        Truth(model, allowed),
    )
    assert_allclose(posterior.marginals(), truth.marginals, atol=1e-8)
    assert_allclose(posterior.log_partition(), truth.log_partition, atol=1e-7)
    assert_array_equal(posterior.map(), truth.map)
    assert posterior.converged("marginals").all() and not posterior.is_exact("marginals")


def test_belief_propagation_is_right_under_one_count():
    model = model_of("independent")
    posterior = infer(model.potentials, "loopy_bp", constraints=[AtLeast(4)])
    assert_allclose(posterior.marginals(), Truth(model, SIZES >= 4).marginals, atol=1e-8)


def test_rows_that_do_not_converge_are_reported():
    weights = np.array([[0.0] * 15, [3.0, -3.0, 2.0] * 5])
    potentials = Potentials.pairwise(LabelGraph.full(6), np.ones((2, 6)), weights)
    posterior = infer(potentials, LoopyBP(max_iter=2))
    with pytest.warns(ConvergenceWarning, match=r"1 of 2 rows \(the first is row 1\)"):
        posterior.marginals()
    assert posterior.converged("marginals").tolist() == [True, False]


@pytest.mark.parametrize("kind", ["independent", "full", "cliques", "size term", "chain"])
def test_mean_field_reaches_a_fixed_point_below_log_z(kind):
    model = model_of(kind)
    posterior = infer(model.potentials, "mean_field")
    q = posterior.marginals()
    joint = np.where(SETS, q[:, None], 1 - q[:, None]).prod(axis=2)
    bound = (joint * (model.scores - np.log(joint))).sum(axis=1)
    assert_allclose(posterior.log_partition(), bound, atol=1e-9)
    assert (bound <= Truth(model, True).log_partition + 1e-9).all()
    on, off = ((joint * model.scores) @ sets for sets in (SETS, 1 - SETS))
    assert_allclose(np.log(q / (1 - q)), on / q - off / (1 - q), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_importance_sampling_gives_the_exact_log_z_of_a_chain():
    rng = np.random.default_rng(0)
    chain = Potentials.pairwise(
        LabelGraph.chain(120), rng.normal(size=(3, 120)), rng.normal(size=119)
    )
    estimate = infer(chain, Ancestral(50)).log_partition()
    assert_allclose(estimate, infer(chain).log_partition(), atol=0.02)


def test_a_wider_beam_finds_what_greedy_misses():
    model = KINDS["chain"](np.random.default_rng(3))
    best = Truth(model, True).map
    assert (infer(model.potentials, "greedy").map() != best).any()
    assert_array_equal(
        infer(model.potentials, Beam(1)).map(), infer(model.potentials, "greedy").map()
    )
    assert_array_equal(infer(model.potentials, Beam(32)).map(), best)


def test_greedy_does_not_leave_a_constraint_to_the_last_label():
    chain = Potentials.directed(
        LabelGraph.chain(3, directed=True), [[-1.0, -5.0, -9.0]], [0.0, 0.0]
    )
    assert infer(chain, "greedy", constraints=[AtLeast(1)]).map().tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("kind", ["full", "chain of classifiers", "mixture of chains"])
def test_support_renormalises_over_its_list(kind):
    model, listed = model_of(kind), np.arange(64) % 3 == 0
    posterior, truth = infer(model.potentials, Support(SETS[listed][::-1])), Truth(model, listed)
    assert_array_equal(posterior.map(), truth.map)
    assert_allclose(posterior.pair_marginals(), truth.pair_marginals, atol=1e-12)
    assert_allclose(posterior.log_prob(SETS[:5]), truth.log_probs[range(5), range(5)])
    assert not posterior.is_exact("map")


@pytest.mark.parametrize(
    "constraints",
    [
        [ExactlyOne([0, 1, 2])],
        [AtLeast(2), AtMost(2)],
        [Excludes(0, 1), AtLeast(1, [0, 1])],
        [Implies(0, 1), Implies(1, 0)],
    ],
)
def test_gibbs_refuses_constraints_that_trap_it(constraints):
    with pytest.raises(EngineError, match="one label at a time"):
        infer(model_of("full").potentials, "gibbs", constraints=constraints)


def test_gibbs_samples_within_a_range_of_sizes():
    model = model_of("full")
    marginals = infer(
        model.potentials, Gibbs(4000), constraints=[AtLeast(2), AtMost(4)]
    ).marginals()
    assert_allclose(marginals, Truth(model, (SIZES >= 2) & (SIZES <= 4)).marginals, atol=0.06)
