"""A source with `tags: true`, fed headers that are made here or were captured from GNU Radio 3.10.5."""

import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import zmq

from launcher import eventually
from reference import assert_rows, noise, random_samples, tone
from tag_headers import NO, header, real, rx_time, symbol, tagged

CAPTURES = Path(__file__).parent / "captures"
TAGS = {"tags": True}


def capture(name):
    return (CAPTURES / f"{name}.bin").read_bytes()


def test_captured_messages(start_radio, peer, backend):
    radio = start_radio(TAGS, backend=backend, size=400)
    sender = peer(zmq.PUSH, radio.source)
    for name in ("push_cf32_uhd_tags", "pub_key_cf32_mixed_tags", "push_cf32_header_zero_tags"):
        sender.send(capture(name))
    signal = tone(3000, 1 / 8) / 2
    assert_rows(radio.wait_for_rows(6).rows, [signal[:1500], signal[1500:]], size=400)
    assert radio.row_indices == [0, 400, 800, 1500, 1900, 2300]
    assert radio.tunings == [(433.92e6, 2.4e6)] * 3 + [(915e6, 2.4e6)] * 3
    elapsed = [time - 1_700_000_000_250_000_000 for time in radio.times_ns]
    assert elapsed == pytest.approx([index / 2.4e-3 for index in radio.row_indices], abs=1)
    assert (radio.gaps, radio.rejected) == ([], 0)


def test_tags_take_effect_at_their_sample_and_restart_the_average(start_radio, peer, backend):
    settings = {"size": 64, "output": "psd", "average": 4}
    radio = start_radio(TAGS, backend=backend, sample_rate=1000, center_frequency=7, **settings)
    signal, at = noise(1000), 2**32 - 300
    tags = [
        (at + 744, "rx_rate", struct.pack(">Bi", 3, 2000)),
        (at + 150, "rx_freq", struct.pack(">Bq", 13, 5_800_000_000)),
        (at + 300, "rx_freq", real(5.8e9)),
        (at + 406, "rx_time", b"\x07" + struct.pack(">Bi", 3, 10) + real(0.5)),
    ]
    peer(zmq.PUSH, radio.source).send(tagged(at, signal, *tags))
    radio.wait_for_rows(5)
    assert [index - at for index in radio.row_indices] == [0, 150, 406, 662, 744]
    assert radio.per_row(lambda result, _: result["averaged"]) == [2, 4, 4, 1, 4]
    assert radio.tunings == [(7, 1000)] + [(5.8e9, 1000)] * 3 + [(5.8e9, 2000)]
    assert radio.times_ns == [None, None, 10_500_000_000, 10_756_000_000, 10_838_000_000]
    assert_rows(radio.rows[:4], [signal[:150], signal[150:744]], sample_rate=1000, **settings)
    assert_rows(radio.rows[4:], signal[744:], sample_rate=2000, **settings)
    assert radio.gaps == []


