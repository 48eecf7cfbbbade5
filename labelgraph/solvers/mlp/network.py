"""A multilayer perceptron and its forward pass."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix


class Activation(NamedTuple):
    """A function, and its derivative in terms of its value."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]


ACTIVATIONS = {
    "relu": Activation(lambda x: np.maximum(x, 0), lambda value: value > 0),
    "sigmoid": Activation(lambda x: 0.5 + 0.5 * np.tanh(0.5 * x), lambda value: value - value**2),
    "tanh": Activation(np.tanh, lambda value: 1 - value**2),
}

_CHUNK_ROWS = 4096


class Network(NamedTuple):
    """Hidden layers, and then a linear one."""

    layers: tuple[Array, ...]  #: each (inputs + 1, units), the biases last
    activation: str
    n_epochs: int = 0  #: how long these weights were trained

    def __call__(self, X: Matrix) -> Array:
        """Return the (n, L) outputs, in the precision of X."""
        first, *others = self.layers
        if sparse.issparse(X) and X.nnz < X.shape[1] // 4:  # read only the weights that are needed
            used, columns = np.unique(X.indices, return_inverse=True)
            X = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(used)))
            first = first[np.append(used, -1)]
        first, *others = (layer.astype(X.dtype, copy=False) for layer in (first, *others))
        outputs = np.empty((X.shape[0], self.layers[-1].shape[1]), X.dtype)
        for start in range(0, len(outputs), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            values = affine(X if len(outputs) <= _CHUNK_ROWS else X[rows], first)
            for layer in others:
                values = affine(ACTIVATIONS[self.activation].value(values), layer)
            outputs[rows] = values
        return outputs


def affine(inputs: Matrix, layer: Array) -> Array:
    values = inputs @ layer[:-1]
    values += layer[-1]
    return values
