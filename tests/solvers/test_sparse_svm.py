import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from labelgraph.solvers import sparse_svm
from labelgraph.solvers.sparse_svm import LEAST_VARIANCE, C, SparseSVMs

RNG = np.random.default_rng(0)
X = RNG.random((60, 12)) * (RNG.random((60, 12)) < 0.3)
SIGNS = np.sign(X @ RNG.normal(size=(12, 18)) - 0.2) * (RNG.random((60, 18)) < 0.9)
SMOOTHINGS, WEIGHTS = np.tile([0.0, 1.0, 0.2], 6), RNG.uniform(0.5, 2, 60)


def optimum(rows, machine):
    """Minimise the primal objective by a general method."""
    x, y, w, extra = X[rows], SIGNS[rows, machine], WEIGHTS[rows], SMOOTHINGS[machine]
    having, hits = w @ (x != 0), (w * (y > 0)) @ (x != 0)
    expected, variances = having * (w @ (y > 0)) / w.sum(), np.ones(12)
    if extra:
        odds = (hits + extra) / (having - hits + extra)
        usual = (expected + extra) / (having - expected + extra)
        variances[:10] = np.log(odds / usual)[:10] ** 2 + LEAST_VARIANCE

    def objective(v):
        losses = np.maximum(1 - y * (x @ v[:-1] + v[-1]), 0) ** 2 * (y != 0)
        return (
            C * w @ losses + (v[:-1] ** 2 @ (1 / variances) + (v[-1] + 1) ** 2 / LEAST_VARIANCE) / 2
        )

    found = minimize(objective, np.zeros(13)).x
    return X @ found[:-1] + found[-1]


@pytest.mark.parametrize("machine", [0, 1, 17])
def test_fits_and_held_out_margins_reach_the_optimum(machine, monkeypatch):
    monkeypatch.setattr(sparse_svm, "N_PASSES", (200, 200))
    monkeypatch.setattr(sparse_svm, "LEAST_WEIGHT", 1e-9)
    rows, fold = sparse.csr_array(X), np.arange(20)
    fitted, held_out = SparseSVMs.fit(rows, SIGNS, SMOOTHINGS, WEIGHTS, [fold], 10, 0)
    np.testing.assert_allclose(fitted(rows)[:, machine], optimum(slice(60), machine), atol=1e-3)
    np.testing.assert_allclose(
        held_out[:, machine], optimum(slice(20, 60), machine)[:20], atol=1e-3
    )


def test_the_number_of_weights_is_bounded(monkeypatch):
    monkeypatch.setattr(sparse_svm, "MAX_WEIGHTS", 50)
    fitted = SparseSVMs.fit(sparse.csr_array(X), SIGNS, SMOOTHINGS, WEIGHTS, [], 12, 0)[0]
    assert 10 < fitted.coef.nnz <= 50
