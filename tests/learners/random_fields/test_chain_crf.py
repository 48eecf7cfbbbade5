from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp

from labelgraph.learners.random_fields._chain_crf import SEQUENCE_INPUTS, ChainProblem, Sequences
from labelgraph.learners.random_fields._crfsuite import SuiteTrainer
from tests.solvers.differences import central_differences

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 2)) * (RANDOM.random((80, 2)) < 0.6)
LOGITS = RANDOM.normal(size=(80, 3)) * 2
Y = (LOGITS + RANDOM.normal(size=(80, 1)) * 2 + RANDOM.normal(size=(80, 3)) > 0.5).astype(np.int8)
ORDER, SETS, C = np.array([2, 0, 1]), np.array(list(product([0, 1], repeat=3))), 0.5

every_model = pytest.mark.parametrize(
    ("sequence_input", "tied"), list(product(SEQUENCE_INPUTS, [False, True]))
)


def problem_of(sequence_input, tied, features=X):
    return ChainProblem(Sequences(LOGITS, features, sequence_input), Y, ORDER, C, tied)


@pytest.mark.parametrize("sequence_input", SEQUENCE_INPUTS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gradient_by_finite_differences(sequence_input, form):
    problem = problem_of(sequence_input, False, form(X))
    point = np.random.default_rng(1).normal(size=len(problem.penalty))
    expected = central_differences(lambda: problem(point)[0], point)
    assert_allclose(problem(point)[1], expected, atol=1e-5)


@every_model
def test_the_optimum_is_that_of_whole_transition_tables(sequence_input, tied):
    projections = (LOGITS / np.linalg.norm(LOGITS, axis=1)[:, None])[:, :, None] * X[:, None]
    parts = {"logit": LOGITS[:, :, None], "projection": projections}
    inputs = np.concatenate([parts[name] for name in sequence_input.split("+")], axis=2)
    n_states, n_tables = 6 * inputs.shape[2], 1 if tied else 2

    def objective(vector):
        intercepts, states, tables = np.split(vector, [3, 3 + n_states])
        by_value = np.einsum("nlk,lvk->nlv", inputs, states.reshape(3, 2, -1))
        scores = by_value[:, np.arange(3), SETS].sum(axis=2) + SETS @ intercepts
        for edge, (a, b) in enumerate(pairwise(ORDER)):
            scores += tables.reshape(-1, 2, 2)[edge % n_tables, SETS[:, a], SETS[:, b]]
        losses = logsumexp(scores, axis=1) - scores[np.arange(80), Y @ [4, 2, 1]]
        return losses.sum() + vector[3:] @ vector[3:] / C

    expected = minimize(objective, np.zeros(3 + n_states + 4 * n_tables), method="L-BFGS-B").fun
    problem = problem_of(sequence_input, tied)
    assert problem.value(problem.solve(100, 1e-10)[0]) == pytest.approx(expected, rel=1e-6)


@every_model
def test_crfsuite_finds_the_same_weights(sequence_input, tied):
    problem = problem_of(sequence_input, tied)
    ours, theirs = problem.solve(100, 1e-10)[0], SuiteTrainer(problem).solve(1000, 1e-8)[0]
    assert problem.value(theirs) == pytest.approx(problem.value(ours), rel=1e-4)
    assert_allclose(theirs.linear, ours.linear, atol=0.02)
    assert_allclose(theirs.pairs, ours.pairs, atol=0.02)


def test_crfsuite_is_refused_a_long_untied_chain():
    logits = RANDOM.normal(size=(100, 200))
    problem = ChainProblem(Sequences(logits, None, "logit"), logits > 0, np.arange(200), C, False)
    with pytest.raises(ValueError, match='backend="native"'):
        SuiteTrainer(problem)
