"""Finding the rows that are not independent of each other: copies, clusters and stretches of time.

A score is held out only if the model saw none of its row's relatives.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.potentials.sets import distinct_sets
from labelgraph.splits.neighbour_graph import merged, related_clusters
from labelgraph.splits.sketch import Sketch

#: Near-copies lie within this share of the spread of all rows, as a root mean square.
COPY_RADIUS = 0.4
#: Rows that follow each other in time are cut into this many stretches.
N_STRETCHES = 10
#: They do so if the labels of adjacent rows have at least this correlation, ...
SERIAL_LABELS = 0.2
#: ... and, beyond what the labels explain, all their features this one, or one feature that one.
SERIAL_FEATURES, SERIAL_FEATURE = 0.15, 0.5


class Relatives(NamedTuple):
    """Which rows belong together. Groups are numbered from 0, in the order of their first rows."""

    #: (n,), shared by rows whose features are equal or nearly so.
    copies: Array
    #: (n,), shared by copies, by a cluster that stands apart, and by a stretch of time.
    groups: Array
    #: The map by which nearness was judged, and its (n, dimensions) vectors of the rows.
    sketch: Sketch
    vectors: Array


def find_relatives(X: Matrix, Y: Array | None = None, thorough: bool = False) -> Relatives:
    """Find the copies, the clusters and the stretches of time among n rows.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame or array of texts, with n rows
    Y : int8 array of shape (n, L), optional
        With -1 for unknown. Stretches of time, and clusters with no gap around them, need it.
    thorough : bool, default=False
        Equal rows are always found. By default the others are sought only if a sample shows some,
        which can miss them where they are under a few percent of the rows.

    Examples
    --------
    >>> find_relatives(np.array([[1.0, 2.0], [5.0, 0.0], [1.0, 2.0]])).copies.tolist()
    [0, 1, 0]
    """
    sketch, vectors = Sketch.fit(X)
    equal, firsts = _numbered(_hashes(vectors))
    distinct, on = vectors[firsts], np.zeros((len(vectors), 1), bool) if Y is None else Y == 1
    clusters = _numbered(related_clusters(distinct, on[firsts], thorough))[0]
    copies, firsts = _numbered(_tight_parts(distinct, clusters, on[firsts])[equal])
    groups = clusters[equal]
    if _follow_in_time(vectors[firsts], on[firsts]):
        groups = joined(groups, copies * N_STRETCHES // len(firsts))
    return Relatives(copies, _numbered(groups)[0], sketch, vectors)


def joined(groups: Array, links: Array) -> Array:
    """Merge (n,) groups wherever their rows share an (n,) link, but none beyond a quarter of n.

    Without that limit, a few common rows could tie all groups into one.
    """
    order = np.argsort(links, kind="stable")
    linked = np.flatnonzero(np.diff(links[order]) == 0)
    pairs = groups[order[linked]], groups[order[linked + 1]]
    return _numbered(merged(groups, *pairs, len(groups) // 4))[0]


def _hashes(vectors: Array) -> Array:
    multipliers = np.random.default_rng(0).integers(2**64, size=vectors.shape[1], dtype=np.uint64)
    return np.einsum("nd,d->n", (vectors + 0).view(np.uint32), multipliers | np.uint64(1))


def _numbered(keys: Array) -> tuple[Array, Array]:
    """Number equal keys alike, in the order in which they first come; return those places too."""
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[places], firsts[order]


def _tight_parts(vectors: Array, clusters: Array, on: Array) -> Array:
    """Keep the tight clusters, and of the others each tight part that has one label set."""
    if clusters.max() + 1 == len(clusters):
        return clusters
    for parts in distinct_sets(on.view(np.int8))[1], np.arange(len(vectors)):
        is_loose = _radii(vectors, clusters)[clusters] > COPY_RADIUS
        clusters = _numbered(clusters + len(clusters) * parts * is_loose)[0]
    return clusters


def _radii(vectors: Array, clusters: Array) -> Array:
    """Return each cluster's root mean square radius, over that of all the vectors."""
    sizes = np.bincount(clusters)
    members = sparse.csr_array((1 / sizes[clusters], (clusters, np.arange(len(clusters)))))
    offsets = vectors - (members @ vectors).astype(np.float32)[clusters]
    return np.sqrt(members @ np.vecdot(offsets, offsets) / vectors.var(axis=0).sum())


def _follow_in_time(vectors: Array, on: Array) -> bool:
    """Whether adjacent rows are alike in their labels and, beyond that, in their features.

    Rows that were merely sorted by their labels are no nearer than any others with those labels.
    """
    n_rows = len(on)
    if n_rows < 4 * N_STRETCHES:
        return False
    rates = on.mean(axis=0)
    by_accident = 2 * n_rows * rates @ (1 - rates)
    if np.count_nonzero(on[1:] != on[:-1]) >= (1 - SERIAL_LABELS) * by_accident:
        return False
    sets = distinct_sets(on.view(np.int8))[1]
    if sets.max() > n_rows / 2:  # sets hardly recur, so the rows were not sorted by them
        sets = np.zeros(n_rows, np.int64)
    shuffled = np.lexsort((np.random.default_rng(0).random(n_rows), sets))
    adjacent, any_two = (
        np.square(np.diff(vectors[rows], axis=0))[np.diff(sets[rows]) == 0]
        for rows in (np.argsort(sets, kind="stable"), shuffled)
    )
    falls, error = (
        any_two.mean(axis=0) - adjacent.mean(axis=0),
        np.sqrt((adjacent.sum(axis=1).var() + any_two.sum(axis=1).var()) / len(adjacent)),
    )
    in_all = falls.sum() > max(SERIAL_FEATURES * any_two.mean(axis=0).sum(), 4 * error)
    least = np.maximum(
        SERIAL_FEATURE * any_two.mean(axis=0), 4 * any_two.std(axis=0) / np.sqrt(len(any_two))
    )
    return bool(in_all or (falls > least).any())
