"""/v1/spectrum and /v1/history, which feed the live page."""

import socket
from urllib.parse import urlencode

import numpy as np
import pytest

from launcher import PATIENCE, eventually
from reference import noise

RADIO = {"sample_rate": 2e6, "center_frequency": 100e6}


def entry_of(daemon, stream):
    [entry] = [each for each in daemon.get_json("/v1/streams")["streams"] if each["stream"] == stream.name]
    return entry


class Viewer:
    """Sees the rows that are made from now on."""

    def __init__(self, daemon, stream, **view):
        self.daemon, self.slices = daemon, []
        self.route = "/v1/spectrum?" + urlencode({"id": entry_of(daemon, stream)["id"], **view})
        self.poll()

    def poll(self):
        after = self.slices[-1]["time_ms"] if self.slices else 0
        self.slices += self.daemon.get_json(f"{self.route}&after={after}")["slices"]
        return self

    def total(self, key):
        return sum(each[key] for each in self.slices)

    def all(self, key):
        return [item for each in self.slices for item in each[key]]

    def wait_for_rows(self, count):
        eventually(lambda: self.poll().total("rows") >= count)
        assert self.total("rows") == count
        return self

    @property
    def highest(self):
        return np.nanmax(np.array([trace["levels"] for trace in self.all("traces")], float), axis=0)


