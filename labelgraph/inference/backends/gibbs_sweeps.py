"""The compiled sweeps of Gibbs sampling, which redraw each label given all the others."""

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
    blocked: Array  # (L,): how many labels that are on forbid each label
    at: Array  # (factors,): the cursors


def redraw(potentials: Potentials, sets: Array, n_sweeps: int, rng: np.random.Generator) -> Array:
    """Return (n, L) sets after some sweeps. A learner needs each row to have noise of its own."""
    redrawn = np.empty(sets.shape, np.int8)
    for rows in row_chunks(len(sets), log_odds_bytes(potentials) + 8 * n_sweeps * sets.shape[1]):
        noise = rng.logistic(size=(len(sets[rows]), 1, n_sweeps, sets.shape[1]))
        redrawn[rows] = run_sweeps(potentials.take(rows), sets[rows, None], noise, 1, 1)[0][:, 0, 0]
    return redrawn


def run_sweeps(
    potentials: Potentials, starts: Array, noise: Array, n_samples: int, thinning: int
) -> tuple[Array, Array]:
    """Return the samples of chains from (n, runs, L) starts, and each label's total probability.

    ``noise`` is (n or 1, runs, sweeps, L).
    """
    sets = np.full((*starts.shape[:2], n_samples, potentials.n_labels), UNKNOWN, np.int8)
    probabilities, known = np.zeros(starts.shape), plain(potentials.known_labels(), np.int8)
    model, cursors = local_log_odds_of(potentials), _cursors(potentials)
    local_odds, log_odds = np.empty((2, potentials.n_labels))
    chain = _Chain(local_odds, log_odds, np.empty(len(local_odds), np.int64), cursors.start.copy())
    values = np.array(starts, np.int8, order="C")
    _run_chains(model, cursors, chain, known, values, noise, thinning, sets, probabilities)
    return sets, probabilities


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


@inline
def _next_flip(first: int, chain: _Chain, values: Array, threshold: Array) -> int:
    """Pass over the labels that keep their values, as most do, in a pairwise model."""
    for label in range(np.uint64(first), np.uint64(len(values))):
        odds = -np.inf if chain.blocked[label] else chain.local_odds[label]
        if (odds > threshold[label]) != (values[label] == 1):
            return np.int64(label)  # type: ignore[return-value]
        chain.log_odds[label] = odds
    return len(values)


@lean
def _run_chains(
    model: LocalLogOdds,
    cursors: _Cursors,
    chain: _Chain,
    known: Array,
    current: Array,
    noise: Array,
    thinning: int,
    sets: Array,
    probabilities: Array,
) -> None:
    n_rows, n_runs, n_samples, n_labels = sets.shape
    local_odds, log_odds, blocked, at = chain
    only_pairs = not model.directed and not len(at)
    for index in range(n_rows * n_runs):
        row, run = index // n_runs, index % n_runs
        values, thresholds, fixed = current[row, run], noise[row % len(noise), run], known[row]
        if values[0] == UNKNOWN:
            continue
        couplings = model.couplings[row % len(model.couplings)]
        entries, sample = cursors.entries[row % len(cursors.entries)], 0
        for factor in range(len(at)):
            at[factor] = cursors.start[factor]
        for label in range(n_labels):
            local_odds[label], blocked[label] = model.base[row, label], 0
            if only_pairs and fixed[label] != UNKNOWN:
                local_odds[label] = np.inf if fixed[label] else -np.inf
        for label in range(n_labels):
            log_odds[label] = np.inf if values[label] else -np.inf
            if values[label]:
                _flip(label, 1, couplings[label], chain, cursors)
        for sweep in range(len(thresholds)):
            threshold, label = thresholds[sweep], -1
            while True:
                label += 1
                if only_pairs:
                    label = _next_flip(label, chain, values, threshold)
                if label == n_labels:
                    break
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
            if sweep == len(thresholds) - thinning * (n_samples - sample):
                drawn, totals, sample = sets[row, run, sample], probabilities[row, run], sample + 1
                for label in range(n_labels):
                    drawn[label] = values[label]
                for label in range(n_labels):
                    totals[label] += sigmoid(log_odds[label])
