"""32-bit hashes of the training rows, by which a fitted model recognises them later.

A row's hash is a sum over its non-zero entries, taken in single precision. So it does not depend
on the container, the dtype or the sparse format. Model files hold these hashes: a change to them
needs a migration that drops the old ones.
"""

from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from scipy import sparse

from labelgraph._base.jit import inline, lean, plain
from labelgraph._base.rows import even_blocks
from labelgraph._base.types import Array, Matrix

#: A model keeps at most this many hashes of each kind.
MOST_HASHES = 2**16
_BLOCK_VALUES = 2**18
_u32 = np.uint32


class HashSample(NamedTuple):
    """The hashes of n rows; or if there are too many, a sample: all those up to ``limit``."""

    hashes: Array  #: (m,) uint32
    counts: Array | None  #: (m,): how many rows each stands for, unless it is one
    limit: int
    n_rows: int

    @classmethod
    def of(cls, hashes: Array) -> Self:
        """Keep (n,) hashes, or the smallest of them."""
        if len(hashes) <= MOST_HASHES:
            return cls(hashes, None, 2**32 - 1, len(hashes))
        distinct, counts = np.unique(hashes, return_counts=True)
        limit = int(distinct[MOST_HASHES - 1]) if len(distinct) > MOST_HASHES else 2**32 - 1
        distinct, counts = distinct[:MOST_HASHES].copy(), counts[:MOST_HASHES].astype(_u32)
        return cls(distinct, counts, limit, len(hashes))


def hash_rows(X: Matrix, packed_sets: Matrix) -> tuple[Array, Array]:
    """Return (n,) hashes of checked features, and of the rounded features with the packed labels.

    The first survives a correction of the labels. The second survives a file with fewer digits, or
    a transformer run in another precision, and tells apart rows whose features have few values.
    """
    exact, rounded = _hash_features(X)
    return exact, rounded + _hash_features(packed_sets)[0] * _u32(0x2545F491)


def _hash_features(X: Matrix) -> Array:
    if sparse.issparse(X):
        return _hash_sparse(X)
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return _hash_numbers(X)
    import pandas as pd

    frame = pd.DataFrame(X, dtype=object if isinstance(X, np.ndarray) else None)
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return _hash_numbers(frame.to_numpy(np.float64, na_value=np.nan))
    hashes = np.zeros((2, len(frame)), _u32)
    for place, (_, column) in enumerate(frame.items()):
        numbers, texts = _numbers_and_texts(column)
        hashes += _hash_numbers(numbers[:, None], place) + texts * _u32(2 * place + 1)
    return hashes


def _numbers_and_texts(column: Any) -> tuple[Array, Array]:
    """Return a column's numbers, however they are held, and hashes of its other values, or 0."""
    import pandas as pd

    texts = np.zeros(len(column), _u32)
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), texts
    written = column.astype(str) if column.dtype.kind in "mM" else column
    cells = np.where(column.isna(), "", written.to_numpy(object))
    cells = np.frompyfunc(_plain_text, 1, 1)(cells)
    cells[cells == b"true"], cells[cells == b"false"] = b"1", b"0"
    numbers = pd.to_numeric(cells, errors="coerce").astype(np.float64)
    is_text = np.isnan(numbers)
    texts[is_text] = np.fromiter(map(crc32, cells[is_text]), _u32)
    return numbers, texts


def _plain_text(cell: Any) -> bytes:
    """Case, spacing and line endings change when a file is tidied, and hardly matter to a model."""
    return b" ".join(str(cell).casefold().encode(errors="replace").split())


def _bits(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return plain(values, np.float32).view(_u32)


def _hash_numbers(X: Array, first_column: int = 0) -> Array:
    hashes = np.empty((2, len(X)), _u32)
    for rows in even_blocks(len(X), _BLOCK_VALUES // max(X.shape[1], 1)):
        _dense_sums(_bits(X[rows]), first_column, hashes[0, rows], hashes[1, rows])
    return hashes


def _hash_sparse(X: Matrix) -> Array:
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    hashes = np.empty((2, X.shape[0]), _u32)
    _sparse_sums(_bits(X.data), plain(X.indices, np.int32), plain(X.indptr, np.int64), *hashes)
    return hashes


@inline
def _entry_hashes(bits: Any, column: int) -> tuple[Any, Any]:
    """Return what an entry adds to the exact hash and to the rounded one."""
    magnitude = _u32(bits & _u32(0x7FFFFFFF))
    bits = _u32(0x7FC00000) if magnitude > _u32(0x7F800000) else bits  # every NaN is the same
    # Six bits of the mantissa stay. The offset keeps round numbers away from the boundaries.
    mixed = _u32(_u32(_u32(bits + _u32(0xB5A7)) >> _u32(17)) + _u32(column) * _u32(0x9E3779B1))
    mixed = _u32(_u32(mixed ^ (mixed >> _u32(16))) * _u32(0x85EBCA6B))
    mixed = _u32(_u32(mixed ^ (mixed >> _u32(13))) * _u32(0xC2B2AE35))
    mixed = _u32(mixed ^ (mixed >> _u32(16))) if magnitude else _u32(0)
    return _u32(mixed * _u32(bits + bits + _u32(1))), mixed


@lean
def _dense_sums(bits: Array, first_column: int, exact: Array, rounded: Array) -> None:
    for row in range(len(bits)):
        fine = coarse = _u32(0)
        for column in range(bits.shape[1]):
            a, b = _entry_hashes(bits[row, column], first_column + column)
            fine, coarse = _u32(fine + a), _u32(coarse + b)
        exact[row], rounded[row] = fine, coarse


@lean
def _sparse_sums(bits: Array, columns: Array, starts: Array, exact: Array, rounded: Array) -> None:
    for row in range(len(exact)):
        fine = coarse = _u32(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            a, b = _entry_hashes(bits[entry], columns[entry])
            fine, coarse = _u32(fine + a), _u32(coarse + b)
        exact[row], rounded[row] = fine, coarse
