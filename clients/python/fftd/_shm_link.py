"""Streams over shared memory. Each has a Unix socket, to wake a side that sleeps and show when one dies."""

import contextlib
import json
import math
import os
import select
import socket
import time

import numpy as np

from . import _shm_layout as layout
from ._errors import DaemonTimeoutError, Error, refusal, silence
from ._link import Block, Link, LinkedStream, Watchdog, encode
from ._messages import Header

# A few round trips of a lone block. Waking from sleep would take as long as one.
_SPIN_SECONDS = 200e-6
# The daemon wakes nobody for having read a command.
_SECONDS_BETWEEN_LOOKS = 0.001
_LARGEST_HEADER = 65536
_FILES = 3


def _send_packet(connection: socket.socket, packet: bytes) -> None:
    # A full socket wakes its reader anyway, and a broken one shows when it is read.
    with contextlib.suppress(BlockingIOError, ConnectionError):
        connection.send(packet, socket.MSG_NOSIGNAL)


def _readable(connections: list[socket.socket], timeout: float) -> set[int]:
    poller = select.poll()
    for connection in connections:
        poller.register(connection, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(timeout * 1000)}


class ShmStream(LinkedStream):
    link: "ShmLink"

    def __init__(self, link: "ShmLink", connection: socket.socket, opened: Header, files: list[int]) -> None:
        super().__init__(link, opened["stream"])
        self.begin(opened)
        self.connection = connection
        self._control = layout.Control(files[0])
        self._counters = self._control.counters
        self._samples = layout.Ring(files[1])
        self._rows = layout.Ring(files[2])
        self._commands_written = 0
        self._notices_read = 0
        self._daemon_progress = 0
        self._text = b""
        self._close_sent = False
        self._command_for_held: int | None = None

    def leave(self) -> None:
        self.link.streams.remove(self)
        self.connection.close()
        # The caller may keep the stream for its results, which are copies.
        del self._control, self._counters, self._samples, self._rows

    def _has_room(self, count_bytes: int) -> bool:
        unread = self.ledger.written_bytes - self._counters[layout.SAMPLE_BYTES_READ]
        commands = self._commands_written - self._counters[layout.COMMANDS_READ]
        return unread + count_bytes <= self._samples.capacity and commands < layout.COMMANDS

    def _wait_for_room(self, count_bytes: int) -> bool:
        self.link.serve_until(lambda: self.ended or self._has_room(count_bytes))
        if not self.ended:
            self._control.fence()
        return not self.ended

    def send(self, block: Block, labels: Header, *, stays_unchanged: bool) -> None:
        if self._wait_for_room(len(block)):
            self._samples.write(self.ledger.written_bytes, block)
            self.ledger.record(len(block), labels)
            self._command(len(block), labels)

    def send_close(self) -> None:
        if self._wait_for_room(0) and not self._close_sent:
            self._close_sent = True
            self._command(0, {}, layout.CLOSE_FLAG)

    def _command(self, count_bytes: int, labels: Header, flags: int = 0) -> None:
        self._control.write_command(self._commands_written, count_bytes, labels, flags)
        self._commands_written += 1
        self._publish(layout.COMMANDS_WRITTEN, self._commands_written)

    def _publish(self, counter: int, value: int) -> None:
        self._control.fence()
        self._counters[counter] = value
        self._control.fence()
        if self._counters[layout.DAEMON_ASLEEP]:
            self._counters[layout.DAEMON_ASLEEP] = 0
            _send_packet(self.connection, layout.WAKE)

    def serve(self) -> bool:
        """Handles what is new. False if the daemon has done nothing."""
        commands_read = self._counters[layout.COMMANDS_READ]
        self._control.fence()
        notices_written = self._counters[layout.NOTICES_WRITTEN]
        progress = commands_read + notices_written + self._counters[layout.SAMPLE_BYTES_READ]
        self._control.fence()
        progressed, self._daemon_progress = progress != self._daemon_progress, progress
        while self._notices_read < notices_written and not self.ended:
            self._read_notice()
        if self.held is not None and not self._text and not self.ended:
            self._await_events(commands_read)
        return progressed

    def _read_notice(self) -> None:
        kind, content = self._control.read_notice(self._notices_read)
        self._notices_read += 1
        self._command_for_held = None
        self._publish(layout.NOTICES_READ, self._notices_read)
        if kind == layout.RESULT:
            header = layout.unpack_result(content)
            count_bytes = math.prod(header["shape"]) * np.dtype(header["dtype"]).itemsize
            rows = self._rows.copy(header["position"], count_bytes)
            self._publish(layout.ROW_BYTES_READ, header["position"] + count_bytes)
            self.receive(header, rows)
            return
        self._text += content
        if kind == layout.TEXT_ENDS:
            text, self._text = self._text, b""
            self.receive(json.loads(text))

    def _await_events(self, commands_read: int) -> None:
        """Nothing tells that a result has no events, but the daemon writes them before it reads on."""
        if self._command_for_held is None:
            if not self._close_sent and self._has_room(0):
                self._command(0, {})
                self._command_for_held = self._commands_written
        elif commands_read >= self._command_for_held:
            self.release_held()

    def set_asleep(self, asleep: bool) -> None:
        self._counters[layout.CLIENT_ASLEEP] = asleep
        self._control.fence()

    def read_socket(self) -> None:
        try:
            if self.connection.recv(len(layout.WAKE)):
                return
        except (BlockingIOError, ConnectionResetError):
            # A daemon that closed with wakes unread resets once, before the end can be read.
            return
        self.serve()
        self.end(DaemonTimeoutError("the daemon has gone; samples that were not answered are lost"))


