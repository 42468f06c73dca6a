"""A shared-memory client that checks nothing, so that tests can break the rules of protocol/shm_layout.hpp.

As a program, it streams silence to the socket that it is given until it is killed.
"""

import json
import math
import mmap
import os
import socket
import struct
import sys

LAYOUT = 2
# Each counter's offset. `row_bytes_read` is the first of an array, with an entry for each product.
COUNTERS = {
    "commands_written": 0,
    "notices_read": 64,
    "commands_read": 128,
    "notices_written": 192,
    "sample_bytes_read": 256,
    "blocks_settled": 320,
    "row_bytes_read": 512,
}
COMMANDS_AT, COMMANDS = 1024, 4096
NOTICES_AT, NOTICES = COMMANDS_AT + 64 * COMMANDS, 1024
DAEMON_ASLEEP_AT, CLIENT_ASLEEP_AT = 384, 448
HAS_INDEX, HAS_FREQUENCY, HAS_RATE, CLOSE = 1, 4, 8, 16
RESULT, TEXT_ENDS = 0, 2
# The fields of a packed result that tests read. The others are skipped.
PACKED = struct.Struct("<5Q8xQ76x3IxBxBI")
PACKED_KEYS = ["position", "seq", "sample_index", "row_step", "averaged", "clipped"]
DTYPES = ["<c8", "<c16", "<f4", "<f8"]
MOST_FILES = 2 + 64


def fence():
    """The system call keeps a store ahead of the next load."""
    os.sched_yield()


def connect(path, patience):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(patience)
    connection.connect(path)
    return connection


def open_request(name, layout=LAYOUT, keys=None, **settings):
    header = {"op": "open", "stream": name, "layout": layout, "settings": settings}
    return json.dumps(header | (keys or {})).encode()


def send_open(connection, name, frames=(), keys=None, **settings):
    """Frames go end to end in one file."""
    if not frames:
        connection.send(open_request(name, keys=keys, **settings))
        return
    with os.fdopen(os.memfd_create("frames", os.MFD_ALLOW_SEALING), "wb") as file:
        file.write(b"".join(frames))
        file.flush()
        keys = {"frames": [len(frame) for frame in frames]} | (keys or {})
        socket.send_fds(connection, [open_request(name, keys=keys, **settings)], [file.fileno()])


class RingClient:
    def __init__(self, path, patience, name, **settings):
        self.socket = connect(path, patience)
        send_open(self.socket, name, **settings)
        reply, self.files, _, _ = socket.recv_fds(self.socket, 2**18, MOST_FILES)
        self.opened = json.loads(reply)
        assert self.opened["op"] == "opened", reply
        self.control, self.samples, *self.row_rings = (mmap.mmap(file, 0) for file in self.files)
        self.rows = self.row_rings[0]
        self.products = sorted(self.opened.get("products", ()))
        self.commands = self.notices = self.sent = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
        for file in self.files:
            os.close(file)

    def counter(self, name):
        return struct.unpack_from("Q", self.control, COUNTERS[name])[0]

    def set_counter(self, name, value, entry=0):
        # One store, where struct.pack_into would first clear the field.
        memoryview(self.control).cast("Q")[COUNTERS[name] // 8 + entry] = value
        fence()
        if self.control[DAEMON_ASLEEP_AT]:
            self.control[DAEMON_ASLEEP_AT] = 0
            self.socket.send(b"w")

    @property
    def room(self):
        """The free bytes of the sample ring."""
        return len(self.samples) - (self.sent - self.counter("sample_bytes_read"))

    def command(self, flags=0, size=0, frequency=0.0, rate=0.0, index=0, source=0, target=0):
        at = COMMANDS_AT + 64 * (self.commands % COMMANDS)
        struct.pack_into("QQQqddQQ", self.control, at, flags, size, index, 0, frequency, rate, source, target)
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
            fence()
            if self.counter("notices_written") != self.notices:
                return
            assert self.socket.recv(1), "the daemon hung up"

    def receive(self):
        """The next header, as a dict. A result has its `position` in its product's row ring."""
        text = b""
        while True:
            self.wait_for_notice()
            at = NOTICES_AT + 256 * (self.notices % NOTICES)
            kind, size = struct.unpack_from("II", self.control, at)
            content = self.control[at + 8 : at + 256]
            self.notices += 1
            self.set_counter("notices_read", self.notices)
            if kind == RESULT:
                return self._unpack(content)
            text += content[:size]
            if kind == TEXT_ENDS:
                return json.loads(text)

    def _unpack(self, content):
        *values, rows, channels, bins, dtype, product, event_messages = PACKED.unpack_from(content)
        result = dict(zip(PACKED_KEYS, values, strict=True))
        result |= {"shape": [rows, channels, bins], "dtype": DTYPES[dtype], "event_messages": event_messages}
        return result | {"op": "result"} | ({"product": self.products[product]} if self.products else {})

    def take_rows(self, result):
        """Returns a result's bytes, and gives their place in the ring back."""
        index = self.products.index(result["product"]) if self.products else 0
        ring, size = self.row_rings[index], math.prod(result["shape"]) * int(result["dtype"][2:])
        at = result["position"] % len(ring)
        rows = ring[at : at + size]
        rows += ring[: size - len(rows)]
        self.set_counter("row_bytes_read", result["position"] + size, index)
        return rows

    def transform(self, frame):
        self.write(frame)
        return self.take_rows(self.receive())


if __name__ == "__main__":
    client = RingClient(sys.argv[1], None, "doomed", size=256)
    while True:
        client.transform(bytes(8 * 256))
