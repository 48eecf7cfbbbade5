"""A stream of random numbers for each row.

The i-th number of a stream is a hash of its seed and i (SplitMix64; Steele, Lea and Flood 2014), so
a row gets the same numbers in whichever chunk or thread it is drawn. Seeds are uint64.
"""

import numpy as np

from labelgraph._base.fast_math import log_ratio
from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.types import Array


def row_seeds(seed: int, n_rows: int, first_row: int = 0) -> Array:
    """Return (n,) seeds of independent streams, for the rows of a batch from ``first_row`` on."""
    root = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return split_seeds(root, n_rows, first_row)[:, 0]


def split_seeds(seeds: Array, count: int, first: int = 0) -> Array:
    """Return (count, n) seeds: independent streams that take the place of each row's one."""
    children = np.empty((count, len(seeds)), np.uint64)
    _fill_seeds(plain(seeds, np.uint64), first, children)
    return children


def uniforms(seeds: Array, count: int) -> Array:
    """Return (n, count) numbers strictly between 0 and 1."""
    numbers = np.empty((len(seeds), count))
    _fill_uniforms(plain(seeds, np.uint64), numbers)
    return numbers


def logistics(seeds: Array, *shape: int) -> Array:
    """Return (n, *shape) thresholds for log-odds; (1, *shape) if all rows have the same seed."""
    seeds = seeds[:1] if (seeds == seeds[0]).all() else seeds
    numbers = np.empty((len(seeds), int(np.prod(shape))))
    _fill_logistics(plain(seeds, np.uint64), numbers)
    return numbers.reshape(-1, *shape)


@inline
def bits_at(seed: np.uint64, index: int) -> np.uint64:
    """Return 64 random bits of a stream."""
    bits = seed + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform_at(seed: np.uint64, index: int) -> float:
    """Return one number of a stream, strictly between 0 and 1."""
    return (float(np.int64(bits_at(seed, index) >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def fill_logistics(seed: np.uint64, first: int, thresholds: Array) -> None:
    """Write the logits of a stream's numbers, from the ``first`` on."""
    for index in range(len(thresholds)):
        uniform = uniform_at(seed, first + index)
        thresholds[index] = log_ratio(uniform, 1 - uniform)


@lean
def _fill_seeds(seeds: Array, first: int, children: Array) -> None:
    for index in range(len(children)):
        for row in range(len(seeds)):
            children[index, row] = bits_at(seeds[row], first + index)


@lean
def _fill_uniforms(seeds: Array, numbers: Array) -> None:
    for row in range(len(seeds)):
        for index in range(numbers.shape[1]):
            numbers[row, index] = uniform_at(seeds[row], index)


@lean
def _fill_logistics(seeds: Array, numbers: Array) -> None:
    for row in range(len(seeds)):
        fill_logistics(seeds[row], 0, numbers[row])
