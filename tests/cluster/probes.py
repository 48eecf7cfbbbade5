"""Data, and estimators that tell where they ran. Workers import this module."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info

from labelgraph._base.parallel.threads import usable_cores

MEMORY_LIMIT = 2**30
#: Seconds after which something counts as stuck.
PATIENCE = 60
_generator = np.random.default_rng(0)
X = _generator.normal(size=(120, 6))
#: Enough labels for the built-in solver to make two blocks of them.
WIDE = (X @ _generator.normal(size=(6, 20)) + _generator.normal(size=(120, 20)) > 0).astype(int)
Y = WIDE[:, :4]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def die_once(marker):
    """Kill this process, if it is a worker and the first to get here."""
    from distributed import get_worker

    get_worker()
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


class Witness(LogisticRegression):
    """Records the process in which it was fitted, and the threads that it could have used."""

    def fit(self, X, y):
        self.process_, self.cores_ = os.getpid(), usable_cores(-1)
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        self.blas_threads_ = max((pool["num_threads"] for pool in pools), default=1)
        return super().fit(X, y)


class Mortal(LogisticRegression):
    """Kills the first worker that fits it, or with ``marker="always"`` every one."""

    def __init__(self, marker=None):
        super().__init__()
        self.marker = marker

    def fit(self, X, y):
        if self.marker == "always":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.marker:
            die_once(self.marker)
        return super().fit(X, y)


class Parcel:
    """Counts how often this process has pickled it."""

    sent = 0

    def __reduce__(self):
        Parcel.sent += 1
        return Parcel, ()
