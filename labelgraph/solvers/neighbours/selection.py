"""The inner loops of the search for nearest neighbours."""

from typing import NamedTuple

import numpy as np

from labelgraph._base.jit import inline, kernel, reduction
from labelgraph._base.types import Array


class Rows(NamedTuple):
    """A dense or CSR matrix in one form, so that one compiled search serves both.

    The indices are unsigned, which spares the test for counting from the end.
    """

    starts: Array  #: (n + 1,), where each row's values begin
    columns: Array  #: empty if dense
    values: Array
    dense: bool


@kernel
def select_nearest(
    bounds: Array,
    unit: float,
    queries: Rows,
    rows: Rows,
    scratch: Array,
    found: Array,
    squares: Array,
) -> None:
    """Fill (m, k) ``found`` and their squared distances, of which ``unit * bounds`` are bounds.

    The rows are dealt into lanes. One vectorised pass finds each lane's least bound, and then only
    about k lanes need a closer look. ``scratch`` is (d,) zeros to work in.
    """
    n_rows, k = bounds.shape[1], found.shape[1]
    n_lanes = min(n_rows, 32 * (int((n_rows * k) ** 0.5) // 32 + 1))
    least = np.empty(n_lanes, np.float32)
    for query in range(len(bounds)):
        bound, nearest, distances = bounds[query], found[query], squares[query]
        _lane_minima(bound, least)
        _empty_heap(distances, nearest)
        for lane in range(n_lanes):
            if unit * least[lane] < distances[0]:
                replace_farthest(distances, nearest, k, unit * least[lane], lane)
        # At least k rows have bounds within this radius. Measuring them first excludes most others.
        radius = distances[0]
        _empty_heap(distances, nearest)
        for low, high in (-np.inf, radius), (radius, np.inf):
            for lane in range(n_lanes):
                if unit * least[lane] > min(high, distances[0]):
                    continue
                for row in range(lane, n_rows, n_lanes):
                    floor = unit * bound[row]
                    if floor > min(high, distances[0]) or floor <= low:
                        continue
                    if distances[0] == 0 and row > nearest[0]:  # one more of many duplicates
                        continue
                    distance = _squared_distance(queries, query, rows, row, scratch)
                    if _before(distance, row, distances[0], nearest[0]):
                        replace_farthest(distances, nearest, k, distance, row)
        for size in range(k - 1, 0, -1):
            farthest, distance = nearest[0], distances[0]
            replace_farthest(distances, nearest, size, distances[size], nearest[size])
            nearest[size], distances[size] = farthest, distance


@kernel
def _lane_minima(values: Array, least: Array) -> None:
    for lane in range(len(least)):
        least[lane] = values[lane]
    for start in range(len(least), len(values), len(least)):
        part = values[start : start + len(least)]
        for lane in range(len(part)):
            least[lane] = min(least[lane], part[lane])


@kernel
def _empty_heap(distances: Array, rows: Array) -> None:
    for place in range(len(rows)):
        distances[place], rows[place] = np.inf, 0


@kernel
def _before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@kernel
def replace_farthest(distances: Array, rows: Array, size: int, distance: float, row: int) -> None:
    """Put a row in place of the top of a heap, whose top is its farthest row."""
    place, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _before(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not _before(distance, row, distances[child], rows[child]):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row


@inline
def _squared_distance(left: Rows, a: int, right: Rows, b: int, scratch: Array) -> float:
    """Return the squared distance of two rows. ``scratch`` holds a zero for each sparse column."""
    i, i_end, j, j_end = left.starts[a], left.starts[a + 1], right.starts[b], right.starts[b + 1]
    if left.dense:
        return _dense_distance(left.values[i:i_end], right.values[j:j_end])
    for at in range(i, i_end):
        scratch[left.columns[at]] = left.values[at]
    total = 0.0
    for at in range(j, j_end):
        total += (scratch[right.columns[at]] - right.values[at]) ** 2
        scratch[right.columns[at]] = 0.0
    for at in range(i, i_end):
        total += scratch[left.columns[at]] ** 2
        scratch[left.columns[at]] = 0.0
    return total


@reduction
def _dense_distance(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        difference = a[i] - b[i]
        total += difference * difference
    return total


@kernel
def sparse_bounds(
    queries: Rows, columns: Rows, norms: Array, rounding: float, unit: float, bounds: Array
) -> None:
    """Fill (m, n) ``bounds`` for ``select_nearest``, given the rows' columns and squared norms."""
    products, shrink = np.zeros(len(norms)), (1 - 1e-6) / unit
    for query in range(len(bounds)):
        norm, bound = 0.0, bounds[query]
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = np.int64(queries.columns[entry]), queries.values[entry]
            norm += value * value
            for at in range(columns.starts[column], columns.starts[column + 1]):
                products[columns.columns[at]] += value * columns.values[at]
        for row in range(len(norms)):
            floor = (norm + norms[row]) * (1 - rounding) - 2 * products[row]
            # Storing in float32 must neither round up nor overflow.
            bound[row] = min(floor * shrink, 1e30) - 1e-30
            products[row] = 0.0
