"""Who is above whom in a taxonomy, whose (E, 2) edges run from parent to child."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from labelgraph._base.jit import lean
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import UNKNOWN


def adjacency(edges: Array, n_nodes: int) -> Matrix:
    """Return the sparse (nodes, nodes) matrix with a 1 at [parent, child]."""
    ones = np.ones(len(edges), np.float32)
    return sparse.csr_array((ones, tuple(edges.T)), (n_nodes, n_nodes))


def descendants(edges: Array, n_nodes: int) -> Matrix:
    """Return the sparse (nodes, nodes) matrix whose row j marks j and every node below it."""
    return _closure(np.asarray(edges, np.int64).tobytes(), n_nodes)


@lru_cache(maxsize=8)
def _closure(edges: bytes, n_nodes: int) -> Matrix:
    steps = adjacency(np.frombuffer(edges, np.int64).reshape(-1, 2), n_nodes)
    reach, size = steps + sparse.eye_array(n_nodes, dtype=np.float32), 0
    while reach.nnz > size:  # each round doubles the length of the paths
        reach, size = (reach @ reach).sign(), reach.nnz
    reach.sort_indices()
    return reach


def without_shortcuts(edges: Array, n_nodes: int) -> Array:
    """Return the edges that no longer path implies."""
    routes = adjacency(edges, n_nodes) @ descendants(edges, n_nodes)
    return edges[routes[*edges.T] == 1] if len(edges) else edges


def top_down(edges: Array, n_nodes: int) -> Array:
    """Order the edges so that those into a node come before those out of it."""
    n_below = np.diff(descendants(edges, n_nodes).indptr)
    return edges[np.argsort(-n_below[edges[:, 0]], kind="stable")]


def with_ancestors(edges: Array, Y: Matrix) -> Matrix:
    """Turn on the ancestors of each label that is on; an unknown label below one off is off."""
    below = descendants(edges, Y.shape[1])
    is_on = (Y == 1) @ below.T > 0
    if sparse.issparse(Y):
        return _sparse_with_ancestors(edges, Y, is_on)
    if not (is_unknown := (Y == UNKNOWN) & ~is_on).any():
        return is_on.astype(np.int8)
    is_unknown &= ((Y == 0) & ~is_on) @ below == 0
    return np.where(is_unknown, UNKNOWN, is_on).astype(np.int8)


def _sparse_with_ancestors(edges: Array, Y: Matrix, is_on: Matrix) -> Matrix:
    is_open = ((Y == UNKNOWN) > is_on).astype(np.int8)
    steps, n_open = adjacency(edges, Y.shape[1]), 0
    while is_open.nnz != n_open:  # each round closes the labels with a parent that is off
        n_open, cells = is_open.nnz, is_open.tocoo()
        parents = sparse.csr_array(steps.T)[cells.col].tocoo()
        if not parents.nnz:
            break
        is_off = (is_on + is_open)[cells.row[parents.row], parents.col] == 0
        is_open.data[parents.row[is_off]] = 0
        is_open.eliminate_zeros()
    return sparse.csr_array(is_on.astype(np.int8) - is_open).sorted_indices()


def deepest(edges: Array, on: Matrix) -> Matrix:
    """Keep, of (n, L) booleans, the labels that are on and have no descendant on."""
    below = descendants(edges, on.shape[1])
    is_alone = on @ below.T == 1
    return on.multiply(is_alone) if sparse.issparse(on) else on & is_alone


def below_ancestors(edges: Array, marginals: Array) -> Array:
    """Lower each of the (n, L) marginals to the least of its ancestors'."""
    marginals = np.array(marginals, np.float64, order="C")
    _lower(top_down(edges, marginals.shape[1]), marginals)
    return marginals


@lean
def _lower(edges: Array, marginals: Array) -> None:
    for row in marginals:
        for edge in range(len(edges)):
            row[edges[edge, 1]] = min(row[edges[edge, 1]], row[edges[edge, 0]])
