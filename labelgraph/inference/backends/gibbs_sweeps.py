"""The compiled sweeps of Gibbs sampling, which redraw each label given all the others."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import sigmoid, softplus
from labelgraph._base.jit import inline, lean, plain, reduction
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import grouped_by
from labelgraph.inference.backends.local_log_odds import (
    LocalLogOdds,
    local_log_odds_of,
    log_odds_bytes,
)
from labelgraph.inference.backends.pair_gibbs import (
    PackedPairs,
    between_pauses,
    packed_pairs,
    sweep_pairs,
)
from labelgraph.inference.backends.random_streams import fill_logistics
from labelgraph.inference.chunks import row_chunks
from labelgraph.potentials import UNKNOWN, Count, Potentials


class _Cursors(NamedTuple):
    """Each factor has a cursor on its current entry, which moves by a stride when a label flips."""

    start: Array  # (factors,): the cursor when every label is off
    last: Array  # (factors,): the last entry, beyond which the cursor reads that entry
    entries: Array  # (n or 1, entries)
    factor: Array  # label j moves factor[i] by stride[i] for i in first_of_label[j:j + 2]
    stride: Array
    first_of_label: Array


class _Chain(NamedTuple):
    """The state of one row's chain."""

    local_odds: Array  # (L,)
    log_odds: Array  # (L,): those that each label was last drawn from
    thresholds: Array  # (L,): this sweep's noise
    blocked: Array  # (L,): how many labels that are on forbid each label
    at: Array  # (factors,): the cursors


class Sweeper:
    """Sweeps of any rows of some potentials, each by the quickest kernel that suits it."""

    def __init__(self, potentials: Potentials) -> None:
        self.potentials, self._in_lanes = potentials, np.zeros(potentials.n_rows, bool)
        if not potentials.links and not potentials.terms:
            self._in_lanes = self.pairs.is_precise

    @cached_property
    def pairs(self) -> PackedPairs:
        """The unary scores and the pairs, in single precision."""
        return packed_pairs(self.potentials)

    def sweep(
        self, rows: Array, values: Array, seeds: Array, n_sweeps: int, n_sets: int = 0
    ) -> tuple[Array, Array]:
        """Advance chains in place, whose ``values`` are (rows, runs, L), by (rows,) seeds.

        Return (rows, runs, n_sets, L) sets from evenly spaced sweeps, and the (rows, runs, L) mean
        of each label's conditional probability. A chain that starts with -1 is left alone.
        """
        sets = np.zeros((*values.shape[:2], n_sets, values.shape[2]), np.int8)
        totals, in_lanes = np.zeros(values.shape), self._in_lanes[rows]
        thinning = n_sweeps // max(n_sets, 1)
        arguments = rows, values, plain(seeds, np.uint64), n_sweeps, thinning, sets, totals
        if in_lanes.any():
            sweep_pairs(self.pairs, np.flatnonzero(in_lanes), *arguments)
        if not in_lanes.all():
            _sweep_any(self.potentials, np.flatnonzero(~in_lanes), *arguments)
        sets[values[..., 0] == UNKNOWN] = UNKNOWN
        return sets, totals / max(n_sweeps, 1)


def redraw(potentials: Potentials, sets: Array, n_sweeps: int, rng: np.random.Generator) -> Array:
    """Return (n, L) sets after some sweeps. A learner needs each row to have noise of its own."""
    redrawn = np.array(sets[:, None], np.int8, order="C")
    seeds = rng.integers(2**64, size=len(sets), dtype=np.uint64)
    for rows in row_chunks(len(sets), log_odds_bytes(potentials) + 16 * sets.shape[1]):
        chunk = potentials.take(rows)
        Sweeper(chunk).sweep(np.arange(chunk.n_rows), redrawn[rows], seeds[rows], n_sweeps)
    return redrawn[:, 0]


def _sweep_any(
    potentials: Potentials,
    places: Array,
    rows: Array,
    values: Array,
    seeds: Array,
    n_sweeps: int,
    thinning: int,
    sets: Array,
    totals: Array,
) -> None:
    """Sweep the chains at some ``places`` among the rows, in double precision."""
    known = plain(potentials.known_labels(), np.int8)
    model, cursors = local_log_odds_of(potentials), _cursors(potentials)
    local_odds, log_odds, thresholds = np.empty((3, potentials.n_labels))
    blocked = np.empty(potentials.n_labels, np.int64)
    chain = _Chain(local_odds, log_odds, thresholds, blocked, cursors.start.copy())
    for some in between_pauses(places, values[0].size * n_sweeps):
        _run_chains(
            model,
            cursors,
            chain,
            known,
            some,
            rows,
            values,
            seeds,
            n_sweeps,
            thinning,
            sets,
            totals,
        )


