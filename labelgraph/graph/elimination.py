"""Elimination orders, which set the cost of exact inference on a graph."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from labelgraph._base.jit import kernel
from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array

#: A search may take this many nanoseconds for each table entry that its best order needs, which is
#: about a tenth of what inference then takes.
_SEARCH_SHARE = 0.4
#: The nanoseconds after which it stops if no order is affordable, and in any case.
_SEARCH_IN_VAIN, _SEARCH_AT_MOST = 1.5e8, 4e8
#: An order is followed to this multiple of the limit, so that a refusal can say what is needed.
_FAR_PAST = 16
_TAKEN = 2**63 - 1


class Elimination(NamedTuple):
    """An order in which to sum labels out.

    Attributes
    ----------
    order : int64 array of shape (L,)
        Label positions, first eliminated first.
    bag_sizes : int64 array of shape (L,)
        One plus the number of neighbours that ``order[i]`` has when its turn comes.
    """

    order: Array
    bag_sizes: Array

    @property
    def width(self) -> int:
        """The largest bag less one: an upper bound on the treewidth."""
        return int(self.bag_sizes.max(initial=1)) - 1

    @property
    def n_entries(self) -> float:
        """The size of all the bags' tables, to which time and memory are proportional."""
        return float((2.0 ** self.bag_sizes.clip(max=1000)).sum())


def elimination_order(
    n_labels: int,
    scopes: Iterable[Sequence[int] | Array] = (),
    max_width: int | None = None,
    *,
    edges: Array | None = None,
    search: bool = False,
    hint: Array | None = None,
    limit: float = np.inf,
) -> Elimination:
    """Order labels by the min-fill heuristic.

    Each step eliminates the label whose neighbours lack the fewest edges among themselves. Ties
    go to the label with fewer neighbours, then to the lower position.

    Parameters
    ----------
    n_labels : int
    scopes : iterable of sequences of positions
        The labels of each factor.
    max_width : int, optional
        Give up once every remaining label has more neighbours than this. The rest then come in
        column order, and their bag sizes are upper bounds.
    edges : int array of shape (E, 2), optional
        Further scopes of two labels each.
    search : bool, default=False
        Also try randomised orders and sweeps across the graph, and keep the one with the smallest
        tables. The more those cost, the more are tried. The result is the same on every call.
    hint : int array of shape (L,), optional
        An order for the search to try first.
    limit : float, optional
        The most table entries that could be afforded. Far past it an order is given up, and a
        search that finds none within it ends early.

    Returns
    -------
    Elimination

    References
    ----------
    Koller and Friedman (2009), Probabilistic Graphical Models, section 9.4.3. Kask, Gelfand,
    Otten and Dechter (2011), Pushing the power of stochastic greedy ordering schemes.

    Examples
    --------
    >>> elimination_order(4, [(0, 1, 2), (2, 3)])
    Elimination(order=array([3, 0, 1, 2]), bag_sizes=array([2, 3, 2, 1]))
    """
    pairs = np.asarray(() if edges is None else edges, dtype=np.int64).reshape(-1, 2)
    groups = [np.asarray(scope, dtype=np.int64) for scope in scopes if len(scope) > 1]
    # Labels with no neighbour go first. Without them, a few constraints on many labels are cheap.
    is_joined = np.zeros(n_labels, dtype=np.bool_)
    for members in pairs, *groups:
        is_joined[members] = True
    joined, alone = np.flatnonzero(is_joined), np.flatnonzero(~is_joined)
    if not len(joined):
        return Elimination(alone, np.ones(n_labels, np.int64))
    check_memory(
        f"Planning inference on {len(joined):,} joined labels",
        2 * len(joined) ** 2,
        "fewer edges and constraints, or BinaryRelevance",
    )
    places, is_edge = is_joined.cumsum() - 1, np.zeros((len(joined), len(joined)), dtype=np.bool_)
    first, second = places[pairs.T]
    is_edge[first, second] = is_edge[second, first] = True
    for members in groups:
        inside = np.zeros(len(joined), dtype=np.bool_)
        inside[places[members]] = True
        is_edge[places[members]] |= inside
    widest = len(joined) if max_width is None else int(max_width)
    best = _eliminate(is_edge, widest, np.zeros(len(joined)), _FAR_PAST * limit)
    if search:
        ranks = None if hint is None else np.argsort(hint)[joined]
        best = _search(is_edge, widest, limit, best, ranks)
    order, bag_sizes = best
    return Elimination(np.append(alone, joined[order]), np.append(np.ones_like(alone), bag_sizes))


def _search(
    is_edge: Array, max_width: int, limit: float, best: Elimination, ranks: Array | None
) -> Elimination:
    """Improve on an order. Effort is counted in estimated nanoseconds, never read from a clock."""
    n_labels = len(is_edge)
    n_edges = (np.count_nonzero(is_edge) - is_edge.trace()) / 2
    if n_edges > max_width * n_labels:  # more than any graph of that width has
        return best
    one_try = 1e5 + n_labels * (3 * n_labels + n_edges / 4 + 2000)
    biases, spent = _biases(is_edge, ranks), one_try
    while True:
        fits = best.width <= max_width and best.n_entries <= limit
        if spent > min(
            _SEARCH_SHARE * best.n_entries, _SEARCH_AT_MOST if fits else _SEARCH_IN_VAIN
        ):
            return best
        ceiling = min(best.n_entries, _FAR_PAST * limit, n_labels * 2.0 ** min(max_width + 1, 900))
        rival = _eliminate(is_edge, max_width, next(biases), ceiling)
        if (rival.width > max_width, rival.n_entries) < (best.width > max_width, best.n_entries):
            best = rival
        spent += one_try


