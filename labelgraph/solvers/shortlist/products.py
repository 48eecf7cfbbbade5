"""Parts of a product of sparse matrices: each row's largest entries, or some given entries.

A row's result never depends on the other rows.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelgraph._base.float_lanes import (
    WIDTH,
    exceeds,
    first_lane,
    larger,
    load,
    prefetch,
    repeat,
    store,
)
from labelgraph._base.jit import kernel, lean, plain, reduction
from labelgraph._base.parallel.threads import run_threaded
from labelgraph._base.rows import even_blocks, take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.solvers.neighbours.selection import replace_farthest
from labelgraph.solvers.sparse_svm import csr_parts

_BLOCK_ROWS = 8192
#: A row of an index is fetched so many steps before it is used.
_AHEAD = 8


class Top(NamedTuple):
    """Each row's largest positive entries, the largest first, and then zeros in column 0."""

    columns: Array  #: (n, k) int32
    values: Array  #: (n, k) float32

    def as_matrix(self, n_columns: int) -> Matrix:
        """Return the entries as an (n, n_columns) CSR matrix."""
        is_set = self.values > 0
        starts = np.r_[0, is_set.sum(axis=1).cumsum()]
        return csr_of(starts, self.columns[is_set], self.values[is_set], n_columns)


def csr_of(starts: Array, columns: Array, values: Array, n_columns: int) -> Matrix:
    """Return a CSR matrix with 32-bit columns, which SciPy would widen beside 64-bit starts."""
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    return sparse.csr_array(
        (values, plain(columns, np.int32), starts), (len(starts) - 1, n_columns)
    )


