"""Placing names within a given width, so that each community forms an island.

Lengths are in points. Each name has a box of its own on a grid, so no two can overlap.
"""

import numpy as np
from scipy.spatial.distance import cdist

from labelgraph._base.types import Array
from labelgraph.plot.graph_layout.stress import spread

#: The distances between the grid's columns and rows, and the least gaps between two boxes.
_STEP, _GAPS = np.array([6.0, 7.0]), np.array([13.0, 8.0])
#: The share of the drawing that the boxes with their gaps take.
_DENSITY = 0.42
#: What an edge that passes behind a name costs, and one that crosses another, in points of length.
_HIDDEN, _CROSSING = 140.0, 22.0
#: Labels of different communities keep about this far apart.
_MOAT = 22.0
#: The labels without an edge get rows as wide as the islands, or this wide.
_LEAST_ROW = 400.0
_SWEEPS, _CANDIDATES = 7, 160
#: How far an edge's control point may move to either side, as a share of its length; least first.
_BOWS = np.outer(np.arange(0, 0.61, 0.05), (1, -1)).ravel()[1:]


def islands(sizes: Array, edges: Array, groups: Array, width: float) -> Array:
    """Return the (L, 2) centres of boxes of (L, 2) sizes, given edges and (L,) communities.

    From a layout by stress, each label in turn moves to the free place where its edges are
    shortest and cross least. Labels without an edge go in rows underneath.
    """
    places, linked = np.zeros(sizes.shape), np.unique(edges)
    if len(linked):
        ends = np.searchsorted(linked, edges)
        places[linked] = _Search(sizes[linked], ends, groups[linked], width).run()
        places[linked] -= (places - sizes / 2)[linked].min(axis=0)
        width = min(width, max((places + sizes / 2)[:, 0].max(), _LEAST_ROW))
    x, y = 0.0, -_GAPS[1] - sizes[:, 1].max()
    for label in np.setdiff1d(np.arange(len(sizes)), linked):
        if x and x + sizes[label, 0] > width:
            x, y = 0.0, y - sizes[label, 1] - 3
        places[label] = x + sizes[label, 0] / 2, y
        x += sizes[label, 0] + 3
    return places


def detours(places: Array, sizes: Array, edges: Array) -> Array:
    """Return (E, 2) control points, with which edges bow just enough to clear other labels' boxes.

    An edge that went behind a name would seem to end there.
    """
    low, high = (places - sizes / 2).min(axis=0), (places + sizes / 2).max(axis=0)
    bends, t = places[edges].mean(axis=1), np.linspace(0, 1, 17)[:, None]
    for at, edge in enumerate(edges):
        (start, end), others = places[edge], np.setdiff1d(np.arange(len(places)), edge)
        options = bends[at] + np.outer(_BOWS, (end - start)[::-1] * (1, -1))
        curves = (1 - t) ** 2 * start + 2 * t * (1 - t) * options[:, None] + t**2 * end
        hidden = _passes(curves[:, :-1, None], curves[:, 1:, None], places[others], sizes[others])
        is_inside = ((low <= curves) & (curves <= high)).all(axis=(1, 2))
        bends[at] = options[np.where(is_inside, hidden.any(axis=1).sum(axis=1), np.inf).argmin()]
    return bends


