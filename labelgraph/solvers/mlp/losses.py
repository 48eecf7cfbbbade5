"""Losses on a network's (n, L) outputs. Each returns its total and its derivatives."""

import numpy as np

from labelgraph._base.fast_math import exp_negative
from labelgraph._base.jit import plain, reduction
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
    log_losses, derivatives = np.empty((len(scores), 1)), np.empty(scores.shape)
    _fill_ranking_losses(plain(scores), plain(Y > 0, np.bool_), averaged, log_losses, derivatives)
    return log_losses.astype(scores.dtype), derivatives.astype(scores.dtype)


@reduction
def _fill_ranking_losses(
    scores: Array, is_on: Array, averaged: bool, log_losses: Array, derivatives: Array
) -> None:
    """A row with no label on, or none off, has no pairs: the logarithm of its loss is -inf."""
    n_rows, n_labels = scores.shape
    for row in range(n_rows):
        lowest_on, highest_off = np.inf, -np.inf
        for label in range(n_labels):
            score, on = scores[row, label], is_on[row, label]
            lowest_on = min(lowest_on, score if on else np.inf)
            highest_off = max(highest_off, -np.inf if on else score)
        for label in range(n_labels):
            score = scores[row, label]
            derivatives[row, label] = (
                lowest_on - score if is_on[row, label] else score - highest_off
            )
        log_losses[row, 0] = highest_off - lowest_on
    powers = derivatives.reshape(-1)
    for place in range(len(powers)):  # one long loop, which vectorises however few the labels are
        power = powers[place]
        powers[place] = exp_negative(power) if power == power else power
    for row in range(n_rows):
        total_on, total_off, n_on = 0.0, 0.0, 0
        for label in range(n_labels):
            power, on = derivatives[row, label], is_on[row, label]
            total_on += power if on else 0.0
            total_off += 0.0 if on else power
            n_on += on
        total_on, total_off = max(total_on, 1.0), max(total_off, 1.0)
        n_pairs = max(n_on * (n_labels - n_on), 1) if averaged else 1
        log_losses[row, 0] += np.log(total_on * total_off / n_pairs)
        for label in range(n_labels):
            derivatives[row, label] /= -total_on if is_on[row, label] else total_off
