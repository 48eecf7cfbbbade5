"""Finding the rows that are not independent of each other: copies, clusters and stretches of time.

A score is held out only if the model saw none of its row's relatives.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import distinct_sets
from labelgraph.splits.related.equality import alike_by_chance, identities
from labelgraph.splits.related.neighbour_graph import (
    N_NEIGHBOURS,
    linked_pairs,
    merged,
    related_clusters,
)
from labelgraph.splits.related.serial import (
    is_monotone,
    labels_persist,
    serial_dimensions,
    sorted_by_labels,
)
from labelgraph.splits.related.sketch import Sketch

#: Near-copies lie within this share of the spread of all rows, as a root mean square.
COPY_RADIUS = 0.4
#: In a typical dimension, noisy copies differ by under this share of its variance. One in which
#: they differ so many times more is left out, if at most this share of all are like that.
STEADY_SHARE, LOOSE_FACTOR, MOST_LOOSE = 0.01, 20, 0.2
#: Groups recur if the typical row shares its features, or its cluster, with this many rows.
LARGE_CATEGORY, LARGE_CLUSTER = 8, 20
#: A class of up to this many rows hardly outlasts the neighbours that are looked at.
SMALL_CLASS = 2 * N_NEIGHBOURS
#: So many large groups are items with many copies, unless chance explains them.
MANY_GROUPS = 30
#: Rows that follow each other in time are cut into this many stretches.
N_STRETCHES = 10
#: Without its copies, a set of fewer distinct rows would be too little to learn from.
LEAST_DISTINCT = 20


class Relatives(NamedTuple):
    """Which rows belong together. Groups are numbered from 0, in the order of their first rows."""

    #: (n,), shared by rows whose features are equal or nearly so.
    copies: Array
    #: (n,), shared by copies, by a cluster that stands apart, and by a stretch of time.
    groups: Array
    #: Whether the groups are a few large categories or clusters, in which new rows will be too.
    recur: bool
    #: The map by which nearness was judged, and its (n, dimensions) vectors of the rows.
    sketch: Sketch
    vectors: Array
    #: The dimensions in which a row is near its relatives.
    dimensions: Array

    @property
    def together(self) -> Array:
        """(n,), shared by the rows that a fold must not part. New rows join recurring groups."""
        if not self.recur:
            return self.groups
        return (
            self.copies
            if typical_size(self.copies) < LARGE_CATEGORY
            else np.arange(len(self.copies))
        )

    @property
    def true_copies(self) -> Array:
        """(n,), shared by copies, but not by rows that are equal as members of a category."""
        return numbered(self.copies * len(self.copies) + self.together)[0]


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
    return relatives_among(*Sketch.fit(X), Y, thorough)


def relatives_among(
    sketch: Sketch, vectors: Array, Y: Array | None, thorough: bool = False
) -> Relatives:
    """Do as ``find_relatives`` does, for rows that have been sketched."""
    on = np.zeros((len(vectors), 1), bool) if Y is None or not Y.size else Y == 1
    keys, dimensions = identities(vectors, on, sketch)
    equal, firsts = numbered(keys)
    distinct = (
        vectors[firsts] if len(dimensions) == vectors.shape[1] else vectors[firsts][:, dimensions]
    )
    # A small class explains why only the nearest rows, in space or in the file, share its labels.
    small_classes = _are_in_small_classes(on[firsts])
    clusters = numbered(related_clusters(distinct, on[firsts], thorough, small_classes))[0]
    if not (is_steady := _steady_dimensions(distinct, clusters)).all():
        dimensions, distinct = dimensions[is_steady], distinct[:, is_steady]
        clusters = numbered(related_clusters(distinct, on[firsts], thorough, small_classes))[0]
    if _are_classes(clusters, on[firsts]):
        clusters = np.arange(len(firsts))
    copies = numbered(_tight_parts(distinct, clusters, on[firsts])[equal])[0]
    steps, starts = numbered(equal if typical_size(copies) >= LARGE_CLUSTER else copies)
    measured = vectors[:, : sketch.n_measured_dimensions]
    may_be_in_time = labels_persist(on[firsts]) and not (
        small_classes or sorted_by_labels(on[firsts])
    )
    if may_be_in_time and len(serial := serial_dimensions(measured[starts], on[starts])):
        # One column that only rises may be a date, or just what the rows were sorted by.
        recur = len(serial) == 1 and is_monotone(vectors[starts, serial[0]])
        stretches = steps * N_STRETCHES // len(starts)
        return Relatives(steps, stretches, recur, sketch, vectors, serial if recur else dimensions)
    groups = numbered(clusters[equal])[0]
    size = typical_size(groups)
    recur = (size >= LARGE_CLUSTER or _is_categorical(equal, on)) and (
        size * MANY_GROUPS > len(groups) or alike_by_chance(vectors, groups, sketch)
    )
    return Relatives(copies, groups, recur, sketch, vectors, dimensions)


def typical_size(groups: Array) -> float:
    """Return the median, over the rows, of the size of their (n,) groups."""
    return float(np.median(np.bincount(groups)[groups]))


def _is_categorical(equal: Array, on: Array) -> bool:
    """Whether most rows share their features with many others, not all with the same labels."""
    sets = distinct_sets(on.view(np.int8))[1] if typical_size(equal) >= LARGE_CATEGORY else equal
    return len(np.unique(equal + len(equal) * sets)) > 1.5 * (equal.max() + 1)


def _are_classes(clusters: Array, on: Array) -> bool:
    """Whether labels mostly lie in one cluster each, without which they cannot be learned."""
    if clusters.max() + 1 == len(clusters):
        return False
    members = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    largest, counts = (members @ sparse.csr_array(on)).max(axis=0).toarray(), on.sum(axis=0)
    return bool(counts[(largest > counts / 2) & (largest > 1)].sum() > counts.sum() / 2)


def _are_in_small_classes(on: Array) -> bool:
    """Whether most rows share a label with only a few others, which all have the same label set."""
    sets, places = distinct_sets(on.view(np.int8))
    sizes = np.bincount(places)
    is_class = sets[:, sets.sum(axis=0) == 1].any(axis=1)
    return bool(sizes[is_class & (sizes > 1) & (sizes <= SMALL_CLASS)].sum() > len(on) / 2)


def joined(groups: Array, links: Array) -> Array:
    """Merge (n,) groups wherever their rows share an (n,) link, but none beyond a quarter of n.

    Without that limit, a few common rows could tie all groups into one.
    """
    return numbered(merged(groups, *linked_pairs(groups, links), len(groups) // 4))[0]


def numbered(keys: Array) -> tuple[Array, Array]:
    """Number equal keys alike, in the order in which they first come; return those places too."""
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[places], firsts[order]


def _steady_dimensions(vectors: Array, clusters: Array) -> Array:
    """Return (d,): all but the few in which near-copies differ widely, and so hide others."""
    is_steady, has_relative = np.ones(vectors.shape[1], bool), np.bincount(clusters)[clusters] > 1
    if has_relative.sum() < LEAST_DISTINCT or not len(is_steady):
        return is_steady
    within = np.square(_offsets(vectors, clusters)[has_relative]).mean(axis=0)
    shares = within / vectors.var(axis=0).clip(1e-12)
    if not 1e-8 < (usual := np.median(shares)) < STEADY_SHARE:
        return is_steady
    is_loose = shares > max(STEADY_SHARE, LOOSE_FACTOR * usual)
    return ~is_loose if is_loose.mean() <= MOST_LOOSE else is_steady


def _tight_parts(vectors: Array, clusters: Array, on: Array) -> Array:
    """Keep the tight clusters, and of the others each tight part that has one label set."""
    if clusters.max() + 1 == len(clusters):
        return clusters
    for parts in distinct_sets(on.view(np.int8))[1], np.arange(len(vectors)):
        spreads = np.bincount(clusters, squared_offsets(vectors, clusters)) / np.bincount(clusters)
        is_loose = spreads > COPY_RADIUS**2 * vectors.var(axis=0).sum()
        clusters = numbered(clusters + len(clusters) * parts * is_loose[clusters])[0]
    return clusters


def squared_offsets(vectors: Array, clusters: Array) -> Array:
    """Return each vector's (n,) squared distance from the mean of its cluster."""
    offsets = _offsets(vectors, clusters)
    return np.vecdot(offsets, offsets)


def _offsets(vectors: Array, clusters: Array) -> Array:
    sizes, rows = np.bincount(clusters), np.arange(len(clusters))
    members = sparse.csr_array((1 / sizes[clusters], (clusters, rows)), (len(sizes), len(rows)))
    return vectors - (members @ vectors).astype(np.float32)[clusters]
