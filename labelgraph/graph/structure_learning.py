"""Learning the edges of a label graph from a label matrix."""

import heapq
import math
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.graph.elimination import elimination_order
from labelgraph.labels.pair_statistics import Cooccurrence, row_weights

#: Beyond the spanning forest, a label is tried only against this many of its closest labels.
_N_PARTNERS = 30
_SPARE_WIDTH = 2
_MAX_ROUNDS = 5
#: Each test counts a table whose size doubles with the width.
MAX_TREEWIDTH = 16


def spanning_forest(strength: Array, floor: float = 0.0) -> Array:
    """Return the (E, 2) edges of the heaviest forest among strengths above the floor.

    This is Prim's algorithm. An edge's first label is the one nearer its tree's lowest column.
    """
    n_labels = len(strength)
    outside = np.ones(n_labels, dtype=bool)
    best, parent = np.full(n_labels, floor), np.full(n_labels, -1)
    edges = []
    for _ in range(n_labels):
        label = best.argmax()
        if parent[label] >= 0:
            edges.append((parent[label], label))
        outside[label], best[label] = False, -np.inf
        closer = outside & (strength[label] > best)
        best[closer], parent[closer] = strength[label, closer], label
    return np.array(edges, dtype=np.int64).reshape(-1, 2)


def thin_chordal_edges(
    Y: Array, statistics: Cooccurrence, sample_weight: Array | None, max_treewidth: int
) -> Array:
    """Return the (E, 2) edges of a chordal graph found by stepwise selection.

    In a chordal graph the likelihood gained by an edge is the mutual information of its ends given
    their shared neighbours, and min-fill finds the true treewidth.
    """
    if not isinstance(max_treewidth, int | np.integer) or not 0 <= max_treewidth <= MAX_TREEWIDTH:
        raise ValueError(
            f"max_treewidth must be an integer from 0 to {MAX_TREEWIDTH}, not {max_treewidth!r}."
        )
    if max_treewidth == 0:
        return np.empty((0, 2), dtype=np.int64)
    search = _StepwiseSearch(Y, statistics, row_weights(sample_weight, len(Y)))
    # A wrong early edge can be explained away only inside a larger clique, so try with room first.
    edges = search.run(max_treewidth + _SPARE_WIDTH)
    if elimination_order(Y.shape[1], edges=edges).width > max_treewidth:
        edges = search.run(max_treewidth)
    return edges


def _closest_partners(information: Array) -> list[set[int]]:
    """Return each label's most informative partners, and the labels that count it as one."""
    closest = np.argsort(-information, axis=1, kind="stable")[:, : _N_PARTNERS + 1]
    is_close = np.zeros(information.shape, dtype=bool)
    np.put_along_axis(is_close, closest, True, axis=1)
    np.fill_diagonal(is_close, False)
    return [set(np.flatnonzero(row).tolist()) for row in is_close | is_close.T]


