"""Belief propagation on the graph of pair weights and larger factors.

Beliefs and messages are log-odds. An infinite one is a value that the model forces; a NaN belief
is a contradiction.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import log_add, softplus
from labelgraph._base.jit import inline, kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import (
    Automata,
    automata_for,
    grouped_by,
    look_ahead,
)
from labelgraph.potentials import Potentials
from labelgraph.potentials.structure_cache import per_structure


class Arcs(NamedTuple):
    """Each pair in both directions, grouped by label: arc a joins ``owner[a]`` to ``other[a]``."""

    owner: Array
    other: Array
    pair: Array
    reverse: Array
    first_of_label: Array


class Messages(NamedTuple):
    """Where belief propagation ended in each row."""

    beliefs: Array  # (n, L)
    from_pairs: Array  # (n, arcs): from the arc's other label to its owner
    from_factors: Array  # (n, slots)
    ahead: Array  # (n, states): see ``look_ahead``
    converged: Array  # (n,)


class Schedule(NamedTuple):
    """How long to iterate, and on which semiring."""

    max_iter: int
    damping: float
    tol: float
    maximise: bool


@per_structure
def arcs_for(potentials: Potentials) -> Arcs:
    """Return the arcs of the potentials' pairs."""
    owners, others = potentials.pairs.ravel(), potentials.pairs[:, ::-1].ravel()
    places, first_of_label = grouped_by(owners, potentials.n_labels)
    reverse = np.argsort(places)[places ^ 1]
    return Arcs(owners[places], others[places], places // 2, reverse, first_of_label)


def message_bytes(potentials: Potentials) -> int:
    """Return the memory that one row's messages take."""
    return 8 * (
        potentials.n_labels + 4 * len(potentials.pairs) + 3 * len(automata_for(potentials).step)
    )


def with_evidence(unary: Array, potentials: Potentials) -> Array:
    """Return new (n, L) log-odds that are infinite where a label is known."""
    known = potentials.known_labels()
    forced_on = np.where(unary == -np.inf, np.nan, np.inf)
    return plain(np.where(known == 1, forced_on, np.where(known == 0, -np.inf, unary)))


def propagate(potentials: Potentials, unary: Array, schedule: Schedule) -> Messages:
    """Pass messages over the pairs and factors of the potentials, from (n, L) unary log-odds."""
    automata, arcs, n_rows = automata_for(potentials), arcs_for(potentials), potentials.n_rows
    messages = Messages(
        with_evidence(unary, potentials),
        np.zeros((n_rows, len(arcs.pair))),
        np.zeros((n_rows, len(automata.label))),
        np.empty((n_rows, len(automata.step))),
        np.zeros(n_rows, bool),
    )
    weights = plain(np.atleast_2d(potentials.weights)[:, arcs.pair])
    _propagate(arcs, weights, automata, plain(potentials.entry_values()), schedule, messages)
    return messages


@inline
def _cavity(belief: float, message: float) -> float:
    """Return a belief without one message. A forced value stays: that message cannot undo it."""
    return belief if np.isinf(belief) else belief - message


@inline
def _soft_max(x: float, maximise: bool) -> float:
    return max(x, 0.0) if maximise else softplus(x)


@inline
def _receive(
    beliefs: Array, label: int, messages: Array, place: int, new: float, damping: float
) -> float:
    """Replace a message to a label, and return how far it moved."""
    old = messages[place]
    if new == old:
        return 0.0
    change = abs(new - old)
    if change < np.inf:
        new += damping * (old - new)
    messages[place] = new
    beliefs[label] += np.nan if np.isinf(old) else new - old
    return change


@kernel
def _send_from_factors(
    automata: Automata,
    entries: Array,
    beliefs: Array,
    messages: Array,
    ahead: Array,
    damping: float,
    maximise: bool,
) -> float:
    change, log_probability = 0.0, np.empty((len(automata.label), 2))
    behind = np.full(len(ahead), -np.inf)
    for factor in range(len(automata.first_slot) - 1):
        first, last = automata.first_slot[factor], automata.first_slot[factor + 1] - 1
        for slot in range(first, last):
            cavity = _cavity(beliefs[automata.label[slot]], messages[slot])
            log_probability[slot, 0] = -_soft_max(cavity, maximise)
            log_probability[slot, 1] = -_soft_max(-cavity, maximise)
        look_ahead(automata, factor, entries, log_probability, maximise, ahead)
        behind[automata.first_state[first]] = 0.0
        for slot in range(first, last):
            log_odds = 0.0
            for value in range(2):
                total = -np.inf
                for state in range(automata.first_state[slot], automata.first_state[slot + 1]):
                    following = automata.step[state, value]
                    through, onward = behind[state] + ahead[following], behind[following]
                    arriving = behind[state] + log_probability[slot, value]
                    total = max(total, through) if maximise else log_add(total, through)
                    behind[following] = (
                        max(onward, arriving) if maximise else log_add(onward, arriving)
                    )
                log_odds += total if value else -total
            moved = _receive(beliefs, automata.label[slot], messages, slot, log_odds, damping)
            change = max(change, moved)
    return change


@kernel
def _send_from_pairs(
    arcs: Arcs, weights: Array, beliefs: Array, messages: Array, damping: float, maximise: bool
) -> float:
    change, fresh = 0.0, np.empty(len(beliefs))
    for label in range(len(beliefs)):
        first, belief = arcs.first_of_label[label], beliefs[label]
        degree = arcs.first_of_label[label + 1] - first
        incoming, own_weights = messages[first:], weights[first:]
        for arc in range(degree):
            cavity, weight = _cavity(belief, incoming[arc]), own_weights[arc]
            shift = _soft_max(cavity + weight, maximise) - _soft_max(cavity, maximise)
            fresh[arc] = weight if cavity == np.inf else shift
        for arc in range(degree):
            other, place = arcs.other[first + arc], arcs.reverse[first + arc]
            change = max(change, _receive(beliefs, other, messages, place, fresh[arc], damping))
    return change


@kernel
def _propagate(
    arcs: Arcs,
    weights: Array,
    automata: Automata,
    entries: Array,
    schedule: Schedule,
    out: Messages,
) -> None:
    for row in range(len(out.beliefs)):
        beliefs, row_entries = out.beliefs[row], entries[row % len(entries)]
        for iteration in range(schedule.max_iter):
            damping, maximise = schedule.damping if iteration else 0.0, schedule.maximise
            pairs_moved = _send_from_pairs(
                arcs, weights[row % len(weights)], beliefs, out.from_pairs[row], damping, maximise
            )
            factors_moved = _send_from_factors(
                automata,
                row_entries,
                beliefs,
                out.from_factors[row],
                out.ahead[row],
                damping,
                maximise,
            )
            if max(pairs_moved, factors_moved) <= schedule.tol:
                out.converged[row] = True
                break
