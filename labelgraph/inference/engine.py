"""The interface of an engine, and running one over a batch in chunks."""

from collections.abc import Callable, Hashable
from copy import copy
from functools import lru_cache, wraps
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from labelgraph._base.limits import check_memory
from labelgraph._base.parallel.threads import run_threaded, usable_cores
from labelgraph._base.types import Array
from labelgraph.inference.derived.f1_moments import f1_moments_of, reciprocal_series
from labelgraph.potentials import Potentials

#: About how much working memory one thread uses at a time.
CHUNK_BYTES = 2**25
#: Compiled code does not hear Ctrl-C, so a chunk should take no longer than this.
CHUNK_NANOSECONDS = 5e8

Compiled = TypeVar("Compiled")


class Answer(NamedTuple):
    """An engine's result, one row a row of the batch."""

    value: Array
    #: (n,): whether each row's search finished, or its iteration converged.
    settled: Array


class Engine(BaseEstimator):
    """A way of answering queries about potentials.

    A subclass defines a method for each query that it answers. The method is given a chunk of the
    rows, with evidence and constraints already among the potentials, and returns an array or an
    :class:`Answer`. A row in which no set is possible is marked as the last column says.

    ================================  =============  ====
    ``map(potentials)``               (n, L)         -1
    ``top_k(potentials, k)``          (n, k, L)      -1
    ``marginals(potentials)``         (n, L)         NaN
    ``pair_marginals(potentials)``    (n, L, L)      NaN
    ``size_marginals(potentials)``    (n, L, L + 1)  NaN
    ``log_partition(potentials)``     (n,)           -inf
    ``entropy(potentials)``           (n,)           NaN
    ``sample(potentials, m, seeds)``  (n, m, L)      -1
    ================================  =============  ====

    ``seeds`` is (n,) uint64. Draw each row's samples from its own seed alone: then rows are
    independent, and the result does not depend on the chunks.

    Examples
    --------
    >>> from labelgraph import Engine, LabelGraph, Potentials, infer
    >>> class IgnoreEdges(Engine):
    ...     def map(self, potentials):
    ...         return potentials.unary > 0
    >>> potentials = Potentials.pairwise(LabelGraph.chain(2), [[1.0, -1.0]], [3.0])
    >>> infer(potentials, IgnoreEdges()).map()
    array([[1, 0]], dtype=int8)
    """

    #: Whether a settled answer is exact.
    exact = False
    #: Whether a search may stop before it has proved its answer.
    budgeted = False
    #: Whether the engine is handed a mixture whole; if not, it is run on each member.
    takes_mixtures = False

    @property
    def name(self) -> str:
        """What ``Posterior.engine_for`` calls this engine."""
        return type(self).__name__

    def answers(self, query: str) -> bool:
        """Whether the engine has a method for this query."""
        return hasattr(self, "size_marginals" if query == "f1_moments" else query)

    def f1_moments(self, potentials: Potentials) -> Array | Answer:
        """Return the (n, rates, L) moments that ``"f1_samples"`` needs; see ``sizes.py``."""
        return run(self, "size_marginals", potentials, then=lambda _, joint: f1_moments_of(joint))

    def objection(self, potentials: Potentials) -> str | None:
        """Say why the engine cannot work on these potentials, without allocating; or ``None``."""
        return None

    def is_exact(self, potentials: Potentials, query: str) -> bool:
        """Whether a settled answer to this query is exact."""
        return self.exact

    def row_bytes(self, potentials: Potentials, query: str) -> int:
        """Estimate the working memory for one row, which sets the size of a chunk."""
        return 32 * potentials.n_labels

    def cost(self, potentials: Potentials, query: str) -> float:
        """Estimate the nanoseconds that one row takes; 0 if that cannot be told."""
        return 0.0

    def score(self, potentials: Potentials, sets: Array) -> Array:
        """Return the (n, k) scores of (n, k, L) sets in the distribution that the engine uses."""
        return potentials.score_sets(sets)

    def seeded(self, seed: int) -> Self:
        """Return the engine with this seed, if it takes one and has none."""
        if getattr(self, "random_state", 0) is not None:
            return self
        return copy(self).set_params(random_state=seed)


def run(
    engine: Engine,
    query: str,
    potentials: Potentials,
    *arguments: Any,
    n_jobs: int | None = None,
    then: Callable[[Potentials, Array], Array] | None = None,
) -> Answer:
    """Answer a query chunk by chunk; ``then`` may shrink each chunk's result as it arrives."""

    def solve(chunk: Potentials, *own_arguments: Any) -> Answer:
        result = getattr(engine, query)(chunk, *own_arguments)
        if not isinstance(result, Answer):
            result = Answer(np.asarray(result), np.ones(chunk.n_rows, bool))
        return result if then is None else Answer(then(chunk, result.value), result.settled)

    row_bytes = engine.row_bytes(potentials, query) + _result_bytes(potentials, query, *arguments)
    if row_bytes > CHUNK_BYTES:
        instead = "a smaller width, k or number of samples"
        check_memory(f"One row of {query} by {engine.name!r}", row_bytes, instead)
    elif potentials.n_rows > 1:
        slow_bytes = engine.cost(potentials, query) * CHUNK_BYTES / CHUNK_NANOSECONDS
        row_bytes = int(max(row_bytes, min(slow_bytes, CHUNK_BYTES)))
    return in_chunks(solve, potentials, row_bytes, *arguments, n_jobs=n_jobs)


def in_chunks(
    solve: Callable[..., Answer],
    potentials: Potentials,
    row_bytes: int,
    *arguments: Any,
    n_jobs: int | None = None,
) -> Answer:
    """Apply ``solve`` to chunks of the rows, in threads, and gather the results.

    An array among the ``arguments`` has one entry per row, and is cut into the same chunks.
    """
    chunks = row_chunks(potentials.n_rows, row_bytes, n_jobs)
    if len(chunks) <= 1:
        return solve(potentials, *arguments)

    def solve_rows(rows: slice) -> Answer:
        own = (each[rows] if isinstance(each, np.ndarray) else each for each in arguments)
        return solve(potentials.take(rows), *own)

    # One row shows the shape of the result, and compiles what the threads will share.
    first = solve_rows(slice(1)).value
    value = np.empty((potentials.n_rows, *first.shape[1:]), first.dtype)
    settled = np.empty(potentials.n_rows, bool)

    def fill(rows: slice) -> None:
        value[rows], settled[rows] = solve_rows(rows)

    run_threaded(fill, chunks, n_jobs)
    return Answer(value, settled)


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


def per_structure(compile_: Callable[..., Compiled]) -> Callable[..., Compiled]:
    """Cache a function of potentials by their structure, and by any further arguments."""

    @lru_cache(maxsize=64)
    def slot(*key: Hashable) -> list[Compiled]:
        return []

    @wraps(compile_)
    def cached(potentials: Potentials, *arguments: Hashable) -> Compiled:
        found = slot(potentials.structure, *arguments)
        if not found:
            found.append(compile_(potentials, *arguments))
        return found[0]

    return cached
