import tempfile

import pytest

import fftd
from launcher import PATIENCE


@pytest.fixture(scope="session")
def sockets():
    """A folder whose name leaves room in a Unix socket's short path."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


@pytest.fixture(scope="session")
def local_daemon(start_shared_daemon, backend, sockets):
    """Shared, with shared memory, and with blocks so small that windows fill and rings wrap."""
    daemon = start_shared_daemon(
        {
            "engine": {"backend": backend},
            "listen": {"shared_memory": f"{sockets}/{backend}"},
            "limits": {"max_block_bytes": "64KiB"},
            "pipelines": {"radio": {"size": 256, "format": "ci16_le", "window": "hann", "output": "psd"}},
        }
    )
    daemon.shm = f"shm://{sockets}/{backend}"
    return daemon


@pytest.fixture(params=["ingest", "shm"])
def client(request, local_daemon):
    """On each back end, over each transport."""
    with fftd.Client(getattr(local_daemon, request.param), timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def zmq_client(local_daemon):
    """For what no transport has a part in."""
    with fftd.Client(local_daemon.ingest, timeout=PATIENCE) as client:
        yield client
