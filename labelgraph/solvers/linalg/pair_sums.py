"""Sums over the rows for some pairs of labels, without the L × L product."""

import numpy as np

from labelgraph._base.jit import kernel, plain
from labelgraph._base.types import Array

#: A matrix product is about this many times faster for each entry than picking entries out.
_PRODUCT_SPEED = 32


def pair_sums(A: Array, B: Array, pairs: Array) -> Array:
    """Return the entries of AᵀB + BᵀA at (E, 2) pairs of columns; A and B are (n, L)."""
    if _PRODUCT_SPEED * len(pairs) >= A.shape[1] ** 2:
        products = A.T @ B
        return (products + products.T)[*pairs.T]
    sums = np.zeros(len(pairs))
    _add_rows(plain(A), plain(B), plain(pairs, np.uint64), sums)
    return sums


@kernel
def _add_rows(A: Array, B: Array, pairs: Array, sums: Array) -> None:
    for row in range(len(A)):
        a, b = A[row], B[row]
        for pair in range(len(pairs)):
            first, second = pairs[pair, 0], pairs[pair, 1]
            sums[pair] += a[first] * b[second] + a[second] * b[first]
