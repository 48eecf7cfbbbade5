"""Timing one engine on one query, within a budget of seconds."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
from numba.core.event import install_timer

from labelgraph._base.types import Array
from labelgraph.inference import ENGINES, Engine, EngineError, Posterior
from labelgraph.inference.chunks import engines_run

#: Each run is given at most this many times the rows of the run before.
GROWTH = 8
#: The last run is repeated this often at least, and up to that often while time is left.
MIN_RUNS, MAX_RUNS = 2, 7
#: Further repeats stop after this many seconds, however large the budget.
REPEAT_SECONDS = 1.0


@dataclass(frozen=True)
class Trial:
    """An engine's answer to one query about the first rows."""

    value: Array = field(default_factory=lambda: np.empty((0, 0)))
    #: Which of those rows are answered exactly.
    proved: Array = field(default_factory=lambda: np.empty(0, bool))
    #: The share of them in which the engine itself reports that it converged.
    converged: float = np.nan
    #: The seconds per row of each timed run.
    times: tuple[float, ...] = ()
    #: The name of the engine that answered, which "auto" chooses; then any that it fell back on.
    engine: str = ""
    warned: tuple[str, ...] = ()
    failure: str = ""

    @property
    def n_rows(self) -> int:
        return len(self.value)

    @property
    def seconds_per_row(self) -> float:
        return float(np.median(self.times)) if self.times else np.nan


def trials(whole: Posterior, engine: Engine | None, query: str, seconds: float) -> Iterator[Trial]:
    """Answer ever more of the first rows, then repeat. Each trial supersedes the one before."""

    def timed(n_rows: int) -> Trial:
        rows = whole.potentials.take(slice(n_rows))
        return _timed(Posterior(rows, engine, whole.seed, whole.n_jobs), query)

    trial, n_rows = Trial(), whole.potentials.n_rows
    try:
        first = timed(1)  # imports, and plans for this graph
        yield (trial := replace(first, times=()))
        yield (trial := timed(1))
        if seconds < first.seconds_per_row < 1.5 * trial.seconds_per_row:
            # The warm-up of a slow engine was a run like any other, and need not be paid again.
            yield (trial := replace(trial, times=first.times + trial.times))
        while trial.n_rows < n_rows:
            size = int(min(n_rows, GROWTH * trial.n_rows, seconds / trial.seconds_per_row))
            if size < min(n_rows, 2 * trial.n_rows):
                break
            yield (trial := timed(size))
        while len(trial.times) < MIN_RUNS or (
            len(trial.times) < MAX_RUNS
            and sum(trial.times) * trial.n_rows < min(seconds, REPEAT_SECONDS)
        ):
            yield (trial := replace(trial, times=trial.times + timed(trial.n_rows).times))
    except Exception as error:  # one engine's failure must not lose the others' results
        # The table names the engine, and shows which others apply.
        if isinstance(error, EngineError):
            text = error.reason if error.row is None else str(error)
        else:
            text = f"{type(error).__name__}: {error}"
        yield replace(trial, failure=text[:1].upper() + text[1:])


def _timed(posterior: Posterior, query: str) -> Trial:
    # Some kernels are first needed by a rare row, so a warm-up alone does not keep compilation out.
    compiling: list[float] = []
    with warnings.catch_warnings(record=True) as caught, engines_run() as ran:
        warnings.simplefilter("always")
        with install_timer("numba:compiler_lock", compiling.append):
            start = perf_counter()
            value = posterior.ask(query)
            elapsed = perf_counter() - start
    # With no rows there is no search to finish, so this asks about the method alone.
    method = posterior.with_potentials(posterior.potentials.take(slice(0)))
    converged = posterior.converged(query)
    first = posterior.engine_for(query)
    used = [name for name, asked in ran if asked == query and name in ENGINES]
    return Trial(
        value,
        proved=(posterior.is_exact(query) or method.is_exact(query)) & converged,
        converged=float(converged.mean()),
        times=(max(elapsed - sum(compiling), 1e-9) / len(value),),
        engine=", then ".join([first, *(name for name in used if name not in first.split("+"))]),
        warned=tuple(dict.fromkeys(_note(warning.message) for warning in caught)),
    )


def _note(warning: Warning | str) -> str:
    """Drop a warning's advice about a posterior, which the table's reader does not have."""
    problem, advice, _ = str(warning).partition(" (the first is row")
    return f"{problem}." if advice else problem
