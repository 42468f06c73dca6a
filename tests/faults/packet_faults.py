"""What goes wrong with a UDP source. Each fault takes the Scene and a generator."""

import socket
from urllib.parse import urlsplit

from datagrams import vita_data
from launcher import eventually

SAMPLES_IN_PACKET = 256
PIPELINE = {
    "source": {
        "socket": "udp",
        "bind": "udp://127.0.0.1:0",
        "packets": "vita49",
        "stream_id": 1,
        "buffer": "2MiB",
    },
    "format": "ci16_be",
    "sample_rate": 1e6,
    "center_frequency": 1e9,
    "size": 1000,
    "output": "power",
}


def garble_packets(scene, rng):
    """A new sender, whose packets are lost, repeated and swapped, among noise from another."""
    endpoint = urlsplit(scene.daemon.listeners["packets.source"])

    def accounted():
        return scene.counted("samples", "packets") + scene.counted("dropped_samples", "packets")

    before, count = accounted(), 300
    middle = [number for number in range(10, count - 10) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
    middle.sort(key=lambda number: number + rng.expovariate(0.3))
    # A repeat has the same samples. With others, two in a row and a pause would be a restart.
    payloads = [rng.randbytes(4 * SAMPLES_IN_PACKET) for _ in range(count)]
    with socket.socket(type=socket.SOCK_DGRAM) as sender, socket.socket(type=socket.SOCK_DGRAM) as other:
        for place, number in enumerate([*range(10), *middle, *range(count - 10, count)]):
            time = number * SAMPLES_IN_PACKET * 10**6
            packet = vita_data(number, payloads[number], stream=1, picoseconds=time)
            sender.sendto(packet, (endpoint.hostname, endpoint.port))
            other.sendto(rng.randbytes(rng.randrange(2000)), (endpoint.hostname, endpoint.port))
            # This keeps within the smallest usual buffer of the kernel, so that the last packet arrives.
            if place % 16 == 0:
                accounted()
    eventually(lambda: accounted() - before == count * SAMPLES_IN_PACKET)


FAULTS = [garble_packets]
