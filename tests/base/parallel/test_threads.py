import threading
from concurrent.futures import CancelledError

import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from labelgraph._base.parallel.threads import (
    one_blas_thread,
    run_threaded,
    stop_if_interrupted,
    usable_cores,
)

pytestmark = pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_n_jobs_follows_scikit_learn_and_stops_at_the_cores():
    assert [usable_cores(n) for n in (None, 1, 2, -1, 10**6)] == [1, 1, 2, *[cpu_count()] * 2]
    with parallel_config(n_jobs=2):
        assert usable_cores(None) == 2
    with pytest.raises(ValueError, match="n_jobs=0"):
        usable_cores(0)


def test_our_threads_start_none_of_their_own():
    with threadpool_limits(2):
        inside = run_threaded(lambda _: (usable_cores(-1), blas_threads()), range(4), 2)
    assert inside == [(1, {1})] * 4


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblibs_workers_share_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with parallel_config(backend=backend):
        shares = Parallel(2)(delayed(usable_cores)(-1) for _ in range(2))
    assert sum(shares) <= cpu_count()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_tasks_get_one_blas_thread_whatever_n_jobs_is(n_jobs):
    with threadpool_limits(2):
        assert run_threaded(lambda _: blas_threads(), [0, 1], n_jobs) == [{1}, {1}]


def test_overlapping_limits_leave_blas_as_it_was():
    with threadpool_limits(2):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_an_error_stops_the_other_threads():
    started, endings = threading.Event(), []

    def work(task):
        if task == 0:
            started.wait(30)
            raise KeyError("first")
        started.set()
        with pytest.raises(CancelledError):
            for _ in range(30_000):
                stop_if_interrupted()
                threading.Event().wait(0.001)
        endings.append(task)

    with pytest.raises(KeyError, match="first"):
        run_threaded(work, range(2), 2)
    assert endings == [1]
