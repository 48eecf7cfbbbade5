"""Taking one job up a ladder of sizes. Memory is read from /proc, so this needs Linux."""

import ctypes
import re
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, NamedTuple

Work = Callable[[], object]

PREDICTION_ROWS = (1, 10, 100, 1000, 10_000, 100_000)
TRAINING_ROWS = (1000, 10_000, 100_000)
#: A single run is given up after this many times the budget.
PATIENCE = 25
#: A job is repeated until it has run for this share of the budget.
REPEATS = 0.03
STATUS = Path("/proc/self/status")


class Job(NamedTuple):
    """What to time. ``prepare`` and ``yardstick`` take a number of rows, and return the work."""

    part: str
    name: str
    data: str
    prepare: Callable[[int], Work]
    yardstick: Callable[[int], Work] | None = None
    ladder: tuple[int, ...] = PREDICTION_ROWS
    #: The work on the ladder's first size, with ten times as much of something else.
    tenfold: dict[str, Callable[[int], Work]] | None = None


def measure(job: Job, budget: float) -> dict[str, Any]:
    """Return one line of the results. A refusal, or giving up, is recorded in ``note``."""
    line: dict[str, Any] = {"part": job.part, "job": job.name, "data": job.data}
    times: dict[int, float] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        try:
            for n_rows in job.ladder:
                times[n_rows], line["peak_mb"] = _time(job.prepare, n_rows, budget, cold=not times)
                if _next_time(list(times.values())) > budget:
                    break
            for what, prepare in (job.tenfold or {}).items():
                seconds = _time(prepare, job.ladder[0], budget)[0]
                line[f"growth_{what}"] = seconds / times[job.ladder[0]]
        except TimeoutError:
            line["note"] = f"given up after {PATIENCE * budget:g} s"
        except ValueError as refusal:
            line["note"] = f"refused: {refusal}"
    if caught:
        line.setdefault("note", f"warned: {caught[0].message}")
    if not times:
        return line
    n_rows, seconds = times.popitem()
    line |= {"rows": n_rows, "seconds": seconds, "one_row": times.get(1, seconds)}
    if job.ladder[0] > 1:
        del line["one_row"]
    if times:
        line["growth_rows"] = seconds / times[n_rows // 10]
    if job.yardstick:
        line["gap"] = seconds / _yardstick_time(job.yardstick, n_rows, budget)
    return line


@cache
def _yardstick_time(prepare: Callable[[int], Work], n_rows: int, budget: float) -> float:
    return _time(prepare, n_rows, budget)[0]


def _next_time(times: list[float]) -> float:
    """Guess the time for ten times the rows. Of a first time, much may be a fixed cost."""
    return 3 * times[0] if len(times) == 1 else times[-1] + 10 * (times[-1] - times[-2])


def _time(
    prepare: Callable[[int], Work], n_rows: int, budget: float, cold: bool = False
) -> tuple[float, float]:
    """Return the best time, and the megabytes by which the first run raised the resident size."""
    with _deadline(PATIENCE * budget):
        work = prepare(n_rows)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS", STATUS.read_text())
    seconds, child = _once(work, budget)
    peak = megabytes("VmHWM", child) if child else megabytes("VmHWM", STATUS.read_text()) - before
    times = [seconds]
    # A job's first run may have compiled something, so only a very long one stands alone.
    while sum(times[1:]) < REPEATS * budget and times[0] < (9 * budget if cold else budget):
        times.append(_once(work, budget)[0])
    return min(times), peak


def _once(work: Work, budget: float) -> tuple[float, str]:
    """Return the time, and if the work ran a process, what that printed: its status among it."""
    with _deadline(PATIENCE * budget):
        start, result = time.perf_counter(), work()
        seconds = time.perf_counter() - start
    return seconds, result.stdout if isinstance(result, CompletedProcess) else ""


def megabytes(key: str, status: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", status)[0]) / 1000


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