def _biases(is_edge: Array, ranks: Array | None) -> Iterator[Array]:
    """Yield what to add to each label's fill, for one try after another.

    Min-fill opens many fronts, which on a grid meet in bags half as large again as need be. A
    bias that grows with the distance from an outlying label keeps to one front.
    """
    n_labels, rng = len(is_edge), np.random.default_rng(0)
    if ranks is not None:
        yield ranks * float(n_labels) ** 2
    graph = sparse.csr_array(is_edge)
    component = connected_components(graph, directed=False)[1]

    def distances_from_highest(scores: Array) -> Array:
        ranked = np.lexsort((-scores, component))
        starts = ranked[np.diff(component[ranked], prepend=-1) > 0]
        return dijkstra(graph, indices=starts, unweighted=True, min_only=True)

    while True:
        for slope, noise in (100, 0), (0, 1), (3, 1), (0, 3), (0, 8), (1, 2):
            bias = noise * rng.random(n_labels)
            if slope:
                bias += slope * distances_from_highest(distances_from_highest(rng.random(n_labels)))
            yield bias


def _eliminate(is_edge: Array, max_width: int, bias: Array, max_entries: float) -> Elimination:
    n_labels = len(is_edge)
    order = np.empty(n_labels, dtype=np.int64)
    bag_sizes = np.arange(n_labels, 0, -1, dtype=np.int64)
    left = np.ones(n_labels, dtype=np.bool_)
    # Scratch space is made here because allocating inside a kernel slows its compilation.
    adjacent = np.zeros((n_labels, n_labels), dtype=np.uint8)
    fill, degree, neighbours, ranks = np.zeros((4, n_labels), dtype=np.int64)
    spans = np.arange(n_labels, dtype=np.uint64).repeat(2).reshape(-1, 2)
    is_dense = np.count_nonzero(is_edge) > n_labels * (max_width + 1)  # far quicker than by rows
    if is_dense and np.count_nonzero(is_edge, axis=1).min() - 1 > max_width:
        return Elimination(np.arange(n_labels), bag_sizes)  # without waiting for the compiler
    scratch = left, adjacent, spans, fill, degree, neighbours, ranks
    done = _min_fill(is_edge, max_width, max_entries, bias, order, bag_sizes, *scratch)
    order[done:] = np.flatnonzero(left)
    return Elimination(order, bag_sizes)


@kernel
def _connect(a: int, b: int, adjacent: Array, spans: Array, fill: Array, degree: Array) -> None:
    """Add an edge, keeping each label's count of unjoined pairs of neighbours up to date.

    A label's neighbours all lie in its span of positions.
    """
    of_a, of_b = adjacent[a], adjacent[b]
    n_shared = 0
    for other in range(max(spans[a, 0], spans[b, 0]), min(spans[a, 1], spans[b, 1])):
        shared = of_a[other] & of_b[other]
        fill[other] -= shared
        n_shared += shared
    fill[a] += degree[a] - n_shared
    fill[b] += degree[b] - n_shared
    degree[a] += 1
    degree[b] += 1
    of_a[b] = of_b[a] = 1
    for label, other in (a, b), (b, a):
        spans[label, 0] = min(spans[label, 0], np.uint64(other))
        spans[label, 1] = max(spans[label, 1], np.uint64(other + 1))


@kernel
def _min_fill(
    is_edge: Array,
    max_width: int,
    max_entries: float,
    bias: Array,
    order: Array,
    bag_sizes: Array,
    left: Array,
    adjacent: Array,
    spans: Array,
    fill: Array,
    degree: Array,
    neighbours: Array,
    ranks: Array,
) -> int:
    """Write the order and bag sizes, and return how many labels were eliminated."""
    n_labels = len(order)
    for a in range(n_labels):
        for b in range(a + 1, n_labels):
            if is_edge[a, b]:
                _connect(a, b, adjacent, spans, fill, degree)

    for step in range(n_labels):
        lowest, n_narrow = _TAKEN, 0
        for label in range(n_labels):
            # A label that adds no edge is always safe to take.
            cost = (fill[label] + bias[label]) * (fill[label] != 0) * n_labels + degree[label]
            # Positive floats rank as their bits do, and only a minimum of integers vectorises.
            ranks[label] = np.float64(cost).view(np.int64) | _TAKEN * (not left[label])
            lowest = min(lowest, ranks[label])
            n_narrow += left[label] & (degree[label] <= max_width)
        best = 0
        while ranks[best] != lowest:
            best += 1
        max_entries -= 2.0 ** min(degree[best] + 1, 1000)
        if not n_narrow or max_entries < 0:
            return step

        count = 0
        for label in range(spans[best, 0], spans[best, 1]):
            if adjacent[best, label]:
                neighbours[count] = label
                count += 1
        for i in range(count if fill[best] else 0):
            for j in range(i):
                a, b = neighbours[i], neighbours[j]
                if not adjacent[a, b]:
                    _connect(a, b, adjacent, spans, fill, degree)
        for i in range(count):
            label = neighbours[i]
            fill[label] -= degree[label] - count
            degree[label] -= 1
            adjacent[label, best] = 0
        order[step], bag_sizes[step], left[best] = best, count + 1, False
    return n_labels
