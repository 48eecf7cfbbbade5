"""An upper bound on what the edges between undecided labels can still add to a score.

An edge's w·y_j·y_k is at most a·y_j + (w - a)·y_k if it attracts, and at most
a·(1 - y_j - y_k) if it repels, for any *share* a from 0 to |w|. That leaves a sum over single
labels, which is easy to maximise. The best shares give the bound of the linear relaxation
(Hammer, Hansen and Simeone 1984).
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array
from labelgraph.potentials import UNKNOWN, Potentials

#: Stands for a certain label while shares are chosen. Any shares give a true bound.
_SURE = 1e4


class Relaxation(NamedTuple):
    """The edges, and room for one row's bound."""

    pairs: Array  # (E, 2), the earlier label first
    n_sweeps: int
    shares: Array  # (E,)
    beliefs: Array  # (L,): each label's log-odds with its shares
    #: (L, L + 1): row j holds what the edges after label j add to each label, then a constant.
    upper_bounds: Array


def relaxation_for(potentials: Potentials) -> Relaxation:
    """Return the room for the bounds of these potentials; directed ones need none."""
    n_labels, pairs = 0 if potentials.links else potentials.n_labels, np.sort(potentials.pairs)
    # Neighbours in the list share a label, so each update would wait for the one before.
    pairs = pairs[np.argsort(pairs[:, 1] - pairs[:, 0], kind="stable")]
    room = np.empty(len(pairs)), np.empty(n_labels), np.zeros((n_labels, n_labels + 1))
    return Relaxation(plain(pairs, np.uint32), min(n_labels // 4, 30), *room)


@lean
def relax(relaxation: Relaxation, unary: Array, couplings: Array, known: Array) -> int:
    """Choose one row's shares by coordinate descent, fill in the bounds, and count the steps."""
    pairs, n_sweeps, shares, beliefs, upper_bounds = relaxation
    for label in range(len(beliefs)):
        sure = _SURE if known[label] == 1 else -_SURE
        beliefs[label] = min(max(unary[label], -_SURE), _SURE) if known[label] == UNKNOWN else sure
    for edge in range(len(pairs)):
        j, k = pairs[edge, 0], pairs[edge, 1]
        shares[edge] = 0.0
        beliefs[k] += max(couplings[j, k], 0.0)
    for _ in range(n_sweeps):
        for edge in range(len(pairs)):
            j, k = pairs[edge, 0], pairs[edge, 1]
            sign = 1.0 if couplings[j, k] > 0 else -1.0
            wanted = shares[edge] + (beliefs[k] - sign * beliefs[j]) / 2
            step = min(max(wanted, 0.0), abs(couplings[j, k])) - shares[edge]
            shares[edge] += step
            beliefs[j] += sign * step
            beliefs[k] -= step
    upper_bounds.fill(0.0)
    for edge in range(len(pairs)):
        j, k, share = pairs[edge, 0], pairs[edge, 1], shares[edge]
        if j:
            weight, added = couplings[j, k], upper_bounds[j - 1]
            added[j] += share if weight > 0 else -share
            added[k] += max(weight, 0.0) - share
            added[-1] += 0.0 if weight > 0 else share
    for label in range(len(upper_bounds) - 2, -1, -1):
        here, later = upper_bounds[label, label + 1 :], upper_bounds[label + 1, label + 1 :]
        for other in range(len(here)):
            here[other] += later[other]
    return 8 * n_sweeps * len(pairs)
