"""Losses on a network's (n, L) outputs. Each returns its total and its derivatives."""

import numpy as np

from labelgraph._base.types import Array

#: Past this logarithm a row's ranking loss goes on along its tangent, so it never overflows.
MAX_LOG_LOSS = 20.0


def cross_entropy(logits: Array, Y: Array) -> tuple[float, Array]:
    """The binary cross-entropy of sigmoid outputs."""
    losses = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - Y * logits
    return float(losses.sum()), 0.5 + 0.5 * np.tanh(0.5 * logits) - Y


def ranking_loss(scores: Array, Y: Array, averaged: bool = False) -> tuple[float, Array]:
    """The sum, or if ``averaged`` each row's mean, of exp(c_l - c_k) over k on and l off.

    A row's double sum is (Σ_k exp(-c_k))·(Σ_l exp(c_l)), so it costs O(L).

    Examples
    --------
    >>> round(ranking_loss(np.log([[4.0, 1.0, 2.0]]), np.array([[1, 0, 0]]))[0], 6)
    0.75
    """
    log_losses, derivatives = _log_ranking_losses(scores, Y, averaged)
    slopes = np.exp(np.minimum(log_losses, MAX_LOG_LOSS))
    losses = slopes * (1 + np.maximum(log_losses - MAX_LOG_LOSS, 0))
    return float(losses.sum()), slopes * derivatives


def bounded_ranking_loss(outputs: Array, Y: Array) -> tuple[float, Array]:
    """The averaged ranking loss of tanh outputs."""
    scores = np.tanh(outputs)
    total, derivatives = ranking_loss(scores, Y, averaged=True)
    return total, derivatives * (1 - scores**2)


def damped_ranking_loss(scores: Array, Y: Array) -> tuple[float, Array]:
    """The sum of log(1 + each row's ranking loss), which no single row can swamp."""
    log_losses, derivatives = _log_ranking_losses(scores, Y, averaged=False)
    losses = np.logaddexp(0, log_losses)
    return float(losses.sum()), np.exp(log_losses - losses) * derivatives


def _log_ranking_losses(scores: Array, Y: Array, averaged: bool) -> tuple[Array, Array]:
    """Return the (n, 1) logarithms of the rows' losses, and their (n, L) derivatives."""
    on = Y > 0
    log_on, shares_on = _log_sum_exp(-scores, on, averaged)
    log_off, shares_off = _log_sum_exp(scores, ~on, averaged)
    return log_on + log_off, shares_off - shares_on


def _log_sum_exp(values: Array, chosen: Array, averaged: bool) -> tuple[Array, Array]:
    """Return log Σ exp over each row's chosen values (-inf for none), and each one's share."""
    values = np.where(chosen, values, -np.inf)
    peaks = values.max(axis=1, keepdims=True)
    terms = np.exp(values - np.maximum(peaks, np.finfo(values.dtype).min))
    totals = np.maximum(terms.sum(axis=1, keepdims=True), 1)
    counts = np.maximum(chosen.sum(axis=1, keepdims=True, dtype=values.dtype), 1) if averaged else 1
    return peaks + np.log(totals / counts), terms / totals
