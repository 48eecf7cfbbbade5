"""Placing every label of a large graph on a plane, for a reader who can zoom."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from labelgraph._base.types import Array

#: The distance to keep between two labels.
SPACING = 34.0
_ASPECT = 1.35
_ROOM_PER_LABEL = 7  # in squares of that distance
_STRESS_STEPS, _PARTING_STEPS = 100, 500


def spread(n_labels: int, edges: Array) -> Array:
    """Return (L, 2) places, given (E, 2) edges, strongest first. Lone labels go underneath."""
    linked, ends = np.unique(edges, return_inverse=True)
    lone = np.setdiff1d(np.arange(n_labels), linked)
    places = np.zeros((n_labels, 2))
    if len(linked):
        steps = _steps_along_backbone(len(linked), ends.reshape(-1, 2))
        places[linked] = _parted(_least_stress(steps))
    width, bottom = places.max(axis=0)
    per_row = max(int(width / (2.5 * SPACING)) + 1, int(np.sqrt(0.7 * len(lone))))
    row, column = np.divmod(np.arange(len(lone)), per_row)
    places[lone] = SPACING * np.column_stack([2.5 * column, 1.3 * row + 2]) + (0, bottom)
    return places


def _steps_along_backbone(n_labels: int, edges: Array) -> Array:
    """Return distances in the forest of the strongest edges; its trees are set a little apart."""
    ranks = sparse.csr_array((np.arange(len(edges)) + 1.0, tuple(edges.T)), (n_labels, n_labels))
    forest = minimum_spanning_tree(ranks.toarray())
    # A label with many neighbours needs them further out, to leave room for their names.
    ends = np.array(forest.nonzero())
    lengths = np.maximum(np.bincount(ends.ravel())[ends].max(axis=0) / 3, 1) ** 0.45
    backbone = sparse.csr_array((lengths, tuple(ends)), forest.shape)
    # The power keeps long paths from running out to the margins.
    steps = shortest_path(backbone, directed=False) ** 0.8
    is_joined = np.isfinite(steps)
    return np.where(is_joined, steps, 0.7 * steps[is_joined].max() + 2)


def _least_stress(distances: Array) -> Array:
    """Start from classical scaling, and majorise the stress (Gansner, Koren and North, 2004)."""
    centred = distances**2 - np.mean(distances**2, axis=0)
    axes, lengths, _ = randomized_svd(centred - centred.mean(axis=1)[:, None], 2, random_state=0)
    # Leaves of one parent would start on one spot, and never part.
    places = axes * np.sqrt(lengths / 2) + np.random.default_rng(0).normal(0, 0.1, axes.shape)
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    solver = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / len(weights))
    pulls = weights * distances
    for _ in range(_STRESS_STEPS):
        ratios = pulls / (cdist(places, places) + 1e-9)
        places = solver @ (ratios.sum(axis=1)[:, None] * places - ratios @ places)
    return places


def _parted(places: Array) -> Array:
    """Scale the drawing to its number of labels, and push apart those that would overlap."""
    height = SPACING * np.sqrt(_ROOM_PER_LABEL * len(places) / _ASPECT)
    places = places / np.ptp(places, axis=0).max() * (_ASPECT * height, 1.15 * height)
    for _ in range(_PARTING_STEPS):
        pairs = KDTree(places).query_pairs(SPACING, output_type="ndarray")
        if not len(pairs):
            break
        gaps = places[pairs[:, 0]] - places[pairs[:, 1]]
        pushes = gaps * (1.1 * SPACING / np.linalg.norm(gaps, axis=1, keepdims=True) - 1) / 2
        np.add.at(places, pairs, np.stack([pushes, -pushes], axis=1))
    return places - places.min(axis=0)
