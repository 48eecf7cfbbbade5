"""The typical row of some data, against which a column's contribution is measured."""

import numpy as np
from scipy import sparse

from labelgraph._base.rows import take_rows
from labelgraph._base.types import Array, Matrix

#: Medians come from at most this many rows, evenly spaced.
SAMPLE_ROWS = 255


def sample_of(X: Matrix, weights: Array | None = None) -> Matrix:
    """Return a few evenly spaced rows, of those that weigh more than 0."""
    rows = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
    count = min(len(rows), SAMPLE_ROWS)
    return take_rows(X, rows[np.arange(count) * len(rows) // count])


def typical_row(X: Matrix, weights: Array | None = None) -> Matrix | None:
    """Return the columns' medians as a (1, d) CSR matrix, or None if X is not a numeric table.

    A column of a DataFrame that holds no numbers has NaN. A median is one of the column's values.

    Examples
    --------
    >>> typical_row(np.array([[0, 5], [0, 7], [1, 90]])).toarray()
    array([[0., 7.]])
    """
    if X.ndim != 2:
        return None
    sample, columns = sample_of(X, weights), np.arange(0)
    if sparse.issparse(sample):
        columns, counts = np.unique(sample.indices, return_counts=True)
        columns = columns[2 * counts >= sample.shape[0]]
        medians = _medians(sample[:, columns].toarray()) if len(columns) else np.empty(0)
    elif hasattr(sample, "iloc"):
        is_number = np.array([dtype.kind in "biuf" for dtype in sample.dtypes])
        medians = np.full(X.shape[1], np.nan)
        medians[is_number] = _medians(sample.iloc[:, is_number].to_numpy(float, na_value=np.nan))
    elif sample.dtype.kind in "biuf":
        medians = _medians(sample)
    else:
        return None
    kept = np.flatnonzero(medians)
    places = columns[kept] if sparse.issparse(sample) else kept
    return sparse.csr_array((medians[kept], places, [0, len(kept)]), (1, X.shape[1]))


def _medians(values: Array) -> Array:
    """Return the lower median of each column's known values."""
    ordered = np.sort(values.T.astype(np.float64, order="C"))  # NaN comes last
    n_known = np.count_nonzero(ordered == ordered, axis=1)
    return ordered[np.arange(len(ordered)), (n_known - 1) // 2]
