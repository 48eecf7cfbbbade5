"""The passes over the buckets, on an (n, arena_size) array that starts with each row's tables.

Scores stay logarithms, so nothing overflows and -inf is a true zero. A pass either *adds* the
probabilities of a variable's two values, or takes the greater.

A bucket's joint table is never stored. It is formed one block at a time, for the last few variables
of the message's scope and both values of the bucket's own.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from labelgraph._base.fast_math import exp_negative, log_add, sigmoid
from labelgraph._base.jit import inline, lean, plain, reduction
from labelgraph._base.types import Array
from labelgraph.inference.backends.dense.buckets import Buckets, message_widths, roots
from labelgraph.inference.backends.random_streams import uniform_at

BLOCK_BITS = 10
#: Compiled code does not hear Ctrl-C, so it returns after about this many entries.
_STAGE = 2**25
#: How a member's entries run within a block: the same in every block, all one entry, side by side,
#: or scattered.
_REPEATED, _CONSTANT, _CONSECUTIVE, _SCATTERED = range(4)


class Scratch(NamedTuple):
    """What is known about the members of the bucket at hand."""

    bit: Array  # (variables,): each one's bit in the joint table, where the bucket's own is highest
    strides: Array  # (members, bits): how far each bit moves a member's entry
    offsets: Array  # (members, block): the member's entries within a block
    kind: Array  # (members,)
    target: Array  # (members,): where the downward pass gathers a member's result
    repeated: Array  # (2, block): the total of the repeated members
    joint: Array  # (2, block)
    gathered: Array  # (2, block): the downward pass's result for the repeated members


def upward(buckets: Buckets, adds: bool, arenas: Array) -> Array:
    """Write every message, and return the (n,) total: log Z, or the best score."""
    scratch = scratch_for(buckets)
    for first, last in stages(buckets):
        _upward(buckets, adds, arenas, first, last, 0, scratch)
    return arenas[:, roots(buckets)].sum(axis=1)


def downward(buckets: Buckets, adds: bool, arenas: Array) -> None:
    """After ``upward``, replace every table's entries by their probabilities.

    Unless it ``adds``, each entry gets the best score that uses it, less the best of all.
    """
    scratch = scratch_for(buckets)
    arenas[:, roots(buckets)] = 1.0 if adds else 0.0
    for first, last in _way_back(buckets, adds, arenas):
        _downward(buckets, adds, arenas, first, last, scratch)


def best_assignments(buckets: Buckets, arenas: Array) -> tuple[Array, Array]:
    """After a maximising ``upward``, return (n, variables) values and the lead over the next."""
    values, leads = (
        np.zeros((len(arenas), buckets.n_variables), np.int8),
        np.full(len(arenas), np.inf),
    )
    for first, last in _way_back(buckets, False, arenas):
        _decode(buckets, arenas, first, last, values, leads)
    return values, leads


def draw(buckets: Buckets, arenas: Array, m: int, seeds: Array) -> Array:
    """After a summing ``upward``, return (n, m, variables) samples."""
    values = np.zeros((len(arenas), m, buckets.n_variables), np.int8)
    for first, last in _way_back(buckets, True, arenas):
        _draw(buckets, arenas, first, last, plain(seeds, np.uint64), values)
    return values


def stages(buckets: Buckets) -> list[tuple[int, int]]:
    """Return the ranges of buckets that one call of a kernel takes."""
    stage = np.cumsum(2 ** message_widths(buckets)) // _STAGE
    ends = np.union1d(np.flatnonzero(np.diff(stage)) + 1, buckets.first_of_segment)
    return list(pairwise(ends.tolist()))


def _way_back(buckets: Buckets, adds: bool, arenas: Array) -> Iterator[tuple[int, int]]:
    """Yield the stages from the last to the first, each with its members' scores in place."""
    ranges = stages(buckets)
    for start, end in reversed(list(pairwise(buckets.first_of_segment))):
        own = [(first, last) for first, last in ranges if start <= first < end]
        for first, last in own if end < len(buckets.variable) else ():
            _upward(buckets, adds, arenas, first, last, buckets.overlay, scratch_for(buckets))
        yield from reversed(own)


def scratch_for(buckets: Buckets) -> Scratch:
    """Return the work space of the kernels."""
    n_members, width = np.diff(buckets.first_member).max(), message_widths(buckets).max()
    block = 2 ** min(width, BLOCK_BITS)
    return Scratch(
        np.zeros(buckets.n_variables, np.int64),
        np.zeros((n_members, width + 1), np.int64),
        np.zeros((n_members, block), np.uint32),
        *np.zeros((2, n_members), np.int64),
        *np.zeros((3, 2, block)),
    )


