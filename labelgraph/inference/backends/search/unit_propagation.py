"""Unit propagation: the values that the constraints force once other labels are decided.

A *literal* 2j + v says that label j has the value v. Every constraint is one or two *caps*: at
most so many of these literals hold.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import inline
from labelgraph._base.types import Array
from labelgraph.inference.backends.factor_automata import grouped_by
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.structure_cache import per_structure


class Caps(NamedTuple):
    """The caps, indexed both ways."""

    limit: Array  # (caps,)
    literals: Array  # cap c has literals[first_of_cap[c]:first_of_cap[c + 1]]
    first_of_cap: Array
    caps: Array  # literal i is in caps[first_of_literal[i]:first_of_literal[i + 1]]
    first_of_literal: Array


class Trail(NamedTuple):
    """The state of propagation in one row."""

    values: Array  # (L,): 0, 1 or UNKNOWN
    slack: Array  # (caps,): how many more of each cap's literals may hold
    labels: Array  # (L,): the labels that have values, oldest first


@per_structure
def caps_for(potentials: Potentials) -> Caps:
    """Return the caps of the potentials' constraints."""
    members, limits = [], []
    for constraint in potentials.constraints:
        (low, high), counted = constraint.bounds, 2 * constraint.scope + constraint.counted
        for literals, limit in (counted, high), (counted ^ 1, len(counted) - low):
            if limit < len(literals):
                members.append(literals)
                limits.append(limit)
    sizes = np.array([len(literals) for literals in members], np.int64)
    literals = np.concatenate([np.empty(0, np.int64), *members])
    places, first_of_literal = grouped_by(literals, 2 * potentials.n_labels)
    caps = np.repeat(np.arange(len(sizes)), sizes)[places]
    first_of_cap = np.append(0, np.cumsum(sizes))
    return Caps(np.array(limits, np.int64), literals, first_of_cap, caps, first_of_literal)


@inline
def assume(caps: Caps, trail: Trail, length: int, label: int, value: int) -> tuple[int, bool]:
    """Give a label a value, and all that follows. Return the trail's length and if it holds."""
    if trail.values[label] != UNKNOWN:
        return length, trail.values[label] == value
    trail.values[label], trail.labels[length] = value, label
    done, length, holds = length, length + 1, True
    while done < length:
        literal = 2 * trail.labels[done] + trail.values[trail.labels[done]]
        done += 1
        for place in range(caps.first_of_literal[literal], caps.first_of_literal[literal + 1]):
            cap = caps.caps[place]
            trail.slack[cap] -= 1
            holds &= trail.slack[cap] >= 0
            if holds and trail.slack[cap] == 0:
                for member in range(caps.first_of_cap[cap], caps.first_of_cap[cap + 1]):
                    other, excluded = caps.literals[member] >> 1, caps.literals[member] & 1
                    if trail.values[other] == UNKNOWN:
                        trail.values[other], trail.labels[length] = 1 - excluded, other
                        length += 1
    return length, holds


@inline
def retract(caps: Caps, trail: Trail, length: int, kept: int) -> int:
    """Take back all but the first ``kept`` values, and return the trail's new length."""
    for newest in range(kept, length):
        label = trail.labels[newest]
        literal = 2 * label + trail.values[label]
        for place in range(caps.first_of_literal[literal], caps.first_of_literal[literal + 1]):
            trail.slack[caps.caps[place]] += 1
        trail.values[label] = UNKNOWN
    return kept
