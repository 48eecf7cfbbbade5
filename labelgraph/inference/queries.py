"""The queries that engines answer, and the form of their answers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from labelgraph._base.limits import check_memory
from labelgraph._base.types import Array
from labelgraph.inference.derived.f1_moments import reciprocal_series

SEARCH_QUERIES = ("map", "top_k")
SUM_QUERIES = (
    "marginals",
    "pair_marginals",
    "size_marginals",
    "log_partition",
    "entropy",
    "sample",
)
QUERIES = SEARCH_QUERIES + SUM_QUERIES
_ANSWERED_FROM = {"log_prob": "log_partition", "f1_samples": "f1_moments"}


@dataclass(eq=False, slots=True)
class Answer:
    """An engine's result, with one entry per row. It unpacks as ``value, converged``."""

    value: Array
    #: (n,): whether each row's search finished, or its iteration converged.
    converged: Array
    #: The standard error of each value, from an engine that estimates it.
    error: Array | None = None
    #: Whether an engine that may approximate has answered every row exactly.
    exact: bool = False

    def __iter__(self) -> Iterator[Array]:
        return iter((self.value, self.converged))

    def __getitem__(self, index: int) -> Array:
        return (self.value, self.converged)[index]

    def standard_error(self, exact: bool) -> Array:
        """Return ``error``; without one, 0 if the engine is ``exact`` and otherwise NaN."""
        if self.error is not None:
            return self.error
        return np.full(self.value.shape, 0.0 if exact else np.nan)


def known_query(query: str) -> str:
    """Return the query whose engine answers this one."""
    if query not in (names := (*QUERIES, *_ANSWERED_FROM)):
        raise ValueError(f"Unknown query {query!r}. The queries are {', '.join(names)}.")
    return _ANSWERED_FROM.get(query, query)


def public_name(query: str) -> str:
    """Return what users call a query."""
    return "f1_samples" if query == "f1_moments" else query


def result_shape(query: str, n: int, n_labels: int, n_sets: int = 1, *_: Array) -> tuple[int, ...]:
    """Return the shape of a query's answer for n rows, given the query's own arguments."""
    return {
        "map": (n, n_labels),
        "marginals": (n, n_labels),
        "pair_marginals": (n, n_labels, n_labels),
        "size_marginals": (n, n_labels, n_labels + 1),
        "f1_moments": (n, len(reciprocal_series(n_labels)[0]), n_labels),
        "top_k": (n, n_sets, n_labels),
        "sample": (n, n_sets, n_labels),
    }.get(query, (n,))


def check_result(query: str, *sizes: Any) -> tuple[tuple[int, ...], Any]:
    """Return ``result_shape`` and the answer's type, or refuse one that would not fit in memory."""
    shape = result_shape(query, *sizes)
    dtype = np.int8 if query in (*SEARCH_QUERIES, "sample") else np.float64
    if (size := math.prod(shape)) > 2**20:
        instead = "top_labels, top_k_sparse, fewer rows at a time, or a smaller k or m"
        check_memory(f"A result of shape {shape}", size * np.dtype(dtype).itemsize, instead)
    return shape, dtype


def rows_marked_impossible(value: Array) -> Array:
    """Return the rows of an answer that hold -1, NaN or -inf in place of a result."""
    first_set = value[:, 0] if value.ndim == 3 else value
    mark = 0 if value.dtype == np.int8 else -np.finfo(np.float64).max
    if first_set.min(initial=0) >= mark:
        return np.empty(0, np.int64)
    return np.flatnonzero(~(first_set >= mark).reshape(len(value), -1).all(axis=1))
