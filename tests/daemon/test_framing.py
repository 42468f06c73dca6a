"""How blocks become rows: cuts, breaks, gaps, times and the final account."""

import numpy as np
import pytest

from reference import FORMATS, assert_rows, noise, random_samples, rows, tone


def random_settings(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    settings = {
        "format": pick(*FORMATS),
        "channels": pick(1, 1, 3),
        "size": pick(255, 256),
        "hop": pick(37, 128, 256, 700),
        "window": pick("rect", "hann"),
        "precision": pick("single", "double"),
        "shift": pick(False, True),
    }
    power = {
        "output": pick("power", "psd"),
        "average": pick(1, 3, "all"),
        "detector": pick("mean", "max", "min"),
    }
    return settings | pick({}, power)


def random_blocks(rng, data):
    """Of any length, from nothing to several frames."""
    start = 0
    while start < len(data):
        length = int(rng.integers(rng.choice([4, 500, 20_000])))
        yield data[start : start + length]
        start += length


@pytest.mark.parametrize("seed", range(24))
def test_rows_do_not_depend_on_where_blocks_are_cut(client, seed):
    rng = np.random.default_rng(seed)
    settings = random_settings(rng)
    data, signal = random_samples(settings["format"], 9000, settings["channels"], seed)
    stream = client.open(**settings)
    for block in random_blocks(rng, data):
        stream.send(block)
        if rng.random() < 0.3:
            stream.wait(lambda: stream.acked == stream.sent)
    assert_rows(stream.close().rows, signal, **settings)
    assert stream.totals["samples_in"] == 9000


@pytest.mark.parametrize("seed", range(12))
def test_no_frame_or_average_spans_a_break(client, seed):
    rng = np.random.default_rng(100 + seed)
    settings = random_settings(rng)
    stream = client.open(**settings)
    index, runs, starts, gaps = 0, [], [], []
    for number in range(8):
        length, lost = int(rng.integers(1, 3000)), int(rng.integers(1, 1000)) if number else 0
        data, signal = random_samples(settings["format"], length + 1, settings["channels"], number)
        gaps += [(index, lost, "source")] if lost else []
        index += lost
        for position, block in enumerate(random_blocks(rng, data)):
            stream.send(block, **({} if position else {"sample_index": index}))
        if len(signal) >= settings["size"]:
            runs.append(signal)
            step = settings["hop"] * (0 if settings.get("average") == "all" else settings.get("average", 1))
            starts += [index + row * step for row in range(len(rows(signal, **settings)))]
        index += len(signal)
    assert_rows(stream.close().rows, runs, **settings)
    assert (stream.row_indices, stream.gaps) == (starts, gaps)
    assert stream.totals["samples_in"] + stream.totals["samples_dropped"] == index


def test_one_byte_at_a_time(client):
    data, signal = random_samples("ci24_be", 300)
    stream = client.open(format="ci24_be", size=256, hop=11)
    for position in range(len(data)):
        stream.send(data[position : position + 1])
    assert_rows(stream.close().rows, signal, size=256, hop=11)


@pytest.mark.parametrize("settings", [{}, {"output": "power", "average": 3}], ids=str)
def test_a_row_leaves_as_soon_as_its_last_byte_is_in(client, settings):
    signal = noise(256 * settings.get("average", 1))
    data = signal.tobytes()
    stream = client.open(size=256, **settings)
    for count in (1, 2):
        stream.send(data[:-1]).wait(lambda: stream.acked == stream.sent)
        assert stream.row_count == count - 1
        stream.send(data[-1:]).wait_for_rows(count)
    assert_rows(stream.rows, [signal, signal], size=256, **settings)


def test_what_is_left_at_the_end_is_counted(client):
    stream = client.transform(noise(300).tobytes() + b"abc", size=256)
    assert stream.totals == {"samples_in": 300, "samples_unused": 44, "samples_dropped": 0, "rows_out": 1}
    assert (stream.closed["reason"], stream.closed["trailing_bytes"]) == ("client", 3)


@pytest.mark.parametrize("samples", [0, 255])
def test_a_stream_short_of_a_frame_gives_no_row(client, samples):
    stream = client.transform(noise(samples), size=256, output="psd", average="all")
    assert stream.results == []
    assert stream.totals == {
        "samples_in": samples,
        "samples_unused": samples,
        "samples_dropped": 0,
        "rows_out": 0,
    }


@pytest.mark.parametrize("first", [7, 2**32 - 300, 2**63 + 1])
def test_indices_start_at_the_first_blocks_and_are_exact_to_64_bits(client, first):
    signal = noise(768)
    stream = client.open(size=256).send(signal[:300], sample_index=first)
    stream.send(signal[300:], sample_index=first + 300).close()
    assert (stream.row_indices, stream.gaps) == ([first, first + 256, first + 512], [])
    assert_rows(stream.rows, signal, size=256)


def test_a_jump_forward_ends_the_average_at_once_and_reports_the_gap_in_its_place(client):
    settings = {"size": 256, "output": "power", "average": 4}
    before, after, jump = noise(600), noise(1024, seed=2), 2**40
    stream = client.open(**settings).send(before).send(after[:1], sample_index=jump).wait_for_rows(1)
    stream.send(after[1:]).close()
    assert [m["op"] for m in stream.messages if m["op"] != "ack"] == ["result", "gap", "result", "closed"]
    assert stream.gaps == [(600, jump - 600, "source")]
    assert (stream.row_indices, stream.per_row("averaged")) == ([0, jump], [2, 4])
    assert stream.totals == {
        "samples_in": 1624,
        "samples_unused": 88,
        "samples_dropped": jump - 600,
        "rows_out": 2,
    }
    assert_rows(stream.rows, [before, after], **settings)


def test_a_jump_back_is_a_break_without_a_gap(client):
    before, after = noise(300), noise(256, seed=2)
    stream = client.open(size=256).send(before, sample_index=1000).send(after, sample_index=5).close()
    assert (stream.row_indices, stream.gaps) == ([1000, 5], [])
    assert_rows(stream.rows, [before, after], size=256)


def test_a_retune_restarts_the_average_at_its_sample(client):
    settings = {"size": 256, "output": "power", "average": "all", "sample_rate": 256}
    before, after = tone(600, 10 / 256), tone(700, -20 / 256)
    stream = client.open(center_frequency=5.8e9, **settings)
    stream.send(before[:100]).send(before[100:], center_frequency=5.8e9)
    stream.send(after, center_frequency=24e9).close()
    assert (stream.row_indices, stream.gaps) == ([0, 600], [])
    assert [r.frequencies[r.rows.argmax()] for r in stream.results] == [5.8e9 + 10, 24e9 - 20]
    assert_rows(stream.rows, [before, after], **settings)


def test_a_new_sample_rate_is_a_break_that_rescales_the_density(client):
    settings = {"size": 256, "output": "psd", "average": "all"}
    signal = noise(600)
    stream = client.open(sample_rate=1e3, **settings).send(signal).send(signal, sample_rate=4e6).close()
    assert stream.row_indices == [0, 600]
    for result, rate in zip(stream.results, [1e3, 4e6], strict=True):
        assert (result["sample_rate"], result["frequency_step"]) == (rate, rate / 256)
        assert_rows(result.rows, signal, sample_rate=rate, **settings)


def test_times_follow_the_sample_clock_to_the_nanosecond(client):
    start, rate = 1_790_000_000_123_456_789, 3_000_000
    stream = client.open(size=256, sample_rate=rate).send(noise(100), sample_index=2**50, time_ns=start)
    for count in range(1, 5):
        stream.send(noise(256)).wait_for_rows(count)
    elapsed = [result["time_ns"] - start for result in stream.results]
    assert elapsed == pytest.approx([row * 256 * 1e9 / rate for row in range(4)], abs=1)


def test_a_later_time_takes_effect_at_its_sample_and_is_no_break(client):
    signal = noise(768)
    stream = client.open(size=256, sample_rate=1e9).send(signal[:300], time_ns=10**18).wait_for_rows(1)
    stream.send(signal[300:], time_ns=2 * 10**18).close()
    assert_rows(stream.rows, signal, size=256)
    times = [r["time_ns"] + row * 256 for r in stream.results for row in range(len(r.rows))]
    assert (times[0], times[2]) == (10**18, 2 * 10**18 + 212)


def test_streams_that_share_a_plan_never_share_samples_or_averages(connect, daemon):
    settings = {"size": 256, "hop": 100, "output": "psd", "average": 5}
    clients = [connect(daemon) for _ in range(4)]
    streams = [c.open(name, sample_rate=1 + n, **settings) for c in clients for n, name in enumerate("abc")]
    signals = [noise(6000, seed=seed) for seed in range(len(streams))]
    for start in range(0, 6000, 750):
        for stream, signal in zip(streams, signals, strict=True):
            stream.send(signal[start : start + 750])
    for stream, signal in zip(streams, signals, strict=True):
        rate = stream.opened["settings"]["sample_rate"]
        assert_rows(stream.close().rows, signal, sample_rate=rate, **settings)
