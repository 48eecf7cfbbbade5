"""Generated rows that are not independent of each other, and a model's honesty on new rows."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, xlogy


class Verdict(NamedTuple):
    loss: float  # the log-loss, over that of the training rows' base rates
    claimed: float  # the mean probability of the best set
    right: float  # how often that set is right


def verdict(model, Y_train, X, Y):
    def log_loss(probabilities):
        return -np.mean(xlogy(Y, probabilities) + xlogy(1 - Y, 1 - probabilities))

    posterior = model.posterior(X)
    best, base_rates = posterior.map(), (Y_train.sum(axis=0) + 0.5) / (len(Y_train) + 1)
    return Verdict(
        log_loss(posterior.marginals()) / log_loss(base_rates),
        np.exp(posterior.log_prob(best)).mean(),
        (best == Y).all(axis=1).mean(),
    )


def labels_for(X, signal, generator, n_labels=4):
    """Draw labels whose log-odds are linear in the first features, with this deviation."""
    weights = np.linalg.qr(np.random.default_rng(0).normal(size=(n_labels, n_labels)))[0]
    log_odds = signal * X[:, :n_labels] @ weights - np.linspace(0, 2, n_labels)
    return (generator.random(log_odds.shape) < expit(log_odds)).astype(int)


def independent(n_rows, n_features, signal, generator):
    X = generator.normal(size=(n_rows, n_features))
    return X, labels_for(X, signal, generator)


def copied(X, Y, times, noise, generator):
    """Repeat each row so many times, with noise as a share of each feature's deviation."""
    rows = generator.permutation(np.repeat(np.arange(len(Y)), times))
    return X[rows] + noise * X.std(axis=0) * generator.normal(size=X[rows].shape), Y[rows], rows


def in_time(n_rows, n_features, generator, memory=0.95):
    """Features and labels that each drift slowly, and have nothing to do with each other."""
    shocks = generator.normal(size=(n_rows, n_features + 4))
    drift = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)
    return drift[:, 4:], (drift[:, :4] > np.linspace(0, 1, 4)).astype(int)


def clustered(n_rows, n_clusters, noise, generator, flips=0.03):
    """Rows around centres in 20 dimensions; each centre has a label set of its own."""
    centres, sets = generator.normal(size=(n_clusters, 20)), generator.random((n_clusters, 6)) < 0.3
    own = generator.integers(n_clusters, size=n_rows)
    X = centres[own] + noise * generator.normal(size=(n_rows, 20))
    return X, (sets[own] ^ (generator.random((n_rows, 6)) < flips)).astype(int)
