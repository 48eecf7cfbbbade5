"""Label sets as arrays of 0 and 1, the last axis running over labels. Nothing here is compiled."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array

#: In Y or in evidence, a label whose value is not known. In an engine's answer, "there is no set".
UNKNOWN = -1


@lru_cache(maxsize=16)
def all_sets(n_labels: int) -> Array:
    """Return the (2**L, L) sets in lexicographic order: label 0 is the most significant bit."""
    return sets_at(np.arange(2**n_labels), n_labels)


def sets_at(positions: Array, n_labels: int) -> Array:
    """Return the sets that stand at these positions in lexicographic order."""
    return (positions[..., None] >> np.arange(n_labels - 1, -1, -1) & 1).astype(np.int8)


def subset_sums(values: Array) -> Array:
    """Return the total of ``values`` (..., L) over each of the 2**L sets, as (..., 2**L)."""
    n_labels = values.shape[-1]
    sums = np.zeros((*values.shape[:-1], 2**n_labels), values.dtype)
    for bit in range(n_labels):
        np.add(sums[..., : 2**bit], values[..., -1 - bit, None], out=sums[..., 2**bit : 2 << bit])
    return sums


def set_keys(sets: Array) -> Array:
    """Return one comparable value for each set, which sorts as the sets do."""
    return _row_keys(np.packbits(sets > 0, axis=-1))


def distinct_sets(sets: Array) -> tuple[Array, Array]:
    """Return the distinct rows of (n, L) in lexicographic order, and each row's place in them."""
    first, places = first_of_each_set(sets)
    return sets[first], places


def first_of_each_set(sets: Array) -> tuple[Array, Array]:
    """As ``distinct_sets``, but with the number of each set's first row in place of the set."""
    return np.unique(set_keys(sets), return_index=True, return_inverse=True)[1:]


def set_counts(on: sparse.csr_array) -> Array:
    """Return how often each distinct row of a canonical CSR matrix occurs, in no special order.

    Rows of one size are compared by their column numbers, so the memory does not grow with L.
    """
    sizes = np.diff(on.indptr)
    counts = [np.zeros(0, int)]
    for size in np.unique(sizes):
        columns = on.indices[on.indptr[:-1][sizes == size, None] + np.arange(size)]
        keys = _row_keys(columns) if size else np.zeros(len(columns))
        counts.append(np.unique(keys, return_counts=True)[1])
    return np.concatenate(counts)


def _row_keys(rows: Array) -> Array:
    """View each row as one string of bytes, which sorts far faster than ``unique(axis=0)``."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[-1] * rows.itemsize}")[..., 0]
