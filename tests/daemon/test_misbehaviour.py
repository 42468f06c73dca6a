"""Peers that libzmq alone would let exhaust the daemon, and input beyond each limit."""

import json
import select
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path
from uuid import uuid4

import pytest

from launcher import INSTRUMENTED, PATIENCE, WRAPPER, eventually
from reference import assert_rows, noise
from wire import SLOW_READER, Connection, Subscriber

CPU = {"engine": {"backend": "cpu"}}
MIB = 2**20
MORE, LONG, COMMAND = 1, 2, 4


def frame(body, flags=0):
    return struct.pack(">BQ", flags | LONG, len(body)) + body


def dial(endpoint):
    host, port = endpoint.removeprefix("tcp://").split(":")
    return socket.create_connection((host, int(port)), timeout=PATIENCE)


def greet(endpoint, kind):
    """A peer that speaks ZMTP 3.0 itself, since libzmq would not send half a message."""
    peer = dial(endpoint)
    peer.sendall(b"\xff" + bytes(8) + b"\x7f\3\0" + b"NULL".ljust(52, b"\0"))
    read_until(peer, b"READY")
    peer.sendall(frame(b"\5READY\x0bSocket-Type" + struct.pack(">I", len(kind)) + kind, COMMAND))
    return peer


def read_until(peer, text):
    received = b""
    while text not in received:
        more = peer.recv(4096)
        assert more, "the daemon hung up"
        received += more


def assert_cut_off(peer, flood):
    """It reads as it sends, since a hang-up with no reset would leave a blocked send waiting."""
    unsent = memoryview(flood)
    with peer, suppress(ConnectionError):
        while True:
            readable, writable, _ = select.select([peer], [peer] if unsent else [], [], PATIENCE)
            assert readable or writable, "the peer was not cut off"
            if not readable:
                unsent = unsent[peer.send(unsent) :]
            elif not peer.recv(65536):
                return


def refusals(daemon, reason):
    return daemon.metric("fftd_refused_peers_total", reason=reason)


def assert_serves(client):
    assert_rows(client.transform(noise(256), size=256).rows, noise(256), size=256)


@pytest.fixture(scope="module")
def tight(start_shared_daemon):
    port = {"bind": "tcp://127.0.0.1:0"}
    radio = {"size": 256, "source": port, "sink": port | {"socket": "pub"}}
    limits = {"max_block_bytes": "64KiB", "memory": "64MiB"}
    return start_shared_daemon(CPU | {"limits": limits, "pipelines": {"radio": radio}})


