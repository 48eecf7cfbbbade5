"""Depth-first branch and bound over local log-odds."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import inline, kernel, lean, plain
from labelgraph._base.parallel.threads import stop_if_interrupted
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
    own_gains,
    upper_bound,
)
from labelgraph.inference.backends.search.lp_bound import Relaxation, relax, relaxation_for
from labelgraph.inference.backends.search.unit_propagation import (
    Caps,
    Trail,
    assume,
    caps_for,
    retract,
)
from labelgraph.inference.derived.k_best import TIE, compare_sets, insert, no_sets
from labelgraph.inference.queries import Answer
from labelgraph.potentials import UNKNOWN, Potentials

#: After about this many steps the kernel returns to Python, which alone can hear Ctrl-C.
_WORK_BETWEEN_PAUSES = 2**28
# Unsigned indices spare the kernel its checks for negative ones.
_ZERO, _ONE = np.uint64(0), np.uint64(1)


class _Guards(NamedTuple):
    """All that a plain chain does without, and so is compiled without."""

    known: Array  # (n, L)
    entries: Array  # (n or 1, entries)
    relaxation: Relaxation
    automata: Automata
    ahead: Array  # (states,)
    at: Array  # (slots,)
    caps: Caps
    trail: Trail
    marks: Array  # (L,): the trail's length on reaching each depth


class _Path(NamedTuple):
    """The search's stack, indexed by depth."""

    values: Array  # by label; 0 where not yet decided
    log_odds: Array  # (L + 1, L): row i holds the log-odds after i labels have turned on
    n_on: Array
    other_score: Array  # of the child that has not been tried
    other_bound: Array


def search_depth_first(potentials: Potentials, k: int, budget: int) -> Answer:
    """Return the k best sets that ``budget`` nodes per row find, and whether they are proved."""
    n_rows, n_labels, log_odds = (
        potentials.n_rows,
        potentials.n_labels,
        local_log_odds_of(potentials),
    )
    path = _Path(
        np.zeros(n_labels, np.int8),
        np.empty((n_labels + 1, n_labels)),
        np.zeros(n_labels, np.uint64),
        np.empty(n_labels),
        np.empty(n_labels),
    )
    guards = None if potentials.normalised else _guards(potentials)
    (best, scores), proved = no_sets(n_rows, k, n_labels), np.empty(n_rows, bool)
    row = 0
    while row < n_rows:
        stop_if_interrupted()
        row = _search(log_odds, guards, path, budget, row, best, scores, proved)
    return Answer(best, proved)


def _guards(potentials: Potentials) -> _Guards:
    automata, caps, n_labels = automata_for(potentials), caps_for(potentials), potentials.n_labels
    return _Guards(
        plain(potentials.known_labels(), np.int8),
        plain(potentials.entry_values()),
        relaxation_for(potentials),
        automata,
        np.empty(len(automata.step)),
        np.empty(len(automata.label), np.int64),
        caps,
        Trail(np.full(n_labels, UNKNOWN, np.int8), caps.limit.copy(), np.empty(n_labels, np.int64)),
        np.empty(n_labels, np.int64),
    )


@kernel
def _enter_row(guards: _Guards, row: int) -> tuple[int, float]:
    """Apply a row's evidence. Return the trail's length and the score that the search starts at."""
    length = 0
    for label in range(guards.known.shape[1]):
        if guards.known[row, label] != UNKNOWN:
            value = guards.known[row, label]
            length, holds = assume(guards.caps, guards.trail, length, label, value)
            if not holds:
                return length, -np.inf
    entries = guards.entries[row % len(guards.entries)]
    best_ahead(guards.automata, entries, guards.trail.values, guards.ahead)
    return length, start(guards.automata, guards.ahead, guards.at)


@inline
def _can_win(bound: float, values: Array, last: Array, last_score: float) -> bool:
    """Whether a prefix can still displace the last of the best sets, by score or in a tie."""
    if bound > last_score + TIE:
        return True
    return bound > last_score - TIE and compare_sets(values, last) < 0


@lean
def _search(
    model: LocalLogOdds,
    guards: _Guards | None,
    path: _Path,
    budget: int,
    first_row: int,
    best: Array,
    best_scores: Array,
    proved: Array,
) -> int:
    """Search rows from ``first_row`` on, for a fraction of a second. Return the next row."""
    order, n_labels, work = model.order, np.uint64(len(model.order)), 0
    values, log_odds, n_on, other_score, other_bound = path
    for row in range(first_row, len(best)):
        if work > _WORK_BETWEEN_PAUSES:
            return row
        couplings, last = model.couplings[row if len(model.couplings) > 1 else 0], best[row, -1]
        for column in range(n_labels):
            log_odds[0, column], values[column] = model.base[row, column], 0
        score, last_score, depth, level, n_opened = 0.0, -np.inf, _ZERO, _ZERO, 0
        if guards is not None:
            trail_length, score = _enter_row(guards, row)
            if not model.directed:
                work += relax(guards.relaxation, log_odds[0], couplings, guards.trail.values)
        descending = score > -np.inf
        while n_opened <= budget:
            if descending and depth < n_labels:
                n_opened += 1
                label, n_on[depth] = order[depth], level
                odds = log_odds[level, label]
                off, on = own_gains(odds, guards is None or model.directed)
                off, on, off_bound, on_bound = off + score, on + score, -0.0, -0.0
                if guards is not None:
                    guards.marks[depth], known = trail_length, guards.trail.values
                    off_gain, on_gain = factor_gains(
                        guards.automata, guards.ahead, guards.at, label
                    )
                    off = -np.inf if known[label] == 1 else off + off_gain
                    on = -np.inf if known[label] == 0 else on + on_gain
                    if not model.directed:
                        upper_bounds, push = guards.relaxation.upper_bounds[label], couplings[label]
                        off_bound, on_bound = upper_bound(
                            log_odds[level], upper_bounds, push, known, label
                        )
                value = odds > 0 if guards is None else on + on_bound > off + off_bound
                score, other_score[depth] = (on, off) if value else (off, on)
                bound = score + (on_bound if value else off_bound)
                other_bound[depth] = other_score[depth] + (off_bound if value else on_bound)
            else:
                if descending:
                    insert(best[row], best_scores[row], values, score)
                    last_score = best_scores[row, -1]
                while depth and other_bound[depth - _ONE] <= last_score - TIE:
                    depth -= _ONE
                    values[order[depth]] = 0
                if not depth:
                    break
                depth -= _ONE
                label, level = order[depth], n_on[depth]
                value, score, bound = values[label] == 0, other_score[depth], other_bound[depth]
                other_bound[depth] = -np.inf
            values[label] = value
            descending = _can_win(bound, values, last, last_score)
            if guards is not None and descending:
                caps, trail = guards.caps, guards.trail
                trail_length = retract(caps, trail, trail_length, guards.marks[depth])
                trail_length, descending = assume(caps, trail, trail_length, label, value)
                advance(guards.automata, guards.at, label, int(value))
            if descending and value:
                for other in range(model.first_reader[depth], n_labels):
                    log_odds[level + _ONE, other] = log_odds[level, other] + couplings[label, other]
                level += _ONE
            depth += _ONE
        proved[row] = n_opened <= budget
        work += n_opened * len(order)
        if guards is not None:
            retract(guards.caps, guards.trail, trail_length, 0)
    return len(best)
