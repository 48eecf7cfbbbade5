"""Training a multilayer perceptron in float32, by backpropagation and Adam (Kingma and Ba 2015)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar, gen_batches

from labelgraph._base.jit import kernel
from labelgraph._base.limits import check_limit
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.parameters import check_real
from labelgraph._base.progress import progress
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.mlp.network import ACTIVATIONS, Network, affine

#: From (n, L) outputs and labels to the total loss, and its derivatives by the outputs.
OutputLoss = Callable[[Array, Array], tuple[float, Array]]

#: The most weights in one network. Training takes 16 bytes for each.
MAX_WEIGHTS = 2**26
#: An epoch counts as progress if it takes this share off the best validation loss.
LEAST_GAIN = 1e-4

_MOMENTUM, _MEMORY = np.float32(0.9), np.float32(0.999)
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-16)


class Training(NamedTuple):
    """The shape of a network and how it is trained. The estimators document each setting."""

    hidden_layer_sizes: int | Sequence[int]
    activation: str
    dropout: float
    weight_decay: float
    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int

    def check(self) -> None:
        """Refuse a bad value, naming it."""
        if self.activation not in tuple(ACTIVATIONS):
            raise ValueError(
                f"activation must be one of {tuple(ACTIVATIONS)}; got {self.activation!r}."
            )
        for size in np.ravel(self.hidden_layer_sizes).tolist():
            check_scalar(size, "hidden_layer_sizes", Integral, min_val=1)
        for name in "batch_size", "max_epochs", "patience":
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_real(self.dropout, "dropout", below=1, zero=True)
        check_real(self.weight_decay, "weight_decay", zero=True)
        check_real(self.learning_rate, "learning_rate")


class Gradient(NamedTuple):
    """The derivatives by some rows of a layer. Those by its other rows are zero."""

    rows: Array
    values: Array


def backpropagate(
    network: Network, X: Matrix, Y: Array, loss: OutputLoss, masks: Sequence[Array] = ()
) -> list[Gradient]:
    """Return the gradient of the mean loss of a batch, layer by layer.

    ``masks`` multiply the hidden layers' values, for dropout.
    """
    activation, inputs, slopes = ACTIVATIONS[network.activation], [X], []
    for depth, layer in enumerate(network.layers[:-1]):
        values = activation.value(affine(inputs[-1], layer))
        slopes.append(
            activation.slope(values) * masks[depth] if masks else activation.slope(values)
        )
        inputs.append(values * masks[depth] if masks else values)
    errors = loss(affine(inputs[-1], network.layers[-1]), Y)[1] / len(Y)
    gradients = [_layer_gradient(inputs.pop(), errors)]
    for layer in network.layers[:0:-1]:
        errors = errors @ layer[:-1].T
        errors *= slopes.pop()
        gradients.append(_layer_gradient(inputs.pop(), errors))
    return gradients[::-1]


def train_network(
    X: Matrix,
    Y: Array,
    loss: OutputLoss,
    training: Training,
    validation: Array,
    seed: int | Sequence[int],
    output_biases: Array | float = 0.0,
    verbose: bool = False,
    judge: OutputLoss | None = None,
) -> Network:
    """Train a network on scaled features, dense or CSR.

    The rows listed in ``validation`` are not trained on: the weights with the least loss on them,
    or the least ``judge``, are returned. If there are none, training runs for ``max_epochs``.

    Examples
    --------
    >>> from labelgraph.solvers.mlp.losses import cross_entropy
    >>> X, Y = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1.0]]), np.array([[0], [1], [1], [0]])
    >>> training = Training(8, "relu", 0.0, 0.0, 0.05, batch_size=4, max_epochs=50, patience=5)
    >>> network = train_network(X, Y, cross_entropy, training, np.arange(0), seed=0)
    >>> (network(X) > 0).ravel()
    array([False,  True,  True, False])
    """
    random, hidden = np.random.default_rng(seed), np.ravel(training.hidden_layer_sizes).tolist()
    layers = first_weights([X.shape[1], *hidden, Y.shape[1]], random)
    layers[-1][-1] = output_biases
    network, adam = Network(layers, training.activation), _Adam(layers, training)
    X, Y = X.astype(np.float32, copy=False), Y.astype(np.float32)
    X_held, Y_held, kept = X[validation], Y[validation], np.delete(np.arange(len(Y)), validation)
    batches = list(gen_batches(len(kept), training.batch_size))
    best, least_loss, judge = network, np.inf, judge or loss
    for epoch in progress(range(1, training.max_epochs + 1), "Training", verbose):
        shuffled = random.permutation(kept)
        for batch in batches:
            stop_if_interrupted()
            rows = shuffled[batch]
            masks = _dropout_masks(len(rows), hidden, training.dropout, random)
            adam.step(backpropagate(network, X[rows], Y[rows], loss, masks))
        if not len(validation):
            best = network._replace(n_epochs=epoch)
        elif (held_loss := judge(network(X_held), Y_held)[0]) <= (1 - LEAST_GAIN) * least_loss:
            best = Network(tuple(map(np.copy, layers)), training.activation, epoch)
            least_loss = held_loss
        elif epoch - best.n_epochs >= training.patience:
            break
    if not all(np.isfinite(layer).all() for layer in best.layers):
        raise ValueError(f"Training diverged. Lower learning_rate={training.learning_rate}.")
    return best


def _layer_gradient(inputs: Matrix, errors: Array) -> Gradient:
    n_rows, n_inputs = inputs.shape
    if isinstance(inputs, np.ndarray):
        values = np.empty((n_inputs + 1, errors.shape[1]), errors.dtype)
        np.matmul(inputs.T, errors, out=values[:-1])
        rows = np.arange(n_inputs + 1)
    else:  # only the features that occur in the batch
        present, places = np.unique(inputs.indices, return_inverse=True)
        parts = inputs.data, places, inputs.indptr
        values = sparse.csc_array(parts, shape=(len(present) + 1, n_rows)) @ errors
        rows = np.append(present, n_inputs)
    values[-1] = errors.sum(axis=0)
    return Gradient(rows, values)


def first_weights(sizes: list[int], random: np.random.Generator) -> tuple[Array, ...]:
    """Draw weights at the scale of Glorot and Bengio (2010)."""
    n_weights = sum((a + 1) * b for a, b in pairwise(sizes))
    instead = "smaller hidden_layer_sizes, fewer features, or BinaryRelevance"
    check_limit(f"A network of {sizes} units", n_weights, "weights", MAX_WEIGHTS, instead)
    return tuple(
        (2 * random.random((a + 1, b), np.float32) - 1) * (6 / (a + b)) ** 0.5
        for a, b in pairwise(sizes)
    )


def _dropout_masks(
    n_rows: int, hidden: list[int], dropout: float, random: np.random.Generator
) -> list[Array]:
    if not dropout:
        return []
    boost = np.float32(1 / (1 - dropout))
    return [(random.random((n_rows, size), np.float32) >= dropout) * boost for size in hidden]


class _Adam:
    """Updates layers in place. A row that has no gradient in a step is left as it is."""

    def __init__(self, layers: tuple[Array, ...], training: Training) -> None:
        self.states = [(layer, np.zeros_like(layer), np.zeros_like(layer)) for layer in layers]
        self.rate, self.decay = training.learning_rate, np.float32(training.weight_decay)
        self.n_steps = 0

    def step(self, gradients: list[Gradient]) -> None:
        self.n_steps += 1
        unbias = (1 - float(_MEMORY) ** self.n_steps) ** 0.5 / (
            1 - float(_MOMENTUM) ** self.n_steps
        )
        rate = np.float32(self.rate * unbias)
        for state, gradient in zip(self.states, gradients, strict=True):
            _update(*state, *gradient, rate, self.decay)


@kernel
def _update(
    layer: Array, means: Array, squares: Array, rows: Array, values: Array, rate: Any, decay: Any
) -> None:
    for place, row in enumerate(rows):
        weights, mean, square, gradient = layer[row], means[row], squares[row], values[place]
        penalty = decay if row < len(layer) - 1 else _ZERO
        for unit in range(len(weights)):
            slope = gradient[unit] + penalty * weights[unit]
            average = _MOMENTUM * mean[unit] + (_ONE - _MOMENTUM) * slope
            # A dead unit's averages would otherwise fade into subnormal numbers, which are slow.
            average = average if abs(average) > _TINY else _ZERO
            spread = _MEMORY * square[unit] + (_ONE - _MEMORY) * (slope * slope + _TINY)
            mean[unit], square[unit] = average, spread
            weights[unit] -= rate * average / np.sqrt(spread)