def top_products(A: Matrix, B: Matrix, k: int, n_jobs: int | None = 1) -> Top:
    """Return the k largest positive entries in each row of A @ B. Ties go to the first column.

    Examples
    --------
    >>> A, B = sparse.csr_array([[1.0, 2.0]]), sparse.csr_array([[1.0, 0, 1], [0, 0, 1]])
    >>> top_products(A, B, 2).columns.tolist()
    [[2, 0]]
    """
    top = Top(np.zeros((A.shape[0], k), np.int32), np.zeros((A.shape[0], k), np.float32))
    right = csr_parts(B, np.int32)

    def fill(rows: slice) -> None:
        totals = np.zeros((B.shape[1] // WIDTH + 1, WIDTH), np.float32)
        left = csr_parts(take_rows(A, rows))
        _top_products(left, right, totals, top.columns[rows], top.values[rows])

    run_threaded(fill, even_blocks(A.shape[0], _BLOCK_ROWS), n_jobs)
    return top


def strongest(X: Matrix, k: int) -> Matrix:
    """Return CSR X with at most k entries in each row: those of the largest magnitude."""
    lengths = np.diff(X.indptr)
    if lengths.max(initial=0) <= k:
        return X
    starts = np.r_[0, lengths.clip(max=k).cumsum(dtype=np.int64)]
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    _strongest(csr_parts(X), k, starts, columns, values)
    return csr_of(starts, columns, values, X.shape[1])


def pair_products(X: Matrix, W: Matrix, columns: Array) -> Array:
    """Return the entries of X @ W.T at each row's (n, m) ``columns``, for CSR X and W."""
    asked, products = plain(columns, np.int32).ravel(), np.empty(columns.shape, np.float32)
    order, scratch = np.argsort(asked), np.zeros(X.shape[1], np.float32)
    _pair_products(csr_parts(X), csr_parts(W, np.int32), asked, order, scratch, products)
    return products


@kernel
def _top_products(
    left: tuple[Array, ...], right: tuple[Array, ...], totals: Array, columns: Array, values: Array
) -> None:
    starts, features, amounts = left
    flat, k = totals.reshape(-1), columns.shape[1]
    keys, heap = np.empty(k, np.float32), np.empty(k, np.int32)  # the keys are negated values
    maxima = np.empty((k // 4 + 1, WIDTH), np.float32)
    for row in range(len(columns)):
        own = slice(starts[row], starts[row + 1])
        _add_rows(features[own], amounts[own], right, flat)
        keys[:], heap[:] = -_floor(totals, maxima, k), 0
        _collect(totals, keys, heap)
        for size in range(k - 1, -1, -1):
            columns[row, size], values[row, size] = heap[0], -keys[0]
            replace_farthest(keys, heap, size, keys[size], heap[size])


@lean
def _add_rows(rows: Array, amounts: Array, matrix: tuple[Array, ...], totals: Array) -> None:
    starts, columns, values = matrix
    for place, row in enumerate(rows):
        prefetch(starts, rows[min(place + 2 * _AHEAD, len(rows) - 1)])
        coming, amount = starts[rows[min(place + _AHEAD, len(rows) - 1)]], amounts[place]
        for line in 0, WIDTH:
            prefetch(columns, coming + line)
            prefetch(values, coming + line)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            totals[columns[entry]] += amount * values[entry]


@lean
def _floor(totals: Array, maxima: Array, k: int) -> float:
    """Return a value that k totals exceed, and not many more, or 0. It spares the heap work."""
    for stripe in range(len(maxima)):
        most = repeat(0.0)
        for block in range(
            stripe * len(totals) // len(maxima), (stripe + 1) * len(totals) // len(maxima)
        ):
            most = larger(most, load(totals, block, 0))
        store(maxima, stripe, 0, most)
    low, high = np.float32(0.0), np.float32(0.0)
    for value in maxima.flat:
        high = max(high, value)
    for _ in range(12):
        middle, count = np.float32((low + high) / 2), 0
        for stripe in range(len(maxima)):
            for lane in range(WIDTH):
                count += maxima[stripe, lane] > middle
        low, high = (middle, high) if count >= k else (low, middle)
    return float(low)


@lean
def _collect(totals: Array, keys: Array, heap: Array) -> None:
    """Move the largest totals into the heap, and set all to 0."""
    for block in range(len(totals)):
        mask = exceeds(load(totals, block, 0), repeat(-keys[0]))
        while mask:
            lane, mask = first_lane(mask), mask & mask - 1
            if -totals[block, lane] < keys[0]:
                column = block * WIDTH + lane
                replace_farthest(keys, heap, len(keys), -totals[block, lane], column)
        store(totals, block, 0, repeat(0.0))


@kernel
def _strongest(X: tuple[Array, ...], k: int, ends: Array, columns: Array, values: Array) -> None:
    starts, features, amounts = X
    keys, heap = np.empty(k, np.float32), np.empty(k, np.int32)
    for row in range(len(ends) - 1):
        first = np.int64(starts[row])
        length: Any = np.int64(starts[row + 1] - starts[row])
        for place in range(min(k, length)):
            keys[place], heap[place] = np.inf, place
        for place in range(length if length > k else 0):
            key = -abs(amounts[first + place])
            if key < keys[0]:
                replace_farthest(keys, heap, k, key, place)
        for place in range(min(k, length)):
            entry, into = first + heap[place], ends[row] + place
            columns[into], values[into] = features[entry], amounts[entry]


@reduction
def _pair_products(
    X: tuple[Array, ...],
    W: tuple[Array, ...],
    asked: Array,
    order: Array,
    scratch: Array,
    products: Array,
) -> None:
    """Each row of W is unpacked once, for all the rows of X that ask for it."""
    starts, features, values = X
    weight_starts, weighted, weights = W
    flat, first, end, last = products.reshape(-1), np.uint64(0), np.uint64(0), -1
    for pair in order:
        if asked[pair] != last:
            for entry in range(first, end):
                scratch[weighted[entry]] = 0.0
            last = asked[pair]
            first, end = np.uint64(weight_starts[last]), np.uint64(weight_starts[last + 1])
            for entry in range(first, end):
                scratch[weighted[entry]] = weights[entry]
        row, total = pair // products.shape[1], np.float32(0.0)
        for entry in range(starts[row], starts[row + 1]):
            total += scratch[features[entry]] * values[entry]
        flat[pair] = total
