"""BP-MLL's network, differentiated by the autograd package."""

from collections.abc import Callable
from typing import Any

import autograd.numpy as np
from autograd import grad
from autograd.misc.optimizers import adam


def bpmll(
    X: Any, Y: Any, layers: list[Any], batches: list[Any], rate: float, decay: float
) -> Callable[[], list[Any]]:
    """Train the original variant from the given weights, on the given batches of rows."""
    n_pairs = np.maximum(Y.sum(axis=1) * (1 - Y).sum(axis=1), 1)

    def loss(layers: list[Any], step: int) -> Any:
        rows, penalty = batches[step], 0.0
        scores, on = X[rows], Y[rows]
        for layer in layers:
            weights = layer[:-1]
            scores = np.tanh(np.dot(scores, weights) + layer[-1])
            penalty = penalty + decay / 2 * np.sum(weights**2)
        sums = np.sum(on * np.exp(-scores), axis=1) * np.sum((1 - on) * np.exp(scores), axis=1)
        return np.mean(sums / n_pairs[rows]) + penalty

    return lambda: adam(grad(loss), layers, num_iters=len(batches), step_size=rate)