class ShmLink(Link):
    def __init__(self, path: str, timeout: float) -> None:
        self.streams: list[ShmStream] = []
        self._path = path
        self._timeout = timeout
        self._watchdog = Watchdog(timeout, self._ping)

    def close(self) -> None:
        """The streams hold all that there is to close."""

    def _silence(self) -> Error:
        return silence(f"shm://{self._path}", self._timeout)

    def _connect(self, connection: socket.socket) -> None:
        # Like ZeroMQ, it gives a daemon that is starting the time to.
        end = time.monotonic() + self._timeout
        while True:
            try:
                return connection.connect(self._path)
            except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
                if time.monotonic() > end:
                    raise self._silence() from None
                time.sleep(0.02)
            except OSError as error:
                raise OSError(error.errno, error.strerror or str(error), self._path) from None

    def _await_answer(self, connection: socket.socket) -> tuple[Header, list[int]]:
        # Planning may take long, so the daemon is pinged meanwhile.
        watchdog = Watchdog(self._timeout, lambda: _send_packet(connection, layout.PING))
        while True:
            if not _readable([connection], watchdog.period):
                if watchdog.has_expired():
                    raise self._silence()
                continue
            with contextlib.suppress(ConnectionResetError):
                packet, files, _, _ = socket.recv_fds(connection, _LARGEST_HEADER, _FILES)
                if not packet:
                    raise DaemonTimeoutError(f"the daemon at shm://{self._path} hung up")
                if packet != layout.WAKE:
                    return json.loads(packet), files
                watchdog.heard()

    def open(self, request: Header) -> ShmStream:
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as always:
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            connection.setblocking(False)
            self._connect(connection)
            _send_packet(connection, encode(request | {"layout": layout.VERSION}))
            answer, files = self._await_answer(connection)
            for file in files:
                always.callback(os.close, file)
            if answer["op"] == "error":
                raise refusal(answer)
            if len(files) != _FILES:
                raise Error(
                    "the daemon's rings did not arrive; is this process out of descriptors?", "overloaded"
                )
            self.streams.append(ShmStream(self, connection, answer, files))
            on_failure.pop_all()
        self._watchdog.heard()
        return self.streams[-1]

    def _ping(self) -> None:
        for stream in self.streams:
            _send_packet(stream.connection, layout.PING)

    def _serve_streams(self) -> bool:
        progressed = [stream.serve() for stream in list(self.streams)]
        if any(progressed):
            self._watchdog.heard()
        return any(progressed)

    def serve(self, timeout: float) -> bool:
        spin_until = time.monotonic() + min(timeout, _SPIN_SECONDS)
        while not self._serve_streams():
            if time.monotonic() >= spin_until:
                return self._sleep(timeout)
            os.sched_yield()
        return True

    def _sleep(self, timeout: float) -> bool:
        for stream in self.streams:
            stream.set_asleep(True)
        served = self._serve_streams()
        holding = any(stream.held is not None for stream in self.streams)
        longest = _SECONDS_BETWEEN_LOOKS if holding else self._watchdog.period
        connections = [stream.connection for stream in self.streams]
        woken = _readable(connections, 0 if served or not connections else min(timeout, longest))
        for stream in list(self.streams):
            stream.set_asleep(False)
            if stream.connection.fileno() in woken:
                stream.read_socket()
        if woken:
            self._watchdog.heard()
        elif self._watchdog.has_expired():
            for stream in list(self.streams):
                stream.end(self._silence())
        return served or bool(woken)
