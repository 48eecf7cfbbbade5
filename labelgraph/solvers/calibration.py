"""From held-out margins to probabilities: a sigmoid for each label, shrunk towards the others'."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from labelgraph._base.types import Array
from labelgraph.solvers.descent import descend
from labelgraph.solvers.thresholds import calibration_factor, soft_targets

#: The prior variances of a label's own log-slope and intercept, and of the trends that all share.
_SLOPE_VARIANCE, _INTERCEPT_VARIANCE, _TREND_VARIANCE = 0.1, 0.5, 4.0
#: Margins that vary less than this are not blown up: the final model's may be shifted as much.
_LEAST_SPREAD = 0.05
#: The gain in log-likelihood that one more parameter needs, at the 1% level.
_SIGNIFICANT = 3.3


class Sigmoids(NamedTuple):
    """Label j has the log-odds ``slope[j] * margin + intercept[j]``."""

    slope: Array | float  #: (L,), positive
    intercept: Array | float  #: (L,)

    def __call__(self, margins: Array) -> Array:
        return margins * self.slope + self.intercept


def fit_sigmoids(margins: Array, Y: Array, base_rates: Array, keep_sign: bool = False) -> Sigmoids:
    """Calibrate the (n, L) held-out margins of labels whose ``base_rates`` are in (0, 1).

    A label with few held-out rows of its own borrows the others' slope, and the way in which their
    intercepts follow the base rate and the mean margin. With ``keep_sign``, a margin of 0 stays at
    probability 0.5 unless the rows clearly contradict that.

    References
    ----------
    Platt (1999), Probabilistic outputs for support vector machines.

    Examples
    --------
    >>> Y = np.array([[1], [0], [0], [0]] * 100)
    >>> expit(fit_sigmoids(np.ones((400, 1)), Y, Y.mean(axis=0))(1.0)).round(2)
    array([0.25])
    """
    centres, targets, n_labels = margins.mean(axis=0), soft_targets(Y), Y.shape[1]
    spread = max(np.sqrt(margins.var(axis=0).mean()), _LEAST_SPREAD)
    scores, start = (margins - centres) / spread, np.array([np.zeros(n_labels), logit(base_rates)])
    trends = np.ones((n_labels, 1)), np.c_[np.ones(n_labels), start[1], centres / spread]
    variances = np.array([[_SLOPE_VARIANCE], [_INTERCEPT_VARIANCE]])
    smoothers = [
        np.linalg.solve(F.T @ F + variance / _TREND_VARIANCE * np.eye(F.shape[1]), F.T)
        for F, variance in zip(trends, variances, strict=True)
    ]

    def objective(vector: Array) -> tuple[float, Array]:
        log_slopes, intercepts = parameters = vector.reshape(2, -1)
        sloped = scores * np.exp(log_slopes.clip(max=20))
        loss, residuals = _log_loss(sloped + intercepts, targets)
        offsets = parameters - start
        shared = [F @ (S @ own) for F, S, own in zip(trends, smoothers, offsets, strict=True)]
        pulls = (offsets - shared) / variances
        gradient = pulls + np.array(
            [np.einsum("nl,nl->l", residuals, sloped), residuals.sum(axis=0)]
        )
        return loss + float(np.vdot(offsets, pulls)) / 2, gradient.ravel()

    curvatures = (len(Y) * base_rates * (1 - base_rates) + 1 / variances).ravel()
    best, _ = descend(objective, start.ravel(), lambda step: step / curvatures, 1000, 1e-5)
    slopes = np.exp(best[:n_labels]) / spread
    free = Sigmoids(slopes, best[n_labels:] - slopes * centres)
    if not keep_sign:
        return free
    tied = Sigmoids(np.full(n_labels, calibration_factor(margins, Y)), np.zeros(n_labels))
    gain = _log_loss(tied(margins), targets)[0] - _log_loss(free(margins), targets)[0]
    return free if gain > _SIGNIFICANT else tied


def _log_loss(log_odds: Array, targets: Array) -> tuple[float, Array]:
    """Return the total loss, and its gradient."""
    softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    return float(softplus.sum() - np.vdot(targets, log_odds)), expit(log_odds) - targets
