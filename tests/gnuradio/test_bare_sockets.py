"""A `source` and a `sink` with plain ZeroMQ peers, on each back end."""

import numpy as np
import pytest
import zmq

from launcher import eventually, free_endpoint
from reference import assert_close, assert_rows, noise, random_samples, rows
from tag_headers import parse, real, rx_time, tagged
from wire import SLOW_READER


def receive_rows(socket, count, size=64, key=None):
    received = []
    while len(received) < count:
        *keys, frame = socket.recv_multipart()
        assert keys == ([key] if key else [])
        received.extend(np.frombuffer(frame, "<c8").reshape(-1, 1, size))
    return np.array(received)


def join_sink(radio, receiver, send_a_frame):
    """Sends frames until the sink has its peer, and reads their rows. Returns how many were sent."""
    sent = 0
    while not sent or not receiver.poll(20):
        send_a_frame(sent)
        sent += 1
        eventually(lambda sent=sent: radio.count("rows") == sent)
    for _ in range(sent - int(radio.count("discarded_rows"))):
        receiver.recv_multipart()
    return sent


@pytest.mark.parametrize("binds", [True, False], ids=["bind", "connect"])
@pytest.mark.parametrize("broadcast", [False, True], ids=["pull-push", "sub-pub"])
def test_samples_come_back_as_rows(start_radio, peer, backend, broadcast, binds):
    inward, outward = free_endpoint(), free_endpoint()
    ours, theirs = ("bind", "connect") if binds else ("connect", "bind")
    if broadcast:
        source, sink, keys = {"socket": "sub", "key": "ch1"}, {"socket": "pub", "key": "rows"}, [b"ch1"]
        sender = peer(zmq.XPUB, **{theirs: inward})
        receiver = peer(zmq.SUB, subscribe=b"", **{theirs: outward})
    else:
        source, sink, keys = {}, {}, []
        sender, receiver = peer(zmq.PUSH, **{theirs: inward}), peer(zmq.PULL, **{theirs: outward})
    radio = start_radio(source | {ours: inward}, sink | {ours: outward}, backend, format="ci16_le")
    if broadcast:
        assert sender.recv() == b"\1ch1"
    join_sink(radio, receiver, lambda _: sender.send_multipart([*keys, bytes(256)]))

    data, signal = random_samples("ci16_le", 64 * 20)
    for piece in np.split(np.frombuffer(data, np.uint8), [1, 2, 7, 7, 1000, 4682]):
        sender.send_multipart([*keys, piece])
        if broadcast:
            sender.send_multipart([b"ch10", b"another channel's"])
    # The last frame leaves with no later message to push it out.
    assert_rows(receive_rows(receiver, 20, key=b"rows" if broadcast else None), signal, size=64)
    assert radio.rejected == 0


@pytest.mark.parametrize("tags", [False, True])
def test_a_message_above_max_block_bytes_is_split(start_radio, peer, backend, tags):
    radio = start_radio({"tags": tags}, None, backend, {"max_block_bytes": "4KiB"}, format="ci24_le")
    data, signal = random_samples("ci24_le", 64 * 100)
    peer(zmq.PUSH, radio.source).send(tagged(0, data) if tags else data)
    assert_rows(radio.wait_for_rows(100).rows, signal, size=64)
    assert (radio.gaps, radio.daemon.metric("fftd_rejected_messages_total")) == ([], 0)


def test_a_sender_that_restarts_in_mid_sample_is_not_spliced(start_radio, peer, backend):
    radio, first, second = start_radio(backend=backend), noise(100, seed=1), noise(128, seed=2)
    with peer(zmq.PUSH, radio.source) as sender:
        sender.send(first.tobytes()[:-3])
        radio.wait_for_rows(1)
    peer(zmq.PUSH, radio.source).send(second)
    assert_rows(radio.wait_for_rows(3).rows, [first, second], size=64)
    assert (radio.row_indices, radio.gaps) == ([0, 0, 64], [])
    radio.daemon.wait_for_log("the source of radio has a new connection")


def test_a_key_at_one_end_only_is_named_and_leaves_a_gap(start_radio, peer):
    radio, signal = start_radio(), noise(300)
    sender = peer(zmq.PUSH, radio.source)
    sender.send(signal[:100])
    sender.send_multipart([b"iq", signal[100:200]])
    sender.send(signal[200:])
    assert_rows(radio.wait_for_rows(2).rows, [signal[:100], signal[200:]], size=64)
    assert (radio.row_indices, radio.gaps, radio.rejected) == ([0, 200], [(100, 100, "refused")], 1)
    radio.daemon.wait_for_log("check the key at both ends")