def _cursors(potentials: Potentials) -> _Cursors:
    factors = [
        factor if isinstance(factor, Count) else factor.dense() for factor in potentials.terms
    ]
    ends = np.cumsum([0, *(factor.values.shape[-1] for factor in factors)])
    offsets = [
        np.sum(factor.counted == 0) if isinstance(factor, Count) else 0 for factor in factors
    ]
    nothing = np.empty(0, np.int64)
    labels = np.concatenate([nothing, *(factor.scope for factor in factors)])
    strides = np.concatenate([nothing, *(factor.strides for factor in factors)])
    owners = np.repeat(np.arange(len(factors)), [len(factor.scope) for factor in factors])
    places, first_of_label = grouped_by(labels, potentials.n_labels)
    entries = plain(
        Potentials(potentials.graph, potentials.unary, terms=tuple(factors)).entry_values()
    )
    start = ends[:-1] + np.array(offsets, np.int64)
    return _Cursors(start, ends[1:] - 1, entries, owners[places], strides[places], first_of_label)


@reduction
def _evidence_from_children(local_odds: Array, push: Array, values: Array, value: int) -> float:
    """Return how much likelier a label's children are with it on than with it off."""
    total = 0.0
    for child in range(len(local_odds)):
        without = local_odds[child] - value * push[child]
        total += values[child] * push[child] - softplus(without + push[child]) + softplus(without)
    return total


@inline
def _flip(label: int, sign: int, push: Array, chain: _Chain, cursors: _Cursors) -> None:
    local_odds, blocked = chain.local_odds, chain.blocked
    for other in range(len(local_odds)):
        # -inf cannot be taken back out of a sum, so forbidden pairs are counted apart.
        local_odds[other] += sign * push[other] if push[other] > -np.inf else 0.0
        blocked[other] += 0 if push[other] > -np.inf else sign
    for place in range(cursors.first_of_label[label], cursors.first_of_label[label + 1]):
        chain.at[cursors.factor[place]] += sign * cursors.stride[place]


@lean
def _run_chains(
    model: LocalLogOdds,
    cursors: _Cursors,
    chain: _Chain,
    known: Array,
    places: Array,
    rows: Array,
    current: Array,
    seeds: Array,
    n_sweeps: int,
    thinning: int,
    sets: Array,
    probabilities: Array,
) -> None:
    _, n_runs, n_sets, n_labels = sets.shape
    local_odds, log_odds, threshold, blocked, at = chain
    for index in range(len(places) * n_runs):
        own, run = places[index // n_runs], index % n_runs
        row, seed, values, totals = (
            rows[own],
            seeds[own],
            current[own, run],
            probabilities[own, run],
        )
        if values[0] == UNKNOWN:
            continue
        couplings, fixed = model.couplings[row % len(model.couplings)], known[row]
        entries, n_kept = cursors.entries[row % len(cursors.entries)], 0
        for factor in range(len(at)):
            at[factor] = cursors.start[factor]
        for label in range(n_labels):
            local_odds[label], blocked[label] = model.base[row, label], 0
        for label in range(n_labels):
            log_odds[label] = np.inf if values[label] else -np.inf
            if values[label]:
                _flip(label, 1, couplings[label], chain, cursors)
        for sweep in range(n_sweeps):
            fill_logistics(seed, (run * n_sweeps + sweep) * n_labels, threshold)
            for label in range(n_labels):
                if fixed[label] != UNKNOWN:
                    continue
                value, odds = values[label], -np.inf if blocked[label] else local_odds[label]
                if model.directed:
                    odds += _evidence_from_children(local_odds, couplings[label], values, value)
                first, end = cursors.first_of_label[label], cursors.first_of_label[label + 1]
                for place in range(first, end):
                    factor, stride = cursors.factor[place], cursors.stride[place]
                    off, last = at[factor] - value * stride, cursors.last[factor]
                    odds += entries[min(off + stride, last)] - entries[min(off, last)]
                log_odds[label] = odds
                if (odds > threshold[label]) != (value == 1):
                    _flip(label, 1 - 2 * value, couplings[label], chain, cursors)
                    values[label] = 1 - value
            for label in range(n_labels):
                totals[label] += sigmoid(log_odds[label])
            if sweep + 1 == n_sweeps - thinning * (n_sets - 1 - n_kept) and n_kept < n_sets:
                for label in range(n_labels):
                    sets[own, run, n_kept, label] = values[label]
                n_kept += 1
