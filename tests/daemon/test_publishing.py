"""The subscribers' side of `listen.publish`."""

from contextlib import ExitStack

import numpy as np
import pytest

from launcher import eventually
from reference import assert_rows, noise
from wire import SLOW_READER, Subscriber


@pytest.fixture
def subscribe(connect, small_daemon):
    """Gives a subscriber whose subscription has reached the daemon."""
    with ExitStack() as subscribers:

        def subscribed(prefix, **options):
            subscriber = subscribers.enter_context(Subscriber(small_daemon.publish, prefix, **options))
            # Subscriptions take effect in order, so the probe's first row shows that both have.
            subscriber.socket.subscribe("adhoc/probe/")
            probe = connect(small_daemon).open("probe", size=256, publish=True)
            eventually(lambda: probe.send(noise(256)) and subscriber.socket.poll(20))
            probe.close()
            subscriber.socket.unsubscribe("adhoc/probe/")
            return subscriber

        yield subscribed


def published(subscriber):
    while True:
        if (message := subscriber.receive()).topic != "adhoc/probe/":
            yield message


def test_subscribers_get_what_the_sender_gets(connect, small_daemon, subscribe):
    subscribers = [subscribe("plain/"), subscribe("plain/both/")]
    stream = connect(small_daemon).open("both", "plain", publish=True)
    stream.send(noise(300)).send(noise(256), sample_index=1000).close()
    sent = [message for message in stream.messages if message["op"] in ("result", "gap")]
    assert [message["op"] for message in sent] == ["result", "gap", "result"]
    for subscriber in subscribers:
        for ours, theirs in zip(sent, published(subscriber), strict=False):
            assert theirs.topic == "plain/both/"
            assert theirs | {"latency_ns": None} == ours | {"latency_ns": None}
            assert ours["op"] == "gap" or np.array_equal(ours.rows, theirs.rows)


def test_without_reply_the_sender_still_gets_acks_gaps_and_closed(connect, small_daemon, subscribe):
    subscriber, signal = subscribe("adhoc/quiet/"), noise(256)
    stream = connect(small_daemon).open("quiet", size=256, reply=False, publish=True)
    stream.send(signal).send(signal, sample_index=300).wait(lambda: stream.acked == stream.sent).close()
    assert {message["op"] for message in stream.messages} == {"ack", "gap", "closed"}
    assert stream.totals["rows_out"] == 2
    assert_rows(next(published(subscriber)).rows, signal, size=256)


def test_a_stream_is_private_unless_it_asks(connect, small_daemon, subscribe):
    subscriber, client = subscribe("plain/"), connect(small_daemon)
    client.transform(noise(256), name="private", pipeline="plain")
    client.transform(noise(256), name="public", pipeline="plain", publish=True)
    assert next(published(subscriber)).topic == "plain/public/"


def test_a_topic_has_one_publisher_at_a_time(connect, small_daemon):
    first, second = connect(small_daemon), connect(small_daemon)
    stream = first.open("taken", "plain", publish=True)
    assert second.try_open("taken", "plain", publish=True)["code"] == "stream_exists"
    second.open("taken", "fresh", publish=True).close()
    stream.close()
    second.open("taken", "plain", publish=True).close()


def test_a_slow_subscriber_sees_holes_and_holds_up_nobody(connect, small_daemon, subscribe):
    subscriber = subscribe("adhoc/fast/", **SLOW_READER)
    stream = connect(small_daemon).open("fast", size=256, hop=1, reply=False, publish=True)
    seen = []

    def rows_published():
        streams = small_daemon.get_json("/v1/streams")["streams"]
        return sum(each["rows_out"] for each in streams if each["stream"] == "fast")

    # An ack comes before its rows, and a subscriber that read from then on might keep up.
    stream.write(noise(100_000))
    eventually(lambda: rows_published() == 100_000 - 255)

    def saw_a_hole():
        stream.write(noise(1))
        while subscriber.socket.poll(0):
            if (message := subscriber.receive()).topic == "adhoc/fast/":
                seen.append(message["seq"])
        return seen and seen[-1] >= len(seen)

    eventually(saw_a_hole)
    assert seen == sorted(set(seen))
    assert stream.close().totals["rows_out"] == stream.sent // 8 - 255


def test_a_subscriber_that_stalls_on_large_rows_is_cut_and_the_others_miss_nothing(
    connect, small_daemon, subscribe
):
    def cut():
        return small_daemon.metric("fftd_refused_peers_total", reason="unread")

    subscribe("adhoc/large/", **SLOW_READER)
    healthy, cut_before = published(subscribe("adhoc/large/")), cut()
    stream = connect(small_daemon).open("large", format="ci8", size=2**17, hop=1, reply=False, publish=True)
    stream.write(bytes(2 * (2**17 - 1)))
    # Each row is a MiB, and these are as much as limits.memory.
    for seq in range(128):
        stream.write(bytes(2))
        assert next(healthy)["seq"] == seq
    stream.close()
    assert cut() == cut_before + 1
