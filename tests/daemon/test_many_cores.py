"""What only a host with many cores does, brought about by many_cores.cpp."""

import socket
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from launcher import eventually
from reference import assert_rows, noise

# A sanitizer's runtime must be the first library.
pytestmark = pytest.mark.unsanitized


@pytest.fixture
def start_large(start_daemon, bin_dir):
    preload = {"LD_PRELOAD": str(bin_dir.parent / "tests" / "libmany_cores.so")}
    return lambda **env: start_daemon({"engine": {"backend": "cpu"}}, preload | env)


def test_copy_threads_keep_each_streams_blocks_in_order(start_large, connect):
    daemon, signal = start_large(), noise(2**21)
    streams = [connect(daemon).open(size=4096) for _ in range(3)]
    for start in range(0, len(signal), 50_000):
        for stream in streams:
            stream.write(signal[start : start + 50_000])
    for stream in streams:
        assert_rows(stream.close().rows, signal, size=4096)


def test_a_connection_that_ends_before_it_is_announced_is_not_counted(start_large):
    daemon = start_large(FFTD_TEST_SLOW_ACCEPT="1")
    host, port = daemon.ingest.removeprefix("tcp://").split(":")
    with socket.create_connection((host, int(port))) as staying:
        socket.create_connection((host, int(port))).close()
        with socket.create_connection((host, int(port))) as last:
            assert last.recv(1) == staying.recv(1)
        time.sleep(0.3)
    eventually(lambda: daemon.metric("fftd_connections") == 0)


def test_a_client_that_speaks_before_it_is_announced_keeps_its_stream(start_large, connect):
    daemon, signal = start_large(FFTD_TEST_SLOW_ACCEPT="1"), noise(256)
    stream = connect(daemon).open(size=256)
    # Longer than the streams of a client that has gone are kept.
    time.sleep(1)
    assert_rows(stream.write(signal).close().rows, signal, size=256)


def test_a_browser_is_not_taken_for_the_subscriber_whose_descriptor_it_got(start_large):
    daemon = start_large(FFTD_TEST_SLOW_ACCEPT="1")
    host, port = daemon.publish.removeprefix("tcp://").split(":")
    with ExitStack() as stack:
        browsers = [stack.enter_context(closing(HTTPConnection(daemon.monitor))) for _ in range(6)]
        for number, browser in enumerate(browsers):
            socket.create_connection((host, int(port))).close()
            time.sleep(0.025 + 0.008 * number)
            browser.connect()
            time.sleep(0.1)
        # More than a subscriber may send, and time for that to be noticed.
        for _ in range(20):
            for browser in browsers:
                browser.request("GET", "/healthz", headers={"X-Padding": "x" * 8000})
                assert browser.getresponse().read()
            time.sleep(0.04)
    assert daemon.metric("fftd_refused_peers_total", reason="flood") == 0
