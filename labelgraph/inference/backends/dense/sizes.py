"""Marginals by set size, at no greater width than the marginals themselves.

A running total would multiply every table by L. Instead, E[y_j·ω^|y|] is found for each of the
(L + 1)th roots of unity ω, and a Fourier transform gives the probability of each size. The passes
run on conditional probabilities, so every number lies in the unit disc.
"""

import numpy as np

from labelgraph._base.fast_math import sigmoid
from labelgraph._base.jit import lean
from labelgraph._base.types import Array
from labelgraph.inference.backends.dense.buckets import Buckets, roots
from labelgraph.inference.backends.dense.passes import (
    BLOCK_BITS,
    Scratch,
    block_start,
    join,
    prepare,
    scratch_for,
    stages,
)

#: The memory that is needed, in arenas: one of real numbers, and two of complex ones.
N_ARENAS = 5
#: A probability below this is left out: here it cannot be told from the transform's rounding.
NEGLIGIBLE = 1e-14


def by_size(buckets: Buckets, arenas: Array, n_labels: int) -> Array:
    """Return (n, L, L + 1) P(y_j = 1, |y| = s), after a summing ``upward`` in one segment."""
    scratch, ranges, tops = scratch_for(buckets), stages(buckets), roots(buckets)
    for first, last in reversed(ranges):
        _to_conditionals(buckets, arenas, first, last, scratch)
    below, above = np.empty((2, len(arenas), buckets.start[-1]), np.complex128)
    moments = np.zeros(((n_labels + 1) // 2 + 1, len(arenas), buckets.n_variables), np.complex128)
    products = np.empty((len(scratch.kind) + 1, scratch.joint.shape[1]), np.complex128)
    turns = np.ones(buckets.n_variables, np.complex128)
    for frequency, own in enumerate(moments):
        turns[:n_labels] = np.exp(-2j * np.pi * frequency / (n_labels + 1))
        work = buckets, arenas, turns, below, above, own, products, scratch
        for first, last in ranges:
            _pass(*work, first, last, 1)
        above[:] = 0
        above[:, tops] = _product_of_others(below[:, tops])
        for first, last in reversed(ranges):
            _pass(*work, last - 1, first - 1, -1)
    joint = np.fft.irfft(np.moveaxis(moments[..., :n_labels], 0, 2), n_labels + 1)
    return np.where(joint > NEGLIGIBLE, joint, 0.0)


def _product_of_others(values: Array) -> Array:
    padded = np.pad(values, ((0, 0), (1, 1)), constant_values=1)
    return padded[:, :-2].cumprod(axis=1) * padded[:, :1:-1].cumprod(axis=1)[:, ::-1]


@lean
def _to_conditionals(
    buckets: Buckets, arenas: Array, first: int, last: int, scratch: Scratch
) -> None:
    """Replace each message by the probability that its bucket's variable is on."""
    for row in range(len(arenas)):
        arena = arenas[row]
        for bucket in range(last - 1, first - 1, -1):
            members, width = prepare(buckets, bucket, arena, scratch)
            size = 1 << min(width, BLOCK_BITS)
            for block in range((1 << width) // size):
                join(buckets, members, width, block, arena, scratch)
                message = arena[buckets.start[buckets.n_tables + bucket] + block * size :]
                for place in range(size):
                    message[place] = sigmoid(scratch.joint[1, place] - scratch.joint[0, place])


@lean
def _pass(
    buckets: Buckets,
    arenas: Array,
    turns: Array,
    below: Array,
    above: Array,
    moments: Array,
    products: Array,
    scratch: Scratch,
    first: int,
    last: int,
    direction: int,
) -> None:
    """Going up, write each message's E[ω^(labels on in its subtree)] to ``below``.

    Going down, write the derivative of the whole by that message to ``above``, and the moments.
    """
    for row in range(len(arenas)):
        inner, outer = below[row], above[row]
        for bucket in range(first, last, direction):
            members, width = prepare(buckets, bucket, arenas[row], scratch)
            size, variable = 1 << min(width, BLOCK_BITS), buckets.variable[bucket]
            n_own = 0  # the messages come last among the members
            for table in members:
                n_own += table < buckets.n_tables
            for step in range((2 << width) // size):
                block, value = step >> 1, step & 1
                start = buckets.start[buckets.n_tables + bucket] + block * size
                on, running = arenas[row, start:], products[n_own]
                for place in range(size):
                    running[place] = turns[variable] * on[place] if value else 1 - on[place]
                for member in range(n_own, len(members)):
                    child = inner[_entry(buckets, members, member, width, step, scratch) :]
                    before, running = running, products[member + 1]
                    for place in range(size):
                        running[place] = before[place] * child[scratch.offsets[member, place]]
                if direction > 0:
                    for place in range(size):
                        inner[start + place] = running[place] + (
                            inner[start + place] if value else 0
                        )
                    continue
                total = 0j
                for place in range(size):
                    total += running[place] * outer[start + place]
                    running[place] = outer[start + place]
                moments[row, variable] += value * total
                for member in range(len(members) - 1, n_own - 1, -1):
                    entry = _entry(buckets, members, member, width, step, scratch)
                    child, into = inner[entry:], outer[entry:]
                    for place in range(size):
                        offset = scratch.offsets[member, place]
                        into[offset] += products[member, place] * running[place]
                        running[place] *= child[offset]


@lean
def _entry(
    buckets: Buckets, members: Array, member: int, width: int, step: int, scratch: Scratch
) -> int:
    """Return where a member starts, for the block and the value that ``step`` stands for."""
    strides = scratch.strides[member]
    start = buckets.start[members[member]] + (step & 1) * strides[width]
    return start + block_start(strides, width, step >> 1)
