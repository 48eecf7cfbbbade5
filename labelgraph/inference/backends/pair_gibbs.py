"""Gibbs sampling of a pairwise model, sixteen labels at a time.

Most labels keep their values in a sweep. One comparison of a block's log-odds with its noise finds
those that do not, and only a flip costs a pass over the log-odds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelgraph._base.float_lanes import (
    WIDTH,
    empty_lanes,
    exceeds,
    first_lane,
    load,
    logistic_noise,
    repeat,
    sigmoid,
    store,
)
from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.inference.backends.packed_chain import MAX_WEIGHT
from labelgraph.inference.backends.random_streams import bits_at
from labelgraph.inference.backends.verdict import fixed_labels
from labelgraph.potentials import UNKNOWN, Potentials

#: Compiled code does not hear Ctrl-C, so one call redraws at most about this many labels.
_DRAWS_BETWEEN_PAUSES = 2**24
#: Running totals start afresh after so many sweeps, before rounding errors add up.
_SWEEPS_PER_STRETCH = 256
_ODDS, _TOTALS = 0, 1


class PackedPairs(NamedTuple):
    """Unary scores and pair weights in single precision, padded with labels that are never on."""

    base: Array  # (n, padded L): infinite where a label is fixed
    couplings: Array  # ((n or 1) × L, padded L), held within ±MAX_WEIGHT
    is_precise: Array  # (n,): where no weight had to be cut to that


def packed_pairs(potentials: Potentials) -> PackedPairs:
    """Return the unary scores, the evidence and the pairs. Any other factor is left out."""
    (n_rows, n_labels), known = potentials.unary.shape, fixed_labels(potentials)
    base, weights = empty_lanes(n_rows, n_labels), np.atleast_2d(potentials.weights)
    base.fill(-np.inf)
    held = np.where(known == 1, np.inf, -np.inf)
    base[:, :n_labels] = np.where(known == UNKNOWN, potentials.unary.clip(-1e30, 1e30), held)
    couplings = empty_lanes(len(weights) * n_labels, n_labels)
    couplings.fill(0.0)
    _pack(plain(potentials.pairs, np.int64), plain(weights), n_labels, couplings)
    is_precise = abs(weights).max(axis=1, initial=0.0) <= MAX_WEIGHT
    return PackedPairs(base, couplings, is_precise & np.ones(n_rows, bool))


def between_pauses(places: Array, draws_per_row: int) -> Iterator[Array]:
    """Yield as many rows at a time as a kernel may take without hearing Ctrl-C."""
    step = max(1, _DRAWS_BETWEEN_PAUSES // max(draws_per_row, 1))
    for first in range(0, len(places), step):
        stop_if_interrupted()
        yield places[first : first + step]


def sweep_pairs(
    pairs: PackedPairs,
    places: Array,
    rows: Array,
    values: Array,
    seeds: Array,
    n_sweeps: int,
    thinning: int,
    sets: Array,
    totals: Array,
) -> None:
    """Sweep the chains at some ``places`` among the rows; see ``Sweeper.sweep``."""
    room, on = empty_lanes(2, values.shape[2]), np.empty(pairs.base.shape[1] // WIDTH, np.int64)
    for some in between_pauses(places, values[0].size * n_sweeps):
        _sweep_rows(pairs, room, on, some, rows, values, seeds, n_sweeps, thinning, sets, totals)


@lean
def _pack(pairs: Array, weights: Array, n_labels: int, couplings: Array) -> None:
    for row in range(len(weights)):
        for pair in range(len(pairs)):
            first, second = pairs[pair, 0], pairs[pair, 1]
            weight = min(max(weights[row, pair], -MAX_WEIGHT), MAX_WEIGHT)
            couplings[row * n_labels + first, second] = weight
            couplings[row * n_labels + second, first] = weight


@inline
def add_couplings(couplings: Array, line: int, sign: float, room: Array, target: int) -> None:
    """Add a line of the couplings, times ±1, to a row of ``room``."""
    factor = repeat(sign)
    for block in range(room.shape[1] // WIDTH):
        store(
            room, target, block, load(room, target, block) + factor * load(couplings, line, block)
        )


@inline
def set_log_odds(pairs: PackedPairs, row: int, values: Array, room: Array, target: int) -> int:
    """Write the log-odds given a set. Return the line at which the row's couplings start."""
    first_line = row * len(values) % len(pairs.couplings)
    for block in range(room.shape[1] // WIDTH):
        store(room, target, block, load(pairs.base, row, block))
    for label in range(len(values)):
        if values[label]:
            add_couplings(pairs.couplings, first_line + label, 1.0, room, target)
    return first_line


@inline
def _sweep(couplings: Array, first_line: int, key: np.uint64, room: Array, on: Array) -> None:
    for block in range(len(on)):
        noise, odds, mask = logistic_noise(key, block), load(room, _ODDS, block), on[block]
        changed = exceeds(odds, noise) ^ mask
        while changed:
            lane = first_lane(changed)
            line, sign = first_line + WIDTH * block + lane, 1.0 - 2 * (mask >> lane & 1)
            add_couplings(couplings, line, sign, room, _ODDS)
            odds, mask = odds + repeat(sign) * load(couplings, line, block), mask ^ 1 << lane
            changed = (exceeds(odds, noise) ^ mask) & -2 << lane
        on[block] = mask
        store(room, _TOTALS, block, load(room, _TOTALS, block) + sigmoid(odds))


@inline
def _turn_on(on: Array, values: Array) -> None:
    for block in range(len(on)):
        mask = on[block]
        while mask:
            values[WIDTH * block + first_lane(mask)] = 1
            mask &= mask - 1


@lean
def _sweep_rows(
    pairs: PackedPairs,
    room: Array,
    on: Array,
    places: Array,
    rows: Array,
    current: Array,
    seeds: Array,
    n_sweeps: int,
    thinning: int,
    sets: Array,
    totals: Array,
) -> None:
    _, n_runs, n_sets, n_labels = sets.shape
    for index in range(len(places) * n_runs):
        own, run = places[index // n_runs], index % n_runs
        row, seed, values, n_kept = rows[own], seeds[own], current[own, run], 0
        if values[0] == UNKNOWN:
            continue
        for first in range(0, n_sweeps, _SWEEPS_PER_STRETCH):
            first_line = set_log_odds(pairs, row, values, room, _ODDS)
            room[_TOTALS].fill(0.0)
            on.fill(0)
            for label in range(n_labels):
                on[label // WIDTH] |= np.int64(values[label]) << label % WIDTH
            for sweep in range(first, min(first + _SWEEPS_PER_STRETCH, n_sweeps)):
                _sweep(pairs.couplings, first_line, bits_at(seed, run * n_sweeps + sweep), room, on)
                if sweep + 1 == n_sweeps - thinning * (n_sets - 1 - n_kept) and n_kept < n_sets:
                    _turn_on(on, sets[own, run, n_kept])
                    n_kept += 1
            values.fill(0)
            _turn_on(on, values)
            for label in range(n_labels):
                is_free = pairs.base[row, label] > -np.inf
                totals[own, run, label] += room[_TOTALS, label] if is_free else 0.0
