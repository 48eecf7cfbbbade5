"""Timing one engine on one query, within a budget of seconds."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
from numba.core.event import install_timer

from labelgraph._base.types import Array
from labelgraph.inference import EngineError, Posterior

#: Each run is given at most this many times the rows of the run before.
GROWTH = 8


@dataclass(frozen=True)
class Trial:
    """An engine's answer to one query about the first rows."""

    value: Array = field(default_factory=lambda: np.empty((0, 0)))
    #: Which of those rows are answered exactly.
    proved: Array = field(default_factory=lambda: np.empty(0, bool))
    seconds_per_row: float = np.nan
    warned: tuple[str, ...] = ()
    failure: str = ""

    @property
    def n_rows(self) -> int:
        return len(self.value)


def within_budget(
    posterior_of: Callable[[int], Posterior], query: str, n_rows: int, seconds: float
) -> Trial:
    """Answer ever more of the first rows, and return the last run."""
    trial = Trial()
    try:
        _timed(posterior_of(1), query)  # imports, and compiles for this graph
        trial = _timed(posterior_of(1), query)
        while trial.n_rows < n_rows:
            size = int(min(n_rows, GROWTH * trial.n_rows, seconds / trial.seconds_per_row))
            if size < min(n_rows, 2 * trial.n_rows):
                break
            trial = _timed(posterior_of(size), query)
    except Exception as error:  # one engine's failure must not lose the others' results
        # The table names the engine, and shows which others apply.
        if isinstance(error, EngineError):
            text = error.reason if error.row is None else str(error)
        else:
            text = f"{type(error).__name__}: {error}"
        return replace(trial, failure=text[:1].upper() + text[1:])
    return trial


def _timed(posterior: Posterior, query: str) -> Trial:
    # Some kernels are first needed by a rare row, so a warm-up alone does not keep compilation out.
    compiling: list[float] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with install_timer("numba:compiler_lock", compiling.append):
            start = perf_counter()
            value = posterior.ask(query)
            elapsed = perf_counter() - start
    # With no rows there is no search to finish, so this asks about the method alone.
    exact = posterior.with_potentials(posterior.potentials.take(slice(0))).is_exact(query)
    warned = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    seconds = max(elapsed - sum(compiling), 1e-9)
    return Trial(value, exact & posterior.converged(query), seconds / len(value), warned)
