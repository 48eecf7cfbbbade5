"""Gibbs sampling on small tables, for rows in which it provably forgets where it started.

Each run begins with a bounding chain (Huber 2004): every label starts as unknown, and gets a value
only if it would get that value whatever the unknown labels are. Once none is unknown, the chains
from all 2**L starts have met. Log-odds are then kept up to date as labels flip, so a label that
stays off costs one comparison per sweep.

A marginal is the mean of the label's conditional probability. Most of that mean's error comes from
neighbours that happened to be on too often or too rarely. Each neighbour's value less its
conditional probability has mean 0, and so serves as a control variate.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import sigmoid
from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.belief_propagation import with_evidence
from labelgraph.inference.backends.factor_automata import grouped_by
from labelgraph.inference.backends.random_streams import fill_logistics, row_seeds
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials, Table
from labelgraph.potentials.structure_cache import per_structure

MAX_TABLE_LABELS = 6
#: The starts must meet within this many sweeps, so batches of as many are nearly independent.
BATCH_SWEEPS = 16
BATCHES_PER_RUN = 4
#: A row with a larger entry is left alone: running totals of such entries would lose digits.
_MAX_ENTRY = 1e6


class _Tables(NamedTuple):
    """Which tables hold which labels. A *member* is one label of one table."""

    first_entry: Array  # (tables,): where a table's entries start
    first_member: Array  # (tables + 1,)
    table: Array  # (members,)
    label: Array  # (members,)
    bit: Array  # (members,): what the label adds to the table's entry when it is on
    members: Array  # label j is members[first_of_label[j]:first_of_label[j + 1]]
    first_of_label: Array


class _State(NamedTuple):
    """One chain."""

    values: Array  # (L,)
    on: Array  # (tables,): the bits of the labels that are on
    unknown: Array  # (tables,): the bits of those that are unknown
    log_odds: Array  # (L,) like those below
    thresholds: Array
    batch: Array  # the total probability in this batch
    surplus: Array  # how much more often than that the label was on
    uncorrected: Array  # the total probability in all batches
    #: (members, MAX_TABLE_LABELS): what a member's being on adds to each probability in its table.
    effects: Array


def has_only_small_tables(potentials: Potentials) -> bool:
    """Whether the labels interact through small tables and in no other way."""
    return (
        not (potentials.links or len(potentials.pairs))
        and bool(potentials.terms)
        and all(isinstance(t, Table) and len(t.scope) <= MAX_TABLE_LABELS for t in potentials.terms)
    )


def table_marginals(potentials: Potentials, n_samples: int, seed: int) -> Answer:
    """Return the marginals, and the rows in which they beat ``n_samples`` independent samples."""
    tables, (n_rows, n_labels) = _tables_for(potentials), potentials.unary.shape
    room = *np.empty((5, n_labels)), np.empty((len(tables.label), MAX_TABLE_LABELS))
    state = _State(
        np.empty(n_labels, np.int8), *np.empty((2, len(potentials.terms)), np.int64), *room
    )
    entries, unary = plain(potentials.entry_values()), with_evidence(potentials.unary, potentials)
    converged = np.broadcast_to(np.abs(entries).max(axis=1) < _MAX_ENTRY, n_rows).copy()
    means, squares = np.zeros((2, n_rows, n_labels))
    stream = row_seeds(seed, 1)[0]
    _estimate(tables, entries, unary, state, stream, n_samples, means, squares, converged)
    return Answer(means, converged, np.sqrt(squares))


@per_structure
def _tables_for(potentials: Potentials) -> _Tables:
    sizes = np.array([len(table.scope) for table in potentials.terms])
    label = np.concatenate([table.scope for table in potentials.terms]).astype(np.int64)
    return _Tables(
        np.cumsum(2**sizes) - 2**sizes,
        np.append(0, np.cumsum(sizes)),
        np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes),
        label.astype(np.uint32),
        np.concatenate([table.strides for table in potentials.terms]),
        *grouped_by(label, potentials.n_labels),
    )


@lean
def _estimate(
    tables: _Tables,
    entries: Array,
    unary: Array,
    state: _State,
    stream: np.uint64,
    n_samples: int,
    means: Array,
    squares: Array,
    converged: Array,
) -> None:
    """Add runs to each row until it is precise enough. Leave squared standard errors."""
    run_sweeps = BATCH_SWEEPS * BATCHES_PER_RUN
    least_runs = max(3, n_samples // (5 * run_sweeps))
    for row in range(len(unary)):
        if not converged[row]:
            continue
        own, mean, square = entries[row % len(entries)], means[row], squares[row]
        converged[row], n_batches, sweep = False, 0, 0
        _find_effects(tables, own, unary[row], state)
        state.uncorrected.fill(0.0)
        for run in range(1, 10 * least_runs + 1):
            if not _coalesce(tables, own, unary[row], state, stream, sweep):
                break
            sweep += BATCH_SWEEPS
            for _ in range(BATCHES_PER_RUN):
                _run_batch(tables, own, state, stream, sweep)
                _correct(tables, state)
                sweep, n_batches = sweep + BATCH_SWEEPS, n_batches + 1
                for label in range(len(mean)):  # Welford's update
                    deviation = state.batch[label] / BATCH_SWEEPS - mean[label]
                    mean[label] += deviation / n_batches
                    square[label] += deviation * deviation * (n_batches - 1) / n_batches
            if run >= least_runs and _is_precise(mean, square, n_batches, n_samples):
                converged[row] = True
                break
        for label in range(len(mean)):
            square[label] /= max(n_batches * (n_batches - 1), 1)
            if not 0.0 < mean[label] < 1.0:
                mean[label] = state.uncorrected[label] / max(n_batches * BATCH_SWEEPS, 1)
        _add_unseen(tables, state, mean, max(n_batches * BATCH_SWEEPS, 1), square)


@lean
def _add_unseen(tables: _Tables, state: _State, mean: Array, n_sweeps: int, square: Array) -> None:
    """Add the variance from values of the neighbours that are so rare that no batch may show them.

    Their count is Poisson, and its variance is weighted by the probability of a count of 0.
    """
    for member, table in enumerate(tables.table):
        probability, start = mean[tables.label[member]], tables.first_member[table]
        expected = n_sweeps * probability * (1 - probability)
        variance = expected * np.exp(-expected) / n_sweeps**2
        for other in range(start, tables.first_member[table + 1]):
            square[tables.label[other]] += variance * state.effects[member, other - start] ** 2


@lean
def _find_effects(tables: _Tables, entries: Array, unary: Array, state: _State) -> None:
    """Measure the effects at a likely set. Any values would leave the estimates unbiased."""
    state.values.fill(0)
    state.on.fill(0)
    state.unknown.fill(0)
    _set_log_odds(tables, entries, unary, state)
    for _ in range(2):
        state.thresholds.fill(0.0)
        _sweep(tables, entries, state)
    for member, table in enumerate(tables.table):
        first, before = tables.first_entry[table], state.on[table]
        after, start = before ^ tables.bit[member], tables.first_member[table]
        for other in range(start, tables.first_member[table + 1]):
            bit, odds = tables.bit[other], state.log_odds[tables.label[other]]
            change = _gain(entries, first, after, bit) - _gain(entries, first, before, bit)
            effect = sigmoid(odds + change) - sigmoid(odds) if other != member else 0.0
            state.effects[member, other - start] = effect if after > before else -effect


@lean
def _correct(tables: _Tables, state: _State) -> None:
    """Take out of a batch's totals what the neighbours' surpluses have added."""
    for label, total in enumerate(state.batch):
        state.surplus[label] -= total
        state.uncorrected[label] += total
    for member, table in enumerate(tables.table):
        surplus, start = state.surplus[tables.label[member]], tables.first_member[table]
        for other in range(start, tables.first_member[table + 1]):
            state.batch[tables.label[other]] -= surplus * state.effects[member, other - start]


@inline
def _is_precise(mean: Array, square: Array, n_batches: int, n_samples: int) -> bool:
    """Whether the variance is at most that of independent samples: in total, and at its worst."""
    scale, excess, largest = n_samples / (n_batches * (n_batches - 1)), 0.0, 0.0
    for label in range(len(mean)):
        excess += scale * square[label] - mean[label] * (1 - mean[label])
        largest = max(largest, scale * square[label])
    return excess <= 0 and largest <= 0.25


@inline
def _gain(entries: Array, first: int, on: int, bit: int) -> float:
    """Return what a table gains when one label is on rather than off."""
    return entries[np.uint64(first + (on | bit))] - entries[np.uint64(first + (on & ~bit))]


@inline
def _log_odds_range(
    tables: _Tables, entries: Array, state: _State, label: int
) -> tuple[float, float]:
    """Return the least and the most that the tables can add to a label's log-odds."""
    low = high = 0.0
    for place in range(tables.first_of_label[label], tables.first_of_label[label + 1]):
        table, bit = tables.table[tables.members[place]], tables.bit[tables.members[place]]
        first, on = tables.first_entry[table], state.on[table]
        least = most = _gain(entries, first, on, bit)
        unknown = subset = state.unknown[table] & ~bit
        while subset:
            gain = _gain(entries, first, on | subset, bit)
            least, most, subset = min(least, gain), max(most, gain), (subset - 1) & unknown
        low, high = low + least, high + most
    return low, high


