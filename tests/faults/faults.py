"""What goes wrong around a daemon. Each fault takes the Scene and a generator, and checks what it is due."""

import json
import resource
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack, contextmanager

from audit import SAMPLE_BYTES, AuditedStream, check_rows, open_patiently
from daemon import ring_client
from launcher import PATIENCE, eventually
from scene import BLOCK_SAMPLES, MEMORY_LIMIT
from wire import SLOW_READER, Connection, Subscriber

# Enough rows to fill a stream's ring and a connection's buffers.
BLOCKS_TO_FILL = 160


def any_settings(rng):
    """With rows that are at least as large as their samples, so that they back up."""
    size = rng.choice([256, 1000, 1024, 4096, 4099])
    return {"size": size, "window": rng.choice(["rect", "hann"])} | rng.choice(
        [{}, {"hop": size * 3 // 4}, {"precision": "double", "output": "power"}]
    )


def slow_reader(scene, rng):
    return Connection(rng.choice([scene.tcp, scene.ipc]), **SLOW_READER)


def fill_queues(stream, rng, blocks=BLOCKS_TO_FILL):
    for _ in range(blocks):
        stream.send_samples(BLOCK_SAMPLES - rng.randrange(100))


def send_within_window(stream, blocks):
    for _ in range(blocks):
        stream.read_until(lambda: stream.has_room(BLOCK_SAMPLES))
        stream.send_samples(BLOCK_SAMPLES)


def plain_socket(address):
    host, port = address.removeprefix("tcp://").split(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def reset_on_close(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def never_read(scene, rng):
    with slow_reader(scene, rng) as connection:
        name = open_patiently(connection, "abandoned", overflow=rng.choice(["block", "drop"]))["stream"]
        for _ in range(BLOCKS_TO_FILL):
            connection.send("data", bytes(BLOCK_SAMPLES * SAMPLE_BYTES), stream=name)
            connection.send("ping")
        time.sleep(rng.uniform(0.2, 0.8))


def zmtp_message(header, *payload):
    frames = [json.dumps(header).encode(), *payload]
    more = [True] * len(payload) + [False]
    return b"".join(struct.pack(">BQ", 2 | m, len(f)) + f for m, f in zip(more, frames, strict=True))


def vanish_in_mid_message(scene, rng):
    """It speaks ZMTP itself, since libzmq sends only whole messages."""

    def exchange(request, *answers):
        peer.sendall(request)
        received = b""
        while not any(answer in received for answer in answers):
            received += (more := peer.recv(2**16))
            assert more, "the daemon hung up"
        return received

    with plain_socket(scene.tcp) as peer:
        exchange(b"\xff" + bytes(8) + b"\x7f\3\0" + b"NULL".ljust(52, b"\0"), b"READY")
        peer.sendall(b"\4\x1c\5READY\x0bSocket-Type\0\0\0\6DEALER")
        request = zmtp_message({"op": "open", "stream": "s", "pipeline": "cut_off"})
        eventually(lambda: b'"opened"' in exchange(request, b'"opened"', b'"overloaded"'))
        samples = rng.randrange(1, BLOCK_SAMPLES)
        block = zmtp_message({"op": "data", "stream": "s"}, bytes(samples * SAMPLE_BYTES))
        exchange(block + zmtp_message({"op": "ping"}), b'"pong"')
        scene.count({"before a cut": samples})
        peer.sendall(block[: rng.randrange(1, rng.choice([50, len(block)]))])
        if rng.random() < 0.5:
            reset_on_close(peer)


def reconnect_in_a_storm(scene, rng):
    for _ in range(12):
        own_id = rng.choice([{}, {"routing_id": b"the same again"}])
        with Connection(scene.tcp, **own_id) as connection:
            connection.send("open", stream="s", pipeline="abandoned")
            connection.send("data", bytes(rng.randrange(20_000)), stream="s")
            connection.socket.poll(rng.choice([1, 3, 20]))
            if own_id:
                # libzmq never closes a connection that is replaced before its input is read.
                connection.send("ping")
                while connection.receive()["op"] != "pong":
                    pass
        for _ in range(10):
            with plain_socket(rng.choice([scene.tcp, scene.daemon.publish, scene.daemon.monitor])) as peer:
                reset_on_close(peer)


def overrun_the_window(scene, rng):
    """By more than the daemon can spare."""
    with slow_reader(scene, rng) as connection:
        stream = AuditedStream(connection, rng, size=4096)
        fill_queues(stream, rng, MEMORY_LIMIT * 3 // 4 // (BLOCK_SAMPLES * SAMPLE_BYTES))
        connection.send("close", stream=stream.name)

        counts = deque(maxlen=10)

        def has_overflowed():
            # The daemon lends half of what is free. If that is little, acks pass the gaps. The stream may
            # then end with all its rows still on their way, or stand behind them before it names a gap.
            state = scene.described(stream.name)
            if not state or state["samples_dropped"] or state["unacknowledged_bytes"] > MEMORY_LIMIT / 2:
                return True
            counts.append((state["samples_in"], state["unacknowledged_bytes"]))
            time.sleep(0.3)
            return counts.count(counts[0]) == counts.maxlen

        eventually(has_overflowed)
        stream.read_until(lambda: False)
        assert stream.counts["in gaps"] > 0
        scene.record(stream)


def overload_the_engine(scene, rng):
    """Under `block` it takes what it can, which gives its rate. Under `drop` it is sent ten times that."""
    costly = {"size": 4096, "hop": 1 if scene.backend == "gpu" else 16, "output": "power", "pool": 64}
    blocks = 8
    with Connection(scene.tcp) as connection:
        blocking = AuditedStream(connection, rng, **costly)
        start = time.monotonic()
        send_within_window(blocking, blocks)
        scene.record(blocking.close())
        assert blocking.counts["in gaps"] == 0
        interval = (time.monotonic() - start) / blocks / 10

        dropping = AuditedStream(connection, rng, overflow="drop", **costly)
        for _ in range(5 * blocks):
            dropping.send_samples(BLOCK_SAMPLES)
            time.sleep(interval)
        scene.record(dropping.close())


def overload_a_reader(scene, rng):
    """It sends ten blocks for each one whose rows it reads."""
    with slow_reader(scene, rng) as connection:
        stream = AuditedStream(connection, rng, overflow=rng.choice(["block", "drop"]), **any_settings(rng))
        for _ in range(BLOCKS_TO_FILL // 10):
            fill_queues(stream, rng, 10)
            wanted = stream.counts["in rows"] + BLOCK_SAMPLES
            while stream.counts["in rows"] < wanted and connection.socket.poll(20):
                connection.receive()
        scene.record(stream.close())


def stall_as_a_subscriber(scene, rng):
    with Connection(scene.tcp) as connection:
        settings = {"size": 512, "window": "hann", "output": "psd", "average": 3}
        stream = AuditedStream(connection, rng, publish=True, **settings)
        with Subscriber(scene.daemon.publish, **SLOW_READER) as subscriber:
            send_within_window(stream, BLOCKS_TO_FILL)
            scene.record(stream.close())
            assert stream.counts["in gaps"] == 0
            for _ in range(rng.randrange(50)):
                if subscriber.socket.poll(0) and (result := subscriber.receive())["stream"] == stream.name:
                    check_rows(result, stream.settings)


def kill_a_shared_memory_writer(scene, rng):
    command = [sys.executable, "-S", ring_client.__file__, scene.shared_memory]

    def kill_one():
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as writer:
            try:
                # It ends by itself if its `open` is refused.
                eventually(lambda: writer.poll() is not None or scene.described("doomed").get("rows_out"))
                time.sleep(rng.uniform(0, 0.02))
                return writer.poll() is None
            finally:
                writer.kill()

    eventually(kill_one)


@contextmanager
def slow_http_clients(scene):
    """Gives those that are in the middle of a request. Others ask a lot and read nothing."""
    with ExitStack() as stack:
        peers = [stack.enter_context(plain_socket(scene.daemon.monitor)) for _ in range(12)]
        for peer in peers[:2]:
            peer.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)
        for peer in peers[2:]:
            peer.sendall(b"GET /v1/streams HTTP/1.1\r\nX-Slowly: ")
        yield peers[2:]


def ask_slowly_over_http(scene, rng):
    with slow_http_clients(scene) as peers:
        for _ in range(20):
            rng.choice(peers).sendall(b"z")
            time.sleep(0.03)
        assert scene.daemon.get("/readyz")[0] == 200


def reload_with_full_queues(scene, rng):
    def reload(size):
        # One that finds no descriptor or no memory is refused, and changes nothing.
        eventually(lambda: "reloaded:" in scene.daemon.reload(scene.config(size)))

    with slow_reader(scene, rng) as connection, Connection(scene.tcp) as newcomer:
        stream = AuditedStream(connection, rng, "changing")
        fill_queues(stream, rng)
        reload(size := rng.choice([64, 300, 2048]))
        assert "reload refused" in scene.daemon.reload("pipelines: {changing: {size: 0}}")
        assert open_patiently(newcomer, "changing")["settings"]["size"] == size
        reload(stream.settings["size"])
        scene.record(stream.close())


def run_out_of_descriptors(scene, rng):
    pid = scene.daemon.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (scene.descriptors() + rng.randrange(4), usual[1]))
        stack.callback(resource.prlimit, pid, resource.RLIMIT_NOFILE, usual)
        for _ in range(10):
            for address in (scene.tcp, scene.daemon.publish, scene.daemon.monitor):
                stack.enter_context(plain_socket(address))
            stack.enter_context(Connection(scene.ipc))
            stack.enter_context(ring_client.connect(scene.shared_memory, PATIENCE))
        time.sleep(0.15)


FAULTS = [
    never_read,
    vanish_in_mid_message,
    reconnect_in_a_storm,
    overrun_the_window,
    overload_the_engine,
    overload_a_reader,
    stall_as_a_subscriber,
    kill_a_shared_memory_writer,
    ask_slowly_over_http,
    reload_with_full_queues,
    run_out_of_descriptors,
]
