"""A DEALER and its streams. When the connection is lost, or the daemon drains, they move to a new one."""

import json
import time

import zmq

from ._errors import Error
from ._link import Block, Link, Watchdog, encode
from ._messages import Header
from ._sockets import Connection, Keys
from ._zmq_stream import State, ZmqStream

_SECONDS_BETWEEN_TRIES = 0.1
# A caller that was busy for longer than the timeout has not yet given the daemons their chance.
_LEAST_TRIES = 3


class ZmqLink(Link):
    def __init__(self, endpoint: str, keys: Keys | None, timeout: float, resend_bytes: int) -> None:
        self.resend_bytes = resend_bytes
        self.streams: dict[str, ZmqStream] = {}
        self._endpoint = endpoint
        self._keys = keys
        self._timeout = timeout
        self._watchdog = Watchdog(timeout, self.ping)
        # To find all the streams a daemon, since the first of them was without.
        self._tries = 0
        self._first_try = self._last_try = 0.0
        self._connect()

    def _connect(self) -> None:
        """A new socket, so that nothing queued for the old connection reaches the new one."""
        self.connection = Connection(zmq.DEALER, self._endpoint, self._keys, receive_hwm=0)
        self._pings = self._pongs = 0
        #: Names that the daemon holds until it has answered what their streams had sent.
        self.abandoned: set[str] = set()

    def close(self) -> None:
        self.connection.close()

    def open(self, request: Header) -> ZmqStream:
        name = request["stream"]
        if name in self.streams:
            raise Error(f"stream {name} is open already", "stream_exists")
        self.poll()
        if not self.streams:
            self._tries = 0
            if self.connection.was_lost:
                self.connection.close()
                self._connect()
            self._watchdog.ask()
        stream = self.streams[name] = ZmqStream(self, request)
        try:
            stream.open()
            self.serve_until(lambda: stream.ended or stream.state is State.OPEN)
        except BaseException:
            stream.end()
            raise
        if stream.failure is not None:
            raise stream.failure
        return stream

    def send(self, header: Header, samples: Block | None = None) -> None:
        socket = self.connection.socket
        try:
            if samples is None:
                socket.send(encode(header), zmq.DONTWAIT)
            else:
                socket.send_multipart([encode(header), samples.data], zmq.DONTWAIT, copy=False)
        except zmq.Again:
            # libzmq has given up on a peer that failed the handshake.
            self.connection.was_lost = True

    def ping(self) -> int:
        """Returns the count of pongs at which all that the daemon has sent so far is in."""
        self.send({"op": "ping"})
        self._pings += 1
        return self._pings

    def serve(self, timeout: float) -> bool:
        if self._receive():
            return True
        self.connection.read_news()
        # What a lost connection delivered was queued before the news of it, and must be read first.
        if self._receive():
            return True
        if self.connection.refusal is not None:
            self._give_up()
        if not self.streams:
            return False
        for stream in self.streams.values():
            stream.await_events()
        homeless = self._rehouse()
        if self.streams and self._watchdog.has_expired():
            self._give_up()
        if self.streams:
            self.connection.wait(min(timeout, _SECONDS_BETWEEN_TRIES if homeless else self._watchdog.period))
        return False

    def _receive(self) -> bool:
        frames = self.connection.receive()
        if frames is None:
            return False
        self._watchdog.heard()
        try:
            header = json.loads(frames[0].bytes)
        except ValueError:
            # libzmq takes any server's bytes for an old version of its protocol.
            message = f"the answer from {self._endpoint} is not fftd's; is that its listen.ingest?"
            raise Error(message, "bad_message") from None
        if header["op"] == "pong" or header.get("refused") == "ping":
            self._pongs += 1
            for stream in self.streams.values():
                stream.on_pong(self._pongs)
        elif header.get("stream") in self.abandoned:
            if header["op"] == "closed" or header.get("refused") == "close":
                self.abandoned.remove(header["stream"])
        elif (addressee := self.streams.get(header.get("stream"))) is not None:
            addressee.receive(header, *(frame.buffer for frame in frames[1:2]))
        return True

    def _rehouse(self) -> bool:
        """Tries again for the streams that have no daemon. False if there are none."""
        streams = list(self.streams.values())
        # A draining daemon is left only once it has answered every stream.
        must_move = self.connection.was_lost or all(stream.state is State.EVICTED for stream in streams)
        waiting = [stream for stream in streams if must_move or stream.state is State.DEFERRED]
        if not waiting:
            if all(stream.state is State.OPEN for stream in streams):
                self._tries = 0
            return False
        now = time.monotonic()
        if self._tries == 0:
            self._first_try = now
        if self._tries >= _LEAST_TRIES and now - self._first_try > self._timeout:
            for stream in waiting:
                stream.end(stream.obstacle or self.connection.silence(self._timeout))
            self._tries = 0
        elif now - self._last_try >= _SECONDS_BETWEEN_TRIES:
            self._tries, self._last_try = self._tries + 1, now
            if must_move:
                self.connection.close()
                self._connect()
                self._watchdog.ask()
            for stream in waiting:
                stream.open()
        return True

    def _give_up(self) -> None:
        for stream in list(self.streams.values()):
            stream.end(self.connection.refusal or self.connection.silence(self._timeout))
        self.connection.was_lost = True
