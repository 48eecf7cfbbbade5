"""Finding the rows of a data set that repeat an earlier one, within a budget of work."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Array, Matrix
from labelgraph.preprocessing.cells import TEXT

#: Near-copies are sought among at most this many distinct rows, and characters of text.
MOST_ROWS, MOST_CHARACTERS = 20_000, 2_000_000


def first_equal(X: Matrix) -> Array:
    """Return, for each of n rows, the first row with the same features."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        cells = pd.util.hash_array(pd.util.hash_array(X.data) + X.indices.astype(np.uint64))
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])
        return _firsts(np.diff(totals[X.indptr]))
    return _firsts(pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy())


def first_alike(X: Matrix, on: Matrix, equal: Array) -> Array | None:
    """Return each row's first copy or near-copy, or None if there are too many rows to search.

    ``on`` is the sparse (n, L) matrix of labels, and ``equal`` is what ``first_equal`` gave.
    """
    distinct, places = np.unique(equal, return_inverse=True)
    if len(distinct) > MOST_ROWS:
        return None
    is_table = hasattr(X, "iloc")
    X = X.iloc[distinct] if is_table else X[distinct]
    texts = [column for _, column in X.items() if column.dtype == TEXT] if is_table else []
    if sum(column.str.len().sum() for column in texts) > MOST_CHARACTERS:
        return None

    from labelgraph.splits.related.copies import find_relatives  # slow to import

    frequent = np.argsort(-on.sum(axis=0), kind="stable")[:1000]
    Y = on[distinct][:, frequent].astype(np.int8).toarray()
    with warnings.catch_warnings(action="ignore"):  # what a model would lose is for fit to say
        return _firsts(find_relatives(X, Y, thorough=True).copies[places])


def _firsts(keys: Array) -> Array:
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[places]
