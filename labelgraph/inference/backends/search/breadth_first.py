"""Breadth-first search that keeps each row's prefixes with the highest upper bounds."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import inline, kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import (
    Automata,
    advance,
    automata_for,
    best_ahead,
    factor_gains,
    start,
)
from labelgraph.inference.backends.local_log_odds import (
    LocalLogOdds,
    local_log_odds_of,
    log_odds_bytes,
    own_gains,
    upper_bound,
)
from labelgraph.potentials import ClassifierLinks, Potentials


class Frontier(NamedTuple):
    """``width`` places for prefixes in each row; an empty place scores -inf."""

    sets: Array  # (n, width, L)
    scores: Array  # (n, width)
    local_odds: Array  # (n, width, L)
    at: Array  # (n, width, slots)
    #: (n,): the best score among the prefixes that were dropped for want of a place.
    dropped: Array


def frontier_bytes(potentials: Potentials, width: int) -> int:
    """Return the memory that the search takes for one row."""
    automata = automata_for(potentials)
    per_prefix = 10 * potentials.n_labels + 8 * len(automata.label)
    return log_odds_bytes(potentials) + 8 * len(automata.step) + width * per_prefix


def search_breadth_first(
    potentials: Potentials, width: int, floor: Array | None = None
) -> Frontier:
    """Return the last frontier. Prefixes that score below a row's ``floor`` (n,) are left out."""
    model, automata = local_log_odds_of(potentials), automata_for(potentials)
    n_rows, n_labels = model.base.shape
    known, ahead = plain(potentials.known_labels(), np.int8), np.empty((n_rows, len(automata.step)))
    frontier = Frontier(
        np.zeros((n_rows, width, n_labels), np.int8),
        np.full((n_rows, width), -np.inf),
        np.empty((n_rows, width, n_labels)),
        np.empty((n_rows, width, len(automata.label)), np.int64),
        np.full(n_rows, -np.inf),
    )
    frontier.local_odds[:, 0] = model.base
    _begin(automata, plain(potentials.entry_values()), known, ahead, frontier)
    floor = np.full(n_rows, -np.inf) if floor is None else plain(floor)
    if not isinstance(potentials.links, ClassifierLinks):
        _extend(model, model.order, automata, ahead, known, floor, frontier)
        return frontier
    for depth, label in enumerate(model.order):
        rows, places = np.nonzero(frontier.scores > -np.inf)
        log_odds = potentials.links.log_odds(label, rows, frontier.sets[rows, places])
        frontier.local_odds[rows, places, label] = log_odds
        _extend(model, model.order[depth : depth + 1], automata, ahead, known, floor, frontier)
    return frontier


@kernel
def _begin(
    automata: Automata, entries: Array, known: Array, ahead: Array, frontier: Frontier
) -> None:
    for row in range(len(known)):
        best_ahead(automata, entries[row % len(entries)], known[row], ahead[row])
        frontier.scores[row, 0] = start(automata, ahead[row], frontier.at[row, 0])


@inline
def _copy(array: Array, source: int, target: int) -> None:
    for column in range(array.shape[1]):
        array[target, column] = array[source, column]


@kernel
def _extend(
    model: LocalLogOdds,
    labels: Array,
    automata: Automata,
    ahead: Array,
    known: Array,
    floor: Array,
    frontier: Frontier,
) -> None:
    width = frontier.scores.shape[1]
    children, ranks = np.empty(2 * width), np.empty(2 * width)  # child 2p + v gives place p value v
    zeros = np.zeros(known.shape[1] + 1)
    for row in range(len(known)):
        couplings = model.couplings[row % len(model.couplings)]
        sets, scores = frontier.sets[row], frontier.scores[row]
        local_odds, at = frontier.local_odds[row], frontier.at[row]
        for label in labels:
            n_children = 0
            for place in range(width):
                gains = upper_bounds = (0.0, 0.0)
                if scores[place] > -np.inf:
                    own = own_gains(local_odds[place, label], model.directed)
                    factors = factor_gains(automata, ahead[row], at[place], label)
                    gains = own[0] + factors[0], own[1] + factors[1]
                    if not model.directed:
                        upper_bounds = upper_bound(
                            local_odds[place], zeros, couplings[label], known[row], label
                        )
                for value in range(2):
                    score = scores[place] + gains[value]
                    rank = score + upper_bounds[value]
                    if known[row, label] == 1 - value or score < floor[row] or rank == -np.inf:
                        score = rank = -np.inf
                    children[2 * place + value], ranks[2 * place + value] = score, -rank
                    n_children += score > -np.inf
            if n_children > width:
                for child in np.argsort(ranks, kind="mergesort")[width:]:
                    frontier.dropped[row] = max(frontier.dropped[row], children[child])
                    children[child] = -np.inf
            # A prefix that keeps both children moves its "on" child to a place that keeps none.
            vacant = 0
            for place in range(width):
                if min(children[2 * place], children[2 * place + 1]) > -np.inf:
                    while max(children[2 * vacant], children[2 * vacant + 1]) > -np.inf:
                        vacant += 1
                    _copy(sets, place, vacant)
                    _copy(local_odds, place, vacant)
                    _copy(at, place, vacant)
                    children[2 * vacant + 1] = children[2 * place + 1]
                    children[2 * place + 1] = -np.inf
            for place in range(width):
                value = int(children[2 * place + 1] > -np.inf)
                scores[place], sets[place, label] = children[2 * place + value], value
                if scores[place] > -np.inf:
                    advance(automata, at[place], label, value)
                    for other in range(local_odds.shape[1] * value):
                        local_odds[place, other] += couplings[label, other]
