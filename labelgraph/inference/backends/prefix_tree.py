"""The marginals of a directed model, from samples that travel together while they agree.

The samples form a tree of prefixes, and a prefix is evaluated once however many samples share it.
Each label is drawn by systematic sampling (Kitagawa 1996): its expected counts are added up over
the prefixes, and one more sample turns it on whenever that total passes an integer plus the label's
random offset. Every sample still follows the model, but a label is on in the expected number of
them to within one, so estimates vary less than those from independent samples.
"""

from typing import Any

import numpy as np

from labelgraph._base.fast_math import sigmoids
from labelgraph._base.float_lanes import (
    EVERY_LANE,
    WIDTH,
    empty_lanes,
    exceeds,
    first_lane,
    lane_of,
    load,
    masked,
    repeat,
    sigmoid,
    store,
)
from labelgraph._base.jit import inline, lean
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import label_order
from labelgraph.inference.backends.packed_chain import PackedChain
from labelgraph.inference.queries import Answer
from labelgraph.potentials import ClassifierLinks, Potentials
from labelgraph.potentials.conditionals import parents_of

#: The most samples in one tree, so that single precision can hold its totals.
MAX_TREE = 2048
# The rows of a tree's totals: of the probabilities, of their squares, and where the next is due.
_EXPECTED, _SQUARES, _NEXT = 0, 1, 2


def chain_marginals(chain: PackedChain, n_samples: int, seed: int | None) -> Answer:
    """Return the marginals of logistic conditionals, one row after another."""
    n_labels = len(chain.order)
    size, offsets = _trees(n_samples, seed, chain.base.shape[1])
    depth, moments = min(size, n_labels) + 1, np.zeros((2, len(chain.base), n_labels))
    room = empty_lanes(depth, n_labels), np.empty((depth, 2), np.int64), empty_lanes(3, n_labels)
    _add_trees(chain, offsets, size, *room, moments)
    return _estimate(moments, size * len(offsets))


def classifier_marginals(potentials: Potentials, n_samples: int, seed: int | None) -> Answer:
    """Return the marginals of a chain of classifiers, asking each about all rows' prefixes."""
    links, order = potentials.links, label_order(potentials)
    assert isinstance(links, ClassifierLinks)
    n_rows, n_labels = potentials.unary.shape
    size, offsets = _trees(n_samples, seed, n_labels)
    moments, position_of = np.zeros((2, n_rows, n_labels)), np.argsort(order)
    for tree_offsets in offsets:
        rows, counts = np.arange(n_rows), np.full(n_rows, size)
        prefixes = np.zeros((n_rows, n_labels), np.int8)  # in topological order
        for position, label in enumerate(order):
            parents = parents_of(links.graph, label)
            is_full = len(parents) == position
            values = prefixes[:, slice(position) if is_full else position_of[parents]]
            probabilities = sigmoids(links.log_odds_given(label, parents, rows, values, is_full))
            expected = counts * probabilities
            moments[0, :, label] += np.bincount(rows, expected)
            moments[1, :, label] += np.bincount(rows, expected * probabilities)
            children = np.empty((len(rows), 2), np.int64)
            _split(rows, counts, expected, tree_offsets[position], children)
            taken = np.flatnonzero(children > 0)
            rows, counts = rows[taken >> 1], children.take(taken)
            prefixes = prefixes.take(taken >> 1, axis=0)
            prefixes[:, position] = taken & 1
    return _estimate(moments, size * len(offsets))


def _trees(n_samples: int, seed: int | None, n_labels: int) -> tuple[int, Array]:
    """Return the number of samples in a tree, and each tree's offsets, above 0 and up to 1."""
    n_trees = -(-n_samples // MAX_TREE)
    uniforms = np.random.default_rng(seed).random((n_trees, n_labels), np.float32)
    return -(-n_samples // n_trees), 1 - uniforms


def _estimate(moments: Array, n_samples: int) -> Answer:
    """Return the means, with the standard errors that independent samples would have."""
    mean, square = moments / n_samples
    # A prefix that deserves less than one sample may have had none, and left no variance.
    variance = np.maximum(square - mean**2, 0.0) + 1 / (12 * n_samples)
    converged = np.ones(len(mean), bool)
    return Answer(np.minimum(mean, 1 - 2.0**-53), converged, np.sqrt(variance / n_samples))


@lean
def _split(rows: Array, counts: Array, expected: Array, offset: float, children: Array) -> None:
    """Share out each prefix's samples between a label's being off and on."""
    surplus = 0.0
    for prefix in range(len(rows)):
        if prefix == 0 or rows[prefix] != rows[prefix - 1]:
            surplus = -offset
        surplus += expected[prefix]
        n_on = min(max(int(np.ceil(surplus)), 0), counts[prefix])
        children[prefix, 0], children[prefix, 1] = counts[prefix] - n_on, n_on
        surplus -= n_on


@lean
def _add_trees(
    chain: PackedChain,
    offsets: Array,
    size: int,
    log_odds: Array,
    waiting: Array,
    totals: Array,
    moments: Array,
) -> None:
    for row in range(len(chain.base)):
        for tree in range(len(offsets)):
            for position in range(totals.shape[1]):
                log_odds[0, position] = chain.base[row, position]
                totals[_EXPECTED, position] = totals[_SQUARES, position] = 0.0
                totals[_NEXT, position] = offsets[tree, position]
            _walk(chain.couplings, size, log_odds, waiting, totals)
            for position, label in enumerate(chain.order):
                moments[0, row, label] += totals[_EXPECTED, position]
                moments[1, row, label] += totals[_SQUARES, position]


@inline
def _record(totals: Array, block: int, added: Any, probabilities: Any) -> None:
    store(totals, _EXPECTED, block, load(totals, _EXPECTED, block) + added)
    store(totals, _SQUARES, block, load(totals, _SQUARES, block) + added * probabilities)


@lean
def _walk(couplings: Array, count: int, log_odds: Array, waiting: Array, totals: Array) -> None:
    """Take ``count`` samples through one tree, depth first.

    Where some turn a label on, they go ahead on the next level, and the others wait.
    """
    n_blocks, level, block, ahead = totals.shape[1] // WIDTH, 0, 0, EVERY_LANE
    while True:
        if block == n_blocks:
            if level == 0:
                return
            level -= 1
            count, position = waiting[level, 0], waiting[level, 1]
            block, ahead = position // WIDTH, -2 << position % WIDTH
        expected, due = load(totals, _EXPECTED, block), load(totals, _NEXT, block)
        probabilities = sigmoid(load(log_odds, level, block))
        added = repeat(count) * probabilities
        turning = exceeds(expected + added, due) & ahead
        if not turning:
            _record(totals, block, masked(added, ahead), probabilities)
            block, ahead = block + 1, EVERY_LANE
            continue
        lane, source, n_on = first_lane(turning), level, 1
        position = block * WIDTH + lane
        if count > 1:
            n_on = min(int(lane_of(expected + added - due, lane)) + 1, count)
            if n_on < count:
                waiting[level, 0], waiting[level, 1] = count - n_on, position
                level, count = level + 1, n_on
        _record(totals, block, masked(added, ahead & ~(-2 << lane)), probabilities)
        store(totals, _NEXT, block, due + masked(repeat(n_on), 1 << lane))
        for later in range(block, n_blocks):
            pushed = load(log_odds, source, later) + load(couplings, position, later)
            store(log_odds, level, later, pushed)
        ahead = -2 << lane
