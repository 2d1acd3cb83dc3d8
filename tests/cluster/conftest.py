import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="session")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def client(cluster, one_thread):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected
