"""What a systemd unit of Type=notify hears."""

import signal
import socket

import pytest

from launcher import PATIENCE
from wire import Connection

CPU = {"engine": {"backend": "cpu"}}


@pytest.fixture
def manager(tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(tmp_path_factory.mktemp("notify") / "s"))
        notices.settimeout(PATIENCE)
        yield notices


def test_ready_means_listening_and_stopping_comes_last(start_daemon, manager):
    daemon = start_daemon(CPU, {"NOTIFY_SOCKET": manager.getsockname()})
    assert manager.recv(256) == b"READY=1"
    with Connection(daemon.ingest) as client:
        assert client.ping()["op"] == "pong"
    daemon.signal(signal.SIGTERM)
    assert manager.recv(256) == b"STOPPING=1"
    assert daemon.wait() == 0


@pytest.mark.parametrize("config", [CPU, "nonsense"], ids=["applied", "refused"])
def test_a_reload_is_announced_and_ends_in_ready(start_daemon, manager, config):
    start_daemon(CPU, {"NOTIFY_SOCKET": manager.getsockname()}).reload(config)
    assert [manager.recv(256).split()[0] for _ in range(3)] == [b"READY=1", b"RELOADING=1", b"READY=1"]


def test_an_idle_daemon_keeps_feeding_the_watchdog(start_daemon, manager):
    start_daemon(CPU, {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "1000000"})
    assert [manager.recv(256) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
