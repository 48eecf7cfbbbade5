"""Finding groups of labels that change only together, which no random start leads to."""

import numpy as np
from scipy.special import entr, expit

from labelgraph._base.float_lanes import (
    EVERY_LANE,
    WIDTH,
    empty_lanes,
    exceeds,
    first_lane,
    lane_of,
    larger,
    largest,
    load,
    repeat,
    store,
)
from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import too_many_labels
from labelgraph.inference.backends.pair_gibbs import (
    PackedPairs,
    add_couplings,
    packed_pairs,
    set_log_odds,
    sweep_pairs,
)
from labelgraph.inference.backends.random_streams import row_seeds
from labelgraph.potentials import UNKNOWN, Potentials

#: The most labels in such a group. Random starts fall into larger ones by themselves.
MAX_GROUP = 24
#: A chain seldom gets through sets that score this much below those on both sides of them.
BARRIER = 4.0
#: The rivals of a mode that are kept: the one that scores most, and the one behind most barrier.
N_RIVALS = 2
#: The sweeps in which a chain leaves a shallow mode.
SETTLING = 32
_ODDS, _SIGNS, _UNPULLED, _PULLS = range(4)


def settled_sets(pairs: PackedPairs, starts: Array, seed: int) -> Array:
    """Return the (n, L) sets that short chains from these starts end in."""
    values, rows = np.array(starts[:, None], np.int8, order="C"), np.arange(len(starts))
    seeds, no_sets = (
        row_seeds(seed, 1).repeat(len(rows)),
        np.empty((len(rows), 1, 0, starts.shape[1]), np.int8),
    )
    sweep_pairs(pairs, rows, rows, values, seeds, SETTLING, 1, no_sets, np.zeros(values.shape))
    return values[:, 0]


def rival_sets(pairs: PackedPairs, starts: Array) -> tuple[Array, Array]:
    """Return the (n, L) mode uphill from each start, and (n, 2, L) rivals from behind a barrier.

    Each label is flipped in turn, and then one by one those that the flips so far pull along most.
    Where that finds no rival, the mode stands in for it.
    """
    modes = np.array(starts, np.int8, order="C")
    rivals = np.empty((len(modes), N_RIVALS, modes.shape[1]), np.int8)
    room, group = empty_lanes(4, modes.shape[1]), np.empty(MAX_GROUP, np.int64)
    _find_rivals(pairs, room, group, modes, rivals)
    return modes, rivals


@lean
def _find_rivals(
    pairs: PackedPairs, room: Array, group: Array, modes: Array, rivals: Array
) -> None:
    for row, mode in enumerate(modes):
        first_line = _climb(pairs, row, mode, room)
        room[_SIGNS].fill(1.0)
        for label in range(room.shape[1]):
            room[_UNPULLED, label] = 0.0 if abs(pairs.base[row, label]) < np.inf else -np.inf
        for label, value in enumerate(mode):
            room[_SIGNS, label] = 1 - 2 * value
        _flip_group(mode, group[:0], rivals[row, 0])
        _flip_group(mode, group[:0], rivals[row, 1])
        best, highest = -BARRIER, BARRIER
        for label in range(len(mode)):
            size, score, barrier = _grow(pairs.couplings, first_line, label, room, group)
            if size and score > best:
                best = score
                _flip_group(mode, group[:size], rivals[row, 0])
            if size and barrier > highest:
                highest = barrier
                _flip_group(mode, group[:size], rivals[row, 1])
        for rival in rivals[row]:
            # A label may be pulled along early, and yet be repelled by the group as a whole.
            _climb(pairs, row, rival, room)


@inline
def _flip_group(mode: Array, group: Array, rival: Array) -> None:
    for label, value in enumerate(mode):
        rival[label] = value
    for label in group:
        rival[label] = 1 - mode[label]


@lean
def _climb(pairs: PackedPairs, row: int, values: Array, room: Array) -> int:
    """Flip labels while that gains. Leave the log-odds, and return the row's first couplings."""
    first_line = set_log_odds(pairs, row, values, room, _ODDS)
    for _ in range(len(values)):
        is_mode = True
        for label, value in enumerate(values):
            if (1 - 2 * value) * room[_ODDS, label] > 0:
                add_couplings(pairs.couplings, first_line + label, 1 - 2 * value, room, _ODDS)
                values[label], is_mode = 1 - value, False
        if is_mode:
            break
    return first_line


@inline
def _grow(
    couplings: Array, first_line: int, label: int, room: Array, group: Array
) -> tuple[int, float, float]:
    """Grow a group from one label. Return the size, gain and barrier of its best rival, or 0."""
    n_blocks, found = room.shape[1] // WIDTH, (0, -BARRIER, 0.0)
    for block in range(n_blocks):
        store(room, _PULLS, block, load(room, _UNPULLED, block))
    score = lowest = 0.0
    for size in range(1, len(group) + 1 if room[_PULLS, label] == 0 else 0):
        group[size - 1], sign = label, room[_SIGNS, label]
        score += sign * room[_ODDS, label] + room[_PULLS, label]
        lowest, barrier = min(lowest, score), min(score, 0.0) - lowest
        if barrier > BARRIER and score > found[1]:
            found = size, score, barrier
        room[_PULLS, label], most = -np.inf, repeat(0.0)
        for block in range(n_blocks):
            added = load(room, _SIGNS, block) * load(couplings, first_line + label, block)
            pulls = load(room, _PULLS, block) + repeat(sign) * added
            store(room, _PULLS, block, pulls)
            most = larger(most, pulls)
        most = largest(most)
        if lane_of(most, 0) <= 0:
            break
        for block in range(n_blocks):
            mask = exceeds(most, load(room, _PULLS, block)) ^ EVERY_LANE
            if mask:
                label = WIDTH * block + first_lane(mask)
                break
    return found


def misses_a_group(potentials: Potentials, marginals: Array, log_partition: Array) -> Array:
    """Return (n,): where some rival is provably more probable than these estimates allow."""
    missed, known = np.zeros(potentials.n_rows, bool), potentials.known_labels()
    if not len(potentials.pairs) or too_many_labels(potentials):
        return missed
    likeliest = plain(marginals > 0.5, np.int8)
    modes, rivals = rival_sets(packed_pairs(potentials), likeliest)
    for sets in modes, *rivals.swapaxes(0, 1):
        if not (groups := sets != likeliest).any():
            continue
        least = potentials.score_sets(sets[:, None])[:, 0]
        if not potentials.terms:
            least = np.fmax(least, _mean_field_bound(potentials, sets, groups | (known != UNKNOWN)))
        room = np.where(sets, marginals, 1 - marginals).min(axis=1, where=groups, initial=1.0)
        missed |= groups.any(axis=1) & (least > log_partition + np.log(2 * room + 0.002))
    return missed


def _mean_field_bound(potentials: Potentials, sets: Array, is_held: Array) -> Array:
    """Bound from below log Σ exp(score) over the sets that agree on the held labels, or NaN."""
    unary, couplings, means = potentials.unary, potentials.coupling_matrix(), sets.astype(float)
    with np.errstate(invalid="ignore"):
        for _ in range(10):
            updated = expit(unary + (means[:, None] @ couplings)[:, 0])
            means = np.where(is_held, sets, (means + updated) / 2)
        energy = means * (unary + (means[:, None] @ couplings)[:, 0] / 2)
    return np.asarray((energy + entr(means) + entr(1 - means)).sum(axis=1))
