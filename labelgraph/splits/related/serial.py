"""Telling rows that follow each other in time from rows in any other order."""

import numpy as np

from labelgraph._base.types import Array
from labelgraph.labels.sets import distinct_sets

#: Fewer changes from one row to the next show nothing.
MIN_STEPS = 40
#: The least correlation between adjacent rows: of the labels, of all features, or of one feature.
LABELS, ALL_FEATURES, ONE_FEATURE = 0.2, 0.15, 0.5
#: Rows are sorted if this share of all labels that are on lie in their label's longest run.
IN_ONE_RUN = 0.5
#: The first rows that are looked at, and the most labels, and label sets, that explain features.
MAX_ROWS, MAX_COLUMNS = 50_000, 64


def labels_persist(on: Array) -> bool:
    """Whether adjacent rows of (n, L) bool labels are much more alike than any two."""
    rates = on.mean(axis=0)
    by_accident = 2 * len(on) * rates @ (1 - rates)
    return bool(np.count_nonzero(on[1:] != on[:-1]) < (1 - LABELS) * by_accident)


def sorted_by_labels(on: Array) -> bool:
    """Whether (n, L) bool labels do not come back, as they would in time.

    Such rows are alike for lying in one folder, and no stretch of them stands for new rows.
    """
    steps = np.diff(on.T.view(np.int8), prepend=np.int8(0), append=np.int8(0))
    (labels, starts), ends = np.nonzero(steps == 1), np.nonzero(steps == -1)[1]
    longest = np.zeros(on.shape[1], np.int64)
    np.maximum.at(longest, labels, ends - starts)
    if longest.sum() > IN_ONE_RUN * np.count_nonzero(on):
        return True
    runs = on[np.r_[True, (on[1:] != on[:-1]).any(axis=1)]]
    rates = runs.mean(axis=0)
    n_expected = len(runs) ** 2 / 2 * np.prod(rates**2 + (1 - rates) ** 2)  # sets that come twice
    return bool(n_expected > 3 and len(distinct_sets(runs.view(np.int8))[0]) == len(runs))


def serial_dimensions(vectors: Array, on: Array) -> Array:
    """Return the dimensions of (n, d) vectors in which adjacent rows are alike.

    What the labels explain does not count, since rows are often just sorted by their labels.
    Nor does a dimension that seldom changes, since they are also often sorted by a category.
    """
    n_steps = np.count_nonzero(np.diff(vectors[:MAX_ROWS], axis=0), axis=0)
    moving = np.flatnonzero(n_steps >= MIN_STEPS)
    if not len(moving):
        return moving
    residuals = _unexplained(vectors[:MAX_ROWS, moving].astype(np.float64), on[:MAX_ROWS])
    products, variances = residuals[1:] * residuals[:-1], residuals.var(axis=0) + 1e-9

    def are_correlated(products: Array, variances: Array, least: float) -> Array:
        error = products.std(axis=0) / np.sqrt(len(products))
        return products.mean(axis=0) > np.maximum(least * variances, 4 * error)

    each = np.flatnonzero(are_correlated(products, variances, ONE_FEATURE))
    in_all = are_correlated(products.sum(axis=1), variances.sum(), ALL_FEATURES)
    return moving if in_all and not len(each) else moving[each]


def is_monotone(values: Array) -> bool:
    """Whether the values never fall, or never rise."""
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _unexplained(vectors: Array, on: Array) -> Array:
    """Return the residuals of a regression on the commonest labels and label sets."""
    n_columns, sets = min(MAX_COLUMNS, len(on) // 10), distinct_sets(on.view(np.int8))[1]
    common = np.argsort(-np.bincount(sets))[:n_columns]
    design = np.c_[
        np.ones(len(on)), on[:, np.argsort(-on.sum(axis=0))[:n_columns]], sets[:, None] == common
    ]
    return vectors - design @ np.linalg.lstsq(design.T @ design, design.T @ vectors)[0]