class _Search:
    def __init__(self, sizes: Array, edges: Array, groups: Array, width: float) -> None:
        self.sizes, self.edges, self.groups = sizes, edges, groups
        self.is_within = (groups[edges[:, 0]] == groups[edges[:, 1]]) & (groups[edges[:, 0]] >= 0)
        area = (sizes + _GAPS).prod(axis=1).sum() / _DENSITY
        self.width = max(min(width, np.sqrt(1.7 * area)), sizes[:, 0].max() + 2 * _STEP[0])
        height = area / self.width
        # There are rows enough for each label to have its own, so some place is always free.
        top = max(height, 2 * (sizes[:, 1] + _GAPS[1]).sum())
        across, up = np.arange(0, self.width, _STEP[0]), np.arange(0, top, _STEP[1])
        self.grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
        start = spread(len(sizes), edges[np.argsort(~self.is_within, kind="stable")])
        start = start[:, ::-1] if height > self.width else start
        ranks = start.argsort(axis=0).argsort(axis=0) + 0.5
        self.start = ranks / len(sizes) * (self.width, height)
        self.places = np.full(sizes.shape, -1e6)

    def run(self) -> Array:
        busiest_first = np.argsort(-np.bincount(self.edges.ravel()), kind="stable")
        for label in busiest_first:
            self.places[label] = self._free_places(label, self.start[label])[0]
        for _ in range(_SWEEPS):
            for label in busiest_first:
                own = (self.edges == label).any(axis=1)
                partners = self.places[self.edges[own].sum(axis=1) - label]
                free = self._free_places(label, partners.mean(axis=0))
                options = np.vstack([self.places[label], free[: 4 * _CANDIDATES : 4]])
                self.places[label] = options[self._costs(label, options, own, partners).argmin()]
        return self.places

    def _free_places(self, label: int, aim: Array) -> Array:
        """Return the places that the label's box fits in, nearest to the aim first."""
        size, others = self.sizes[label], np.arange(len(self.sizes)) != label
        x, y = self.grid.T
        is_near = y <= max(self.places[:, 1].max(), aim[1]) + 2 * (size[1] + _GAPS[1])
        x, y = (grid := self.grid[is_near & (np.abs(2 * x - self.width) <= self.width - size[0])]).T
        reach, places = (self.sizes[others] + size) / 2 + _GAPS, self.places[others]
        is_taken = np.abs(x[:, None] - places[:, 0]) < reach[:, 0]
        is_taken &= np.abs(y[:, None] - places[:, 1]) < reach[:, 1]
        free = grid[~is_taken.any(axis=1)]
        return free[np.argsort(cdist(free, aim[None])[:, 0], kind="stable")]

    def _costs(self, label: int, options: Array, own: Array, partners: Array) -> Array:
        places, sizes, here = self.places, self.sizes, options[:, None]
        costs = cdist(options, partners) @ np.where(self.is_within[own], 1.0, 0.35)
        others = np.arange(len(places)) != label
        is_apart = (self.edges[own, :, None] != np.arange(len(places))).all(axis=1)
        hidden = _passes(here[:, None], partners[:, None], places, sizes) & is_apart
        start, end = places[self.edges[~own].T]
        costs += _HIDDEN * (
            hidden.sum(axis=(1, 2)) + _passes(start, end, here, sizes[label]).sum(1)
        )
        costs += _CROSSING * _cross(here[:, None], partners[:, None], start, end).sum(axis=(1, 2))
        strangers = others & (self.groups != self.groups[label])
        gaps = (np.abs(here - places[strangers]) - (sizes[strangers] + sizes[label]) / 2).max(
            axis=2
        )
        return costs + 1.5 * (_MOAT - gaps).clip(0).sum(axis=1)


def _side(start: Array, end: Array, point: Array) -> Array:
    """Return the cross product, whose sign says on which side of a line a point lies."""
    along, to = end - start, point - start
    return along[..., 0] * to[..., 1] - along[..., 1] * to[..., 0]


def _cross(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Whether the segments ab and cd cross."""
    return (_side(a, b, c) * _side(a, b, d) < 0) & (_side(c, d, a) * _side(c, d, b) < 0)


def _passes(start: Array, end: Array, centre: Array, size: Array) -> Array:
    """Whether a segment meets a box with a small margin: no axis separates the two."""
    half, extent = size / 2 + 2, np.abs(end - start)
    is_near = np.abs((start + end) / 2 - centre) < extent / 2 + half
    reach = extent[..., 0] * half[..., 1] + extent[..., 1] * half[..., 0]
    return is_near[..., 0] & is_near[..., 1] & (np.abs(_side(start, end, centre)) < reach)
