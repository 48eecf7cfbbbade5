"""The compiled sweeps of parallel tempering.

A row has several independent *runs*, each with one *replica* per temperature. All replicas redraw
the same label together, in vector loops. An exchange swaps two replicas' temperatures, so no state
is copied.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from labelgraph._base.fast_math import sigmoid
from labelgraph._base.jit import inline, kernel, plain
from labelgraph._base.parallel.threads import stop_if_interrupted
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import grouped_by
from labelgraph.inference.backends.random_streams import split_seeds, uniform_at
from labelgraph.inference.backends.relaxation import relax
from labelgraph.inference.backends.verdict import N_BATCHES, N_RUNS, dispersed_sets, fixed_labels
from labelgraph.potentials import UNKNOWN, Count, Potentials
from labelgraph.potentials.structure_cache import per_structure

#: Compiled code does not hear Ctrl-C, so one call reads at most about this many scores.
_READS_PER_CALL = 2**28


class _Wiring(NamedTuple):
    """Label j's pairs are at first_pair[j:j + 2], and its factors at first_factor[j:j + 2]."""

    first_pair: Array
    pair: Array
    other: Array
    first_factor: Array
    factor: Array
    stride: Array  # how far the factor's cursor moves when the label turns on


class _State(NamedTuple):
    values: Array  # (n, L, replicas)
    cursors: Array  # (n, factors, replicas): each factor's current entry
    scores: Array  # (n, replicas)
    replica_at: Array  # (n, runs, temperatures), hottest first
    was_hot: Array  # (n, replicas): whether it has been hottest since it was last coldest


class Trace(NamedTuple):
    """What some sweeps have seen."""

    scores: Array  # (n, runs, sweeps, temperatures)
    sets: Array  # (n, runs, sweeps, L): the coldest replica's
    probabilities: Array  # (n, batches, runs, L): its total conditional probabilities
    rejections: Array  # (n, temperatures - 1): the total probability of refusing each exchange
    arrivals: Array  # (n, runs): how many replicas came from the hottest to the coldest


