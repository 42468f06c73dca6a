"""Acks, windows, slow readers, overflow and deadlines."""

import uuid

import numpy as np
import pytest

from launcher import INSTRUMENTED, eventually
from reference import assert_rows, assert_unspliced, noise
from wire import SLOW_READER

BLOCK_SAMPLES = 8192
# Each block then stands for 16 MiB of rows, more than the sockets between the two ends hold.
FLOOD = {"size": 256, "hop": 1}


def send_all(stream, signal):
    for start in range(0, len(signal), BLOCK_SAMPLES):
        stream.send(signal[start : start + BLOCK_SAMPLES])
    return stream


def wait_without_reading(daemon, connection):
    """Returns once the daemon has read all that was sent."""
    name = uuid.uuid4().hex
    connection.send("open", stream=name, settings={"size": 256})
    eventually(lambda: name in daemon.get("/v1/streams")[1])


def test_opened_states_the_window(connect, small_daemon):
    opened = connect(small_daemon).open(size=256).opened
    assert opened["window_bytes"] >= opened["max_block_bytes"] == 65536


def test_acks_do_not_wait_for_a_row(client):
    stream = client.open()
    for total in (5, 10):
        stream.send(bytes(5)).wait(lambda total=total: stream.acked == total)
    assert stream.results == []


def test_a_frame_may_be_larger_than_the_window(connect, small_daemon):
    signal = noise(2 * 65536)
    stream = connect(small_daemon).transform(signal)
    assert [result["shape"] for result in stream.results] == [[1, 1, 65536]] * 2
    assert_rows(stream.rows, signal, size=65536)


def test_results_are_cut_to_the_block_size(connect, small_daemon):
    signal = noise(1000)
    stream = connect(small_daemon).transform(signal, **FLOOD)
    assert max(result.rows.nbytes for result in stream.results) <= 65536
    assert_rows(stream.rows, signal, **FLOOD)


def test_a_slow_reader_within_its_window_loses_nothing(connect, small_daemon):
    stream = connect(small_daemon, **SLOW_READER).open(size=256, hop=64)
    signal = noise(1_000_000)
    window = stream.opened["window_bytes"] // 8
    send_all(stream, signal[:window])
    assert connect(small_daemon).transform(noise(256), size=256).row_count == 1
    assert stream.write(signal[window:]).close().gaps == []
    assert_rows(stream.rows, signal, size=256, hop=64)


def test_a_client_that_never_reads_delays_no_other_and_costs_no_memory(connect, daemon):
    stalled = connect(daemon, **SLOW_READER).open(hop=1)
    before = daemon.resident_bytes
    # This block stands for 480 GiB of rows.
    stalled.send(noise(2**20)).wait_for_rows(1)
    other, signal = connect(daemon), noise(65536)
    for _ in range(20):
        assert_rows(other.transform(signal).rows, signal, size=65536)
    assert INSTRUMENTED or daemon.resident_bytes - before < 2**29
    assert stalled.acked < stalled.sent


def test_what_exceeds_the_window_is_kept_while_memory_is_spare(connect, small_daemon):
    stream = connect(small_daemon, **SLOW_READER).open(size=256)
    signal = noise(stream.opened["window_bytes"] // 8 + 2**21)
    send_all(stream, signal)
    wait_without_reading(small_daemon, stream.connection)
    assert stream.close().gaps == []
    assert_rows(stream.rows, signal, size=256)


def test_what_exceeds_the_memory_too_is_shed_and_never_spliced(connect, small_daemon):
    stream = connect(small_daemon, **SLOW_READER).open(size=256, hop=1000)
    signal = np.resize(noise(100_003), (16_000_000, 1))
    send_all(stream, signal)
    wait_without_reading(small_daemon, stream.connection)
    assert connect(small_daemon).transform(noise(65536)).row_count == 1, "spare memory must not be all of it"
    assert {reason for _, _, reason in stream.close().gaps} == {"overflow"}
    assert_unspliced(stream, signal, 256)


def test_drop_sheds_the_oldest_samples_so_that_results_stay_fresh(connect, small_daemon):
    def dropped():
        return small_daemon.metric("fftd_dropped_samples_total", pipeline="fresh", reason="overflow")

    before = dropped()
    stream = connect(small_daemon, **SLOW_READER).open(pipeline="fresh")
    signal = noise(4_000_000)
    send_all(stream, signal)
    wait_without_reading(small_daemon, stream.connection)
    stream.wait(lambda: stream.acked == stream.sent).close()
    assert {reason for _, _, reason in stream.gaps} == {"overflow"}
    assert stream.row_indices[-1] > len(signal) - 2 * 256
    assert_unspliced(stream, signal, 256)
    eventually(lambda: dropped() - before == stream.totals["samples_dropped"])


def test_drop_loses_nothing_while_the_engine_keeps_up(client):
    signal = noise(10 * 256)
    stream = client.open(size=256, overflow="drop", deadline="60s")
    for row in range(10):
        stream.send(signal[256 * row : 256 * (row + 1)]).wait_for_rows(row + 1)
    assert stream.close().gaps == []
    assert_rows(stream.rows, signal, size=256)


@pytest.mark.parametrize(("deadline", "late"), [("1ns", 1), ("60s", 0)])
def test_under_block_a_late_result_is_counted_and_still_sent(connect, small_daemon, deadline, late):
    def count():
        return small_daemon.metric("fftd_missed_deadlines_total", pipeline="plain")

    before = count()
    assert connect(small_daemon).transform(noise(256), pipeline="plain", deadline=deadline).row_count == 1
    eventually(lambda: count() - before == late)


def test_drop_sheds_what_has_waited_beyond_the_deadline(connect, small_daemon):
    stream = connect(small_daemon, **SLOW_READER).open(overflow="drop", deadline="1ns", **FLOOD)
    stream.send(noise(BLOCK_SAMPLES)).close()
    assert {reason for _, _, reason in stream.gaps} == {"overflow"}
    assert stream.totals["samples_in"] + stream.totals["samples_dropped"] == BLOCK_SAMPLES
    assert stream.row_count < BLOCK_SAMPLES / 2
