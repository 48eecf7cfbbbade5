import logging

import dask
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config

from tests.cluster.probes import MEMORY_LIMIT


@pytest.fixture(scope="package")
def cluster_client():
    settings = {
        # A test kills a worker on purpose; a task that kills two is given up.
        "distributed.scheduler.allowed-failures": 1,
        "distributed.worker.profile.enabled": False,
        "distributed.worker.multiprocessing-method": "forkserver",
    }
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # the scheduler's own status pages, on any free port
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    """The shared cluster, as Dask's default for one test, once any dead worker is replaced."""
    cluster_client.wait_for_workers(2, timeout=60)
    with cluster_client.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster_client


@pytest.fixture
def on_cluster(client):
    return lambda: parallel_config(backend="dask", client=client)
