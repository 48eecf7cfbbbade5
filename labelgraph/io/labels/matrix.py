"""Label matrices, as every reader returns them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from labelgraph._base.keywords import keyword
from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array, Matrix
from labelgraph.labels.matrix import is_large, sparse_labels, with_nan
from labelgraph.labels.sets import UNKNOWN

#: What an unknown cell takes, with the copies that are made of it, in a dense and a sparse Y.
_DENSE_BYTES, _SPARSE_BYTES = 8, 32


def compact(Y: Matrix) -> Matrix:
    """Return int8, or float64 if some labels are unknown. A sparse Y stays so if it is large."""
    if not sparse.issparse(Y):
        return np.ascontiguousarray(Y, dtype=np.float64 if np.isnan(Y).any() else np.int8)
    Y = sparse.csr_array(Y, dtype=np.float64 if np.isnan(Y.data).any() else np.int8)
    if not _stays_sparse(Y.shape, Y.nnz):
        return Y.toarray()
    Y.eliminate_zeros()
    Y.sort_indices()
    return Y


def filled(Y: Matrix, values: Array) -> Matrix:
    """Add one of (n,) values to every cell of its row, and return Y compact. NaN is unknown."""
    rows, n_labels = np.flatnonzero(values), Y.shape[1]
    if not len(rows):
        return compact(Y)
    n_cells = len(rows) * n_labels
    is_sparse = sparse.issparse(Y) and _stays_sparse(Y.shape, Y.nnz + n_cells)
    if sparse.issparse(Y):
        check_memory(
            f"Holding the unknown cells of {len(rows):,} rows and {n_labels:,} labels",
            n_cells * _SPARSE_BYTES if is_sparse else Y.shape[0] * n_labels * _DENSE_BYTES,
            f"only the rows whose labels are known, or {keyword('label_values')} if such cells "
            "mean no",
        )
    if not is_sparse:
        return compact(Y + values[:, None])
    starts = np.r_[0, np.cumsum(values != 0)] * n_labels
    columns = np.tile(np.arange(n_labels, dtype=np.int32), len(rows))
    return compact(Y + sparse.csr_array((values[rows].repeat(n_labels), columns, starts), Y.shape))


def from_cells(rows: Array, places: Array, values: Array, others: Array, n_labels: int) -> Matrix:
    """Return Y from distinct cells, and the (n,) value of each row's other cells."""
    # The rows are filled with numbers first, since NaN could not be taken from a cell again.
    own, rest = (np.nan_to_num(each, nan=UNKNOWN).astype(np.int8) for each in (values, others))
    changes = sparse.csr_array((own - rest[rows], (rows, places)), (len(others), n_labels))
    return with_nan(filled(changes, rest))


def without_labels(Y: Matrix, rows: Array, value: float) -> Matrix:
    """Give all cells of the rows that (n,) booleans choose one value: 0, or NaN for unknown."""
    kept = sparse_labels(Y).copy()
    kept.data[rows.repeat(np.diff(kept.indptr))] = 0
    return filled(kept, np.where(rows, value, 0))


def indicators(sets: Sequence[Sequence[Any]], n_labels: int) -> Matrix:
    """Return Y from sets of label numbers."""
    starts = np.cumsum([0, *map(len, sets)])
    numbers = np.fromiter(chain.from_iterable(sets), np.int64, starts[-1])
    Y = sparse.csr_array((np.ones(len(numbers), bool), numbers, starts), (len(sets), n_labels))
    Y.sum_duplicates()
    return compact(Y)


def _stays_sparse(shape: tuple[int, ...], n_stored: int) -> bool:
    return is_large(*shape) and 4 * n_stored <= shape[0] * shape[1]
