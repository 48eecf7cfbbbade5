"""Jobs on one machine."""

import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
from joblib import cpu_count, parallel_config
from threadpoolctl import threadpool_limits

import labelgraph as lg
from labelgraph._base.parallel.jobs import run_jobs
from tests.cluster.probes import WIDE, Witness, X, Y


def place():
    return os.getpid(), threading.get_ident()


def test_nothing_imports_dask():
    script = (
        "import sys, labelgraph as lg; X, Y = lg.load_segments(return_X_y=True);"
        "lg.compare_models([lg.BinaryRelevance()], X, Y, cv=2);"
        "sys.exit('dask' in sys.modules or 'distributed' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("releases_gil", [False, True])
def test_without_n_jobs_nothing_leaves_the_calling_thread(releases_gil):
    assert run_jobs([partial(place)] * 3, None, releases_gil=releases_gil) == [place()] * 3


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("context", "n_jobs", "releases_gil", "same_process"),
    [
        ({}, 2, True, True),
        ({}, 2, False, False),
        ({"n_jobs": 2}, None, True, True),
        ({"backend": "threading"}, 2, False, True),
        ({"backend": "loky", "n_jobs": 2}, None, True, False),
    ],
)
def test_where_jobs_run(context, n_jobs, releases_gil, same_process):
    with parallel_config(**context):
        places = run_jobs([partial(place)] * 3, n_jobs, releases_gil=releases_gil)
    assert place() not in places
    assert {process == os.getpid() for process, _ in places} == {same_process}


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_nested_jobs_keep_to_one_core(backend):
    model = lg.CRF(unary=lg.BinaryRelevance(Witness(), n_jobs=-1), n_jobs=2)
    with threadpool_limits(2, "blas"), parallel_config(backend=backend):
        links = model.fit(X, Y).base_learner_.model_.estimators_
    assert len({link.process_ for link in links}) == 1
    assert {(link.cores_, link.blas_threads_) for link in links} == {(1, 1)}


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_label_blocks_are_the_same_on_any_back_end(backend):
    with parallel_config(backend=backend, n_jobs=2, max_nbytes=0):  # every array is mapped
        there = lg.BinaryRelevance().fit(X, WIDE)
    assert np.array_equal(there.coef_, lg.BinaryRelevance().fit(X, WIDE).coef_)
