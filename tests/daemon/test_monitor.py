"""The HTTP routes."""

import socket
import time

import pytest

from launcher import PATIENCE, eventually
from reference import noise


@pytest.fixture(scope="module")
def counted(start_shared_daemon, backend):
    """A daemon whose pipelines each serve one test, so that their counts are exact."""
    pipelines = {name: {"size": 256} for name in ("counts", "latency", "listed", "timed")}
    daemon = start_shared_daemon({"engine": {"backend": backend}, "pipelines": pipelines})
    yield daemon
    daemon.finish()


def test_a_ready_daemon_says_so(counted):
    assert [counted.get(route)[0] for route in ("/healthz", "/readyz", "/readyz?probe=1")] == [200] * 3
    assert counted.get("/absent")[0] == 404


def test_counters_follow_the_samples(connect, counted):
    stream = connect(counted).open(pipeline="counts", channels=2)
    stream.send(noise(300, 2)).send(noise(256, 2), sample_index=2**33).close()
    eventually(lambda: counted.metric("fftd_samples_total", pipeline="counts") == 556)
    assert counted.metric("fftd_dropped_samples_total", pipeline="counts", reason="source") == 2**33 - 300


def test_latency_is_that_of_the_results_each_counted_once(connect, counted):
    stream = connect(counted).open(pipeline="latency", publish=True)
    time.sleep(0.3)  # The GPU times a batch once 250 ms have passed since the last that it timed.
    for count in range(1, 41):
        stream.send(noise(256)).wait_for_rows(count)
    totals_us = sorted(result["latency_ns"]["total"] / 1e3 for result in stream.close().results)

    labels = {"pipeline": "latency", "stage": "total"}
    eventually(lambda: counted.metric("fftd_latency_seconds_count", **labels) == 40)
    assert counted.metric("fftd_latency_seconds_bucket", le="+Inf", **labels) == 40
    assert counted.metric("fftd_latency_seconds_sum", **labels) == pytest.approx(
        sum(totals_us) / 1e6, rel=1e-3
    )

    stages = counted.get_json("/v1/latency")["pipelines"]["latency"]
    assert stages.keys() >= {"total", "queue", "compute"}
    assert stages["total"]["count"] == 40
    # Percentiles come from a histogram.
    assert 0.9 * totals_us[19] <= stages["total"]["p50_us"] <= 1.1 * totals_us[20]
    assert stages["total"]["max_us"] == pytest.approx(totals_us[-1], rel=0.1)
    for stage in stages.values():
        assert 0 <= stage["p50_us"] <= stage["p99_us"] <= stage["p999_us"] <= stage["max_us"]


def test_open_streams_are_listed_with_settings_and_counts(connect, counted, backend):
    def listed():
        return [
            entry for entry in counted.get_json("/v1/streams")["streams"] if entry["pipeline"] == "listed"
        ]

    stream = connect(counted).open("mine", "listed", window="hann").send(noise(600)).wait_for_rows(2)
    eventually(lambda: [entry["rows_out"] for entry in listed()] == [2])
    expected = {
        "stream": "mine",
        "backend": backend,
        "samples_in": 600,
        "settings": stream.opened["settings"],
    }
    assert listed()[0].items() >= expected.items()
    stream.close()
    eventually(lambda: not listed())


def test_the_timeline_shows_recent_batches_stage_by_stage(connect, counted, backend):
    stream = connect(counted).open(pipeline="timed")
    for count in range(1, 41):
        stream.send(noise(256)).wait_for_rows(count)
    batches = [batch for batch in counted.get_json("/v1/timeline")["batches"] if batch["backend"] == backend]
    assert batches
    for batch in batches:
        stages = [batch[stage] for stage in ("h2d", "compute", "d2h") if stage in batch]
        times = [stage[edge] for stage in stages for edge in ("begin_us", "end_us")]
        assert times == sorted(times) != []


@pytest.mark.parametrize(
    "request_bytes",
    [b"", b"GET /healthz HT", b"\x00\xff nonsense\r\n\r\n", b"GET /" + b"a" * 100_000 + b" HTTP/1.1\r\n\r\n"],
    ids=["silent", "unfinished", "nonsense", "long"],
)
def test_a_broken_request_holds_up_no_other(cpu_daemon, request_bytes):
    host, port = cpu_daemon.monitor.split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as broken:
        broken.send(request_bytes)
        assert cpu_daemon.get("/healthz")[0] == 200
