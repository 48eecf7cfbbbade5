"""A small network, the same for all labels, that joins a candidate's scores into log-odds."""

import numpy as np
from scipy.special import expit

from labelgraph._base.jit import plain
from labelgraph._base.types import Array
from labelgraph.solvers.logistic.fit import fit_logistic
from labelgraph.solvers.mlp.network import Network, affine
from labelgraph.solvers.mlp.training import Training, train_network

N_UNITS, BATCH_SIZE, LEARNING_RATE = 32, 512, 0.005
#: The weight decay is this over the number of candidates that are learned from.
PENALTY = 10.0
#: Training takes about this many steps, and visits a candidate at most so many times.
N_STEPS, MAX_EPOCHS = 2500, 100
#: The inverse penalty of the last layer.
LAST_C = 0.1


def fit_reranker(scores: Array, truth: Array, weights: Array, seed: int) -> Network:
    """Fit to (h, C, S) held-out scores, (h, C) labels with -1 for unknown, and (h,) weights."""
    centre, scale = scores.mean(axis=(0, 1)), 1 / (scores.std(axis=(0, 1)) + 0.02)
    # Only ratios count, and uneven weights are less evidence (Kish's effective sample size).
    weights = np.broadcast_to(weights[:, None] * weights.sum() / (weights @ weights), truth.shape)
    is_known = truth >= 0
    X, y, weights = (scores[is_known] - centre) * scale, truth[is_known, None], weights[is_known]
    bias = np.log((weights @ y[:, 0] + 0.5) / (weights @ (1 - y[:, 0]) + 0.5))
    if not y.any() or y.all():
        return Network((np.r_[np.zeros(len(centre)), bias][:, None],), "relu")
    n_epochs = int(np.clip(N_STEPS * BATCH_SIZE // len(X), 2, MAX_EPOCHS))
    decay = PENALTY / len(X)
    training = Training(N_UNITS, "relu", 0.0, decay, LEARNING_RATE, BATCH_SIZE, n_epochs, 1)
    signed = (2 * y - 1) * weights[:, None]
    first = train_network(X, signed, _weighted_loss, training, np.arange(0), seed, bias).layers[0]
    # Stochastic steps leave the probabilities off by up to a quarter, so the last layer is solved.
    last = fit_logistic(affine(X, first).clip(0), y, C=LAST_C, sample_weight=weights)
    unscaled = first[:-1] * plain(scale)[:, None]
    layers = (
        np.vstack([unscaled, first[-1] - centre @ unscaled]),
        np.vstack([last.coef, last.intercept]),
    )
    return Network(layers, "relu")


def reranked(network: Network, scores: Array) -> Array:
    """Return the (n, C) log-odds of (n, C, S) scores."""
    return network(plain(scores).reshape(-1, scores.shape[2])).reshape(scores.shape[:2])


def _weighted_loss(log_odds: Array, signed: Array) -> tuple[float, Array]:
    """The cross-entropy, given each candidate's weight with the sign of its label."""
    losses = np.logaddexp(0, -np.sign(signed) * log_odds)
    return float(np.vdot(np.abs(signed), losses)), np.abs(signed) * (expit(log_odds) - (signed > 0))
