"""Logistic conditionals in single precision, for kernels that scan sixteen labels at a time."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.float_lanes import WIDTH, empty_lanes
from labelgraph._base.jit import lean
from labelgraph._base.types import Array
from labelgraph.inference.backends.local_log_odds import local_log_odds_of
from labelgraph.potentials import LogisticLinks, Potentials

#: Larger weights could cancel, and leave too few digits of what remains.
MAX_WEIGHT = 100.0


class PackedChain(NamedTuple):
    """The log-odds with the labels in topological order, padded with labels that are never on."""

    order: Array  # (L,): the label at each position
    base: Array  # (n, padded L)
    couplings: Array  # (L, padded L): row j is 0 up to position j, from the block of j on
    largest_weight: float


def packed_chain(potentials: Potentials) -> PackedChain | None:
    """Return the conditionals, if they are logistic, unconditioned and have moderate weights."""
    if not (potentials.normalised and isinstance(potentials.links, LogisticLinks)):
        return None
    model, n_labels = local_log_odds_of(potentials), potentials.n_labels
    base, couplings = empty_lanes(potentials.n_rows, n_labels), empty_lanes(n_labels, n_labels)
    base[:, :n_labels], base[:, n_labels:] = model.base[:, model.order].clip(-1e30, 1e30), -np.inf
    largest = _pack(model.couplings[0], model.order, couplings)
    return PackedChain(model.order, base, couplings, largest) if largest <= MAX_WEIGHT else None


@lean
def _pack(weights: Array, order: Array, couplings: Array) -> float:
    """Fill the upper triangle, and return its largest magnitude."""
    largest = 0.0
    for position, label in enumerate(order):
        source, target = weights[label], couplings[position]
        target[max(position - WIDTH, 0) : position + 1] = 0.0
        target[len(order) :] = 0.0
        for later in range(np.uint64(position + 1), np.uint64(len(order))):
            weight = source[order[later]]
            target[later] = weight
            if abs(weight) > largest:
                largest = abs(weight)
    return largest
