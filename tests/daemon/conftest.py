from contextlib import ExitStack

import pytest

from wire import Connection


@pytest.fixture
def connect():
    """`connect(daemon)` gives a Connection that is closed when the test ends."""
    with ExitStack() as connections:
        yield lambda daemon, **options: connections.enter_context(Connection(daemon.ingest, **options))


@pytest.fixture
def client(connect, daemon):
    """Connected to each back end in turn."""
    return connect(daemon)


@pytest.fixture
def cpu_client(connect, cpu_daemon):
    """For what no back end has a part in."""
    return connect(cpu_daemon)


@pytest.fixture(scope="session")
def small_daemon(start_shared_daemon, backend):
    """Shared, with limits that a test can reach quickly."""
    return start_shared_daemon(
        {
            "engine": {"backend": backend},
            "limits": {"max_block_bytes": "64KiB", "memory": "128MiB", "gpu_memory": "256MiB"},
            "pipelines": {
                "plain": {"size": 256},
                "fresh": {"size": 256, "overflow": "drop"},
                "radio": {
                    "size": 256,
                    "format": "ci16_le",
                    "window": "hann",
                    "overlap": 0.5,
                    "output": "psd",
                },
            },
        }
    )
