"""Factors as automata that read their labels one at a time.

A table becomes a trie and a count becomes a lattice, so search, sampling and message passing
treat every kind of factor alike, at a cost that is linear in the number of states.

A factor of k labels has k + 1 consecutive *slots*, one before each label and one at the end. Each
slot owns a range of states.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import log_add
from labelgraph._base.jit import inline, kernel
from labelgraph._base.types import Array
from labelgraph.potentials import Count, Potentials, Term
from labelgraph.potentials.structure_cache import per_structure

#: The state after an assignment that a factor does not list.
DEAD = 0


class Automata(NamedTuple):
    """The automata of all factors, side by side."""

    step: Array  # (states, 2): the next state after a 0 and after a 1
    entry: Array  # (states,): a last state's place among the table entries
    first_state: Array  # (slots + 1,)
    label: Array  # (slots,): the label that is read next; -1 at the end of a factor
    first_slot: Array  # (factors + 1,)
    slots: Array  # the slots that read label j are slots[first_of_label[j]:first_of_label[j + 1]]
    first_of_label: Array  # (L + 1,)


def label_order(potentials: Potentials) -> Array:
    """Return the order in which labels are decided: parents first."""
    if potentials.links:
        return potentials.graph.topological_order.copy()
    return np.arange(potentials.n_labels)


def grouped_by(keys: Array, n_keys: int) -> tuple[Array, Array]:
    """Return the places of ``keys`` sorted by key, and where each key from 0 on begins."""
    places = np.argsort(keys, kind="stable")
    return places, np.searchsorted(keys[places], np.arange(n_keys + 1))


@per_structure
def automata_for(potentials: Potentials) -> Automata:
    """Return the automata of the factors, reading labels in ``label_order``."""
    rank = np.argsort(label_order(potentials))
    steps, entries, first_state, labels = [np.zeros((1, 2), np.int64)], [np.array([-1])], [1], []
    first_slot, first_entry = [0], 0
    for factor in potentials.terms:
        reading = np.argsort(rank[factor.scope])
        *layers, last_entries = (_lattice if isinstance(factor, Count) else _trie)(factor, reading)
        for layer in layers:
            first_state.append(first_state[-1] + len(layer))
            steps.append(np.where(layer < 0, DEAD, layer + first_state[-1]))
            entries.append(np.full(len(layer), -1))
        first_state.append(first_state[-1] + len(last_entries))
        steps.append(np.full((len(last_entries), 2), DEAD))
        entries.append(first_entry + last_entries)
        labels += [*factor.scope[reading], -1]
        first_slot.append(len(labels))
        first_entry += factor.values.shape[-1]
    label = np.array(labels, np.int64)
    return Automata(
        np.vstack(steps).astype(np.uint32),
        np.concatenate(entries),
        np.array(first_state),
        label,
        np.array(first_slot),
        *grouped_by(label, potentials.n_labels),
    )


def _lattice(factor: Term, reading: Array) -> Iterator[Array]:
    """Yield each layer's steps, and then the entries of the last layer."""
    assert isinstance(factor, Count)
    for n_read, counted in enumerate(factor.counted[reading]):
        counts = np.arange(min(n_read, factor.cap) + 1)
        yield np.minimum(counts[:, None] + (np.arange(2) == counted), factor.cap)
    yield np.arange(min(len(reading), factor.cap) + 1)


def _trie(factor: Term, reading: Array) -> Iterator[Array]:
    """Yield each layer's steps, and then the entries of the last layer."""
    assignments = factor.assignments()
    states = np.zeros(len(assignments), np.int64)
    for position in reading:
        layer = np.full(2 * (states.max() + 1), -1)
        taken, states = np.unique(2 * states + assignments[:, position], return_inverse=True)
        layer[taken] = np.arange(len(taken))
        yield layer.reshape(-1, 2)
    yield np.argsort(states)


@kernel
def look_ahead(
    automata: Automata,
    factor: int,
    entries: Array,
    log_probability: Array,
    maximise: bool,
    ahead: Array,
) -> None:
    """Give each state of a factor the best, or the log-sum, of the ways to finish from it.

    ``log_probability`` (slots, 2) is added for reading a 0 or a 1 at each slot.
    """
    ahead[DEAD] = -np.inf
    last = automata.first_slot[factor + 1] - 1
    for state in range(automata.first_state[last], automata.first_state[last + 1]):
        ahead[state] = entries[automata.entry[state]]
    for slot in range(last - 1, automata.first_slot[factor] - 1, -1):
        for state in range(automata.first_state[slot], automata.first_state[slot + 1]):
            off = log_probability[slot, 0] + ahead[automata.step[state, 0]]
            on = log_probability[slot, 1] + ahead[automata.step[state, 1]]
            ahead[state] = max(off, on) if maximise else log_add(off, on)


@kernel
def best_ahead(automata: Automata, entries: Array, known: Array, ahead: Array) -> None:
    """Give each state the best score that its factor can still reach under one row's evidence."""
    log_probability = np.zeros((len(automata.label), 2))
    for slot, label in enumerate(automata.label):
        if label >= 0 and known[label] >= 0:
            log_probability[slot, 1 - known[label]] = -np.inf
    for factor in range(len(automata.first_slot) - 1):
        look_ahead(automata, factor, entries, log_probability, True, ahead)


@inline
def start(automata: Automata, ahead: Array, at: Array) -> float:
    """Put each factor's first state in ``at`` (slots,), and return the total of what is ahead."""
    total = 0.0
    for factor in range(len(automata.first_slot) - 1):
        slot = automata.first_slot[factor]
        at[slot] = automata.first_state[slot]
        total += ahead[at[slot]]
    return total


@inline
def factor_gains(automata: Automata, ahead: Array, at: Array, label: int) -> tuple[float, float]:
    """Return how what is ahead of the factors changes if a label is off, and if it is on."""
    off = on = 0.0
    for place in range(automata.first_of_label[label], automata.first_of_label[label + 1]):
        state = at[automata.slots[place]]
        off += ahead[automata.step[state, 0]] - ahead[state]
        on += ahead[automata.step[state, 1]] - ahead[state]
    return off, on


@inline
def advance(automata: Automata, at: Array, label: int, value: int) -> None:
    """Read a label's value. Earlier slots keep their states, so backtracking undoes nothing."""
    for place in range(automata.first_of_label[label], automata.first_of_label[label + 1]):
        slot = automata.slots[place]
        at[slot + 1] = automata.step[at[slot], value]
