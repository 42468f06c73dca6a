"""`latency: lowest` through the daemon's doors, and streams that have long been silent."""

import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import zmq

import fftd
from launcher import eventually, free_endpoint
from mishaps import subscribed
from reference import JOB_BOUND, assert_close, assert_rows, noise, random_samples, rows
from viewer import Viewer

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core cannot be kept awake")
LOWEST = {"latency": "lowest", "size": 1024}


def open_lowest(client, **settings):
    stream = client.open(**LOWEST | settings)
    assert (stream.opened["settings"]["latency"], stream.opened.get("why_usual")) == ("lowest", None)
    return stream


@pytest.mark.parametrize(
    ("format", "settings"),
    [
        ("ci4", {"gain_db": 6}),
        ("ci12_be", {"output": "power", "gain_db": [-3], "window": "hann", "hop": 1500}),
        ("cu8", {"unsigned_zero": 127.4, "swap_iq": True, "shift": True, "hop": 100}),
        ("ri16_be", {"output": "power", "db": True, "precision": "double", "size": 4096}),
    ],
)
def test_all_that_is_said_of_a_row_is_as_usual(client, format, settings):
    data, _ = random_samples(format, 10_000)

    def told(stream):
        stream.send(data, time_ns=10**18).send(data, center_frequency=5).send(
            data, sample_index=10**6
        ).close()
        frequencies = [result.frequencies for result in stream.results for _ in result.rows]
        return stream.row_indices, stream.gaps, stream.totals, stream.closed["samples_clipped"], frequencies

    usual, lowest = (
        client.open(**{"size": 1024, "format": format} | settings),
        open_lowest(client, format=format, **settings),
    )
    np.testing.assert_equal(told(lowest), told(usual))
    assert_close(lowest.rows, usual.rows, JOB_BOUND[settings.get("precision", "single")])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"size": 1000}, "size 1000, but only powers of two from 1,024 to 65,536"),
        ({"size": 512}, "size 512"),
        ({"output": "psd"}, "output psd, but only complex and power"),
        ({"output": "power", "average": 2}, "average"),
        ({"output": "power", "pool": 2}, "pool"),
        ({"output": "power", "detect": 10}, "detect"),
        ({"band": [0, 0.1]}, "band"),
        ({"channels": 2}, "more than one channel"),
        ({"taps": 2}, "taps"),
        ({"nfft": 2048}, "nfft"),
        ({"remove_dc": True}, "remove_dc"),
        ({"direction": "inverse"}, "direction inverse"),
        ({"decimate": 2}, "filter, match, tune or decimate"),
        ({"products": {"a": {}, "b": {}}}, "more than one product"),
    ],
)
def test_where_it_cannot_be_had_the_stream_opens_as_usual_and_says_why(cpu_client, settings, reason):
    stream = cpu_client.open(**LOWEST | settings)
    assert stream.opened["settings"]["latency"] == "usual"
    assert stream.opened["why_usual"].startswith(f"it does not cover {reason}")
    assert stream.send(noise(8192)).close().totals["rows_out"] > 0


def test_there_is_a_limit_and_a_client_that_dies_frees_its_place(start_daemon, backend, connect, bin_dir):
    daemon, signal = start_daemon({"engine": {"backend": backend}}), noise(4096)
    doomed, other = connect(daemon), connect(daemon)
    opened = [doomed.open(**LOWEST).opened for _ in range(max(5, len(os.sched_getaffinity(0))))]
    assert "why_usual" not in opened[0]
    assert opened[-1]["why_usual"].startswith("other streams hold every place")
    daemon.wait_for_log("has not got latency lowest: other streams hold every place")
    eventually(lambda: len(daemon.get_json("/v1/streams")["streams"]) == len(opened))
    eventually(lambda: "why_usual" in daemon.get_json("/v1/streams")["streams"][-1])
    status = subprocess.check_output([bin_dir / "fftctl", "status", "--server", daemon.monitor], text=True)
    assert f"/{opened[0]['stream']} has latency lowest" in status
    assert f"/{opened[-1]['stream']} has not got latency lowest: other streams" in status
    doomed.close()
    eventually(lambda: daemon.metric("fftd_streams") == 0)
    assert_rows(open_lowest(other).send(signal).close().rows, signal, size=1024)


def test_others_open_plan_reload_and_close_beside_it_and_it_drains(start_daemon, backend, connect):
    config = {"engine": {"backend": backend}}
    daemon, signal = start_daemon(config), noise(8192)
    client = connect(daemon)
    lowest = open_lowest(client)
    for size in (100, 4096, 7000):
        lowest.send(signal[:1500])
        assert_rows(client.transform(signal, size=size).rows, signal, size=size)
        lowest.send(signal[1500:])
        assert "reloaded" in daemon.reload(config | {"pipelines": {"p": {"size": size + 1}}})
    lowest.wait_for_rows(24)
    assert_rows(lowest.rows, np.concatenate([signal] * 3), size=1024)
    daemon.stop()
    lowest.wait(lambda: lowest.closed)
    assert (lowest.closed["reason"], lowest.totals["rows_out"]) == ("shutdown", 24)


