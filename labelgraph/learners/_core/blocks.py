"""Predictions for many rows, made a block at a time so that not all potentials exist at once."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.threads import run_threaded, usable_cores
from labelgraph._base.rows import even_blocks, take_rows
from labelgraph._base.types import Array, Matrix

#: A thread makes at most this many potentials at a time.
BLOCK_VALUES = 2**21


def split_rows(n_rows: int, row_size: int, most_rows: int) -> list[slice]:
    """Return the blocks. They do not depend on ``n_jobs``, so neither does any rounding."""
    return even_blocks(n_rows, min(BLOCK_VALUES // row_size, most_rows))


def gather(
    answer: Callable[[Matrix, slice], Matrix],
    X: Matrix,
    blocks: list[slice],
    n_labels: int,
    dtype: type | None,
    n_jobs: int | None,
) -> Matrix:
    """Return the (n, L) answers, which are sparse if there is no ``dtype``.

    Each thread takes a block all the way from X to its answer.
    """
    if len(blocks) == 1:
        found = answer(X, blocks[0])
        return found if dtype is None else found.astype(dtype, copy=False)
    # With fewer blocks than cores, the engine shares out each one's rows instead.
    n_rows, n_jobs = X.shape[0], n_jobs if len(blocks) >= usable_cores(n_jobs) else 1
    if dtype is None:
        found = run_threaded(lambda rows: answer(take_rows(X, rows), rows), blocks, n_jobs)
        return sparse.vstack(found, "csr")
    job = f"A prediction for {n_rows:,} rows and {n_labels:,} labels"
    instead = "top_labels, predict_labels or predict_sparse, or fewer rows at a time"
    check_memory(job, 8 * n_rows * n_labels, instead)
    result: Array = np.empty((n_rows, n_labels), dtype)

    def fill(rows: slice) -> None:
        result[rows] = answer(take_rows(X, rows), rows)

    run_threaded(fill, blocks, n_jobs)
    return result
