"""Finding each row's candidate labels through pruned inverted indexes."""

from collections.abc import Sequence

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.shortlist.products import Top, strongest
from labelgraph.solvers.sparse_svm import csr_parts


def inverted_index(items: Matrix, shares: Array, n_visits: float) -> Matrix:
    """Return the transpose of (m, d) CSR items, with the weakest entries of long rows dropped.

    A query that has each feature with the probabilities in (d,) ``shares`` then visits about
    ``n_visits`` entries at most.
    """
    index = items.T.tocsr()
    lengths = np.diff(index.indptr)
    # What it costs to allow one more entry per feature: the share of those that are longer.
    costs = np.bincount(lengths, shares, 1)[:0:-1].cumsum()[::-1]
    return strongest(index, max(1, int(np.searchsorted(costs.cumsum(), n_visits, "right"))))


def merged(lists: Sequence[Top], fill: Array, n_labels: int) -> Array:
    """Return (n, m) distinct labels: from each ranked list in turn, then from the (m,) ``fill``."""
    n_rows, longest = len(lists[0].columns), max(top.columns.shape[1] for top in lists)
    turns = np.full((n_rows, longest * len(lists)), -1, np.int32)
    for turn, (columns, values) in enumerate(lists):
        turns[:, turn :: len(lists)][:, : columns.shape[1]] = np.where(values > 0, columns, -1)
    return _first_distinct(turns, plain(fill, np.int32), n_labels)


def values_at(top: Top, columns: Array, n_labels: int) -> Array:
    """Return the list's values of the (n, m) labels, and 0 for those that it lacks."""
    return _values_at(*top, plain(columns, np.int32), n_labels)


def neighbour_votes(neighbours: Top, on: Matrix, columns: Array) -> Array:
    """Return (4, n, m) summaries of the neighbours that have each of the (n, m) labels.

    They are the similarity of the nearest, their share of a broad and of a sharp vote, and their
    number. ``on`` has the weight of each training row at each of its labels.
    """
    return _votes(*neighbours, csr_parts(on, np.int32), plain(columns, np.int32), on.shape[1])


@kernel
def _first_distinct(turns: Array, fill: Array, n_labels: int) -> Array:
    columns, last_row = np.empty((len(turns), len(fill)), np.int32), np.full(n_labels, -1, np.int32)
    for row in range(len(turns)):
        count = 0
        for labels in turns[row], fill:
            for label in labels:
                if count < len(fill) and label >= 0 and last_row[label] != row:
                    columns[row, count], last_row[label], count = label, row, count + 1
    return columns


@kernel
def _values_at(listed: Array, values: Array, columns: Array, n_labels: int) -> Array:
    found, scratch = np.empty(columns.shape, np.float32), np.zeros(n_labels, np.float32)
    for row in range(len(columns)):
        for place, label in enumerate(listed[row]):
            scratch[label] += values[row, place]
        for place, label in enumerate(columns[row]):
            found[row, place] = scratch[label]
        for label in listed[row]:
            scratch[label] = 0.0
    return found


@kernel
def _votes(
    neighbours: Array, similarities: Array, on: tuple[Array, ...], columns: Array, n_labels: int
) -> Array:
    starts, labels, weights = on
    votes, places = np.zeros((4, *columns.shape), np.float32), np.full(n_labels, -1, np.int32)
    for row in range(len(columns)):
        for place, label in enumerate(columns[row]):
            places[label] = place
        broad = (similarities[row] / max(similarities[row, 0], np.float32(1e-20))) ** 2
        sharp = broad**3
        broad, sharp = broad / max(broad.sum(), 1.0), sharp / max(sharp.sum(), 1.0)
        for rank, neighbour in enumerate(neighbours[row]):
            if similarities[row, rank] <= 0:
                break
            for entry in range(starts[neighbour], starts[neighbour + 1]):
                place = places[labels[entry]]
                if place >= 0:
                    votes[0, row, place] = max(votes[0, row, place], similarities[row, rank])
                    votes[1, row, place] += broad[rank] * weights[entry]
                    votes[2, row, place] += sharp[rank] * weights[entry]
                    votes[3, row, place] += weights[entry]
        for label in columns[row]:
            places[label] = -1
    return votes
