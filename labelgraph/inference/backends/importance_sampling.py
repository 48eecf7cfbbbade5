"""Drawing weighted label sets, one label after another, for many samples side by side."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import sigmoid, softplus
from labelgraph._base.jit import lean, plain, reduction
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import Automata, start
from labelgraph.inference.backends.local_log_odds import (
    LocalLogOdds,
    asks_classifiers,
    local_log_odds_of,
)
from labelgraph.potentials import Potentials

#: This many samples are drawn side by side, so that each step is a vector loop.
_LANES = 128


class Proposal(NamedTuple):
    """How each row's samples are led towards what comes later in the order."""

    shift: Array  # (n, L): added to the log-odds; infinite where a label is forced
    automata: Automata
    ahead: Array  # (n, states)


class Samples(NamedTuple):
    """What was drawn for n rows."""

    sets: Array  # (n, m, L)
    log_weights: Array  # (n, m)
    probabilities: Array  # (n, L): the total of each label's conditional probability
    n_on: Array  # (n, L): how many samples have each label


class _Lanes(NamedTuple):
    """The state of the samples that are being drawn."""

    pushes: Array  # (lanes or 0, L): what a sample's labels have added to the log-odds
    at: Array  # (n or 1, slots, lanes): the state of each factor
    picked: Array  # (lanes,): those in which the label is on
    log_odds: Array  # (lanes,) like those below, for the current label
    proposed: Array
    off: Array  # what the factors gain if the label is off
    on: Array


