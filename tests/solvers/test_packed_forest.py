import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from labelgraph.solvers.packed_forest import Forest, out_of_bag, tree_features

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 12)) * (RNG.random((200, 12)) < 0.3)
Y = (X[:, :3] + RNG.normal(0, 0.3, (200, 3)) > 0) * 1.0


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_votes_are_scikit_learns(kind, container):
    features = tree_features(container(X))
    grown = kind(40, bootstrap=True, oob_score=True, random_state=0).fit(features[:150], Y[:150])
    forest, unseen = Forest.of(grown), out_of_bag(grown, 150)
    assert_allclose(forest.votes(features) / 40, grown.predict(features), atol=1e-6)
    held_out = forest.votes(features[:150], unseen) / unseen.sum(axis=1, keepdims=True)
    assert_allclose(held_out, grown.oob_prediction_, atol=1e-6)


def test_a_tree_may_be_a_single_leaf():
    forest = Forest.of(RandomForestRegressor(3).fit(X, np.full(200, 0.5)))
    assert forest.votes(tree_features(X[:2])).tolist() == [[1.5], [1.5]]
    with pytest.raises(ValueError, match="5 features"):
        forest.votes(tree_features(X[:, :5]))
