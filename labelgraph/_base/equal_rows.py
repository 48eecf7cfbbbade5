"""Finding the rows whose features are exactly equal."""

import numpy as np
import pandas as pd
from scipy import sparse

from labelgraph._base.types import Array, Matrix


def first_equal(X: Matrix) -> Array:
    """Return, for each of n rows, the first row with the same features."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        cells = pd.util.hash_array(pd.util.hash_array(X.data) + X.indices.astype(np.uint64))
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])
        return first_with_key(np.diff(totals[X.indptr]))
    table = pd.DataFrame(X)
    if np.dtype(object) in set(table.dtypes):  # such a cell may be a list, which has no hash
        table = table.apply(lambda column: column.astype(str) if column.dtype == object else column)
    return first_with_key(pd.util.hash_pandas_object(table, index=False).to_numpy())


def first_with_key(keys: Array) -> Array:
    """Return, for each of (n,) keys, the position of the first that equals it."""
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[places]
