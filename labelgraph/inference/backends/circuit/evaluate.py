"""Running a circuit.

Rows go through in blocks. Every work array is (nodes, lanes), one lane per row of the block, so
each operation is a short vector loop.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import exp_negative, log1p_unit
from labelgraph._base.jit import inline, kernel, lean, plain
from labelgraph._base.types import Array
from labelgraph.inference.backends.circuit.compiler import FIRST_LABEL, FORBIDDEN, FREE, Circuit
from labelgraph.inference.backends.random_streams import uniform_at
from labelgraph.inference.derived.k_best import TIE
from labelgraph.potentials import UNKNOWN, Potentials


class _Inputs(NamedTuple):
    unary: Array  # (n, L)
    clamps: Array  # (n or 0, L)
    weights: Array  # (n or 1, E)
    entries: Array  # (n or 1, entries)


class Sums(NamedTuple):
    """The result of a sum-product pass."""

    log_partition: Array
    #: (n, features): the probability of each label, then of each pair and each entry.
    probabilities: Array
    entropy: Array


def maximise(circuit: Circuit, potentials: Potentials) -> tuple[Array, Array, Array]:
    """Return a best set (n, L), its score (n,), and whether another set ties with it (n,)."""
    n_rows, values = potentials.n_rows, _work_array(circuit, potentials)
    sets, scores = np.empty(potentials.unary.shape, np.int8), np.empty(n_rows)
    tied, used = np.zeros(n_rows, np.int8), np.empty(values.shape, np.int8)
    _maximise(circuit, _inputs(potentials), values, used, sets, scores, tied)
    sets[scores == -np.inf] = UNKNOWN
    return sets, scores, tied > 0


def max_marginals(circuit: Circuit, potentials: Potentials) -> Array:
    """Return (2, n, L): the best score with each label off, and with it on."""
    values, best = _work_array(circuit, potentials), np.empty((2, *potentials.unary.shape))
    _max_marginals(circuit, _inputs(potentials), values, np.empty_like(values), best)
    return best


def add_up(circuit: Circuit, potentials: Potentials, n_features: int) -> Sums:
    """Return log Z and, if ``n_features`` is not 0, that many probabilities and the entropy."""
    n_rows, values = potentials.n_rows, _work_array(circuit, potentials)
    sums = Sums(np.empty(n_rows), np.empty((n_rows, n_features)), np.zeros(n_rows))
    _add_up(
        circuit, _inputs(potentials), values, np.empty_like(values), np.empty_like(values), sums
    )
    impossible = sums.log_partition == -np.inf
    sums.probabilities[impossible] = sums.entropy[impossible] = np.nan
    return sums


def add_up_arrays(
    circuit: Circuit, unary: Array, shared: Array, evidence: Array
) -> tuple[Array, Array]:
    """Return log Z and the features' probabilities, with the least work around the sums.

    That matters on a batch of a few rows. The arrays are plain: (n, L) unary scores, (n, L) or
    (0, 0) evidence, and one vector of the pair weights and the factors' entries. Constraints must
    come last and have no entries in it. An impossible row's probabilities mean nothing.
    """
    # numba is slow to take a named tuple from Python, so the circuit goes in pieces.
    return _add_up_arrays(*circuit, _lanes(circuit, len(unary)), unary, shared, evidence)


def draw(circuit: Circuit, potentials: Potentials, n_samples: int, seeds: Array) -> Array:
    """Return (n, m, L) independent samples."""
    values = _work_array(circuit, potentials)
    samples = np.full((potentials.n_rows, n_samples, potentials.n_labels), UNKNOWN, np.int8)
    stack, seeds = np.empty(len(values), np.int64), plain(seeds, np.uint64)
    _draw(circuit, _inputs(potentials), values, np.empty_like(values), stack, seeds, samples)
    return samples


def _inputs(potentials: Potentials) -> _Inputs:
    evidence = np.empty((0, 0)) if potentials.clamps is None else potentials.clamps
    weights, entries = np.atleast_2d(potentials.weights), potentials.entry_values()
    return _Inputs(
        plain(potentials.unary), plain(evidence, np.int8), plain(weights), plain(entries)
    )


def _work_array(circuit: Circuit, potentials: Potentials) -> Array:
    values = np.zeros((circuit.n_inputs + len(circuit.left), _lanes(circuit, potentials.n_rows)))
    values[FORBIDDEN] = -np.inf
    return values


def _lanes(circuit: Circuit, n_rows: int) -> int:
    n_nodes = circuit.n_inputs + len(circuit.left)
    lanes = 128 if n_nodes < 2**9 else 64 if n_nodes < 2**11 else 32 if n_nodes < 2**16 else 8
    return min(lanes, n_rows)


@inline
def _load_block(values: Array, first: int, source: Array, start: int, width: int) -> None:
    if len(source) > 1:
        for column in range(source.shape[1]):
            node, block = values[first + column], source[start:, column]
            for lane in range(width):
                node[lane] = block[lane]
    elif start == 0:  # shared scores stay in place from block to block
        for column in range(source.shape[1]):
            for lane in range(width):
                values[first + column, lane] = source[0, column]


@lean
def _load(inputs: _Inputs, values: Array, start: int, width: int) -> None:
    n_labels = inputs.unary.shape[1]
    first_on, first_pair = FIRST_LABEL + n_labels, FIRST_LABEL + 2 * n_labels
    _load_block(values, first_on, inputs.unary, start, width)
    _load_block(values, first_pair, inputs.weights, start, width)
    _load_block(values, first_pair + inputs.weights.shape[1], inputs.entries, start, width)
    for label in range(inputs.clamps.shape[1]):
        for lane in range(width):
            known = inputs.clamps[start + lane, label]
            values[FIRST_LABEL + label, lane] = -np.inf if known == 1 else 0.0
            if known == 0:
                values[first_on + label, lane] = -np.inf


@lean
def _max_forward(circuit: Circuit, values: Array, width: int) -> None:
    for step in range(len(circuit.left)):
        node, a, b = circuit.n_inputs + step, circuit.left[step], circuit.right[step]
        if circuit.is_choice[step]:
            for lane in range(width):
                left, right = values[a, lane], values[b, lane]
                values[node, lane] = left if left >= right else right
        else:
            for lane in range(width):
                values[node, lane] = values[a, lane] + values[b, lane]


@lean
def _maximise(
    circuit: Circuit,
    inputs: _Inputs,
    values: Array,
    used: Array,
    sets: Array,
    scores: Array,
    tied: Array,
) -> None:
    first_on = FIRST_LABEL + sets.shape[1]
    for start in range(0, len(sets), values.shape[1]):
        width = min(values.shape[1], len(sets) - start)
        _load(inputs, values, start, width)
        _max_forward(circuit, values, width)
        used.fill(0)
        block_tied = tied[start:]
        for lane in range(width):
            used[circuit.root, lane], scores[start + lane] = 1, values[circuit.root, lane]
        for step in range(len(circuit.left) - 1, -1, -1):
            node, a, b = circuit.n_inputs + step, circuit.left[step], circuit.right[step]
            if circuit.is_choice[step]:
                for lane in range(width):
                    lead, here = values[a, lane] - values[b, lane], used[node, lane]
                    used[a, lane] |= here & (lead >= 0)
                    used[b, lane] |= here & (lead < 0)
                    block_tied[lane] |= here & (abs(lead) <= TIE)
            else:
                for lane in range(width):
                    here = used[node, lane]
                    used[a, lane] |= here
                    used[b, lane] |= here
        for label in range(sets.shape[1]):
            column, on = sets[start:, label], used[first_on + label]
            for lane in range(width):
                column[lane] = on[lane]


@lean
def _max_marginals(
    circuit: Circuit, inputs: _Inputs, values: Array, outside: Array, best: Array
) -> None:
    """``outside`` is the most that the rest of the circuit adds to a node."""
    _, n_rows, n_labels = best.shape
    for start in range(0, n_rows, values.shape[1]):
        width = min(values.shape[1], n_rows - start)
        _load(inputs, values, start, width)
        _max_forward(circuit, values, width)
        outside.fill(-np.inf)
        outside[circuit.root].fill(0.0)
        for step in range(len(circuit.left) - 1, -1, -1):
            node, a, b = circuit.n_inputs + step, circuit.left[step], circuit.right[step]
            for child, sibling in (a, b), (b, a):
                added = np.uint32(FREE) if circuit.is_choice[step] else sibling
                for lane in range(width):
                    through, other = outside[node, lane] + values[added, lane], outside[child, lane]
                    outside[child, lane] = through if through > other else other
        for node in range(FIRST_LABEL, FIRST_LABEL + 2 * n_labels):
            value, label = divmod(node - FIRST_LABEL, n_labels)
            for lane in range(width):
                best[value, start + lane, label] = outside[node, lane] + values[node, lane]


@lean
def _sum_forward(circuit: Circuit, values: Array, minority: Array, width: int) -> None:
    """Compute every node, and for each choice the probability of its less likely side."""
    for step in range(len(circuit.left)):
        node, a, b = circuit.n_inputs + step, circuit.left[step], circuit.right[step]
        if circuit.is_choice[step]:
            for lane in range(width):
                left, right = values[a, lane], values[b, lane]
                odds = exp_negative(-abs(left - right))
                values[node, lane] = (left if left >= right else right) + log1p_unit(odds)
                minority[node, lane] = odds / (1.0 + odds)
        else:
            for lane in range(width):
                values[node, lane] = values[a, lane] + values[b, lane]


@lean
def _add_up(
    circuit: Circuit, inputs: _Inputs, values: Array, minority: Array, flow: Array, sums: Sums
) -> None:
    n_rows, n_features = sums.probabilities.shape
    first_on = FIRST_LABEL + inputs.unary.shape[1]
    for start in range(0, n_rows, values.shape[1]):
        width = min(values.shape[1], n_rows - start)
        _load(inputs, values, start, width)
        _sum_forward(circuit, values, minority, width)
        for lane in range(width):
            sums.log_partition[start + lane] = values[circuit.root, lane]
        if n_features == 0:
            continue
        flow.fill(0.0)
        flow[circuit.root].fill(1.0)
        entropy = sums.entropy[start:]
        for step in range(len(circuit.left) - 1, -1, -1):
            node, a, b = circuit.n_inputs + step, circuit.left[step], circuit.right[step]
            if circuit.is_choice[step]:
                for lane in range(width):
                    left, right, here = values[a, lane], values[b, lane], flow[node, lane]
                    lesser = here * minority[node, lane]
                    surprise = values[node, lane] - (left if left >= right else right)
                    gain = here * surprise + lesser * abs(left - right)
                    flow[a, lane] += here - lesser if left >= right else lesser
                    flow[b, lane] += lesser if left >= right else here - lesser
                    entropy[lane] += gain if lesser > 0.0 else 0.0
            else:
                for lane in range(width):
                    here = flow[node, lane]
                    flow[a, lane] += here
                    flow[b, lane] += here
        for feature in range(n_features):
            column, reached = sums.probabilities[start:, feature], flow[first_on + feature]
            for lane in range(width):
                column[lane] = min(reached[lane], 1.0)


@kernel
def _add_up_arrays(
    is_choice: Array,
    left: Array,
    right: Array,
    n_inputs: int,
    root: int,
    lanes: int,
    unary: Array,
    shared: Array,
    evidence: Array,
) -> tuple[Array, Array]:
    n_rows, n_labels = unary.shape
    work = np.empty((3, n_inputs + len(left), lanes))
    work[0, : FIRST_LABEL + n_labels] = 0.0
    work[0, FORBIDDEN] = -np.inf
    inputs = _Inputs(unary, evidence, shared.reshape(1, len(shared)), np.empty((1, 0)))
    sums = Sums(np.empty(n_rows), np.empty((n_rows, n_labels + len(shared))), np.zeros(n_rows))
    _add_up(
        Circuit(is_choice, left, right, n_inputs, root), inputs, work[0], work[1], work[2], sums
    )
    return sums.log_partition, sums.probabilities


@lean
def _draw(
    circuit: Circuit,
    inputs: _Inputs,
    values: Array,
    minority: Array,
    stack: Array,
    seeds: Array,
    samples: Array,
) -> None:
    n_rows, n_samples, n_labels = samples.shape
    for row in range(n_rows):
        lane = row % values.shape[1]
        if lane == 0:
            width = min(values.shape[1], n_rows - row)
            _load(inputs, values, row, width)
            _sum_forward(circuit, values, minority, width)
        if values[circuit.root, lane] == -np.inf:
            continue
        n_drawn = 0
        for sample in range(n_samples):
            stack[0], depth = circuit.root, 1
            while depth:
                depth -= 1
                node = stack[depth]
                step = node - circuit.n_inputs
                if step >= 0:
                    a, b = circuit.left[step], circuit.right[step]
                    if circuit.is_choice[step]:
                        upset = uniform_at(seeds[row], n_drawn) < minority[node, lane]
                        n_drawn += 1
                        stack[depth] = a if (values[a, lane] >= values[b, lane]) != upset else b
                        depth += 1
                    else:
                        stack[depth], stack[depth + 1] = a, b
                        depth += 2
                elif FIRST_LABEL <= node < FIRST_LABEL + 2 * n_labels:
                    value, label = divmod(node - FIRST_LABEL, n_labels)
                    samples[row, sample, label] = value
