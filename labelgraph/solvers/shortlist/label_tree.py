"""Ordering labels so that similar ones are side by side, by the label tree of Parabel.

References
----------
Prabhu et al. (2018), Parabel: partitioned label trees for extreme classification.
"""

import numpy as np

from labelgraph._base.jit import kernel, lean
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.sparse_svm import csr_parts

N_ITERATIONS = 4


def tree_order(centroids: Matrix, leaf_size: int, seed: int) -> Array:
    """Return an order of the (L, d) CSR centroids in which each run of ``leaf_size`` is a leaf.

    Each node is halved by balanced spherical 2-means.
    """
    order = np.random.default_rng(seed).permutation(centroids.shape[0])
    _split(csr_parts(centroids), leaf_size, np.zeros(centroids.shape[1], np.float32), order)
    return order


@kernel
def _split(centroids: tuple[Array, ...], leaf_size: int, direction: Array, order: Array) -> None:
    starts, features, values = centroids
    nodes = [(0, len(order))]
    while nodes:
        first, end = nodes.pop()
        if end - first <= leaf_size:
            continue
        members, half = order[first:end], (end - first + leaf_size) // (2 * leaf_size) * leaf_size
        sides = np.empty(len(members), np.float32)
        for _ in range(N_ITERATIONS):
            _add(centroids, members[:half], -1 / half, 1.0, direction)
            _add(centroids, members[half:], 1 / (len(members) - half), 1.0, direction)
            for place, label in enumerate(members):
                # Without a label's own share in the direction, it would never change sides.
                own = -1 / half if place < half else 1 / (len(members) - half)
                total = 0.0
                for entry in range(starts[label], starts[label + 1]):
                    total += (direction[features[entry]] - own * values[entry]) * values[entry]
                sides[place] = total + (place >= half) * 1e-9
            _add(centroids, members, 0.0, 0.0, direction)
            members[:] = members[np.argsort(sides)]
        nodes.append((first, first + half))
        nodes.append((first + half, end))


@lean
def _add(rows: tuple[Array, ...], chosen: Array, share: float, kept: float, total: Array) -> None:
    starts, features, values = rows
    for row in chosen:
        for entry in range(starts[row], starts[row + 1]):
            total[features[entry]] = kept * total[features[entry]] + share * values[entry]