@lean
def prepare(buckets: Buckets, bucket: int, arena: Array, scratch: Scratch) -> tuple[Array, int]:
    """Fill the scratch space for a bucket, and return its members and its message's width."""
    members = buckets.members[buckets.first_member[bucket] : buckets.first_member[bucket + 1]]
    end = buckets.first_in_scope[buckets.n_tables + bucket + 1]
    width = end - buckets.first_in_scope[buckets.n_tables + bucket]
    low = min(width, BLOCK_BITS)
    for bit in range(width):
        scratch.bit[buckets.scopes[end - 1 - bit]] = bit
    scratch.bit[buckets.variable[bucket]] = width
    _fill(scratch.repeated[0, : 1 << low], 0.0)
    _fill(scratch.repeated[1, : 1 << low], 0.0)
    for member in range(len(members)):
        table, strides, offsets = members[member], scratch.strides[member], scratch.offsets[member]
        for bit in range(width + 1):
            strides[bit] = 0
        end = buckets.first_in_scope[table + 1]
        has_low, has_high, consecutive = False, False, True
        for place in range(end - buckets.first_in_scope[table]):
            bit = scratch.bit[buckets.scopes[end - 1 - place]]
            strides[bit] = 1 << place
            has_low |= bit < low
            has_high |= low <= bit < width
        for bit in range(low):
            consecutive &= strides[bit] == 1 << bit
            upper, stride = offsets[1 << bit :], np.uint32(strides[bit])
            for place in range(1 << bit):
                upper[place] = offsets[place] + stride
        if has_high:
            varying = _CONSECUTIVE if consecutive else _SCATTERED
            scratch.kind[member] = varying if has_low else _CONSTANT
            continue
        scratch.kind[member] = _REPEATED
        for value in range(2):
            entries = arena[buckets.start[table] + value * strides[width] :]
            total = scratch.repeated[value]
            for place in range(1 << low):
                total[place] += entries[offsets[place]]
    return members, width


@inline
def _length(buckets: Buckets, table: int) -> int:
    return 1 << (buckets.first_in_scope[table + 1] - buckets.first_in_scope[table])


@inline
def _fill(values: Array, value: float) -> None:
    for place in range(len(values)):
        values[place] = value


@inline
def block_start(strides: Array, width: int, block: int) -> int:
    """Return a member's entry at the start of a block, where the bucket's variable is 0."""
    start = 0
    for bit in range(BLOCK_BITS, width):
        start += strides[bit] * (block >> (bit - BLOCK_BITS) & 1)
    return start


@lean
def join(
    buckets: Buckets, members: Array, width: int, block: int, arena: Array, scratch: Scratch
) -> None:
    """Write one block of the sum of the members to ``scratch.joint``."""
    size, off, on = 1 << min(width, BLOCK_BITS), scratch.joint[0], scratch.joint[1]
    constant_off, constant_on = 0.0, 0.0
    for member in range(len(members)):
        if scratch.kind[member] == _CONSTANT:
            strides = scratch.strides[member]
            start = buckets.start[members[member]] + block_start(strides, width, block)
            constant_off += arena[start]
            constant_on += arena[start + strides[width]]
    for place in range(size):
        off[place] = scratch.repeated[0, place] + constant_off
        on[place] = scratch.repeated[1, place] + constant_on
    for member in range(len(members)):
        if scratch.kind[member] >= _CONSECUTIVE:
            strides, offsets = scratch.strides[member], scratch.offsets[member]
            start = buckets.start[members[member]] + block_start(strides, width, block)
            if_off, if_on = arena[start:], arena[start + strides[width] :]
            if scratch.kind[member] == _CONSECUTIVE:
                for place in range(size):
                    off[place] += if_off[place]
                    on[place] += if_on[place]
            else:
                for place in range(size):
                    off[place] += if_off[offsets[place]]
                    on[place] += if_on[offsets[place]]


