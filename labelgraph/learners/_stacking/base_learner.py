"""What a base learner is, and the two readings of each score that a CRF combines."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelgraph._base.types import Array, Matrix
from labelgraph.potentials import UNKNOWN

#: Log-odds beyond this say no more, and would outweigh all other rows in a calibration.
MAX_LOG_ODDS = 14.0


class Holdout(NamedTuple):
    """What a training row's score must not have seen."""

    #: (n,) numbers from 0. Every row is scored without its whole group, ...
    groups: Array
    #: ... and these (m,) rows once more, without only themselves.
    singles: Array = np.empty(0, np.intp)


class BaseLearner(Protocol):
    """Gives (K, n, L) features, in pairs: a score on the scale of log-odds, then of probability."""

    def fit(self, X: Matrix, Y: Array, seed: int, weights: Array | None, holdout: Holdout) -> Array:
        """Learn from labels that may be -1, and return the (K, n + m, L) held-out features."""

    def __call__(self, X: Matrix) -> Array:
        """Return the features of new rows."""


def from_log_odds(log_odds: Array) -> Array:
    """Return the (2, n, L) features of (n, L) log-odds."""
    bounded = log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    return np.array([bounded, expit(bounded)])


def from_estimates(estimates: Array, softness: float = 0.1) -> Array:
    """Return the (2K, n, L) features of (K, n, L) rough probabilities, which may leave [0, 1]."""
    features = np.empty((2 * len(estimates), *estimates.shape[1:]), estimates.dtype)
    features[::2] = np.arcsinh(estimates / softness) - np.arcsinh((1 - estimates) / softness)
    features[1::2] = estimates
    return features


def trust_equally(n_features: int) -> Array:
    """Return the (K,) weights that average the log-odds."""
    return np.tile([2 / max(n_features, 1), 0.0], n_features // 2)


def spread_sample(groups: Array, seed: int) -> Array:
    """Shuffle the rows so that every group has a turn before any has its next."""
    rows = np.random.default_rng(seed).permutation(len(groups))
    order, sizes = np.argsort(groups[rows], kind="stable"), np.bincount(groups)
    turns = np.argsort(order) - (np.cumsum(sizes) - sizes)[groups[rows]]
    return rows[np.argsort(turns, kind="stable")]


def or_ones(weights: Array | None, Y: Array) -> Array:
    """Return the (n,) weights of the rows of Y."""
    return np.ones(len(Y)) if weights is None else weights


def without_faint_guesses(targets: Array) -> Matrix:
    """Return (n, L) regression targets as a CSR matrix."""
    return sparse.csr_array(targets * (targets > 0.05))


def regression_targets(Y: Array) -> Array:
    """Return Y as floats, guessing each unknown label from the known labels of its own row.

    The features play no part, so leaving a row out still leaves out all that it knows.
    """
    known = Y != UNKNOWN
    if known.all():
        return Y.astype(np.float32)
    shares = known.mean(axis=0)
    means = (Y == 1).mean(axis=0) / shares
    centred = np.where(known, Y - means, 0.0)
    # Regressing each label on all the others is one inverse; its diagonal is dropped.
    precision = np.linalg.inv(centred.T @ centred + 10 * np.eye(len(means)))
    guesses = means + (centred - centred @ precision / np.diag(precision)) / shares
    return np.where(known, Y, guesses.clip(0, 1)).astype(np.float32)