def draw_samples(potentials: Potentials, proposal: Proposal | None, noise: Array) -> Samples:
    """Draw m samples from (n or 1, L, m) noise. Only a directed model needs no proposal."""
    model, (n_rows, n_labels) = local_log_odds_of(potentials), potentials.unary.shape
    shape, noise = (n_rows, noise.shape[2]), plain(noise)
    totals = np.zeros((2, n_rows, n_labels))
    samples = Samples(np.zeros((*shape, n_labels), np.int8), np.zeros(shape), *totals)
    n_slots = 0 if proposal is None else len(proposal.automata.label)
    if not (potentials.links and asks_classifiers(potentials)):
        at = np.empty((1, n_slots, _LANES), np.uint32)
        lanes = _Lanes(np.empty((_LANES, n_labels)), at, *_room(_LANES))
        _extend(model, proposal, noise, 0, np.empty((0, 0)), lanes, samples)
        return samples
    at = np.empty((n_rows, n_slots, shape[1]), np.uint32)
    lanes = _Lanes(np.empty((0, n_labels)), at, *_room(shape[1]))
    # Samples share most of their prefixes, and a classifier is asked about each only once.
    sets, prefixes = samples.sets.reshape(-1, n_labels), np.repeat(np.arange(n_rows), shape[1])
    for depth, label in enumerate(model.order):
        examples = np.empty(prefixes.max() + 1, np.intp)
        examples[prefixes] = np.arange(len(prefixes))
        asked = potentials.links.log_odds(label, examples // shape[1], sets[examples])[prefixes]
        _extend(model, proposal, noise, depth, asked.reshape(shape), lanes, samples)
        children = 2 * prefixes + sets[:, label]
        prefixes = (np.cumsum(np.bincount(children) > 0) - 1)[children]
    return samples


def _room(n_lanes: int) -> tuple[Array, Array, Array, Array, Array]:
    log_odds, proposed, off, on = np.empty((4, n_lanes))
    return np.empty(n_lanes, np.uint32), log_odds, proposed, off, on


@lean
def _extend(
    model: LocalLogOdds,
    proposal: Proposal | None,
    noise: Array,
    first: int,
    asked: Array,
    lanes: _Lanes,
    samples: Samples,
) -> None:
    """Draw every label; or only that at depth ``first``, if classifiers were ``asked`` for it."""
    (n_rows, n_samples, n_labels), stepwise = samples.sets.shape, len(asked) > 0
    pushes = lanes.pushes
    for row in range(n_rows):
        couplings, at = model.couplings[row % len(model.couplings)], lanes.at[row % len(lanes.at)]
        own_noise = noise[row % len(noise)]
        for lane_0 in range(0, n_samples, len(lanes.log_odds)):
            some = slice(lane_0, lane_0 + len(lanes.log_odds))
            sets, log_weights = samples.sets[row, some], samples.log_weights[row, some]
            log_odds = lanes.log_odds[: len(sets)]
            pushes.fill(0.0)
            if proposal is not None and first == 0:
                _begin(proposal.automata, proposal.ahead[row], at, log_weights)
            for depth in range(first, first + 1 if stepwise else n_labels):
                label = model.order[depth]
                thresholds, base, odds = own_noise[label, some], model.base[row, label], log_odds
                for lane in range(len(log_odds)):
                    log_odds[lane] = asked[row, lane] if stepwise else base + pushes[lane, label]
                if proposal is not None:
                    odds = lanes.proposed[: len(sets)]
                    _propose(proposal, row, label, at, lanes, len(sets))
                    _weigh(lanes, thresholds, model.directed, log_weights)
                    _advance(proposal.automata, label, at, odds, thresholds)
                probabilities, n_on = _totals(odds, thresholds)
                samples.probabilities[row, label] += probabilities
                samples.n_on[row, label] += n_on
                _pick(odds[: len(odds) if n_on else 0], thresholds, lanes.picked)
                later = np.uint64(n_labels) if stepwise else model.first_reader[depth]
                for lane in lanes.picked[:n_on]:
                    sets[lane, label] = 1
                    for other in range(later, np.uint64(n_labels)):
                        pushes[lane, other] += couplings[label, other]


@reduction
def _totals(log_odds: Array, thresholds: Array) -> tuple[float, int]:
    """Return the total probability of being on, and how many are. A dead sample's NaN adds 0."""
    total, n_on = 0.0, 0
    for lane in range(len(log_odds)):
        total += sigmoid(log_odds[lane])
        n_on += log_odds[lane] > thresholds[lane]
    return total, n_on


@lean
def _pick(log_odds: Array, thresholds: Array, picked: Array) -> None:
    """List the lanes that are on, without a branch, which would be guessed wrong."""
    count = np.uint64(0)
    for lane in range(len(log_odds)):
        picked[count] = lane
        count += np.uint64(log_odds[lane] > thresholds[lane])


@lean
def _begin(automata: Automata, ahead: Array, at: Array, log_weights: Array) -> None:
    for lane in range(len(log_weights)):
        log_weights[lane] += start(automata, ahead, at[:, lane])


@lean
def _propose(
    proposal: Proposal, row: int, label: int, at: Array, lanes: _Lanes, width: int
) -> None:
    automata, ahead, off, on = proposal.automata, proposal.ahead[row], lanes.off, lanes.on
    off.fill(0.0)
    on.fill(0.0)
    for place in range(automata.first_of_label[label], automata.first_of_label[label + 1]):
        states = at[automata.slots[place]]
        for lane in range(width):
            state = states[lane]
            off[lane] += ahead[automata.step[state, 0]] - ahead[state]
            on[lane] += ahead[automata.step[state, 1]] - ahead[state]
    shift = proposal.shift[row, label]
    for lane in range(width):
        lanes.proposed[lane] = lanes.log_odds[lane] + shift + (on[lane] - off[lane])


@lean
def _weigh(lanes: _Lanes, thresholds: Array, directed: bool, log_weights: Array) -> None:
    """Add to each weight what the model gives the drawn value, less what the proposal does."""
    for lane in range(len(log_weights)):
        log_odds, proposed = lanes.log_odds[lane], lanes.proposed[lane]
        value = proposed > thresholds[lane]
        own = (
            -softplus(-log_odds if value else log_odds) if directed else log_odds if value else 0.0
        )
        own += softplus(-proposed if value else proposed)
        total = log_weights[lane] + own + (lanes.on[lane] if value else lanes.off[lane])
        log_weights[lane] = total if (total > -np.inf) & (proposed == proposed) else -np.inf


@lean
def _advance(automata: Automata, label: int, at: Array, log_odds: Array, thresholds: Array) -> None:
    for place in range(automata.first_of_label[label], automata.first_of_label[label + 1]):
        states, following = at[automata.slots[place]], at[automata.slots[place] + 1]
        for lane in range(len(log_odds)):
            following[lane] = automata.step[states[lane], int(log_odds[lane] > thresholds[lane])]
