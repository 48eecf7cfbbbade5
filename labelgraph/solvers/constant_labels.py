"""The probability of a label that has one class in training."""

import numpy as np

from labelgraph._base.types import Array


def constant_log_odds(Y: Array, weights: Array | None = None) -> Array:
    """Return (L,) log-odds for the labels that have one class, and 0 for those that vary.

    After n rows, the class that was never seen gets half a count: a probability of 1/(2n + 2).
    A label's rows are those of positive weight in which it is not -1. A weight of 2 counts a row
    twice, but small weights never make n less than the number of rows.

    References
    ----------
    Krichevsky and Trofimov (1981), The performance of universal encoding.

    Examples
    --------
    >>> Y = np.array([[0, 1, 0], [0, 1, 1], [0, -1, 1], [0, -1, 0]])
    >>> np.exp(constant_log_odds(Y)).round(3)
    array([0.111, 5.   , 1.   ])
    """
    if weights is not None and not weights.all():
        Y, weights = Y[weights > 0], weights[weights > 0]
    highest = Y.max(axis=0, initial=-1)
    constant = np.flatnonzero((highest == 0) | ((highest == 1) & Y.all(axis=0)))
    known = Y[:, constant] >= 0
    n_rows = known.sum(axis=0)
    if weights is not None:
        n_rows = np.maximum(n_rows, np.einsum("n,nl->l", weights, known))
    log_odds = np.zeros(Y.shape[1])
    log_odds[constant] = np.where(highest[constant], 1, -1) * np.log(2.0 * n_rows + 1)
    return log_odds
