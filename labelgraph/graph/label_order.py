"""Putting labels in an order that follows their dependence."""

from collections import deque

import numpy as np

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.pair_statistics import cooccurrence

_DECIMALS = 10  # rounding errors must not decide between equally good paths


def learned_order(Y: Matrix, sample_weight: Array | None = None) -> Array:
    """Return a path through the labels along which neighbours depend strongly on each other.

    The path is grown greedily at both ends, and then stretches of it are reversed for as long as
    that adds mutual information between neighbours. It starts at its more frequent end.

    Parameters
    ----------
    Y : label matrix of shape (n, L), in any form that ``fit`` takes
    sample_weight : array of shape (n,), optional

    Returns
    -------
    int64 ndarray of shape (L,)
        Column positions.

    References
    ----------
    Croes (1958), A method for solving traveling-salesman problems.

    Examples
    --------
    >>> learned_order([[1, 0, 1], [1, 1, 1], [0, 0, 0], [1, 0, 0]]).tolist()
    [0, 2, 1]
    """
    statistics = cooccurrence(Y, sample_weight)
    strength = statistics.mutual_information.round(_DECIMALS)
    np.fill_diagonal(strength, 0.0)
    path = _untangled(_greedy_path(strength), strength)
    first, last = statistics.frequencies[path[[0, -1]]].round(_DECIMALS)
    return path if first >= last else path[::-1].copy()


def _greedy_path(strength: Array) -> Array:
    path = deque([int(strength.max(axis=1).argmax())])
    closed = np.zeros(len(strength))
    closed[path[0]] = -np.inf
    while len(path) < len(strength):
        offers = strength[[path[-1], path[0]]] + closed
        at_front, label = divmod(int(offers.argmax()), len(strength))
        (path.appendleft if at_front else path.append)(label)
        closed[label] = -np.inf
    return np.array(path, np.int64)


def _untangled(path: Array, strength: Array) -> Array:
    """Apply 2-opt moves. A blank label at both ends lets the ends themselves change."""
    blank = len(path)
    strength, path = np.pad(strength, (0, 1)), np.r_[blank, path, blank]
    improved = True
    while improved:
        improved = False
        for start in range(1, blank):
            before, first = path[start - 1 : start + 1]
            lasts, afters = path[start:-1], path[start + 1 :]
            gains = strength[before, lasts] + strength[first, afters] - strength[lasts, afters]
            if gains.max() > strength[before, first] + 10.0**-_DECIMALS / 2:
                stretch = slice(start, start + gains.argmax() + 1)
                path[stretch], improved = path[stretch][::-1], True
    return path[1:-1]