@lean
def _coalesce(
    tables: _Tables,
    entries: Array,
    unary: Array,
    state: _State,
    stream: np.uint64,
    first_sweep: int,
) -> bool:
    """Run the bounding chain. If all starts meet, leave their state and its log-odds."""
    state.values.fill(UNKNOWN)
    state.on.fill(0)
    state.unknown.fill(0)
    for member, table in enumerate(tables.table):
        state.unknown[table] |= tables.bit[member]
    for sweep in range(first_sweep, first_sweep + BATCH_SWEEPS):
        fill_logistics(stream, sweep * len(state.values), state.thresholds)
        n_unknown = 0
        for label in range(len(unary)):
            low, high = _log_odds_range(tables, entries, state, label)
            needed = state.thresholds[label] - unary[label]
            value = 1 if low > needed else 0 if high <= needed else UNKNOWN
            n_unknown += value == UNKNOWN
            if value != state.values[label]:
                state.values[label] = value
                for place in range(tables.first_of_label[label], tables.first_of_label[label + 1]):
                    member = tables.members[place]
                    table, bit = tables.table[member], tables.bit[member]
                    state.on[table] = state.on[table] & ~bit | bit * (value == 1)
                    state.unknown[table] = state.unknown[table] & ~bit | bit * (value == UNKNOWN)
        if not n_unknown:
            _set_log_odds(tables, entries, unary, state)
            return True
    return False


