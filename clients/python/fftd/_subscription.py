import json
import math
import time
from collections import deque

import zmq

from ._messages import Gap, Header, Result, add_events, parse, parse_events, parse_result
from ._reader import Reader
from ._sockets import Connection, KeyArgument, load_keys

# A slow reader should miss results, not fall seconds behind.
_MOST_WAITING = 64
# Nothing tells that a result has no events, but they are sent right behind it.
_SECONDS_FOR_EVENTS = 0.02
_LONGEST_WAIT_SECONDS = 1
# Streams come and go under new names, and a subscriber is not told when one ends.
_MOST_TOPICS = 4096
_MOST_GAPS = 4096


class Subscription(Reader):
    """The results of published streams. Iteration has no end, and waits as long as the daemon is there."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._inbox = deque()
        self._connection = connection
        self._timeout = timeout
        self._down_since = math.inf
        self._held: Result | None = None
        self._held_until = math.inf
        self._next_seq: dict[str, int] = {}
        self._gaps: deque[tuple[str, Gap]] = deque(maxlen=_MOST_GAPS)

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def _await_connection(self) -> None:
        while not self._is_connected():
            self._connection.wait(min(self._timeout / 4, _LONGEST_WAIT_SECONDS))

    def _is_connected(self) -> bool:
        self._connection.read_news()
        if self._connection.refusal is not None:
            raise self._connection.refusal
        now = time.monotonic()
        self._down_since = math.inf if self._connection.is_up else min(self._down_since, now)
        if now - self._down_since >= self._timeout:
            # ZeroMQ goes on trying, so the caller may too.
            self._down_since = math.inf
            raise self._connection.silence(self._timeout)
        return self._connection.is_up

    def _fill(self, timeout: float) -> bool:
        end = time.monotonic() + timeout
        while not self._inbox and not self._connection.socket.closed:
            now = time.monotonic()
            if (frames := self._connection.receive()) is not None:
                self._receive(frames[0].bytes.decode(), json.loads(frames[1].bytes), frames[2:])
            elif now >= self._held_until:
                self._release_held()
            else:
                self._is_connected()
                if now >= end:
                    break
                longest = min(self._timeout / 4, _LONGEST_WAIT_SECONDS)
                self._connection.wait(min(end - now, self._held_until - now, longest))
        return bool(self._inbox)

    def _receive(self, topic: str, header: Header, rows: list[zmq.Frame]) -> None:
        if header["op"] == "events" and self._held is not None and self._held.topic == topic:
            add_events(self._held, header)
            return
        self._release_held()
        if header["op"] == "events":
            self._inbox.extend(parse_events(header, topic))
        elif header["op"] == "gap":
            self._gaps.append((topic, parse(Gap, header)))
        elif header["op"] == "result":
            self._held = parse_result(header, rows[0].buffer, topic=topic)
            self._held_until = time.monotonic() + _SECONDS_FOR_EVENTS
            self._add_losses(self._held)
            if header["output"] == "complex":
                self._release_held()

    def _add_losses(self, result: Result) -> None:
        result.missed = max(result.seq - self._next_seq.pop(result.topic, result.seq), 0)
        self._next_seq[result.topic] = result.seq + 1
        if len(self._next_seq) > _MOST_TOPICS:
            del self._next_seq[next(iter(self._next_seq))]
        result.gaps = tuple(gap for topic, gap in self._gaps if topic == result.topic)
        if result.gaps:
            self._gaps = deque((entry for entry in self._gaps if entry[0] != result.topic), _MOST_GAPS)

    def _release_held(self) -> None:
        if self._held is not None:
            self._inbox.append(self._held)
        self._held, self._held_until = None, math.inf


def subscribe(
    endpoint: str = "tcp://127.0.0.1:5556",
    topic: str = "",
    *,
    timeout: float = 5,
    server_key: KeyArgument = None,
    key_file: KeyArgument = None,
) -> Subscription:
    """Listens on a daemon's `listen.publish`. `topic` is empty for all, `PIPELINE` or `PIPELINE/STREAM`.

    Returns once it is connected. The other arguments are as for `Client`.
    """
    if not timeout > 0:
        raise ValueError(f"timeout is {timeout}; expected a positive number of seconds")
    connection = Connection(zmq.SUB, endpoint, load_keys(server_key, key_file), _MOST_WAITING)
    connection.socket.subscribe(topic and topic.removesuffix("/") + "/")
    subscription = Subscription(connection, timeout)
    try:
        subscription._await_connection()
    except BaseException:
        subscription.close()
        raise
    return subscription
