"""A shared-memory client that checks nothing, so that tests can break the rules of protocol/shm_layout.hpp.

As a program, it streams silence to the socket that it is given until it is killed.
"""

import json
import mmap
import os
import socket
import struct
import sys

LAYOUT = 1
COUNTERS = "commands_written notices_read row_bytes_read commands_read notices_written sample_bytes_read"
COMMANDS_AT, COMMANDS = 512, 4096
NOTICES_AT, NOTICES = COMMANDS_AT + 64 * COMMANDS, 1024
CLIENT_ASLEEP_AT = 448
HAS_FREQUENCY, HAS_RATE, CLOSE = 4, 8, 16
RESULT, TEXT_ENDS = 0, 2


def connect(path, patience):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(patience)
    connection.connect(path)
    return connection


def open_request(name, layout=LAYOUT, **settings):
    return json.dumps({"op": "open", "stream": name, "layout": layout, "settings": settings}).encode()


class RingClient:
    def __init__(self, path, patience, name, **settings):
        self.socket = connect(path, patience)
        self.socket.send(open_request(name, **settings))
        reply, self.files, _, _ = socket.recv_fds(self.socket, 65536, 3)
        assert json.loads(reply)["op"] == "opened", reply
        self.control, self.samples, self.rows = (mmap.mmap(file, 0) for file in self.files)
        self.commands = self.notices = self.sent = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
        for file in self.files:
            os.close(file)

    def counter(self, name):
        return struct.unpack_from("Q", self.control, 64 * COUNTERS.split().index(name))[0]

    def set_counter(self, name, value):
        # One store, where struct.pack_into would first clear the field.
        memoryview(self.control).cast("Q")[8 * COUNTERS.split().index(name)] = value
        self.socket.send(b"w")

    def command(self, flags=0, size=0, frequency=0.0, rate=0.0):
        at = COMMANDS_AT + 64 * (self.commands % COMMANDS)
        struct.pack_into("QQQqdd", self.control, at, flags, size, 0, 0, frequency, rate)
        self.commands += 1
        self.set_counter("commands_written", self.commands)

    def write(self, block, **labels):
        """The block must not cross the end of the ring."""
        at = self.sent % len(self.samples)
        self.samples[at : at + len(block)] = block
        self.sent += len(block)
        self.command(size=len(block), **labels)

    def wait_for_notice(self):
        while True:
            self.control[CLIENT_ASLEEP_AT] = 1
            # The system call keeps that store ahead of the next load.
            self.socket.send(b"w")
            if self.counter("notices_written") != self.notices:
                return
            assert self.socket.recv(1), "the daemon hung up"

    def receive(self):
        """The next header as a dict, or a result's position in the row ring."""
        text = b""
        while True:
            self.wait_for_notice()
            at = NOTICES_AT + 256 * (self.notices % NOTICES)
            kind, size, position = struct.unpack_from("IIQ", self.control, at)
            text += self.control[at + 8 : at + 8 + size]
            self.notices += 1
            self.set_counter("notices_read", self.notices)
            if kind in (RESULT, TEXT_ENDS):
                return position if kind == RESULT else json.loads(text)

    def transform(self, frame):
        """For cf32 samples, whose row is as long as their frame."""
        self.write(frame)
        position = self.receive()
        at = position % len(self.rows)
        row = self.rows[at : at + len(frame)]
        self.set_counter("row_bytes_read", position + len(frame))
        return row


if __name__ == "__main__":
    client = RingClient(sys.argv[1], None, "doomed", size=256)
    while True:
        client.transform(bytes(8 * 256))
