"""The folds that learners make inside their training rows."""

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.splits.balance import deal
from labelgraph.splits.related.copies import find_relatives, joined


def related_rows(X: Matrix, Y: Array | None = None) -> Array:
    """Return (n,) numbers from 0, shared by copies, by a cluster and by a stretch of time.

    A few large categories or clusters are not kept together, since new rows will be in them too.
    """
    return find_relatives(X, Y).together


def inner_folds(X: Matrix, Y: Array, n_folds: int, seed: int, groups: Array | None = None) -> Array:
    """Return each row's fold as (n,) numbers from 0, with related rows in one fold.

    The folds are stratified by the (n, L) labels, in which -1 is unknown. The rows of each of the
    (n,) ``groups``, which are numbers from 0, stay together too.

    Examples
    --------
    >>> X, Y = np.array([[0.0], [1.0], [0.0], [1.0]]), np.array([[0], [1], [0], [1]])
    >>> folds = inner_folds(X, Y, 2, seed=0)
    >>> bool(folds[0] == folds[2] != folds[1] == folds[3])
    True
    """
    related = related_rows(X, Y)
    return group_folds(Y, related if groups is None else joined(groups, related), n_folds, seed)


def group_folds(Y: Array, groups: Array, n_folds: int, seed: int) -> Array:
    """Deal (n,) groups, numbered from 0, into stratified folds: fewer if the groups are fewer."""
    n_rows = len(Y)
    groups = holdable(groups)
    n_folds = min(n_folds, groups.max() + 1)
    sizes = np.bincount(np.arange(n_rows) % n_folds)
    together = None if groups.max() + 1 == n_rows else groups
    return deal(sparse.csr_array(Y == 1), sizes, together, True, seed)


def holdable(groups: Array) -> Array:
    """Return the groups, or single rows in place of a single group, which cannot be held out."""
    return groups if groups.any() else np.arange(len(groups))
