"""From held-out margins to probabilities: a sigmoid for each label, shrunk towards the others'."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_softmax, logit

from labelgraph._base.types import Array
from labelgraph.solvers.lbfgs import descend

#: The prior variances of a label's own log-slope and intercept, and of the trends that all share.
_SLOPE_VARIANCE, _INTERCEPT_VARIANCE, _TREND_VARIANCE = 0.1, 0.5, 4.0
#: Margins that vary less than this are not blown up: the final model's may be shifted as much.
_LEAST_SPREAD = 0.05
#: The gain in log-likelihood that one more parameter needs, at the 1% level.
_SIGNIFICANT = 3.3
#: The least and the greatest log-odds that a margin of typical size may be given.
_FACTOR_RANGE = (1e-2, 1e2)


class Sigmoids(NamedTuple):
    """Label j has the log-odds ``slope[j] * margin + intercept[j]``."""

    slope: Array | float  #: (L,), positive
    intercept: Array | float  #: (L,)

    def __call__(self, margins: Array) -> Array:
        return margins * self.slope + self.intercept


class Temperature(NamedTuple):
    """Class c has the unnormalised log-probability ``slope * margin + intercept[c]``.

    The class with the top margin gets ``lead`` more, since margins may be mere ranks, as an SVC's.
    """

    slope: float
    intercept: Array  #: (S,)
    lead: float

    def __call__(self, margins: Array) -> Array:
        is_top = margins == margins.max(axis=1, keepdims=True)
        return margins * self.slope + self.intercept + self.lead * is_top


def fit_sigmoids(
    margins: Array,
    Y: Array,
    base_rates: Array,
    keep_sign: bool = False,
    weights: Array | None = None,
) -> Sigmoids:
    """Calibrate the (n, L) held-out margins of labels whose ``base_rates`` are in (0, 1).

    A label with few held-out rows of its own borrows the others' slope, and the way in which their
    intercepts follow the base rate and the mean margin. With ``keep_sign``, a margin of 0 stays at
    probability 0.5 unless the rows clearly contradict that. The (n,) ``weights`` have a mean of 1.

    References
    ----------
    Platt (1999), Probabilistic outputs for support vector machines.

    Examples
    --------
    >>> Y = np.array([[1], [0], [0], [0]] * 100)
    >>> expit(fit_sigmoids(np.ones((400, 1)), Y, Y.mean(axis=0))(1.0)).round(2)
    array([0.25])
    """
    centres, targets, n_labels = np.average(margins, 0, weights), soft_targets(Y), Y.shape[1]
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
        loss, residuals = _log_loss(sloped + intercepts, targets, weights)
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


def fit_temperature(
    margins: Array, classes: Array, shares: Array, weights: Array | None = None
) -> Temperature:
    """Calibrate the (n, S) held-out margins of exclusive classes, whose ``shares`` are positive.

    The intercepts are shrunk towards a trend in the log-shares. A margin of -inf leaves a class out
    of that row.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks.

    Examples
    --------
    >>> classes, shares = np.array([0, 0, 1, 2] * 100), np.array([0.5, 0.25, 0.25])
    >>> np.exp(fit_temperature(np.ones((400, 3)), classes, shares).intercept).round(2)
    array([0.5 , 0.25, 0.25])
    """
    rows, absent, log_shares = np.arange(len(classes)), np.isneginf(margins), np.log(shares)
    weights = np.ones(len(rows)) if weights is None else weights
    scores = np.where(absent, 0.0, margins)
    scores -= (scores.sum(axis=1) / (~absent).sum(axis=1))[:, None] * ~absent
    spread = max(np.sqrt(np.square(scores).sum() / (~absent).sum()), _LEAST_SPREAD)
    scores, barred = scores / spread, np.where(absent, -np.inf, 0.0)
    is_top = margins == margins.max(axis=1, keepdims=True)
    # The parameters are the log-slope, the trend, the lead, and each class's own offset.
    variances = np.r_[[_TREND_VARIANCE] * 3, np.full(len(shares), _INTERCEPT_VARIANCE)]

    def unpack(vector: Array) -> tuple[float, Array]:
        return np.exp(min(vector[0], 20)), (1 + vector[1]) * log_shares + vector[3:]

    def objective(vector: Array) -> tuple[float, Array]:
        slope, intercepts = unpack(vector)
        log_probs = log_softmax(slope * scores + intercepts + vector[2] * is_top + barred, axis=1)
        residuals = np.exp(log_probs) * weights[:, None]
        residuals[rows, classes] -= weights
        totals, pulls = residuals.sum(axis=0), vector / variances
        by_slope, by_lead = slope * np.vdot(residuals, scores), residuals[is_top].sum()
        gradient = np.r_[by_slope, totals @ log_shares, by_lead, totals]
        return float(vector @ pulls / 2 - weights @ log_probs[rows, classes]), gradient + pulls

    curvatures = len(rows) * np.r_[1.0, 1.0, 0.25, shares] + 1 / variances
    best, _ = descend(objective, 0 * variances, lambda step: step / curvatures, 1000, 1e-6)
    slope, intercepts = unpack(best)
    return Temperature(float(slope / spread), intercepts, float(best[2]))


def _log_loss(log_odds: Array, targets: Array, weights: Array | None = None) -> tuple[float, Array]:
    """Return the total loss, and its gradient."""
    softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    losses, residuals = softplus - targets * log_odds, expit(log_odds) - targets
    if weights is None:
        return float(losses.sum()), residuals
    return float(weights @ losses.sum(axis=1)), weights[:, None] * residuals


def soft_targets(Y: Array) -> Array:
    """Soften labels as in Platt (1999), so that separable margins give a finite calibration."""
    n_on = np.count_nonzero(Y)
    return np.where(Y > 0, (n_on + 1) / (n_on + 2), 1 / (Y.size - n_on + 2))


def calibration_factor(margins: Array, Y: Array) -> float:
    """Return the positive a for which σ(a·margin) has the least log-loss."""
    size = max(np.abs(margins).mean(), 1e-3)  # margins that are all rounding must stay near zero
    targets, scaled = soft_targets(Y).ravel(), margins.ravel() / size

    def slope(factor: float) -> float:
        return float(scaled @ (expit(factor * scaled) - targets))

    least, greatest = _FACTOR_RANGE
    if slope(least) >= 0:
        return float(least / size)
    return float((greatest if slope(greatest) <= 0 else brentq(slope, least, greatest)) / size)
