import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neural_network import MLPClassifier

from labelgraph.solvers.mlp.losses import cross_entropy
from labelgraph.solvers.mlp.network import ACTIVATIONS, Network
from labelgraph.solvers.mlp.training import Training, backpropagate, first_weights, train_network
from tests.solvers.differences import central_differences

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 5))
Y = (X[:, :3] + RANDOM.normal(size=(60, 3)) > 0).astype(np.int8)
TRAINING = Training((4,), "tanh", 0.0, 0.01, 0.02, batch_size=60, max_epochs=20, patience=3)
NO_ROWS = np.arange(0)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dropout", [False, True])
def test_backpropagation_by_finite_differences(activation, form, dropout):
    random, features = np.random.default_rng(1), X * [1, 0, 1, 1, 1] * (X > -0.5)
    layers = tuple(random.normal(size=shape) for shape in [(6, 4), (5, 2), (3, 3)])
    masks = [2.0 * random.integers(0, 2, (60, size)) for size in (4, 2)] if dropout else []

    def mean_loss():
        values = features
        for layer, mask in zip(layers, masks or [1, 1], strict=False):
            values = mask * ACTIVATIONS[activation].value(np.c_[values, np.ones(60)] @ layer)
        return cross_entropy(np.c_[values, np.ones(60)] @ layers[-1], Y)[0] / 60

    gradients = backpropagate(Network(layers, activation), form(features), Y, cross_entropy, masks)
    for layer, (rows, values) in zip(layers, gradients, strict=True):
        whole = np.zeros(layer.shape)
        whole[rows] = values
        assert_allclose(whole, central_differences(mean_loss, layer), atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_training_takes_the_steps_of_scikit_learn(form):
    peer = MLPClassifier((4,), "tanh", alpha=0.01 * 60, learning_rate_init=0.02, batch_size=60)
    peer.partial_fit(X, Y, classes=range(3))
    start = first_weights([5, 4, 3], np.random.default_rng(7))
    peer.coefs_ = [layer[:-1].astype(float) for layer in start]
    peer.intercepts_ = [layer[-1].astype(float) for layer in start]
    peer.intercepts_[-1][:] = 0
    del peer._optimizer
    for _ in range(20):
        peer.partial_fit(X, Y)
    network = train_network(form(X), Y, cross_entropy, TRAINING, NO_ROWS, seed=7)
    assert_allclose(1 / (1 + np.exp(-network(X))), peer.predict_proba(X), atol=1e-4)


def test_early_stopping_returns_the_best_epoch():
    training, held = TRAINING._replace(learning_rate=0.2, max_epochs=500), np.arange(30)
    stopped = train_network(X, Y, cross_entropy, training, held, seed=0)
    losses = []
    for n_epochs in range(1, stopped.n_epochs + 4):
        fixed = training._replace(max_epochs=n_epochs)
        network = train_network(X[30:], Y[30:], cross_entropy, fixed, NO_ROWS, seed=0)
        losses.append(cross_entropy(network(X[held]), Y[held])[0])
    assert np.argmin(losses) + 1 == stopped.n_epochs < 100
    assert cross_entropy(stopped(X[held]), Y[held])[0] == pytest.approx(min(losses), rel=1e-5)


def test_a_feature_that_never_occurs_keeps_its_weights():
    features = sparse.csr_array(X * [1, 0, 1, 1, 1])
    network = train_network(features, Y, cross_entropy, TRAINING, NO_ROWS, seed=0)
    start = first_weights([5, 4, 3], np.random.default_rng(0))
    assert_array_equal((network.layers[0] == start[0]).all(axis=1), [0, 1, 0, 0, 0, 0])


def test_a_huge_network_is_refused():
    training = TRAINING._replace(hidden_layer_sizes=(10**5, 10**5))
    with pytest.raises(ValueError, match="smaller hidden_layer_sizes"):
        train_network(X, Y, cross_entropy, training, NO_ROWS, seed=0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("held", [NO_ROWS, np.arange(30)])
def test_divergence_is_an_error(held):
    training = TRAINING._replace(activation="relu", learning_rate=1e38, batch_size=5)
    with pytest.raises(ValueError, match="diverged"):
        train_network(X, Y, cross_entropy, training, held, seed=0)
