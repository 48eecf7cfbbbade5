"""Label matrices, as every reader returns them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.types import Array, Matrix

#: A label matrix with more cells than this is returned sparse.
MOST_DENSE_CELLS = 2**29


def compact(Y: Array) -> Array:
    """Return int8, or float64 if some labels are unknown."""
    return np.ascontiguousarray(Y, dtype=np.float64 if np.isnan(Y).any() else np.int8)


def indicators(sets: Sequence[Sequence[Any]], n_labels: int) -> Matrix:
    """Return Y from sets of label numbers."""
    starts = np.cumsum([0, *map(len, sets)])
    numbers = np.fromiter(chain.from_iterable(sets), np.int64, starts[-1])
    Y = sparse.csr_matrix((np.ones(len(numbers), bool), numbers, starts), (len(sets), n_labels))
    Y.sum_duplicates()
    Y = Y.astype(np.int8)
    return Y.toarray() if Y.shape[0] * n_labels <= MOST_DENSE_CELLS else Y
