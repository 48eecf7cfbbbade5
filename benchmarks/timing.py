"""Timing a job, in the same way for labelgraph and for its peers."""

import os
import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits

#: Threads for each side of a comparison.
THREADS = int(os.environ.get("LABELGRAPH_THREADS", "1"))
#: For long jobs. One thread's processor time is its wall time on a machine with nothing else to do.
clock = time.process_time if THREADS == 1 else time.perf_counter


def best_time(job: Callable[[], object], repeats: int = 3, seconds: float = 0.5) -> float:
    """Return the shortest warm time of a job, run at least ``repeats`` times and ``seconds``."""
    times: list[float] = []
    with threadpool_limits(THREADS):
        job()
        while len(times) < repeats or sum(times) < seconds:
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return min(times)