class Replicas:
    """The replicas of some rows, which go on from where their last sweeps ended."""

    def __init__(self, potentials: Potentials, n_temperatures: int, seeds: Array) -> None:
        self.potentials, self.relaxation = potentials, relax(potentials)
        self.known = fixed_labels(potentials)
        #: (n, temperatures): the inverse temperatures, from 0 to 1.
        self.betas = np.tile(np.linspace(0, 1, n_temperatures) ** 2, (potentials.n_rows, 1))
        self._seeds, self._n_sweeps = split_seeds(seeds, 2), 0
        self._unary = plain(np.nan_to_num(potentials.unary, neginf=0.0))
        starts = dispersed_sets(self.known, self._seeds[0]).repeat(n_temperatures, axis=1)
        n_rows, n_replicas, _ = starts.shape
        none_on = [np.sum(f.counted == 0) if isinstance(f, Count) else 0 for f in potentials.terms]
        self._none_on = self.relaxation.first_entry[:-1] + np.array(none_on, np.int64)
        ranks = np.arange(n_replicas).reshape(N_RUNS, n_temperatures)
        self._state = _State(
            plain(starts.mT, np.float32),
            np.empty((n_rows, len(none_on), n_replicas), np.int32),
            np.empty((n_rows, n_replicas)),
            np.tile(ranks, (n_rows, 1, 1)),
            np.zeros((n_rows, n_replicas), bool),
        )

    def sweep(self, n_sweeps: int, penalty: Array) -> Trace:
        """Run the sweeps, with (n,) penalties for what is forbidden."""
        (n_rows, n_labels), n_temperatures = self.known.shape, self.betas.shape[1]
        trace = Trace(
            np.empty((n_rows, N_RUNS, n_sweeps, n_temperatures)),
            np.empty((n_rows, N_RUNS, n_sweeps, n_labels), np.int8),
            np.zeros((n_rows, N_BATCHES, N_RUNS, n_labels)),
            np.zeros((n_rows, n_temperatures - 1)),
            np.zeros((n_rows, N_RUNS), np.int64),
        )
        wiring, (weights, entries) = _wiring(self.potentials), self.relaxation.scores(penalty)
        model = wiring, self._unary, plain(weights[:, wiring.pair], np.float32), entries
        _score_replicas(*model, self._none_on, self._state)
        reads = (n_labels + len(wiring.pair) + len(wiring.factor)) * N_RUNS * n_temperatures
        step = max(1, _READS_PER_CALL // (reads * n_rows))
        for first in range(0, n_sweeps, step):
            stop_if_interrupted()
            span = self._n_sweeps, first, min(first + step, n_sweeps)
            noise = _thresholds(), self._seeds[1]
            _sweep(*model, self.known, self.betas, *noise, *span, self._state, trace)
        self._n_sweeps += n_sweeps
        return trace

    def respace(self, trace: Trace) -> None:
        """Move the temperatures so that every exchange is refused equally often."""
        _respace(self.betas, trace.rejections / (N_RUNS * trace.scores.shape[2]))


@per_structure
def _wiring(potentials: Potentials) -> _Wiring:
    ends, n_labels, factors = potentials.pairs, potentials.n_labels, potentials.terms
    arcs, first_pair = grouped_by(ends.ravel(), n_labels)
    nothing = np.empty(0, np.int64)
    labels = np.concatenate([nothing, *(factor.scope for factor in factors)])
    strides = [(f if isinstance(f, Count) else f.dense()).strides for f in factors]
    owners = np.repeat(np.arange(len(factors)), [len(factor.scope) for factor in factors])
    places, first_factor = grouped_by(labels, n_labels)
    stride = np.concatenate([nothing, *strides])[places].astype(np.int32)
    other = plain(ends[:, ::-1].ravel()[arcs], np.int64)
    return _Wiring(first_pair, arcs // 2, other, first_factor, owners[places], stride)


@cache
def _thresholds() -> Array:
    """Return the logistic quantiles in random order. A label reads a random stretch of them."""
    quantiles = logit((np.arange(2**17) + 0.5) / 2**17).astype(np.float32)
    shuffled = np.random.default_rng(0).permutation(quantiles)
    return np.tile(shuffled, 2)


@kernel
def _score_replicas(
    wiring: _Wiring, unary: Array, weights: Array, entries: Array, none_on: Array, state: _State
) -> None:
    for row in range(len(unary)):
        values, cursors, scores = state.values[row], state.cursors[row], state.scores[row]
        for replica in range(len(scores)):
            score = 0.0
            for factor in range(len(none_on)):
                cursors[factor, replica] = none_on[factor]
            for label in range(len(values)):
                if values[label, replica]:
                    score += unary[row, label]
                    for arc in range(wiring.first_pair[label], wiring.first_pair[label + 1]):
                        score += 0.5 * weights[row, arc] * values[wiring.other[arc], replica]
                    for at in range(wiring.first_factor[label], wiring.first_factor[label + 1]):
                        cursors[wiring.factor[at], replica] += wiring.stride[at]
            for factor in range(len(none_on)):
                score += entries[row, cursors[factor, replica]]
            scores[replica] = score


@inline
def _add_neighbours(
    wiring: _Wiring,
    label: int,
    weights: Array,
    entries: Array,
    values: Array,
    cursors: Array,
    odds: Array,
) -> None:
    """Add what its pairs and factors give a label's log-odds, in every replica."""
    for arc in range(wiring.first_pair[label], wiring.first_pair[label + 1]):
        weight, other = weights[arc], values[wiring.other[arc]]
        for replica in range(len(odds)):
            odds[replica] += weight * other[replica]
    own = values[label]
    for place in range(wiring.first_factor[label], wiring.first_factor[label + 1]):
        at, stride = cursors[wiring.factor[place]], wiring.stride[place]
        for replica in range(len(odds)):
            off = at[replica] - (stride if own[replica] else 0)
            odds[replica] += entries[np.uint32(off + stride)] - entries[np.uint32(off)]


@inline
def _exchange(
    row: int, parity: int, betas: Array, seed: np.uint64, index: int, state: _State, trace: Trace
) -> None:
    """Offer every second pair of neighbouring temperatures an exchange, in each run."""
    scores, was_hot = state.scores[row], state.was_hot[row]
    for run in range(state.replica_at.shape[1]):
        at = state.replica_at[row, run]
        for rank in range(parity, len(at) - 1, 2):
            gain = (betas[rank + 1] - betas[rank]) * (scores[at[rank]] - scores[at[rank + 1]])
            accepted = 1.0 if gain >= 0 else np.exp(gain)
            trace.rejections[row, rank] += 2 * (1 - accepted)
            if uniform_at(seed, index + run * len(at) + rank) < accepted:
                at[rank], at[rank + 1] = at[rank + 1], at[rank]
        trace.arrivals[row, run] += was_hot[at[-1]]
        was_hot[at[0]], was_hot[at[-1]] = True, False


@kernel
def _sweep(
    wiring: _Wiring,
    unary: Array,
    weights: Array,
    entries: Array,
    known: Array,
    betas: Array,
    thresholds: Array,
    seeds: Array,
    n_earlier: int,
    first: int,
    end: int,
    state: _State,
    trace: Trace,
) -> None:
    n_rows, n_labels, n_replicas = state.values.shape
    _, n_runs, n_temperatures = state.replica_at.shape
    odds, beta = np.empty(n_replicas, np.float32), np.empty(n_replicas, np.float32)
    change = np.empty(n_replicas, np.float32)
    for row in range(n_rows):
        values, cursors, scores = state.values[row], state.cursors[row], state.scores[row]
        replica_at, own_weights, own_entries = state.replica_at[row], weights[row], entries[row]
        for sweep in range(first, end):
            index = (n_earlier + sweep) * (n_labels + n_replicas)
            batch = sweep * N_BATCHES // trace.sets.shape[2]
            for run in range(n_runs):
                for rank in range(n_temperatures):
                    beta[replica_at[run, rank]] = betas[row, rank]
            for label in range(n_labels):
                if known[row, label] != UNKNOWN:
                    continue
                for replica in range(n_replicas):
                    odds[replica] = unary[row, label]
                _add_neighbours(wiring, label, own_weights, own_entries, values, cursors, odds)
                offset = int(uniform_at(seeds[row], index + label) * (len(thresholds) // 2))
                noise, own = thresholds[offset:], values[label]
                for replica in range(n_replicas):
                    drawn = np.float32(beta[replica] * odds[replica] > noise[replica])
                    change[replica], own[replica] = drawn - own[replica], drawn
                for replica in range(n_replicas):
                    scores[replica] += change[replica] * odds[replica]
                for place in range(wiring.first_factor[label], wiring.first_factor[label + 1]):
                    at, stride = cursors[wiring.factor[place]], wiring.stride[place]
                    for replica in range(n_replicas):
                        at[replica] += np.int32(change[replica]) * stride
                for run in range(n_runs):
                    coldest = np.float64(odds[replica_at[run, -1]])
                    trace.probabilities[row, batch, run, label] += sigmoid(coldest)
            for run in range(n_runs):
                for rank in range(n_temperatures):
                    trace.scores[row, run, sweep, rank] = scores[replica_at[run, rank]]
                for label in range(n_labels):
                    trace.sets[row, run, sweep, label] = values[label, replica_at[run, -1]]
            parity = (n_earlier + sweep) % 2
            _exchange(row, parity, betas[row], seeds[row], index + n_labels, state, trace)


@kernel
def _respace(betas: Array, rejections: Array) -> None:
    n_steps = rejections.shape[1]
    for row in range(len(betas)):
        # A refusal rate near 1 hides how wide the step is, so it counts for more.
        lengths = 0.01 + rejections[row] / np.sqrt(1.05 - np.minimum(rejections[row], 1.0))
        old, step, passed = betas[row].copy(), 0, 0.0
        for rank in range(1, n_steps):
            goal = lengths.sum() * rank / n_steps
            while passed + lengths[step] < goal:
                passed, step = passed + lengths[step], step + 1
            betas[row, rank] = (
                old[step] + (old[step + 1] - old[step]) * (goal - passed) / lengths[step]
            )
