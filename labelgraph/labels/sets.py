"""Label sets as arrays of 0 and 1, the last axis running over labels. Nothing here is compiled."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix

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


def largest(k: int, keys: Array) -> Array:
    """Return the (n, L) sets of each row's k largest keys. A tie goes to the later label."""
    sets = (keys >= np.partition(keys, -k)[:, -k, None]).view(np.int8)
    tied = np.flatnonzero(np.count_nonzero(sets, axis=1) > k)
    sets[tied[:, None], np.argsort(keys[tied], kind="stable")[:, :-k]] = 0
    return sets


def likeliest(k: int, marginals: Array) -> tuple[Array, Array]:
    """Return the (n, k) columns and values of the largest marginals; of tied ones, the earlier."""
    columns = np.nonzero(largest(k, marginals[:, ::-1])[:, ::-1])[1].reshape(-1, k)
    values = np.take_along_axis(marginals, columns, 1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1), np.take_along_axis(values, order, 1)


def set_keys(sets: Matrix) -> Array:
    """Return one comparable value for each set: in the sets' order, or if sparse a 64-bit hash."""
    if sparse.issparse(sets):
        return (sets > 0) @ np.random.default_rng(0).integers(2**63, size=sets.shape[1])
    return row_keys(np.packbits(sets > 0, axis=-1))


def distinct_sets(sets: Matrix) -> tuple[Matrix, Array]:
    """Return the distinct rows of (n, L) in lexicographic order, and each row's place in them."""
    first, places = first_of_each_set(sets)
    return sets[first], places


def first_of_each_set(sets: Matrix) -> tuple[Array, Array]:
    """As ``distinct_sets``, but with the number of each set's first row in place of the set."""
    return np.unique(set_keys(sets), return_index=True, return_inverse=True)[1:]


def set_counts(on: sparse.csr_array) -> Array:
    """Return how often each distinct row of a CSR matrix occurs, in no special order."""
    return np.unique(set_keys(on), return_counts=True)[1]


def row_keys(rows: Array) -> Array:
    """View each row as one string of bytes, which sorts far faster than ``unique(axis=0)``."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[-1] * rows.itemsize}")[..., 0]
