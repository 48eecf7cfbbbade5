"""Which rows the default model learns from, and how much each of them says.

A *kind* is a row's features together with its labels. Rows of one kind may be one observation
written several times, as by oversampling, or several observations that are equal by chance. Only
the data as a whole tells which.
"""

from typing import NamedTuple

import numpy as np

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.sets import distinct_sets
from labelgraph.splits.inner import holdable
from labelgraph.splits.related.copies import (
    LARGE_CATEGORY,
    find_relatives,
    joined,
    numbered,
    squared_offsets,
    typical_size,
)
from labelgraph.splits.related.sketch import Sketch

#: Equal rows that agree are one observation if this share of all sets of equal rows agree, ...
MOSTLY_AGREE = 2 / 3
#: ... or if those that disagree are at most this share of the rows.
FEW_DISAGREE = 0.25
#: From this many kinds, it is no accident if the count of each is a multiple of one number.
MANY_KINDS = 30
#: Weights that count rows are written out as at most about this many rows.
MAX_COUNTED_ROWS = 6000
#: If this share of the distinct rows come with several label sets, a new row's twin is no copy.
MANY_CONFLICTS = 0.08
#: Beside the largest weight, a smaller one is as good as 0.
LEAST_WEIGHT = 1e-30


class TrainingRows(NamedTuple):
    """The n rows that are kept, and the r repeats of them that say nothing more."""

    kept: Array  #: (n,) places in X
    weights: Array  #: (n,), with a mean of 1
    groups: Array  #: (n,) numbers from 0; a group is held out as a whole
    n_repeats: Array  #: (n,)
    repeats: Array  #: (r,) places in X
    #: (r,); each also stands for its share of the row that it repeats.
    repeat_weights: Array
    #: Whether a few categories or clusters make up the data, so that new rows will be in them too.
    groups_recur: bool
    #: How far, from 0 to 1, a new row's twin can be taken for one like the twins in training.
    twin_trust: float
    #: The map by which nearness is judged, and its vectors of the kept rows and then the repeats.
    sketch: Sketch
    vectors: Array
    dimensions: Array
    #: The kind of every row of X, as a number from 0; -1 for one that weighs nothing.
    kinds: Array

    @property
    def have_relatives(self) -> Array:
        """(n,): whether another kept row is in the same group."""
        return np.bincount(self.groups)[self.groups] > 1


def training_rows(X: Matrix, Y: Array, weights: Array | None, given: Array | None) -> TrainingRows:
    """Sort the rows, given their (n,) weights and their (n,) groups as numbers, if any."""
    weights = np.ones(len(Y)) if weights is None else weights
    rows: Array = np.flatnonzero(weights > LEAST_WEIGHT * weights.max())
    every_kind = np.full(len(Y), -1)
    if len(rows) < len(Y):
        X, Y, weights = take_rows(X, rows), Y[rows], weights[rows]
    copies, found, recur, sketch, vectors, dimensions = find_relatives(X, Y, thorough=True)
    groups = found if given is None else joined(numbered(given[rows])[0], found)
    sets = distinct_sets(np.hstack([Y == 1, Y == 0]).view(np.int8))[1]
    if (times := _counts_in(weights, copies, sets)) is not None:
        parts = rows, weights / times, copies, found, groups, sets, vectors
        rows, weights, copies, found, groups, sets, vectors = (p.repeat(times, 0) for p in parts)
        recur = typical_size(copies) >= LARGE_CATEGORY

    kinds, disagree = _kinds(copies, sets)
    counts, weights = np.bincount(kinds), weights / weights.max()
    mostly_multiplied = disagree.mean() < 0.5 and _is_multiplied(*_kinds(found, sets))
    quotas = _quotas(copies, kinds, disagree, mostly_multiplied)
    is_kept = _central_ranks(kinds, vectors) < quotas[kinds]
    kept, repeats = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    # A kind's kept rows have the mean weight of all its rows.
    mean_weights = np.bincount(kinds, weights) / counts
    own = np.where(counts[kinds] > quotas[kinds], mean_weights[kinds], weights)[kept]

    # Where new rows are related to these for other reasons, copies would overstate what that means.
    conflicts, twin_trust = np.mean(np.bincount(copies, disagree) > 0), 1.0
    is_multiplied = mostly_multiplied or _common_factor(counts) > 1
    if (recur and typical_size(found[kept]) > 1) or (is_multiplied and conflicts > MANY_CONFLICTS):
        repeats = repeats[:0]
    elif is_multiplied:
        twin_trust = 0.99 - conflicts
    n_repeats = np.bincount(kinds[repeats], minlength=len(counts))
    every_kind[rows] = kinds
    return TrainingRows(
        rows[kept],
        own / own.mean(),
        holdable(numbered(groups[kept])[0]),
        n_repeats[kinds[kept]],
        rows[repeats],
        weights[repeats] * counts[kinds[repeats]] / n_repeats[kinds[repeats]] / own.mean(),
        recur and given is None,
        twin_trust,
        sketch,
        vectors[np.r_[kept, repeats]],
        dimensions,
        every_kind,
    )


def _common_factor(counts: Array) -> int:
    return int(np.gcd.reduce(counts)) if len(counts) >= MANY_KINDS else 1


def _kinds(clusters: Array, sets: Array) -> tuple[Array, Array]:
    """Return each row's (n,) kind, and whether its cluster has another kind too."""
    kinds, firsts = numbered(clusters + len(sets) * sets)
    return kinds, np.bincount(clusters[firsts])[clusters] > 1


def _counts_in(weights: Array, copies: Array, sets: Array) -> Array | None:
    """If this is a table of counts, with a line for each kind, return how often to write each."""
    if weights.max() <= 1 or (weights % 1).any():
        return None
    kinds, disagree = _kinds(copies, sets)
    if kinds.max() + 1 < len(kinds) or disagree.mean() <= 0.5:
        return None
    return np.ceil(weights * min(1, MAX_COUNTED_ROWS / weights.sum())).astype(np.int64)


def _is_multiplied(kinds: Array, disagree: Array) -> bool:
    """Whether nearly every kind comes more than once, even one that others contradict."""
    is_single, is_contradicted = np.bincount(kinds) == 1, np.bincount(kinds, disagree) > 0
    rarely_single = np.sum(is_single & is_contradicted) <= is_contradicted.sum() / 4
    return bool(len(is_single) >= MANY_KINDS and is_single.mean() < 0.1 and rarely_single)


def _quotas(copies: Array, kinds: Array, disagree: Array, is_multiplied: bool) -> Array:
    """Return how many rows of each kind are separate observations."""
    counts = np.bincount(kinds)
    if is_multiplied:
        quotas = np.maximum(counts / np.median(counts), 1).round().astype(np.int64)
    else:
        quotas = counts // _common_factor(counts)
    several, mixed = np.bincount(copies) > 1, np.bincount(copies, disagree) > 0
    if disagree.mean() <= FEW_DISAGREE or np.mean(~mixed[several]) >= MOSTLY_AGREE:
        quotas[kinds[~disagree]] = 1
    return quotas


def _central_ranks(kinds: Array, vectors: Array) -> Array:
    """Rank the rows of each kind from 0, those nearest to its mean first."""
    counts = np.bincount(kinds)
    several = np.flatnonzero(counts[kinds] > 1)
    offsets = np.zeros(len(kinds))
    offsets[several] = squared_offsets(vectors[several], numbered(kinds[several])[0])
    order = np.lexsort((offsets, kinds))
    return np.argsort(order) - (np.cumsum(counts) - counts)[kinds]