def highest_in_columns(stream, trace, channels=slice(None)):
    """From the rows that the sender got, placed by their frequencies."""
    first, rows = stream.results[0], stream.rows[:, channels]
    levels = (
        rows if first["db"] else 10 * np.log10(np.abs(rows) ** (2 if first["output"] == "complex" else 1))
    )
    places = first.frequencies if "frequency_step" in first else np.arange(rows.shape[2])
    inside = (places > trace["low"]) & (places < trace["high"])
    columns = ((places[inside] - trace["low"]) // trace["step"]).astype(int)
    highest = np.full(columns.max() + 1, -np.inf)
    np.maximum.at(highest, columns, np.nanmax(levels, axis=(0, 1))[inside])
    return highest


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 16384},
        {"size": 10007, "precision": "double"},
        {"size": 255, "output": "power", "channels": 3},
        {"size": 5000, "output": "psd", "db": True, "shift": True, "average": 2},
        {"size": 8192, "output": "psd", "precision": "double", "format": "rf32_le"},
        {"size": 8192, "output": "power", "band": "[99.5e6, 100.7e6]", "pool": 3},
        {"size": 2048, "direction": "inverse"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_each_column_is_the_highest_of_its_bins_in_every_row(daemon, client, settings):
    stream = client.open(**RADIO, **settings)
    viewer = Viewer(daemon, stream)
    samples = noise(6 * settings["size"], settings.get("channels", 1))
    rows = 6 // settings.get("average", 1)
    stream.write(samples.real if "format" in settings else samples).wait_for_rows(rows)

    assert viewer.wait_for_rows(rows).total("rows_seen") == rows
    trace, bins = viewer.all("traces")[0], stream.rows.shape[2]
    assert min(bins, 512) <= len(viewer.highest) <= 1024
    assert trace["high"] - trace["low"] == pytest.approx(bins * stream.results[0].get("frequency_step", 1))
    np.testing.assert_allclose(viewer.highest, highest_in_columns(stream, trace), atol=0.051)


def test_a_view_may_be_one_channel_and_part_of_the_band(cpu_daemon, cpu_client):
    stream = cpu_client.open(size=16384, channels=2, **RADIO)
    viewer = Viewer(cpu_daemon, stream, channel=1, low=99.98e6, high=100.05e6)
    outside = Viewer(cpu_daemon, stream, low=1, high=2)
    stream.write(noise(16384, 2)).wait_for_rows(1)

    [trace] = viewer.wait_for_rows(1).all("traces")
    assert trace["step"] == 2e6 / 16384
    assert 0 <= 99.98e6 - trace["low"] < trace["step"] > trace["high"] - 100.05e6 >= 0
    np.testing.assert_allclose(viewer.highest, highest_in_columns(stream, trace, [1]), atol=0.051)
    assert outside.wait_for_rows(1).all("traces") == []


def test_a_burst_in_one_row_shows_and_a_nan_hides_nothing(cpu_daemon, cpu_client):
    stream = cpu_client.open(size=256, output="power", shift=True)
    viewer = Viewer(cpu_daemon, stream)
    frames = np.zeros((500, 256), np.complex64)
    frames[317] = 0.1 * np.exp(2j * np.pi * 40 / 256 * np.arange(256))
    frames[[316, 318], 0] = np.nan
    stream.write(frames).wait_for_rows(500)

    assert viewer.wait_for_rows(500).total("rows_seen") == 500
    assert (viewer.highest.argmax(), viewer.highest.max()) == (128 + 40, -20)


def test_rows_that_are_overwritten_while_read_are_left_out_not_misplaced(daemon, client):
    # No whole number of these rows fills the ring, so a stale or torn one would have its tone elsewhere.
    size, rows = 3000, 5000
    stream = client.open(size=size, hop=1, shift=True, reply=False, publish=True)
    viewer = Viewer(daemon, stream)
    stream.write(np.ones(size + rows - 1, np.complex64))

    assert 0 < viewer.wait_for_rows(rows).total("rows_seen") <= rows
    assert np.flatnonzero(viewer.highest > 0).tolist() == [500]


def test_each_tuning_has_its_own_trace(cpu_daemon, cpu_client):
    stream = cpu_client.open(size=100, sample_rate=1000)
    viewer = Viewer(cpu_daemon, stream)
    stream.send(noise(100), center_frequency=5000).send(noise(100), center_frequency=9000)
    spans = sorted((trace["low"], trace["high"]) for trace in viewer.wait_for_rows(2).all("traces"))
    assert spans == [(4495, 5495), (8495, 9495)]


def test_events_come_with_their_band_even_without_rows(cpu_daemon, cpu_client):
    stream = cpu_client.open(
        size=1000, sample_rate=1000, output="power", detect=30, rows=False, band="[100, 300]"
    )
    viewer = Viewer(cpu_daemon, stream)
    tone = np.exp(2j * np.pi * 0.2 * np.arange(1000)).astype(np.complex64)
    stream.send(tone + 0.01 * noise(1000).ravel()).wait(lambda: stream.of("events"))

    [event] = eventually(lambda: viewer.poll().all("events"))
    assert event == pytest.approx(stream.of("events")[0]["events"][0], abs=1e-4)
    assert viewer.all("traces") == [{"low": 99.5, "high": 300.5, "step": 1, "levels": []}]


def test_a_browser_that_stops_reading_is_soon_no_longer_served(cpu_daemon, cpu_client):
    stream = cpu_client.open(size=1024)
    assert entry_of(cpu_daemon, stream)["watched_views"] == 0
    viewer = Viewer(cpu_daemon, stream)
    host, port = cpu_daemon.monitor.split(":")
    with socket.create_connection((host, int(port)), PATIENCE) as stuck:
        stuck.sendall(f"GET {viewer.route} HTTP/1.1\r\n\r\n".encode() * 20)
        stream.write(noise(1024 * 300)).wait_for_rows(300)
        assert entry_of(cpu_daemon, stream)["watched_views"] == 1
        eventually(lambda: entry_of(cpu_daemon, stream)["watched_views"] == 0)


def test_views_are_limited_and_end_with_their_stream(start_daemon, connect):
    daemon = start_daemon({"engine": {"backend": "cpu"}})
    stream = connect(daemon).open(size=64)
    viewers = [Viewer(daemon, stream, low=-1 - number) for number in range(32)]
    assert daemon.get(f"{viewers[0].route}&high=1") == (429, "32 views are being watched already\n")
    stream.close()
    eventually(lambda: daemon.get(viewers[0].route)[0] == 404)


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("", 400, "id is missing"),
        ("id=first", 400, "id is first; expected"),
        ("id=987654321", 404, "no open stream has the id 987654321"),
        ("id={}&channel=2", 400, "channel is 2; expected 0 to 1"),
        ("id={}&low=5&high=5", 400, "low is not below high"),
        ("id={}&low=nan", 400, "low is nan; expected"),
        ("id={}&colour", 400, "colour is unknown"),
    ],
)
def test_a_bad_query_is_told_why(cpu_daemon, cpu_client, query, status, words):
    entry = entry_of(cpu_daemon, cpu_client.open(size=64, channels=2))
    answer = cpu_daemon.get("/v1/spectrum?" + query.format(entry["id"]))
    assert answer[0] == status
    assert words in answer[1]


def test_the_history_has_each_second_of_latency(start_daemon, connect):
    daemon = start_daemon({"engine": {"backend": "cpu"}})
    stream = connect(daemon).open(size=256)
    for count in range(1, 31):
        stream.send(noise(256)).wait_for_rows(count)
    totals_us = [result["latency_ns"]["total"] / 1e3 for result in stream.results]

    def once_complete():
        pipeline = daemon.get_json("/v1/history")["pipelines"]["adhoc"]
        return sum(pipeline["latency"].get("total", {}).get("count", [])) == 30 and pipeline

    pipeline = eventually(once_complete)
    assert (pipeline["samples"], pipeline["rows"]) == (30 * 256, 30)
    assert pipeline["latency"].keys() == {"total", "queue", "compute"}
    series = pipeline["latency"]["total"]
    for index, second in enumerate(np.split(totals_us, np.cumsum(series["count"])[:-1])):
        expected = np.quantile(second, [0.5, 0.99, 1], method="inverted_cdf")
        assert [series[key][index] for key in ("p50_us", "p99_us", "max_us")] == pytest.approx(
            expected, rel=0.02
        )
