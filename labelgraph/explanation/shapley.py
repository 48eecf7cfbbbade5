"""Sharing out a change among the features that make it, within a budget of rows.

The features that matter most get Shapley values, from orders in which they are put in one by one
(Štrumbelj and Kononenko 2014). Where there are many, those are first found by taking out groups,
and splitting the groups that make the most difference.
"""

import math
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from labelgraph._base.types import Array

#: From (m, features) marks of the features that are in a row, to its (m, labels) scores.
Game = Callable[[Array], Array]
#: At most this many features get Shapley values.
MOST_PLAYERS = 32
#: A group is split into at most this many parts.
_PARTS = 8


class Shares(NamedTuple):
    """What each feature adds. The two add up to the whole change."""

    each: Array  #: (features, labels); NaN for a feature that was only measured in a group
    rest: Array  #: (labels,): of those together


def share_out(game: Game, n: int, none: Array, whole: Array, n_rows: int, beside: bool) -> Shares:
    """Share the change from the scores ``none`` to ``whole`` among n features.

    The game is asked about roughly ``n_rows`` rows. A feature is measured ``beside`` the rest of
    the row, or else in rows that hold little more than itself, which cost less if they are texts.
    """

    def effect(groups: Array) -> Array:
        if beside:
            return whole - game(~groups)
        alone = game(groups)
        return alone - np.median(alone, axis=0)  # any word at all makes a text unlike an empty one

    each, players = np.full((n, len(whole)), np.nan), np.arange(n)
    most = int(np.clip(n_rows // 8, 4, MOST_PLAYERS))
    if n > most:
        n_screened = min(n, n_rows // 2)
        each = _screened(effect, each, n_screened)
        strengths = np.nan_to_num(np.abs(each).max(axis=1), nan=-1)
        players = np.sort(np.argsort(-strengths, kind="stable")[: min(most, sum(strengths >= 0))])
        n_rows -= n_screened
        if not beside:  # alone in a text, a word does far more than among the others
            each[:] = np.nan
    if n:
        each[players] = _shapley(game, n, players, n_rows, beside)
    rest = whole - none - np.nansum(each, axis=0)
    if len(players) < n and not np.isnan(each).any():  # what the lesser features do only together
        each[np.setdiff1d(np.arange(n), players)] += rest / (n - len(players))
        rest = np.zeros_like(rest)
    return Shares(each, rest)


def _screened(effect: Game, each: Array, n_rows: int) -> Array:
    """Fill in the effects of the features that a search by ever smaller groups singles out."""
    n = len(each)
    n_rounds = 1 if n <= n_rows else 1 + math.ceil(math.log(2 * n / n_rows, _PARTS))
    count = n_rows if n_rounds == 1 else max(2, n_rows // 2)
    groups = np.array_split(np.arange(n), count)
    for _ in range(n_rounds):
        kept, waiting = np.zeros((len(groups), n), bool), []
        for own, group in zip(kept, groups, strict=True):
            own[group] = True
        for group, found in zip(groups, effect(kept), strict=True):
            if len(group) == 1:
                each[group] = found
            else:
                waiting.append((np.abs(found).max(), group))
        waiting.sort(key=lambda entry: -entry[0])
        groups, room = [], max(_PARTS, count // max(1, n_rounds - 1))
        while waiting and len(groups) < room:
            group = waiting.pop(0)[1]
            groups += np.array_split(group, min(len(group), _PARTS))
        if not groups:
            break
    return each


def _shapley(game: Game, n: int, players: Array, n_rows: int, beside: bool) -> Array:
    """Return the players' mean gains over some orders, with all other features in or out."""
    k = len(players)
    if 2**k <= n_rows and k <= 7:  # every order, which needs each subset only once
        ranks = np.array(list(permutations(range(k))))
    else:  # an order and its reverse cancel the error that pairs of features make
        n_pairs = max(1, n_rows // (2 * k))
        ranks = np.random.default_rng(0).permuted(np.tile(np.arange(k), (n_pairs, 1)), axis=1)
        ranks = np.vstack([ranks, k - 1 - ranks])
    subsets = (ranks[:, None] < np.arange(k + 1)[:, None]) @ (1 << np.arange(k))
    distinct, places = np.unique(subsets, return_inverse=True)
    kept = np.full((len(distinct), n), beside)
    kept[:, players] = distinct[:, None] >> np.arange(k) & 1
    gains = np.diff(game(kept)[places.reshape(subsets.shape)], axis=1)
    return np.take_along_axis(gains, ranks[..., None], axis=1).mean(axis=0)
