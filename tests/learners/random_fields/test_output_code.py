from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from labelgraph import LabelGraph
from labelgraph.learners.random_fields import _output_code as output_code
from labelgraph.learners.random_fields._output_code import (
    TEMPERATURE,
    AllSets,
    WorkingSets,
    fit_metric,
    objective,
)
from tests.solvers.differences import central_differences


def predictions(n_rows, n_labels, seed):
    random = np.random.default_rng(seed)
    Y = (random.normal(size=(n_rows, n_labels)) + random.normal(size=(n_rows, 1)) > 0.5) * 1
    return 0.15 + 0.6 * Y + 0.2 * random.normal(size=Y.shape), Y.astype(np.int8)


def by_definition(root, means, Y, C):
    sets = np.array(list(product([0, 1], repeat=Y.shape[1])))
    own = np.square((means - Y) @ root).sum(axis=1, keepdims=True)
    others = np.square((means[:, None] - sets) @ root).sum(axis=2)
    violations = own + np.abs(Y[:, None] - sets).sum(axis=2) - others
    slacks = TEMPERATURE * logsumexp(violations / TEMPERATURE, axis=1)
    return np.square(root).sum() / 2 + C * slacks.mean()


@given(st.integers(1, 4), st.integers(0, 1000))
def test_values_and_gradients(n_labels, seed):
    means, Y = predictions(8, n_labels, seed)
    root = np.eye(n_labels) + 0.1 * np.random.default_rng(seed).normal(size=(n_labels, n_labels))
    working = WorkingSets(means, Y)
    for labels in 2 * list(product([0, 1], repeat=n_labels)):  # a repeat is held once
        working.add(np.tile(np.int8(labels), (8, 1)))
    for slacks in AllSets(LabelGraph.full(n_labels), means, Y, None), working:
        value, gradient = objective(slacks, 8, 3.0, root)
        assert 3.0 * (value - 1) == pytest.approx(by_definition(root, means, Y, 3.0))
        expected = central_differences(lambda: by_definition(root, means, Y, 3.0) / 3.0, root)
        assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("C", [5.0, 1e6])
def test_the_optimum_is_a_general_solvers(C):
    means, Y = predictions(60, 3, 0)
    best = minimize(lambda w: by_definition(w.reshape(3, 3), means, Y, C) / C, np.eye(3).ravel())
    root = np.linalg.cholesky(fit_metric(means, Y, C) + 1e-12 * np.eye(3))
    assert by_definition(root, means, Y, C) / C == pytest.approx(best.fun, rel=1e-3)


def test_working_sets_come_near_the_optimum_over_all_sets(monkeypatch):
    means, Y = predictions(200, 8, 0)
    exact = fit_metric(means, Y, 1e6)
    monkeypatch.setattr(output_code, "MAX_ENUMERATED", 0)
    grown = fit_metric(means, Y, 1e6)
    least, found = (by_definition(np.linalg.cholesky(Q), means, Y, 1e6) for Q in (exact, grown))
    assert least <= found < 1.05 * least < by_definition(np.eye(8), means, Y, 1e6)


def test_running_out_of_rounds_is_reported(monkeypatch):
    monkeypatch.setattr(output_code, "MAX_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="still growing"):
        fit_metric(*predictions(50, 15, 0), 1e6)
