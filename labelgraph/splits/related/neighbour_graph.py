"""Clusters of related vectors, found from each one's nearest neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression
from scipy.sparse.csgraph import connected_components

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array
from labelgraph.solvers.neighbours.search import nearest_neighbours

N_NEIGHBOURS = 16
#: A gap is a step from one neighbour's distance to the next by at least this factor.
LEAST_GAP = 1.35
#: The share of the gaps that may be accidents.
FALSE_DISCOVERIES = 0.1
#: A cluster with more than this share of the vectors is the bulk of the data.
BULK = 1 / 3
#: Communities are clusters if under this share of their neighbours are outside; and their rounds.
MOST_STRAYS, N_ROUNDS = 0.2, 20
#: Labels are local if their correlation falls by this much from the first neighbour to the last.
LOCAL_LABELS = 0.3
#: A quick search stops if no more than this share of a sample is in clusters.
NEGLIGIBLE = 0.04
#: Many vectors are searched within random cells of at most this many, several times over.
CELL_SIZE = 2048
#: Up to this many vectors, a thorough search does not start with a sample.
FEW_VECTORS = 8192


class Neighbours(NamedTuple):
    """The k nearest other vectors of m rows, nearest first."""

    rows: Array  #: (m,)
    others: Array  #: (m, k)
    distances: Array  #: (m, k)

    @classmethod
    def of(cls, vectors: Array, rows: Array, others: Array) -> "Neighbours":
        own = vectors[rows]
        lengths = [np.linalg.norm(own - vectors[each], axis=1) for each in others.T]
        return cls(rows, others, np.column_stack(lengths).clip(1e-30))


def related_clusters(vectors: Array, on: Array, thorough: bool, needs_gap: bool) -> Array:
    """Return (n,) numbers for distinct vectors with (n, L) bool labels, shared within a cluster.

    A cluster shows by a gap around it, by labels that only the very nearest vectors share, or as
    one of many communities that hardly touch. With ``needs_gap``, only the first counts.
    """
    n_vectors, k = len(vectors), min(N_NEIGHBOURS, len(vectors) // 2)
    if k < 4:
        return np.arange(n_vectors)
    n_passes = FEW_VECTORS // CELL_SIZE
    if not thorough or n_vectors > FEW_VECTORS:
        share = _share_in_clusters(vectors, on, k)
        if share <= (0 if thorough else NEGLIGIBLE):
            return np.arange(n_vectors)
        n_passes = 12 if share > 0.05 else 2
    neighbours = _search(vectors, k, n_passes)
    clusters, likeness = _isolated(neighbours), _label_likeness(neighbours, on)
    if needs_gap:
        return clusters
    if _are_local(likeness):
        return _grown(clusters, neighbours, likeness)
    if thorough and np.mean(np.bincount(clusters)[clusters] == 1) > 0.5:
        communities = _communities(neighbours.others)
        hardly_touch = np.median(_strays(communities, neighbours.others)) < MOST_STRAYS
        if hardly_touch and np.median(np.bincount(communities)[communities]) < n_vectors / 8:
            return merged(clusters, *linked_pairs(clusters, communities), n_vectors // 4)
    return clusters


def _share_in_clusters(vectors: Array, on: Array, k: int) -> float:
    """Estimate from a sample how many vectors have a gap, or all k neighbours very near."""
    n_probes = int(np.clip(len(vectors) // 32, 96, 1024))
    rows = np.random.default_rng(0).permutation(len(vectors))[:n_probes]
    probes = Neighbours.of(vectors, rows, nearest_neighbours(vectors, k + 1, vectors[rows])[:, 1:])
    if _are_local(_label_likeness(probes, on)):
        return 1.0
    typical = np.median(Neighbours.of(vectors, rows, np.roll(rows, 1)[:, None]).distances)
    crowded = probes.distances[:, -1] < typical / 4
    return float(np.mean(crowded | (_before_gap(probes.distances) < k)))


def _isolated(neighbours: Neighbours) -> Array:
    """Join each vector to its neighbours up to the gap, or to all of them if there is no gap.

    Ordinary vectors then form a cluster that is huge, or whose neighbours lie in other clusters.
    Each of those vectors is left alone.
    """
    rows, others, distances = neighbours
    n_inside, k = _before_gap(distances), others.shape[1]
    reach = distances[rows, n_inside - 1]
    joined = (np.arange(k) < n_inside[:, None]) & (distances < LEAST_GAP * reach[others])
    edges = np.nonzero(joined)[0], others[joined]
    graph = sparse.coo_array((np.ones(joined.sum(), bool), edges), (len(rows), len(rows)))
    clusters = connected_components(graph, directed=False)[1]
    sizes, strays = np.bincount(clusters), _strays(clusters, others, n_inside == k)
    in_bulk = (sizes[clusters] > BULK * len(rows)) | (strays > 0.05)
    return np.where(in_bulk, len(rows) + rows, clusters)


def _strays(clusters: Array, others: Array, counted: Array | bool = True) -> Array:
    """Return, for each vector's cluster, the share of its members' neighbours that are outside."""
    outside = (clusters[others] != clusters[:, None]).mean(axis=1) * counted
    return np.bincount(clusters, outside)[clusters] / np.bincount(clusters)[clusters]


def _communities(others: Array) -> Array:
    """Let each vector take the commonest number of its neighbours (Raghavan et al. 2007)."""
    numbers, places = np.arange(len(others)), np.arange(others.shape[1])
    for _ in range(N_ROUNDS):
        heard = np.sort(numbers[others], axis=1)
        starts = np.maximum.accumulate((np.diff(heard, prepend=-1) > 0) * places, axis=1)
        numbers = heard[np.arange(len(heard)), (places - starts).argmax(axis=1)]
    return numbers


def _before_gap(distances: Array) -> Array:
    """Return how many of each row's (n, k) sorted distances come before its last gap, or else k.

    Where points are spread smoothly in m dimensions, m·j·log(d[j + 1] / d[j]) is a standard
    exponential variable (Levina and Bickel 2004). Steps beyond that are picked as by Benjamini and
    Hochberg (1995), so even a modest gap counts if most rows have it.
    """
    n_rows, k = distances.shape
    steps = np.diff(np.log(distances), axis=1)
    scaled = steps * np.arange(1, k)
    usual = scaled[scaled > 1e-5]  # on a lattice most steps are 0, and the others are no gaps
    dimension = np.log(2) / np.median(usual) if len(usual) > scaled.size / 2 else 1.0
    p_values = np.exp(-dimension * scaled)
    ranked = np.sort(p_values, axis=0)
    allowed = FALSE_DISCOVERIES * np.arange(1, n_rows + 1)[:, None] / n_rows
    is_gap = p_values <= np.where(ranked <= allowed, ranked, -1.0).max(axis=0)
    last = (np.arange(1, k) * (is_gap & (steps > np.log(LEAST_GAP)))).max(axis=1)
    return np.where(last > 0, last, k)


def _label_likeness(neighbours: Neighbours, on: Array) -> Array:
    """Return (m, k): 1 where a neighbour has the same labels, and on average 0 for any two rows."""
    rates, bits = on.mean(axis=0), np.packbits(on, axis=1)
    own = bits[neighbours.rows]
    n_unlike = [np.bitwise_count(own ^ bits[each]).sum(axis=1) for each in neighbours.others.T]
    return 1 - np.column_stack(n_unlike) / max(2 * rates @ (1 - rates), 1e-9)


def _are_local(likeness: Array) -> bool:
    falls = likeness[:, 0] - _farther(likeness)
    return bool(falls.mean() > max(LOCAL_LABELS, 4 * falls.std() / np.sqrt(len(falls))))


def _farther(likeness: Array) -> Array:
    return likeness[:, -(likeness.shape[1] // 4) :].mean(axis=1)


def _grown(clusters: Array, neighbours: Neighbours, likeness: Array) -> Array:
    """Also join the pairs that are so near that, to judge by the labels, they are often related.

    Nearness is relative to both vectors' farthest neighbours (Zelnik-Manor and Perona 2004).
    """
    _, others, distances = neighbours
    order = np.argsort(distances / np.sqrt(distances[:, -1:] * distances[others, -1]), axis=None)
    likeness, usual = likeness.ravel()[order], _farther(likeness).mean()
    excess = isotonic_regression(likeness, increasing=False).x - usual
    pairs = order[excess > np.where(likeness == 1, 0.25, 0.5) * excess[: len(others) // 4].mean()]
    first, second = clusters[pairs // others.shape[1]], clusters[others.ravel()[pairs]]
    is_open = np.bincount(clusters) == 1  # a cluster with a gap around it needs no second one
    wanted = is_open[first] | is_open[second]
    return merged(clusters, first[wanted], second[wanted], others.shape[1])


def linked_pairs(clusters: Array, links: Array) -> tuple[Array, Array]:
    """Return pairs of the (n,) clusters that connect all whose members share an (n,) link."""
    order = np.argsort(links, kind="stable")
    linked = np.flatnonzero(np.diff(links[order]) == 0)
    return clusters[order[linked]], clusters[order[linked + 1]]


def merged(clusters: Array, first: Array, second: Array, most: int) -> Array:
    """Merge pairs of the (n,) clusters in turn, unless one would get more than so many members."""
    pairs = plain(first, np.int64), plain(second, np.int64)
    return _roots(*pairs, plain(np.bincount(clusters), np.int64), most)[clusters]


@kernel
def _roots(first: Array, second: Array, sizes: Array, most: int) -> Array:
    roots = np.arange(len(sizes))
    for pair in range(len(first)):
        one, other = first[pair], second[pair]
        while roots[one] != one or roots[other] != other:
            one, other = roots[one], roots[other]
        if one != other and sizes[one] + sizes[other] <= most:
            if sizes[one] < sizes[other]:  # keeps the paths short
                one, other = other, one
            roots[other] = one
            sizes[one] += sizes[other]
    for cluster in range(len(roots)):
        while roots[roots[cluster]] != roots[cluster]:
            roots[cluster] = roots[roots[cluster]]
    return roots


def _search(vectors: Array, k: int, n_passes: int) -> Neighbours:
    """Return every vector's neighbours: exactly, if that costs no more than the passes."""
    rows = np.arange(len(vectors))
    if len(vectors) <= n_passes * CELL_SIZE:
        return Neighbours.of(vectors, rows, nearest_neighbours(vectors, k))
    generator = np.random.default_rng(0)
    others, distances = np.full((len(rows), k), -1), np.full((len(rows), k), np.inf)
    for _ in range(n_passes):
        for cell in _random_cells(vectors, rows, generator):
            _, found, lengths = Neighbours.of(
                vectors, cell, cell[nearest_neighbours(vectors[cell], k)]
            )
            lengths[(found[:, :, None] == others[cell, None]).any(axis=2)] = np.inf
            found, lengths = np.c_[others[cell], found], np.c_[distances[cell], lengths]
            best = np.argsort(lengths, axis=1)[:, :k]
            others[cell] = np.take_along_axis(found, best, axis=1)
            distances[cell] = np.take_along_axis(lengths, best, axis=1)
    return Neighbours(rows, others, distances)


def _random_cells(vectors: Array, rows: Array, generator: np.random.Generator) -> list[Array]:
    """Halve the rows along the line through two of them, until the halves are small."""
    if len(rows) <= CELL_SIZE:
        return [rows]
    first, second = vectors[generator.choice(rows, 2, replace=False)]
    halves = np.array_split(rows[np.argsort(vectors[rows] @ (first - second))], 2)
    return [cell for half in halves for cell in _random_cells(vectors, half, generator)]
