"""Looking up many single entries of a sparse matrix."""

import numpy as np

from labelgraph._base.jit import lean, plain
from labelgraph._base.types import Array, Matrix


def entries_at(matrix: Matrix, rows: Array, columns: Array) -> Array:
    """Return ``matrix[rows, columns]`` of CSR with sorted indices; a negative index gives 0.

    SciPy scans a row for each entry unless many are asked for, and rows here can be long.
    """
    places = np.full(np.broadcast_shapes(rows.shape, columns.shape), -1, np.int64)
    rows, columns = (plain(np.broadcast_to(a, places.shape), np.int64) for a in (rows, columns))
    _find(matrix.indptr, matrix.indices, rows.ravel(), columns.ravel(), places.ravel())
    if not matrix.nnz:
        return np.zeros(places.shape, matrix.dtype)
    return matrix.data[places] * (places >= 0)


@lean
def _find(starts: Array, stored: Array, rows: Array, columns: Array, places: Array) -> None:
    for query in range(len(rows)):
        if not 0 <= rows[query] < len(starts) - 1:
            continue
        low, end = np.int64(starts[rows[query]]), np.int64(starts[rows[query] + 1])
        count, column = end - low, columns[query]
        while count > 1:  # without a branch, which would be mispredicted at every other step
            half = count >> 1
            low += half * (stored[np.uint64(low + half)] <= column)
            count -= half
        if count and stored[low] == column:
            places[query] = low