@pytest.mark.parametrize(
    ("listener", "kind", "piece", "total"),
    [
        ("ingest", b"DEALER", 32768, MIB),
        ("ingest", b"DEALER", 0, MIB),
        ("publish", b"SUB", 512, MIB),
        ("radio.source", b"PUSH", MIB, 40 * MIB),
    ],
)
def test_a_message_that_never_ends_costs_its_connection(connect, tight, listener, kind, piece, total):
    client, before = connect(tight), refusals(tight, "flood")
    endless = frame(bytes(piece), MORE)
    assert_cut_off(greet(tight.listeners[listener], kind), endless * (total // len(endless)))
    assert refusals(tight, "flood") == before + 1
    assert_serves(client)


def test_a_slow_message_and_a_long_run_of_whole_ones_are_no_flood(connect, tight):
    busy, before = connect(tight).open(size=256, output="power", average="all"), refusals(tight, "flood")
    message = frame(b'{"op": "data", "stream": "s"}', MORE) + frame(bytes(131072))
    with greet(tight.ingest, b"DEALER") as slow:
        slow.sendall(message[:-1])
        with greet(tight.ingest, b"DEALER") as endless:
            endless.sendall(frame(bytes(32768), MORE) * 10)
            while refusals(tight, "flood") == before:
                busy.write(bytes(4 * MIB))
        slow.sendall(message[-1:])
        read_until(slow, b"unknown_stream")
    assert busy.close().totals["samples_in"] == busy.sent // 8
    assert refusals(tight, "flood") == before + 1


@pytest.mark.skipif(INSTRUMENTED, reason="the tool has an allocator of its own")
def test_the_memory_of_a_burst_is_given_back(connect, start_daemon):
    daemon = start_daemon(CPU | {"limits": {"max_block_bytes": "64MiB"}})
    before = daemon.resident_bytes
    with greet(daemon.ingest, b"DEALER") as peer:
        # libzmq holds every part of a message until the last has come.
        peer.sendall(frame(bytes(MIB), MORE) * 192)
        eventually(lambda: daemon.resident_bytes - before > 160 * MIB)
    eventually(lambda: daemon.resident_bytes - before < 48 * MIB)
    assert_serves(connect(daemon))


@pytest.mark.parametrize("listener", ["publish", "radio.sink"])
def test_a_flood_of_subscriptions_costs_its_connection(connect, tight, listener):
    """Filed whole, these topics would take 400 MiB."""
    resident, before = tight.resident_bytes, refusals(tight, "flood")
    topics = b"".join(frame(b"\1" + str(number).encode().ljust(1000, b".")) for number in range(8192))
    assert_cut_off(greet(tight.listeners[listener], b"SUB"), topics)
    assert refusals(tight, "flood") == before + 1
    assert INSTRUMENTED or tight.resident_bytes - resident < 64 * MIB
    assert_serves(connect(tight))


def test_a_client_that_only_asks_and_never_reads_is_cut_off(connect, tight):
    with greet(tight.ingest, b"DEALER") as deaf, suppress(ConnectionError):
        for _ in range(100):
            deaf.sendall(frame(b'{"op": "ping"}') * 10000)
    eventually(lambda: refusals(tight, "unread") == 1)
    assert_serves(connect(tight))


def test_a_stalled_subscriber_does_not_hold_up_the_exit(connect, start_daemon):
    daemon = start_daemon(CPU)
    with Subscriber(daemon.publish, **SLOW_READER) as stalled:
        stream = connect(daemon).open(size=4096, publish=True, reply=False)
        eventually(lambda: stream.send(noise(4096)) and stalled.socket.poll(20))
        stream.write(bytes(32 * MIB)).close()
        assert daemon.stop() == 0, daemon.log


@pytest.mark.skipif(bool(WRAPPER), reason="the wrapper would share the limit")
def test_connections_are_cut_before_descriptors_run_out(connect, start_daemon, bin_dir, tmp_path):
    limited = tmp_path / "fftd"
    limited.write_text(f'#!/bin/sh\nulimit -n 360\nexec {bin_dir}/fftd "$@"\n')
    limited.chmod(0o755)
    daemon = start_daemon(CPU, program=limited)
    assert "max_connections is lowered to 10" in daemon.log
    client = connect(daemon)
    client.ping()
    with ExitStack() as crowd:
        for endpoint in [daemon.ingest, daemon.publish] * 250:
            crowd.enter_context(dial(endpoint))
        eventually(lambda: refusals(daemon, "limit") >= 400)
        eventually(lambda: len(list(Path(f"/proc/{daemon.pid}/fd").iterdir())) < 120)
        assert_serves(client)
    eventually(lambda: daemon.metric("fftd_connections") == 1)
    assert_serves(connect(daemon))


def opening(**settings):
    return json.dumps({"op": "open", "stream": "s", "settings": settings})


PAST_A_LIMIT = {
    "header": (opening(window="x" * 65536), "too_large", "65536"),
    "nesting": (opening(band="HERE").replace('"HERE"', "[" * 30000 + "]" * 30000), "bad_", ""),
    "name": (json.dumps({"op": "open", "stream": "x" * 65}), "bad_message", "64"),
    "size": (opening(size=2**24 + 1), "bad_settings", "16777216"),
    "channels": (opening(channels=1025), "bad_settings", "1024"),
    "taps": (opening(size=2**24, taps=1024), "bad_settings", "taps"),
    "frame": (opening(size=2**24, channels=1024), "too_large", "536870912"),
    "memory": (opening(size=2**24, channels=16, precision="double"), "too_large", "limits.memory"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_an_open_past_a_limit_is_refused_before_anything_is_allocated(connect, tight, limit):
    header, code, words = PAST_A_LIMIT[limit]
    client, resident = connect(tight), tight.resident_bytes
    client.socket.send_string(header)
    refusal = client.receive()
    assert (refusal["code"].startswith(code), words in refusal["message"]) == (True, True), refusal
    assert INSTRUMENTED or tight.resident_bytes - resident < 16 * MIB
    assert_serves(client)


def test_a_client_that_comes_back_under_its_routing_id_takes_its_own_place(connect, tight):
    for _ in range(3):
        # The earlier connections stay up, as they do when a host vanishes.
        client = connect(tight, routing_id=b"mine", reconnect_ivl=-1)
        assert client.open("same", size=64).write(bytes(8 * 64)).wait_for_rows(1).row_count == 1


@pytest.mark.parametrize(("abandoned", "counted"), [(2, 1), (4, 2)])
def test_connections_that_lost_their_routing_id_stop_counting_up_to_the_limit(
    connect, start_daemon, abandoned, counted
):
    endpoints = ["tcp://127.0.0.1:0", f"ipc://@fftd-{uuid4()}"]
    daemon = start_daemon(CPU | {"listen": {"ingest": endpoints}, "limits": {"max_connections": 3}})
    ingests = cycle(address for name, address in daemon.endpoints if name == "ingest")
    with ExitStack() as stack:
        clients = []
        for endpoint in islice(ingests, abandoned + 1):
            clients.append(stack.enter_context(Connection(endpoint, routing_id=b"mine")))
            clients[-1].send("ping")
            clients[-1].receive()
        *replaced, latest = clients

        def found_all():
            for client in replaced:
                client.send("ping")
            time.sleep(0.05)
            return refusals(daemon, "replaced") >= min(abandoned, 3)

        eventually(found_all)
        # Another look at them must change nothing.
        time.sleep(0.6)
        assert daemon.metric("fftd_connections") == counted
        assert "lost its routing id" in daemon.log
        assert_serves(connect(daemon))
        assert_serves(latest)


ALIASES = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "at most 1MiB"),
        ("pipelines: " + "[" * 500_000, "bad YAML"),
        ("pipelines: " + "{a: " * 200_000, "bad YAML"),
        (f"pipelines:\n  a0: &a0 {{}}\n{ALIASES}", "a1 is a list"),
        ("security: {token_file: /dev/zero}", "cannot be read"),
    ],
    ids=["endless", "lists", "mappings", "aliases", "endless token"],
)
def test_a_file_past_a_limit_is_refused_under_a_cap_on_memory_and_processor(
    bin_dir, tmp_path, content, words
):
    (tmp_path / "my.yaml").write_text(content or "")
    file = tmp_path / "my.yaml" if content else "/dev/zero"
    command = ["prlimit", f"--data={512 * MIB}", "--cpu=2", bin_dir / "fftd", "--check", "--config", file]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (run.returncode, words in run.stderr) == (2, True), run.stderr
