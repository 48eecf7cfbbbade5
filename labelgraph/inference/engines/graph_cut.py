"""The best set as a minimum cut."""

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.inference.derived.k_best import TIE
from labelgraph.inference.engine import Engine
from labelgraph.potentials import UNKNOWN, Potentials
from labelgraph.potentials.constraints import implication
from labelgraph.potentials.potentials import NO_PAIRS
from labelgraph.potentials.structure_cache import per_structure


class GraphCut(Engine):
    """Find the best set exactly, on a graph of any width, if no pair of labels repels.

    It takes evidence and ``Implies(a, b)``, so it decodes scores under a taxonomy of any shape.

    References
    ----------
    Picard (1976), Maximal closure of a graph and applications to combinatorial problems.
    Kolmogorov and Zabih (2004), What energy functions can be minimized via graph cuts?

    Examples
    --------
    >>> from labelgraph import LabelGraph, Potentials, infer
    >>> potentials = Potentials.pairwise(LabelGraph.full(3), [[-1.0, -1.0, -4.0]], [3.0, 1.0, 1.0])
    >>> infer(potentials, "graph_cut").map()
    array([[1, 1, 0]], dtype=int8)
    """

    name = "graph_cut"
    exact = True

    def objection(self, potentials: Potentials) -> str | None:
        if potentials.links or _implications(potentials) is None:
            return "it takes only unary scores, pair weights and constraints like Implies(a, b)"
        if (potentials.weights < 0).any():
            return "it takes no negative pair weight"
        return None

    def cost(self, potentials: Potentials, query: str) -> float:
        return 50.0 * (potentials.n_labels + len(potentials.pairs) + len(potentials.terms))

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        return 32 * potentials.n_labels + 8 * len(potentials.pairs)

    def map(self, potentials: Potentials) -> Array:
        # w·a·b is w·a, less w if a is on and b is off: an implication with a price.
        weights, known = plain(np.atleast_2d(potentials.weights)), potentials.known_labels()
        gains = potentials.unary - TIE / potentials.n_labels  # a tie goes to the smaller set
        np.add.at(gains.T, potentials.pairs[:, 0], weights.T)
        arcs = np.concatenate([potentials.pairs, _implications(potentials)])
        tails = arcs.ravel()  # arc 2i runs forwards, and arc 2i + 1 back
        starts = np.cumsum(np.bincount(tails + 1, minlength=potentials.n_labels + 1))
        is_clash = ((known == 1) & np.isneginf(gains)).any(axis=1)
        gains = plain(np.where(known == UNKNOWN, gains, np.where(known, np.inf, -np.inf)))
        sets = np.zeros(gains.shape, np.int8)
        _cut(starts, np.argsort(tails, kind="stable"), plain(tails, np.int64), weights, gains, sets)
        sets[is_clash] = UNKNOWN
        return sets


@per_structure
def _implications(potentials: Potentials) -> Array | None:
    """Return the (E, 2) implications, or None if there is any other factor."""
    pairs = [implication(factor) for factor in potentials.terms]
    return None if None in pairs else np.array(pairs, np.int64) if pairs else NO_PAIRS


@kernel
def _cut(
    starts: Array, arcs: Array, tails: Array, weights: Array, gains: Array, sets: Array
) -> None:
    """Let each label's gain pay for the losses that it implies. What still has gain left is on."""
    n_labels = gains.shape[1]
    room, queue = np.empty(len(tails)), np.empty(n_labels, np.int64)
    reached_by, seen = np.empty(n_labels, np.int64), np.full(n_labels, -1)
    n_searches = 0
    for row, gain in enumerate(gains):
        room[0::2], room[1::2], on = np.inf, 0.0, sets[row]
        room[: 2 * weights.shape[1] : 2] = weights[row % len(weights)]
        for source in range(n_labels):
            while gain[source] > 0 and not on[source]:
                n_searches += 1
                queue[0], seen[source], head, size = source, n_searches, 0, 1
                while head < size and gain[queue[head]] >= 0:
                    for arc in arcs[starts[queue[head]] : starts[queue[head] + 1]]:
                        label = tails[arc ^ 1]
                        if room[arc] > 0 and seen[label] != n_searches and not on[label]:
                            queue[size], seen[label], reached_by[label] = label, n_searches, arc
                            size += 1
                    head += 1
                if head == size:  # no loss is in reach, now or later
                    on[queue[:size]] = 1
                    break
                sink = label = queue[head]
                flow = min(gain[source], -gain[sink])
                while label != source:
                    flow, label = min(flow, room[reached_by[label]]), tails[reached_by[label]]
                if flow == np.inf:
                    on[:] = UNKNOWN
                    break
                gain[source], gain[sink], label = gain[source] - flow, gain[sink] + flow, sink
                while label != source:
                    room[reached_by[label]] -= flow
                    room[reached_by[label] ^ 1] += flow
                    label = tails[reached_by[label]]
