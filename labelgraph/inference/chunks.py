"""Running an engine over a batch, in chunks of rows that fit the working memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.threads import run_threaded, usable_cores
from labelgraph._base.types import Array
from labelgraph.inference.derived.f1_moments import reciprocal_series
from labelgraph.inference.queries import Answer
from labelgraph.potentials import Potentials

if TYPE_CHECKING:
    from labelgraph.inference.engine import Engine

#: About how much working memory one thread uses at a time.
CHUNK_BYTES = 2**25
#: Compiled code does not hear Ctrl-C, so a chunk should take no longer than this.
CHUNK_NANOSECONDS = 5e8
#: The open records of ``engines_run``. They are global, since rows are shared out among threads.
_records: dict[object, dict[tuple[str, str], None]] = {}


@contextmanager
def engines_run() -> Iterator[dict[tuple[str, str], None]]:
    """Gather, as keys in order, the (engine's name, query) of every ``run`` in the meantime."""
    key = object()
    try:
        yield _records.setdefault(key, {})
    finally:
        del _records[key]


def run(
    engine: "Engine",
    query: str,
    potentials: Potentials,
    *arguments: Any,
    n_jobs: int | None = None,
    then: Callable[[Potentials, Array], Array] | None = None,
    done: Callable[[slice], None] | None = None,
) -> Answer:
    """Answer a query chunk by chunk; ``then`` may shrink each chunk's result as it arrives.

    ``done`` is told the rows of each chunk that is finished.
    """

    for record in tuple(_records.values()):
        record[engine.name, query] = None

    def solve(chunk: Potentials, *own_arguments: Any) -> Answer:
        result = getattr(engine, query)(chunk, *own_arguments)
        if not isinstance(result, Answer):
            result = Answer(np.asarray(result), np.ones(chunk.n_rows, bool))
        if then is None:
            return result
        return Answer(then(chunk, result.value), result.converged, exact=result.exact)

    row_bytes = engine.row_bytes(potentials, query) + _result_bytes(potentials, query, *arguments)
    if row_bytes > CHUNK_BYTES:
        instead = "a smaller width, k or number of samples"
        check_memory(f"One row of {query} by {engine.name!r}", row_bytes, instead)
    elif potentials.n_rows > 1:
        slow_bytes = engine.cost(potentials, query) * CHUNK_BYTES / CHUNK_NANOSECONDS
        row_bytes = int(max(row_bytes, min(slow_bytes, CHUNK_BYTES)))
    return in_chunks(solve, potentials, row_bytes, *arguments, n_jobs=n_jobs, done=done)


def in_chunks(
    solve: Callable[..., Answer],
    potentials: Potentials,
    row_bytes: int,
    *arguments: Any,
    n_jobs: int | None = None,
    done: Callable[[slice], None] | None = None,
) -> Answer:
    """Apply ``solve`` to chunks of the rows, in threads, and gather the results.

    An array among the ``arguments`` has one entry per row, and is cut into the same chunks.
    """
    chunks = row_chunks(n_rows, row_bytes, n_jobs) if (n_rows := potentials.n_rows) > 1 else []
    if len(chunks) <= 1:
        answer = solve(potentials, *arguments)
        if done:
            done(slice(0, potentials.n_rows))
        return answer

    def solve_rows(rows: slice) -> Answer:
        own = (each[rows] if isinstance(each, np.ndarray) else each for each in arguments)
        return solve(potentials.take(rows), *own)

    # One row shows the shape of the result, and compiles what the threads will share.
    first = solve_rows(slice(0, 1))
    value = np.empty((potentials.n_rows, *first.value.shape[1:]), first.value.dtype)
    error = None if first.error is None else np.empty(value.shape)
    converged = np.empty(potentials.n_rows, bool)

    def fill(rows: slice) -> bool:
        answer = first if rows == slice(0, 1) else solve_rows(rows)
        value[rows], converged[rows] = answer
        if error is not None:
            error[rows] = answer.standard_error(exact=False)
        if done:
            done(rows)
        return answer.exact

    return Answer(value, converged, error, all(run_threaded(fill, chunks, n_jobs)))


def row_chunks(n_rows: int, row_bytes: int, n_jobs: int | None = None) -> list[slice]:
    """Split the rows into chunks that fit the working memory and keep every thread busy."""
    step = CHUNK_BYTES // row_bytes
    if n_jobs is not None and n_rows > 1 and (n_threads := usable_cores(n_jobs)) > 1:
        step = min(step, -(-n_rows // (4 * n_threads)))
    step = max(1, step)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _result_bytes(potentials: Potentials, query: str, n_sets: int = 1, _: Any = None) -> int:
    n_labels = potentials.n_labels
    if query == "f1_moments":
        n_sets = len(reciprocal_series(n_labels)[0])
    return n_labels * (16 * n_labels if query.endswith("_marginals") else 16 * n_sets)
