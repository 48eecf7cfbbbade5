import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from labelgraph.learners.random_fields._held_out_ridge import fit_ridge

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 20))
Y = (X[:, :3] + RANDOM.normal(size=(60, 3)) > 0).astype(np.int8)
HELD = np.array_split(np.random.default_rng(3).permutation(60), 5)
FOLDS = [(np.setdiff1d(range(60), rows), rows) for rows in HELD]


@pytest.mark.parametrize("features", [X, sparse.hstack([X, sparse.eye_array(60, 3000)], "csr")])
def test_agrees_with_scikit_learn(features):
    fit, peer = fit_ridge(features, Y, 2.0, HELD), Ridge(2.0, tol=1e-10)
    assert_allclose(fit.coef.T, peer.fit(features, Y).coef_, atol=1e-3)
    assert_allclose(fit.intercept, peer.intercept_, atol=1e-3)
    assert_allclose(fit.held_out, cross_val_predict(peer, features, Y, cv=FOLDS), atol=0.03)


def test_cross_validation_picks_the_least_error():
    errors = {
        alpha: np.square(cross_val_predict(Ridge(alpha), X, Y, cv=FOLDS) - Y).sum()
        for alpha in 10.0 ** np.arange(-2, 4)
    }
    assert fit_ridge(X, Y, "cv", HELD).alpha == min(errors, key=errors.get)