class _StepwiseSearch:
    """A chordal graph that starts as the significant part of the Chow-Liu tree."""

    def __init__(self, Y: Array, statistics: Cooccurrence, weights: Array) -> None:
        self.weights, self.total = weights, statistics.total
        self.label_totals = plain(statistics.counts.diagonal())
        self.columns = plain(Y.T, np.int8)
        ones = sparse.csr_array(self.columns)
        self.starts, self.rows = plain(ones.indptr, np.int64), plain(ones.indices, np.int64)
        # BIC's price for a parameter, plus a price for having had many edges to choose from.
        self.parameter_cost = math.log(max(self.total, 1.0)) / 2
        self.edge_cost = math.log(Y.shape[1])
        floor = (self.parameter_cost + self.edge_cost) / self.total
        self.forest = spanning_forest(statistics.mutual_information, floor)
        self.partners = _closest_partners(statistics.mutual_information)

    def run(self, max_width: int) -> Array:
        """Search afresh, and return the (E, 2) edges found."""
        self.max_width = max_width
        self.neighbours: list[set[int]] = [set() for _ in self.partners]
        for a, b in self.forest.tolist():
            self.toggle(a, b)
        for _ in range(_MAX_ROUNDS):
            self.grow()
            if not self.prune():
                break
        return np.array(self.edges(), dtype=np.int64).reshape(-1, 2)

    def edges(self) -> list[tuple[int, int]]:
        return [(a, b) for a, others in enumerate(self.neighbours) for b in sorted(others) if a < b]

    def toggle(self, a: int, b: int) -> None:
        self.neighbours[a] ^= {b}
        self.neighbours[b] ^= {a}

    def shared(self, a: int, b: int) -> set[int]:
        return self.neighbours[a] & self.neighbours[b]

    def gain(self, a: int, b: int, given: set[int]) -> float:
        """Return the log-likelihood that the edge adds, less its price."""
        scope = np.array([*sorted(given), a, b], dtype=np.int64)
        table = np.zeros(1 << len(scope))
        table[0], table[1] = self.total - self.label_totals[scope[0]], self.label_totals[scope[0]]
        _count_patterns(scope, self.columns, self.starts, self.rows, self.weights, table)
        likelihood, n_parameters = _dependence(table, 1e-9 * self.total)
        return likelihood - n_parameters * self.parameter_cost - self.edge_cost

    def stays_chordal(self, a: int, b: int, shared: set[int]) -> bool:
        """Tell whether the shared neighbours cut every path from a to b."""
        # In a chordal graph a shortest detour touches all of them, so the search is local.
        unseen = set.intersection(*(self.neighbours[label] for label in shared)) - {a}
        frontier = [a]
        while frontier and b in unseen:
            reached = self.neighbours[frontier.pop()] & unseen
            unseen -= reached
            frontier.extend(reached)
        return b in unseen

    def grow(self) -> None:
        """Add the best edge until none pays for itself."""
        queue: list[tuple[float, int, int, int]] = []

        def propose(a: int, others: Iterable[int]) -> None:
            for b in others:
                shared = self.shared(a, b)
                if b not in self.neighbours[a] and 0 < len(shared) < self.max_width:
                    gain = self.gain(a, b, shared)
                    if gain > 0:
                        heapq.heappush(queue, (-gain, a, b, len(shared)))

        for a, partners in enumerate(self.partners):
            propose(a, (b for b in partners if a < b))
        while queue:
            _, a, b, n_shared = heapq.heappop(queue)
            shared = self.shared(a, b)
            is_current = len(shared) == n_shared and b not in self.neighbours[a]
            if is_current and self.stays_chordal(a, b, shared):
                self.toggle(a, b)
                propose(a, self.neighbours[b] & self.partners[a])
                propose(b, self.neighbours[a] & self.partners[b])

    def prune(self) -> bool:
        """Drop the edges that later ones have explained away, and tell whether there were any."""
        edges = self.edges()
        for a, b in edges:
            shared = self.shared(a, b)
            in_one_clique = all(shared - {label} <= self.neighbours[label] for label in shared)
            if shared and in_one_clique and self.gain(a, b, shared) <= 0:
                self.toggle(a, b)
        return len(self.edges()) < len(edges)


@kernel
def _count_patterns(
    scope: Array, columns: Array, starts: Array, rows: Array, weights: Array, table: Array
) -> None:
    """Split the first label's two counts by each further label, visiting only its ones.

    Bit i of an entry's index is the value of ``scope[i]``.
    """
    for bit in range(1, len(scope)):
        for entry in range(starts[scope[bit]], starts[scope[bit] + 1]):
            row, pattern = rows[entry], 0
            for earlier in range(bit):
                pattern |= columns[scope[earlier], row] << earlier
            table[pattern | 1 << bit] += weights[row]
        for pattern in range(1 << bit):
            table[pattern] -= table[pattern | 1 << bit]


@kernel
def _dependence(table: Array, negligible: float) -> tuple[float, int]:
    """Return the log-likelihood ratio for an edge between the last two labels, given the others.

    Also return its degrees of freedom: the patterns of the others under which both labels vary.
    """
    n_patterns = len(table) // 4
    likelihood, n_parameters = 0.0, 0
    for pattern in range(n_patterns):
        neither, only_a = table[pattern], table[pattern + n_patterns]
        only_b, both = table[pattern + 2 * n_patterns], table[pattern + 3 * n_patterns]
        a_on, a_off, b_on, b_off = only_a + both, only_b + neither, only_b + both, only_a + neither
        if min(a_on, a_off, b_on, b_off) > negligible:
            n_parameters += 1
            for count, margins in (
                (neither, a_off * b_off),
                (only_a, a_on * b_off),
                (only_b, a_off * b_on),
                (both, a_on * b_on),
            ):
                if count > negligible:
                    likelihood += count * math.log(count * (a_on + a_off) / margins)
    return likelihood, n_parameters