@lean
def _set_log_odds(tables: _Tables, entries: Array, unary: Array, state: _State) -> None:
    for label in range(len(unary)):
        state.log_odds[label] = unary[label] + _log_odds_range(tables, entries, state, label)[0]


@lean
def _run_batch(
    tables: _Tables, entries: Array, state: _State, stream: np.uint64, first_sweep: int
) -> None:
    """Add up each label's value and its conditional probability after each sweep of a batch."""
    values, log_odds, batch, surplus = state.values, state.log_odds, state.batch, state.surplus
    batch.fill(0.0)
    surplus.fill(0.0)
    for sweep in range(first_sweep, first_sweep + BATCH_SWEEPS):
        fill_logistics(stream, sweep * len(state.values), state.thresholds)
        _sweep(tables, entries, state)
        for label in range(len(values)):
            batch[label] += sigmoid(log_odds[label])
        for label in range(len(values)):
            surplus[label] += values[label]


@inline
def _sweep(tables: _Tables, entries: Array, state: _State) -> None:
    values, log_odds, thresholds = state.values, state.log_odds, state.thresholds
    for label in range(len(values)):
        if (log_odds[label] > thresholds[label]) != values[label]:
            _flip(tables, entries, state, label)


@inline
def _flip(tables: _Tables, entries: Array, state: _State, label: int) -> None:
    state.values[label] = 1 - state.values[label]
    for place in range(tables.first_of_label[label], tables.first_of_label[label + 1]):
        table = tables.table[tables.members[place]]
        first, before = tables.first_entry[table], state.on[table]
        after = state.on[table] = before ^ tables.bit[tables.members[place]]
        for member in range(tables.first_member[table], tables.first_member[table + 1]):
            bit = tables.bit[member]
            change = _gain(entries, first, after, bit) - _gain(entries, first, before, bit)
            state.log_odds[tables.label[member]] += change
