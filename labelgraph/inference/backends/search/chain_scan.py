"""Branch and bound on a long logistic chain, branching only on which label is on next.

A prefix is extended by a run of labels that are off, sixteen at a time, until it is less probable
than the sets already found. Each label on the way that could be on instead starts a new prefix.
Log-odds are brought up to date a block at a time, since most prefixes end after a few blocks.
Pruning is in single precision and allows for its rounding; whole sets are scored in double.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import softplus
from labelgraph._base.float_lanes import (
    WIDTH,
    empty_lanes,
    exceeds,
    first_lane,
    lane_of,
    larger,
    load,
    masked,
    repeat,
    running_totals,
    shifted,
    softplus_tail,
    store,
)
from labelgraph._base.jit import inline, lean
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import LocalLogOdds, local_log_odds_of
from labelgraph.inference.backends.packed_chain import PackedChain
from labelgraph.inference.derived.k_best import TIE, compare_sets, insert
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials

#: After about this many blocks the kernel returns to Python, which alone can hear Ctrl-C.
_BLOCKS_BETWEEN_PAUSES = 2**24
#: The relative error of a cost that is due to the polynomials and to adding up.
_RELATIVE_ERROR = 2e-4
_EPSILON = 2.0**-23


class _Room(NamedTuple):
    """The current prefix, by its number of labels that are on, and the prefixes still to try."""

    log_odds: Array  # (L + 1, padded L)
    n_valid: Array  # (L + 1,): the block from which on those log-odds are out of date
    turned_on: Array  # (L + 1,): the position of the last label that is on
    branches: Array  # (room, 2): the level and the position of a prefix to try
    costs: Array  # (room,): minus its log-probability
    values: Array  # (L,): a whole set
    exact_odds: Array  # (L,)


def improve_by_scan(potentials: Potentials, chain: PackedChain, best: Array, budget: int) -> Answer:
    """Improve (n, k, L) sets within ``budget`` blocks per row, and say which rows are proved."""
    n_rows, n_labels = potentials.unary.shape
    n_branches = n_labels * (n_labels + 1) // 2 + 1
    room = _Room(
        empty_lanes(n_labels + 1, n_labels),
        np.empty(n_labels + 1, np.int64),
        np.empty(n_labels + 1, np.int64),
        np.empty((n_branches, 2), np.int32),
        np.empty(n_branches, np.float32),
        np.empty(n_labels, np.int8),
        np.empty(n_labels),
    )
    model, scores = local_log_odds_of(potentials), potentials.score_sets(best)
    proved, step = np.empty(n_rows, bool), max(1, _BLOCKS_BETWEEN_PAUSES // budget)
    for first in range(0, n_rows, step):
        stop_if_interrupted()
        for_rows = first, min(first + step, n_rows)
        _search_rows(model, chain, room, budget, *for_rows, best, scores, proved)
    return Answer(best, proved)


@lean
def _search_rows(
    model: LocalLogOdds,
    chain: PackedChain,
    room: _Room,
    budget: int,
    first: int,
    end: int,
    best: Array,
    scores: Array,
    proved: Array,
) -> None:
    for row in range(first, end):
        proved[row] = _search(model, chain, room, budget, row, best[row], scores[row])


@lean
def _search(
    model: LocalLogOdds,
    chain: PackedChain,
    room: _Room,
    budget: int,
    row: int,
    best: Array,
    scores: Array,
) -> bool:
    log_odds, n_valid, turned_on, branches, costs = room[:5]
    couplings, n_blocks = chain.couplings, log_odds.shape[1] // WIDTH
    for block in range(n_blocks):
        store(log_odds, 0, block, load(chain.base, row, block))
    n_valid[0], turned_on[0], n_branches, level, cost = n_blocks, -1, 0, 0, np.float32(0.0)
    while budget > 0:
        limit = _limit(-scores[-1], level, chain.largest_weight)
        block = max(turned_on[level], 0) // WIDTH
        ahead = -2 << turned_on[level] % WIDTH if level else -1
        while cost < limit and block < n_blocks:
            stale = level + 1
            while n_valid[stale - 1] <= block:
                stale -= 1
            odds = load(log_odds, stale - 1, block)
            for above in range(stale, level + 1):
                odds = odds + load(couplings, turned_on[above], block)
                store(log_odds, above, block, odds)
                n_valid[above] = block + 1
            tail, zero = softplus_tail(odds), repeat(0.0)
            through = running_totals(masked(tail + larger(odds, zero), ahead)) + repeat(cost)
            if_on = shifted(through, cost) + tail + larger(zero - odds, zero)
            open_ = exceeds(repeat(limit), if_on) & ahead
            while open_:
                lane = first_lane(open_)
                branches[n_branches, 0], branches[n_branches, 1] = level + 1, block * WIDTH + lane
                costs[n_branches] = lane_of(if_on, lane)
                n_branches, open_ = n_branches + 1, open_ & (open_ - 1)
            cost, block, ahead, budget = lane_of(through, WIDTH - 1), block + 1, -1, budget - 1
        if cost < limit:
            _offer(model, room, row, level, best, scores)
            budget -= (level + 8) * n_blocks
        if not n_branches:
            return True
        n_branches -= 1
        level, position, cost = branches[n_branches, 0], branches[n_branches, 1], costs[n_branches]
        turned_on[level], n_valid[level] = position, position // WIDTH
    return False


@inline
def _limit(cost: float, level: int, largest_weight: float) -> np.float32:
    """Return the computed cost from which on a prefix is sure to be worse than a true ``cost``.

    An error in a label's log-odds changes its cost by at most that share. Log-odds that matter
    are never further from 0 than the cost, 100 and the weights that were added.
    """
    rounding = (level + 2) * _EPSILON * (cost + 100 + level * largest_weight)
    return np.float32(min((cost + 2 * TIE) * (1 + _RELATIVE_ERROR + 2 * rounding), 1e38))


@lean
def _offer(
    model: LocalLogOdds, room: _Room, row: int, level: int, best: Array, scores: Array
) -> None:
    """Score the current set exactly, and put it among the best if it belongs there."""
    values, odds = room.values, room.exact_odds
    for label in range(len(values)):
        values[label], odds[label] = 0, model.base[row, label]
    for position in room.turned_on[1 : level + 1]:
        pushes = model.couplings[0, model.order[position]]
        values[model.order[position]] = 1
        for label in range(len(values)):
            odds[label] += pushes[label]
    for listed in best:
        if compare_sets(values, listed) == 0:
            return
    score = 0.0
    for label in range(len(values)):
        score -= softplus(-odds[label] if values[label] else odds[label])
    insert(best, scores, values, score)