def test_a_sources_rows_are_published_counted_and_timed(start_daemon, backend, connect):
    endpoint, signal = free_endpoint(), noise(5 * 1024)
    daemon = start_daemon(
        {"engine": {"backend": backend}, "pipelines": {"p": LOWEST | {"source": {"bind": endpoint}}}}
    )
    assert daemon.get_json("/v1/streams")["streams"][0]["settings"]["latency"] == "lowest"
    with (
        zmq.Context.instance().socket(zmq.PUSH) as sender,
        subscribed(daemon, connect(daemon), "p/") as subscriber,
    ):
        sender.connect(endpoint)
        sender.send(signal.tobytes())
        assert_close(np.concatenate([subscriber.receive().rows for _ in range(5)]), rows(signal, 1024))
    assert daemon.metric("fftd_rows_total", pipeline="p") == 5
    assert daemon.metric("fftd_latency_seconds_count", pipeline="p", stage="compute") == 5


def test_a_source_keeps_the_last_place_across_a_reload(start_daemon, backend, connect):
    def config(size):
        return {"engine": {"backend": backend}, "pipelines": {"p": LOWEST | {"size": size, "source": source}}}

    def settings_of_sources():
        streams = daemon.get_json("/v1/streams")["streams"]
        return [(s["settings"]["size"], s["settings"]["latency"]) for s in streams if s["pipeline"] == "p"]

    source = {"bind": free_endpoint()}
    daemon = start_daemon(config(1024))
    client = connect(daemon)
    eventually(lambda: "why_usual" in client.open(**LOWEST).opened)
    assert "reloaded" in daemon.reload(config(2048))
    eventually(lambda: settings_of_sources() == [(2048, "lowest")])


def test_the_live_page_sees_rows_that_fill_the_ring_quickly(client, daemon):
    stream = open_lowest(client, size=65536, precision="double")
    viewer = Viewer(daemon, stream)
    for count in range(1, 13):
        stream.send(noise(65536)).wait_for_rows(count)
        viewer.wait_for_rows(count)
    assert viewer.total("rows_seen") == 12
    stream.close()


@pytest.mark.parametrize("size", [4096, 2**20], ids=["short frames", "long frames"])
def test_no_stream_queues_behind_residents_in_every_place(start_daemon, backend, connect, size):
    """A card has fewer hardware queues than the daemon has CUDA streams."""
    daemon, signal = start_daemon({"engine": {"backend": backend}}), noise(2**21)
    client = connect(daemon)
    ordinary = client.open(size=size)
    eventually(lambda: "why_usual" in client.open(**LOWEST).opened)
    assert_rows(ordinary.write(signal).close().rows, signal, size=size)


@pytest.mark.gpu
def test_it_keeps_to_a_share_of_the_card(gpu_daemon, start_daemon, connect):
    daemon = start_daemon({"engine": {"backend": "gpu", "multiprocessors": 32}})
    client, signal = connect(daemon), noise(2**18)
    lowest = open_lowest(client, size=65536)
    assert "multiprocessors give 1" in client.open(**LOWEST).opened["why_usual"]
    assert_rows(client.transform(signal, size=4096).rows, signal, size=4096)
    assert_rows(lowest.write(signal).close().rows, signal, size=65536)


def test_python_gets_it_over_shared_memory_or_a_warning(daemon):
    signal = noise(4096)
    with fftd.Client(daemon.ingest) as client:
        stream = client.open(**LOWEST)
        assert (stream.transport, stream.info.settings["latency"]) == ("shared_memory", "lowest")
        assert_rows(np.concatenate([result.data for result in stream.transform([signal])]), signal, size=1024)
        with pytest.warns(match="has not got latency lowest: it does not cover size 64"):
            list(client.open(latency="lowest", size=64).transform([signal]))


@pytest.mark.parametrize("command", ["spectrum", "send"])
def test_fftctl_warns_where_it_cannot_be_had(cpu_daemon, bin_dir, tmp_path, command):
    np.save(tmp_path / "x.npy", noise(4096))
    server = ["--server", cpu_daemon.ingest] if command == "send" else []
    flags = ["--latency", "lowest", "--size", "64", "--output", "power", "--json", *server]
    report = json.loads(subprocess.check_output([bin_dir / "fftctl", command, tmp_path / "x.npy", *flags]))
    assert [
        text for text in report["warnings"] if "has not got latency lowest: it does not cover size" in text
    ]


def test_a_closed_stream_leaves_no_core_awake(start_daemon, connect):
    daemon = start_daemon({"engine": {"backend": "cpu"}})

    def running_threads():
        with suppress(FileNotFoundError, ProcessLookupError):  # A thread may end meanwhile.
            return sum(") R " in path.read_text() for path in Path(f"/proc/{daemon.pid}/task").glob("*/stat"))

    stream = open_lowest(connect(daemon))
    eventually(running_threads)
    stream.close()
    eventually(lambda: running_threads() == 0)


def test_streams_that_have_rested_wake_for_a_block_and_for_a_drain(start_daemon, tmp_path):
    daemon = start_daemon({"engine": {"backend": "cpu"}, "listen": {"shared_memory": str(tmp_path / "s")}})
    signal = noise(640)
    with fftd.Client(f"shm://{tmp_path}/s") as client:
        streams = [client.open(size=64) for _ in range(12)]
        # A session rests after two silent quarters of a second.
        time.sleep(0.8)
        for stream in streams[::3]:
            assert_rows(
                np.concatenate([result.data for result in stream.transform([signal])]), signal, size=64
            )
        daemon.stop()
