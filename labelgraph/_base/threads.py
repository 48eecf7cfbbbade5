"""Splitting work over threads."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def blas_controller() -> ThreadpoolController:
    """Return the handle on BLAS thread pools; finding them takes milliseconds, so do it once."""
    return ThreadpoolController().select(user_api="blas")


def run_threaded(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> list[Result]:
    """Return ``work(task)`` for each task, in order, from up to ``n_jobs`` threads."""
    if len(tasks) < 2 or effective_n_jobs(n_jobs) == 1:
        return [work(task) for task in tasks]
    with blas_controller().limit(limits=1):
        return Parallel(n_jobs, require="sharedmem")(delayed(work)(task) for task in tasks)
