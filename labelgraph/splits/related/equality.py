"""Telling rows that are alike because they are one item from rows that are alike by chance."""

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array
from labelgraph.splits.related.sketch import Sketch

#: Chance is no explanation if it would give a row fewer matches than this.
NO_COINCIDENCE = 0.02
#: A measurement can identify an item if two rows share its value with less than this probability.
FINE = 0.05
#: In a wider table, one column more or less hardly changes a distance.
NARROW = 32
#: The share of the rows that must become copies if columns are to be set aside.
LEAST_GAIN = 0.1
_N_PAIRS = 4000


def identities(vectors: Array, on: Array, sketch: Sketch) -> tuple[Array, Array]:
    """Return (n,) keys that are equal for copies, and the dimensions on which they rest.

    Copies may differ in bookkeeping columns, such as a date or an annotator. So rows that share all
    their fine measurements, or all but one, are copies too, if that can be no coincidence and their
    (n, L) bool labels are alike.
    """
    everything = np.arange(vectors.shape[1])
    best = _hashes(vectors, everything), everything
    if sketch.is_projected or not 1 < sketch.n_measured_dimensions <= NARROW:
        return best
    matches = _match_probabilities(vectors[:, : sketch.n_measured_dimensions])
    fine = np.flatnonzero(matches < FINE)
    most, whole = (1 - LEAST_GAIN) * len(np.unique(best[0])), _hashes(vectors, fine)
    for place in range(len(fine) + 1):  # the last sets none aside
        aside = fine[place : place + 1]
        dimensions, keys = np.setdiff1d(fine, aside), whole - _hashes(vectors, aside)
        n_items = len(np.unique(keys))
        is_no_coincidence = n_items * matches[dimensions].prod() < NO_COINCIDENCE
        if n_items <= most and is_no_coincidence and _labels_agree(keys, on):
            best, most = (keys, dimensions), n_items
    return best


def _labels_agree(keys: Array, on: Array) -> bool:
    """Whether rows with equal keys differ in under half as many labels as any two rows do."""
    order, rates = np.argsort(keys), on.mean(axis=0)
    pairs = np.flatnonzero(np.diff(keys[order]) == 0)
    return bool(np.sum(on[order[pairs]] != on[order[pairs + 1]]) < len(pairs) * rates @ (1 - rates))


def alike_by_chance(vectors: Array, groups: Array, sketch: Sketch) -> bool:
    """Whether independent columns would also make rows as alike as those of each (n,) group."""
    sizes, rows = np.bincount(groups), np.arange(len(groups))
    means = sparse.csr_array((1 / sizes[groups], (groups, rows))) @ vectors
    spreads = (vectors - means[groups]).std(axis=0) / vectors.std(axis=0).clip(1e-30)
    matches = np.maximum(_match_probabilities(vectors), spreads).clip(max=1)
    return bool(len(sizes) * matches.prod() ** (1 / sketch.dimensions_per_column) >= NO_COINCIDENCE)


def _match_probabilities(vectors: Array) -> Array:
    """Estimate, for each dimension, how often two rows have the same value."""
    first, second = np.random.default_rng(0).integers(len(vectors), size=(2, _N_PAIRS))
    return ((vectors[first] == vectors[second]).sum(axis=0) + 1) / (_N_PAIRS + 1)


def _hashes(vectors: Array, dimensions: Array) -> Array:
    """Return (n,) hashes of some dimensions; they add up over disjoint sets of them."""
    multipliers = np.random.default_rng(0).integers(2**64, size=vectors.shape[1], dtype=np.uint64)
    values = vectors if len(dimensions) == vectors.shape[1] else vectors[:, dimensions]
    return np.einsum(
        "nd,d->n", (values + 0).view(np.uint32), multipliers[dimensions] | np.uint64(1)
    )