@lean
def _upward(
    buckets: Buckets,
    adds: bool,
    arenas: Array,
    first: int,
    last: int,
    lowest: int,
    scratch: Scratch,
) -> None:
    """Write those messages of some buckets that lie in the arena from ``lowest`` on."""
    off, on = scratch.joint[0], scratch.joint[1]
    for row in range(len(arenas)):
        arena = arenas[row]
        for bucket in range(first, last):
            if buckets.start[buckets.n_tables + bucket] < lowest:
                continue
            members, width = prepare(buckets, bucket, arena, scratch)
            size = 1 << min(width, BLOCK_BITS)
            for block in range((1 << width) // size):
                join(buckets, members, width, block, arena, scratch)
                message = arena[buckets.start[buckets.n_tables + bucket] + block * size :]
                if not adds:
                    for place in range(size):
                        message[place] = off[place] if off[place] > on[place] else on[place]
                else:
                    for place in range(size):
                        message[place] = log_add(off[place], on[place])


@lean
def _downward(
    buckets: Buckets, adds: bool, arenas: Array, first: int, last: int, scratch: Scratch
) -> None:
    for row in range(len(arenas)):
        for bucket in range(last - 1, first - 1, -1):
            _distribute(buckets, bucket, adds, arenas[row], scratch)


@lean
def _distribute(buckets: Buckets, bucket: int, adds: bool, arena: Array, scratch: Scratch) -> None:
    """Turn the probabilities of a bucket's message into those of its members."""
    members, width = prepare(buckets, bucket, arena, scratch)
    size = 1 << min(width, BLOCK_BITS)
    nothing, spare = 0.0 if adds else -np.inf, buckets.start[-1]
    _fill(scratch.gathered[0, :size], nothing)
    _fill(scratch.gathered[1, :size], nothing)
    # A member as large as the joint table has each entry read once, so it is replaced in place.
    for member in range(len(members)):
        start, length = buckets.start[members[member]], _length(buckets, members[member])
        scratch.target[member] = start if length == 2 << width else spare
        spare += 0 if length == 2 << width else length
    _fill(arena[buckets.start[-1] : spare], nothing)

    for block in range((1 << width) // size):
        join(buckets, members, width, block, arena, scratch)
        above = arena[buckets.start[buckets.n_tables + bucket] + block * size :]
        _share(above[:size], adds, scratch.joint[0], scratch.joint[1])
        for value in range(2):
            shares = scratch.joint[value, :size]
            total = _sum(shares) if adds else _greatest(shares)
            _gather(scratch.gathered[value], shares, adds)
            for member in range(len(members)):
                kind, strides = scratch.kind[member], scratch.strides[member]
                if kind == _REPEATED:
                    continue
                start = block_start(strides, width, block) + value * strides[width]
                into = arena[scratch.target[member] + start :]
                in_place = scratch.target[member] < buckets.start[-1]
                if kind == _CONSTANT:
                    into[0] = into[0] + total if adds else max(into[0], total)
                elif kind == _CONSECUTIVE:
                    _fill(into[: size if in_place else 0], nothing)
                    _gather(into, shares, adds)
                else:
                    _scatter(into, scratch.offsets[member], shares, adds, in_place)

    for member in range(len(members)):
        table, target = members[member], scratch.target[member]
        in_place = target < buckets.start[-1]
        for value in range(2 if scratch.kind[member] == _REPEATED else 0):
            into = arena[target + value * scratch.strides[member, width] :]
            _scatter(into, scratch.offsets[member], scratch.gathered[value, :size], adds, in_place)
        if not in_place:
            own, result = arena[buckets.start[table] :], arena[target:]
            for place in range(_length(buckets, table)):
                own[place] = result[place]


@lean
def _share(above: Array, adds: bool, off: Array, on: Array) -> None:
    """Divide each entry of the message between the two values, in place of their scores."""
    if not adds:
        for place in range(len(above)):
            lead = on[place] - off[place]  # NaN if both are forbidden, but then so is the entry
            off[place] = above[place] - (lead if lead > 0 else 0.0)
            on[place] = above[place] + (lead if lead < 0 else 0.0)
        return
    for place in range(len(above)):
        lead = on[place] - off[place]
        odds = exp_negative(-abs(lead))
        larger = above[place] / (1 + odds)
        smaller = larger * odds
        off[place] = smaller if lead > 0 else larger
        on[place] = larger if lead > 0 else smaller


@reduction
def _sum(values: Array) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place]
    return total


@lean
def _greatest(values: Array) -> float:
    greatest = -np.inf
    for value in values:
        greatest = max(greatest, value)
    return greatest


@inline
def _gather(into: Array, shares: Array, adds: bool) -> None:
    for place in range(len(shares)):
        old, new = into[place], shares[place]
        into[place] = old + new if adds else (old if old > new else new)


@lean
def _scatter(into: Array, offsets: Array, shares: Array, adds: bool, replaces: bool) -> None:
    for place in range(len(shares)):
        old, new = into[offsets[place]], shares[place]
        into[offsets[place]] = new if replaces else old + new if adds else max(old, new)


@lean
def _log_odds(buckets: Buckets, bucket: int, arena: Array, values: Array) -> float:
    """Return what a bucket's members gain if its variable is on, given the later variables."""
    off, on = 0.0, 0.0
    for member in range(buckets.first_member[bucket], buckets.first_member[bucket + 1]):
        table, entry, stride = buckets.members[member], 0, 0
        for place in range(buckets.first_in_scope[table], buckets.first_in_scope[table + 1]):
            is_own = buckets.scopes[place] == buckets.variable[bucket]
            entry = 2 * entry + (0 if is_own else values[buckets.scopes[place]])
            stride = 2 * stride + is_own
        off += arena[buckets.start[table] + entry]
        on += arena[buckets.start[table] + entry + stride]
    return on - off


@lean
def _decode(
    buckets: Buckets, arenas: Array, first: int, last: int, values: Array, leads: Array
) -> None:
    for row in range(len(arenas)):
        for bucket in range(last - 1, first - 1, -1):
            lead = _log_odds(buckets, bucket, arenas[row], values[row])
            values[row, buckets.variable[bucket]] = lead > 0
            leads[row] = min(leads[row], abs(lead))


@lean
def _draw(
    buckets: Buckets, arenas: Array, first: int, last: int, seeds: Array, values: Array
) -> None:
    n_buckets = len(buckets.variable)
    for row in range(len(arenas)):
        for sample in range(values.shape[1]):
            drawn = values[row, sample]
            for bucket in range(last - 1, first - 1, -1):
                probability = sigmoid(_log_odds(buckets, bucket, arenas[row], drawn))
                uniform = uniform_at(seeds[row], sample * n_buckets + bucket)
                drawn[buckets.variable[bucket]] = uniform < probability
