"""Independent jobs, run wherever the user's joblib back end says."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeAlias

from joblib import parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from labelgraph._base.parallel.dask_backend import run_on_dask
from labelgraph._base.parallel.threads import in_dask_worker, is_dask, one_blas_thread, run_threaded
from labelgraph._base.progress import progress

Job: TypeAlias = partial[Any]
#: Is given each job's position and result.
Receiver: TypeAlias = Callable[[int, Any], None]


def run_jobs(
    jobs: Sequence[Job],
    n_jobs: int | None,
    *,
    releases_gil: bool = False,
    isolate: bool = False,
    then: Callable[[int, Any], Any] | None = None,
    description: str = "",
    verbose: bool = False,
) -> list[Any]:
    """Return the results of some pure, picklable calls, in order.

    They go to the back end chosen with ``joblib.parallel_config``. If there is none, they go to
    threads if they release the GIL, and else to processes. With ``n_jobs=1`` they stay here. So
    does a lone job, unless ``isolate`` says that its crash must not end this process. Jobs get one
    BLAS thread each, so their results are the same wherever they run.

    ``then(position, result)`` is called in this process as each job ends, perhaps from several
    threads at once, and its value replaces the result.

    Examples
    --------
    >>> run_jobs([partial(pow, 2, k) for k in range(4)], n_jobs=2, releases_gil=True)
    [1, 2, 4, 8]
    """
    results: list[Any] = [None] * len(jobs)
    bar = progress(jobs, description, verbose)

    def receive(position: int, result: Any) -> None:
        results[position] = result if then is None else then(position, result)
        if verbose:
            bar.update()

    with bar if verbose else nullcontext():
        if len(jobs) > 1 or isolate:
            _spread(jobs, n_jobs, releases_gil, receive)
        elif jobs:  # a lone job never moves, so a wrapped estimator may keep its BLAS threads
            with one_blas_thread() if releases_gil else nullcontext():
                receive(0, jobs[0]())
    return results


@contextmanager
def one_core() -> Iterator[None]:
    """Keep a worker's task to one core, whatever ``n_jobs`` the estimators inside it have."""
    with parallel_config(backend="sequential"), one_blas_thread():
        yield


def _spread(jobs: Sequence[Job], n_jobs: int | None, releases_gil: bool, receive: Receiver) -> None:
    backend, configured = get_active_backend()
    if n_jobs is None:
        n_jobs = configured or backend.default_n_jobs
    if is_dask(backend) and in_dask_worker():
        n_jobs = 1
    if n_jobs == 1:
        return _in_threads(jobs, lambda job: job(), 1, receive)
    run = partial(_run, settings=get_config())
    if is_dask(backend):
        return run_on_dask(jobs, run, backend, receive)
    backend, _ = get_active_backend(prefer="threads" if releases_gil else None)
    if getattr(backend, "supports_sharedmem", False):
        return _in_threads(jobs, run, n_jobs, receive)
    return _in_processes(jobs, backend, n_jobs, receive)


def _in_threads(
    jobs: Sequence[Job], run: Callable[[Job], Any], n_jobs: int, receive: Receiver
) -> None:
    with one_blas_thread():
        run_threaded(lambda place: receive(place, run(jobs[place])), range(len(jobs)), n_jobs)


def _run(job: Job, settings: dict[str, Any]) -> Any:
    with config_context(**settings), one_core():
        return job()


def _in_processes(jobs: Sequence[Job], backend: Any, n_jobs: int, receive: Receiver) -> None:
    return_as = "generator_unordered" if backend.supports_return_generator else "list"
    # Kernels would copy a read-only map of X at every call; a copy-on-write one costs nothing.
    parallel = Parallel(n_jobs, return_as=return_as, mmap_mode="c")
    for position, result in parallel(delayed(_numbered)(*each) for each in enumerate(jobs)):
        receive(position, result)


def _numbered(position: int, job: Job) -> tuple[int, Any]:
    with one_core():
        return position, job()
