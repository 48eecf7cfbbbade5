"""Finding the rows of a data set that repeat an earlier one, within a budget of work."""

import warnings

import numpy as np

from labelgraph._base.equal_rows import first_with_key
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import frequent_labels
from labelgraph.preprocessing.cells import TEXT

#: Near-copies are sought among at most this many distinct rows, and characters of text.
MOST_ROWS, MOST_CHARACTERS = 20_000, 2_000_000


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

    Y = frequent_labels(on[distinct])
    with warnings.catch_warnings(action="ignore"):  # what a model would lose is for fit to say
        return first_with_key(find_relatives(X, Y, thorough=True).copies[places])
