"""Splitting work over threads, without using more cores than there are."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


class _Worker(threading.local):
    #: In a thread of ``run_threaded``: set once nobody waits for its results any more.
    abandoned: threading.Event | None = None


_worker = _Worker()
_n_cores = cache(cpu_count)
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


def usable_cores(n_jobs: int | None) -> int:
    """Return how many threads a call may use. Inside a worker, that is the worker's share."""
    if n_jobs == 1 or _worker.abandoned:
        return 1
    backend, configured = get_active_backend()
    if is_dask(backend) and (n_jobs is None or in_dask_worker()):
        return 1  # what was configured is the cluster, not this machine's threads
    wanted = (configured or 1) if n_jobs is None else n_jobs
    if wanted == 0:
        raise ValueError("n_jobs=0 has no meaning. Use 1 or more, or -1 for all cores.")
    wanted = min(wanted, _n_cores()) if wanted > 0 else max(_n_cores() + 1 + wanted, 1)
    if wanted == 1 or not backend.nesting_level:
        return wanted
    # joblib tells each worker process its share in this variable; worker threads get no share.
    is_process = threading.current_thread() is threading.main_thread()
    return min(wanted, int(os.environ.get("OMP_NUM_THREADS", 1))) if is_process else 1


def is_dask(backend: Any) -> bool:
    """Whether a joblib back end is Dask's. Asking does not import Dask."""
    return type(backend).__name__ == "DaskDistributedBackend"


def in_dask_worker() -> bool:
    """Whether this thread is running a task of a Dask cluster. Dask must have been imported."""
    return hasattr(sys.modules["distributed.utils"].thread_state, "execution_state")


@cache
def _blas_controller() -> ThreadpoolController:
    """Return the handle on BLAS thread pools; finding them takes milliseconds, so do it once."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, so that it rounds the same way whatever ``n_jobs`` is.

    The setting is the whole process's, so only the last of overlapping users puts it back.
    """
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas_controller().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if first := _blas_limits.pop():
                first.restore_original_limits()


def stop_if_interrupted() -> None:
    """End a thread's task after Ctrl-C or another task's error. Call it in long loops."""
    if _worker.abandoned and _worker.abandoned.is_set():
        raise CancelledError


def run_threaded(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> list[Result]:
    """Return ``work(task)`` for each task, in order, from up to ``n_jobs`` threads."""

    def attempt(task: Task) -> Result:
        stop_if_interrupted()
        return work(task)

    if len(tasks) < 2:
        return [attempt(task) for task in tasks]
    if (n_threads := usable_cores(n_jobs)) == 1:
        with one_blas_thread():
            return [attempt(task) for task in tasks]
    # joblib's own threads poll for results, which adds 10 ms to every call.
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(n_threads, "labelgraph", setattr, (_worker, "abandoned", abandoned))
    with one_blas_thread(), pool:
        try:
            return list(pool.map(attempt, tasks))
        finally:
            abandoned.set()
