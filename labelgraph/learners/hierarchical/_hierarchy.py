"""Learning a hierarchy over the labels, in the form of a given one, and walking down it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from labelgraph._base.types import Array
from labelgraph.graph import LabelGraph
from labelgraph.graph.edges import grouped
from labelgraph.labels.names import Names

_MAX_ROUNDS = 10
#: More labels than this are seated greedily: the best matching takes cubic time.
_MAX_MATCHED = 1024


def learned_hierarchy(Y: Array, labels: Names, n_children: int, seed: int) -> LabelGraph:
    """Split the labels again and again by balanced k-means on their columns."""
    rng, columns = np.random.default_rng(seed), sparse.csr_array(Y.T).astype(np.float64)
    nodes: list[Hashable] = list(labels)
    edges: list[tuple[int, int]] = []

    def split(members: Array) -> list[int]:
        """Return the nodes directly above these labels, making the groups among them."""
        if len(members) <= n_children:
            return members.tolist()
        clusters = _balanced_clusters(columns[members], n_children, rng)
        return [group(members[clusters == cluster]) for cluster in range(n_children)]

    def group(members: Array) -> int:
        if len(members) == 1:
            return int(members[0])
        children = split(members)
        edges.extend((len(nodes), child) for child in children)
        nodes.append(("group", len(nodes) - len(labels)))
        return len(nodes) - 1

    split(np.arange(len(labels)))
    return LabelGraph.from_index(nodes, edges, directed=True)


def _balanced_clusters(points: Any, k: int, rng: np.random.Generator) -> Array:
    """Return the cluster of each row of a sparse matrix; their sizes differ by at most one."""
    seats = np.arange(points.shape[0]) % k
    centres = points[rng.choice(len(seats), k, replace=False)].toarray()
    clusters = np.full(len(seats), -1)
    for _ in range(_MAX_ROUNDS):
        # Every seat is taken, so the squared norms add the same to any seating.
        seated = _seat(points @ centres.T, seats)
        if (seated == clusters).all():
            break
        clusters = seated
        members = clusters == np.arange(k)[:, None]
        centres = members / members.sum(axis=1, keepdims=True) @ points
    return clusters


def _seat(affinities: Array, seats: Array) -> Array:
    """Return each point's cluster, from (points, k) affinities and the cluster of each seat."""
    if len(seats) <= _MAX_MATCHED:
        return seats[linear_sum_assignment(affinities[:, seats], maximize=True)[1]]
    # Each cluster in turn takes the points that would lose most by going to a later one.
    sizes = np.bincount(seats)
    clusters, waiting = np.full(len(seats), len(sizes) - 1), np.arange(len(seats))
    for cluster, size in enumerate(sizes[:-1]):
        regrets = affinities[waiting, cluster] - affinities[waiting, cluster + 1 :].max(axis=1)
        taken, waiting = np.split(waiting[np.argsort(-regrets, kind="stable")], [size])
        clusters[taken] = cluster
    return clusters


def families(hierarchy: LabelGraph) -> list[tuple[int, Array]]:
    """Return each parent with its children, from the top down. The root comes first, as -1."""
    parents, children = hierarchy.edge_index.T
    below = grouped(parents, children, hierarchy.n_labels)
    top = np.setdiff1d(np.arange(hierarchy.n_labels), children)
    order = hierarchy.topological_order.tolist()
    return [(-1, top), *((node, below[node]) for node in order if len(below[node]))]


def meta_labels(hierarchy: LabelGraph, Y: Array) -> Array:
    """Return (nodes + 1, n): whether any label at or below each node is on. The root is last."""
    on = np.zeros((hierarchy.n_labels + 1, len(Y)), bool)
    on[: Y.shape[1]], on[-1] = Y.T, True
    for parent, children in reversed(families(hierarchy)):
        on[parent] |= on[children].any(axis=0)
    return on