@pytest.mark.parametrize("item_bytes", [1, 2, 8, 80])
def test_lost_messages_leave_exact_gaps(start_radio, peer, backend, item_bytes):
    """Two channels of ci16 make an 8-byte sample, which bytes and shorts split and vectors group."""
    radio = start_radio(TAGS | {"item_bytes": item_bytes}, None, backend, format="ci16", channels=2, size=16)
    data, signal = random_samples("ci16", 4000, channels=2)
    rng, sender = np.random.default_rng(item_bytes), peer(zmq.PUSH, radio.source)
    items = len(data) // item_bytes
    cuts = [*np.sort(rng.choice(items * 9 // 10, 60, replace=False)).tolist(), items]
    arrived = np.zeros(len(data), bool)
    for start, end in pairwise(cuts):
        if end == items or rng.random() < 0.7:
            sender.send(tagged(start, data[start * item_bytes : end * item_bytes]))
            arrived[start * item_bytes : end * item_bytes] = True

    whole = arrived.reshape(-1, 8).all(axis=1)
    runs = np.flatnonzero(np.diff(whole, prepend=False, append=False)).reshape(-1, 2).tolist()
    starts = [index for start, end in runs for index in range(start, end - 15, 16)]
    assert radio.wait_for_rows(len(starts)).row_indices == starts
    assert_rows(radio.rows, [signal[index : index + 16] for index in starts], size=16)
    gaps = [(end, start - end, "source") for (_, end), (start, _) in pairwise(runs)]
    assert radio.gaps == gaps
    assert radio.count("dropped_samples", reason="source") == sum(samples for _, samples, _ in gaps) > 0


def test_a_tag_on_a_split_sample_applies_to_that_sample(start_radio, peer):
    radio = start_radio(TAGS | {"item_bytes": 1}, format="cu8")
    data, signal = random_samples("cu8", 164)
    sender = peer(zmq.PUSH, radio.source)
    sender.send(tagged(0, data[:201], (200, "rx_freq", real(1e6))))
    sender.send(tagged(201, data[201:]))
    assert_rows(radio.wait_for_rows(2).rows, [signal[:100], signal[100:]], size=64)
    assert (radio.row_indices, radio.tunings) == ([0, 100], [(0, 1), (1e6, 1)])


def test_a_restarted_sender_starts_from_the_configuration(start_radio, peer):
    radio, signal = start_radio(TAGS, center_frequency=5), noise(100)
    with peer(zmq.PUSH, radio.source) as sender:
        sender.send(tagged(1000, signal, (1000, "rx_freq", real(9)), (1000, "rx_time", rx_time(1, 0))))
        radio.wait_for_rows(1)
    with peer(zmq.PUSH, radio.source) as reconnected:
        reconnected.send(tagged(1100, signal))
        radio.wait_for_rows(3)
    peer(zmq.PUSH, radio.source).send(tagged(0, signal))
    assert_rows(radio.wait_for_rows(4).rows, [np.concatenate([signal, signal]), signal], size=64)
    assert (radio.row_indices, radio.gaps) == ([1000, 1064, 1128, 0], [])
    assert radio.tunings == [(9, 1)] * 3 + [(5, 1)]
    assert radio.times_ns == [10**9, 65 * 10**9, 129 * 10**9, None]


def test_a_header_that_the_source_does_not_expect_is_named_and_counted(start_radio, peer):
    radio, signal = start_radio(), noise(200)
    # Samples that merely start as a header does.
    signal[100:101].view(np.uint8)[0, :3] = [0xF0, 0x5F, 0x01]
    sender = peer(zmq.PUSH, radio.source)
    for message in (signal[:100], capture("push_cf32_uhd_tags"), capture("push_cf32_header_zero_tags")):
        sender.send(message)
    sender.send(signal[100:])
    assert_rows(radio.wait_for_rows(2).rows, [signal[:100], signal[100:]], size=64)
    # Gaps merge only if the second comes before the first has left.
    assert radio.gaps in ([(100, 2000, "refused")], [(100, 1000, "refused"), (1100, 1000, "refused")])
    assert radio.rejected == 2
    radio.daemon.wait_for_log("pass_tags mismatch: the message has GNU Radio's tag header")


def one_tag(value):
    return header(0, (0, "key", value))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (capture("push_cf32_notags"), "pass_tags mismatch: the message has no tag header"),
        (header(0, version=2), "has version 2"),
        (header(0, count=2**64 - 1), "is cut short"),
        (one_tag(b"\x0e"), "unknown PMT type 0x0e"),
        (one_tag(b"\x0a\x0c" + bytes(5)), "unknown vector type 0x0c"),
        (one_tag(b"\x0a\x0b\xff\xff\xff\xff\x01\x00"), "is cut short"),
        (one_tag(b"\x08\xff\xff\xff\xff" * 1000), "is cut short"),
        (header(0, *[(0, "rx_freq", NO)] * 16385), "more than 16384 rx_time"),
        (tagged(0, bytes(12)), "12 bytes of items, but item_bytes is 8"),
        (tagged(2**61, bytes(8)), r"beyond 2\^63 bytes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_header_is_named_and_counted(start_radio, peer, message, cause):
    radio, signal = start_radio(TAGS), noise(64)
    sender = peer(zmq.PUSH, radio.source)
    for sent in (tagged(0, signal[:10]), message, tagged(10, signal[10:])):
        sender.send(sent)
    assert_rows(radio.wait_for_rows(1).rows, signal, size=64)
    assert radio.rejected == 1
    radio.daemon.wait_for_log(cause)


def test_a_header_cut_anywhere_is_refused_and_one_nested_deeply_is_read(start_radio, peer):
    radio, signal = start_radio(TAGS), noise(64)
    sender, whole = peer(zmq.PUSH, radio.source), capture("pub_key_cf32_mixed_tags")[:347]
    for length in range(len(whole)):
        sender.send(whole[:length])
    sender.send(tagged(0, signal, (0, "deep", b"\x07" * 500_000 + NO * 500_001)))
    assert_rows(radio.wait_for_rows(1).rows, signal, size=64)
    assert radio.rejected == len(whole)


def test_a_radio_tag_that_makes_no_sense_is_ignored(start_radio, peer):
    radio, signal = start_radio(TAGS, sample_rate=8, center_frequency=5), noise(128)
    tags = [
        (110, "rx_rate", real(0)),
        (111, "rx_freq", real(np.nan)),
        (112, "rx_freq", symbol("high")),
        (113, "rx_time", real(1)),
        (114, "rx_time", rx_time(2**63, 0)),
        (228, "rx_freq", real(1)),
    ]
    sender = peer(zmq.PUSH, radio.source)
    sender.send(tagged(100, signal, *tags))
    sender.send(tagged(228, signal, (227, "rx_freq", real(1))))
    assert_rows(radio.wait_for_rows(4).rows, [signal, signal], size=64)
    assert (radio.tunings, radio.times_ns) == ([(5, 8)] * 4, [None] * 4)
    radio.daemon.wait_for_log("ignored the rx_rate tag at offset 110: its value")


@pytest.mark.parametrize("true_item_bytes", [1, 64])
def test_the_log_suggests_the_right_item_bytes(start_radio, peer, true_item_bytes):
    radio = start_radio(TAGS)
    sender = peer(zmq.PUSH, radio.source)
    for n in range(6):
        sender.send(tagged(n * 512 // true_item_bytes, noise(64)))
    radio.daemon.wait_for_log(f"offsets suggest `item_bytes: {true_item_bytes}`")
    eventually(lambda: radio.count("rows") == 6)


def test_a_reload_keeps_the_index_the_time_and_the_tuning_that_tags_gave(start_radio, peer):
    radio = start_radio({"tags": True})
    sender, samples = peer(zmq.PUSH, connect=radio.source), noise(164)
    tags = [(1000, "rx_time", rx_time(7, 0)), (1000, "rx_rate", real(1e3)), (1000, "rx_freq", real(5e6))]
    sender.send(tagged(1000, samples[:100], *tags))
    radio.wait_for_rows(1)
    changed = {"size": 32, "source": {"bind": "tcp://127.0.0.1:0", "tags": True}}
    log = radio.daemon.reload({"engine": {"backend": "cpu"}, "pipelines": {"radio": changed}})
    assert "pipeline radio switches at sample 1100" in log
    radio.results.clear()
    sender.send(tagged(1100, samples[100:]))
    assert_rows(radio.wait_for_rows(2).rows, samples[100:], size=32)
    assert (radio.results[0]["seq"], radio.row_indices, radio.gaps) == (0, [1100, 1132], [])
    assert radio.times_ns == [7_100_000_000, 7_132_000_000]
    assert radio.tunings == [(5e6, 1e3)] * 2