@pytest.mark.parametrize("kind", ["push", "pub"])
def test_a_sink_whose_peer_has_gone_discards_and_counts(start_radio, peer, backend, kind):
    outward = free_endpoint()
    radio = start_radio({}, {"socket": kind, "connect": outward}, backend, size=4096)
    sender, frame = peer(zmq.PUSH, radio.source), noise(4096)
    options = {"subscribe": b""} if kind == "pub" else {}
    with peer(zmq.SUB if kind == "pub" else zmq.PULL, bind=outward, **options) as receiver:
        sent = join_sink(radio, receiver, lambda _: sender.send(frame))
    # Twice what the row ring holds.
    for _ in range(256):
        sender.send(frame)
    eventually(lambda: radio.count("rows") == sent + 256)
    assert radio.count("discarded_rows") >= 128
    assert radio.count("dropped_samples") == 0


@pytest.mark.parametrize("overflow", ["block", "drop"])
def test_a_slow_sink_follows_overflow(start_radio, peer, backend, overflow):
    limits, size, frames = {"max_block_bytes": "64KiB"}, 4096, 1000
    radio = start_radio({"tags": True}, {"tags": True}, backend, limits, size=size, overflow=overflow)
    radio.subscriber.close()
    sender, receiver = peer(zmq.PUSH, radio.source, sndhwm=0), peer(zmq.PULL, radio.sink, **SLOW_READER)
    signal = noise(size * 7).reshape(7, size, 1)
    start = join_sink(radio, receiver, lambda n: sender.send(tagged(n * size, signal[n % 7])))
    for n in range(start, frames):
        sender.send(tagged(n * size, signal[n % 7]))
    eventually(lambda: radio.count("dropped_samples") if overflow == "drop" else radio.count("rows") > 100)
    assert radio.count("rows") < frames

    received, index, looped = 0, 0, np.concatenate([*signal, signal[0]])
    while index + size < frames * size - (size if overflow == "drop" else 0):
        offset, tags, items = parse(receiver.recv())
        assert offset == start + received
        for n, row in enumerate(np.frombuffer(items, "<c8").reshape(-1, 1, 1, size)):
            index, received = tags["sample_index"] + n * size, received + 1
            assert_rows(row, looped[index % (7 * size) :][:size], size=size)
    assert (received == frames - start) == (overflow == "block")


@pytest.mark.parametrize(("item_bytes", "items_per_row"), [({}, 1), ({"item_bytes": 4}, 64)])
def test_a_sinks_header_counts_rows_and_describes_them(start_radio, peer, backend, item_bytes, items_per_row):
    settings = {"output": "power", "average": 2, "shift": True}
    radio = start_radio({"tags": True}, {"tags": True} | item_bytes, backend, sample_rate=1e6, **settings)
    sender, receiver = peer(zmq.PUSH, radio.source), peer(zmq.PULL, radio.sink)
    signal = noise(128)
    sent = join_sink(radio, receiver, lambda n: sender.send(tagged(n * 128, signal)))
    at = 2**40
    sender.send(tagged(at, signal, (at, "rx_freq", real(5.8e9)), (at, "rx_time", rx_time(1700000000, 0.25))))
    offset, tags, items = parse(receiver.recv())
    assert offset == sent * items_per_row
    assert tags == {
        "sample_index": at,
        "row_step": 128,
        "averaged": 2,
        "rx_time": (1700000000, 0.25),
        "rx_rate": 1e6,
        "rx_freq": 5.8e9,
        "frequency_start": 5.8e9 - 0.5e6,
        "frequency_step": 1e6 / 64,
    }
    assert_rows(np.frombuffer(items, "<f4").reshape(1, 1, 64), signal, size=64, **settings)


def test_a_sink_never_sends_part_of_an_item(start_radio, peer):
    radio = start_radio({}, {"item_bytes": 1000})
    receiver = peer(zmq.PULL, radio.sink)
    peer(zmq.PUSH, radio.source).send(noise(128))
    radio.daemon.wait_for_log("discards rows of 512 bytes, since its item_bytes is 1000")
    eventually(lambda: radio.count("discarded_rows") == 2)
    assert not receiver.poll(0)


def test_a_sink_follows_a_band_through_retunes(start_radio, peer, backend):
    band = {"band": [96, 104], "sample_rate": 64, "center_frequency": 100}
    radio = start_radio({"tags": True}, {"tags": True}, backend, **band)
    sender, receiver, signal = peer(zmq.PUSH, radio.source), peer(zmq.PULL, radio.sink), noise(192)
    at = 64 * join_sink(radio, receiver, lambda n: sender.send(tagged(n * 64, signal[:64])))
    # The band lies off the spectrum, then across its edge, then within it.
    retunes = [(at + 64 * n, "rx_freq", real(frequency)) for n, frequency in enumerate([500, 70, 100])]
    sender.send(tagged(at, signal, *retunes))
    for n, bins, middle in [(1, slice(58, 64), 99), (2, slice(28, 37), 100)]:
        _, tags, items = parse(receiver.recv())
        assert (tags["sample_index"], tags["frequency_start"], tags["rx_freq"]) == (at + 64 * n, 96, middle)
        assert_close(np.frombuffer(items, "<c8")[None], rows(signal, 64, shift=True)[n, :, bins])
