"""Streams a made-up radio through fftd, and says when and where a burst is on the air.

Start `fftd`, then run: python find_bursts.py [ENDPOINT]
"""

import argparse
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import fftd

SAMPLE_RATE = 2.048e6
BLOCK_SAMPLES = 65536
# The blocks that hold a burst, and its offset in Hz.
BURSTS = {5: 250e3, 20: -600e3}


def radio() -> Iterator[NDArray[np.int16]]:
    """A second of noise, as I and Q from a 16-bit converter."""
    generator = np.random.default_rng(1)
    for number in range(32):
        block = generator.normal(0, 300, (BLOCK_SAMPLES, 2))
        if number in BURSTS:
            phase = 2 * np.pi * BURSTS[number] / SAMPLE_RATE * np.arange(BLOCK_SAMPLES)
            block += 328 * np.column_stack([np.cos(phase), np.sin(phase)])
        yield block.round().astype(np.int16)


def find_bursts(endpoint: str) -> None:
    with fftd.Client(endpoint) as client:
        stream = client.open(
            format="ci16_le",
            sample_rate=SAMPLE_RATE,
            center_frequency=433.92e6,
            size=4096,
            window="hann",
            output="power",
            average=16,
            detect=12,
        )
        latencies = []
        for result in stream.transform(radio()):
            latencies.append(result.latency_ns.total)
            for event in result.events:
                seconds = event.sample_index / SAMPLE_RATE
                print(f"{seconds:.3f} s  {event.frequency / 1e6:.3f} MHz  {event.level_db:.0f} dBFS")
        print(f"median latency on the {stream.info.backend}: {np.median(latencies) / 1000:.0f} us")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint", nargs="?", default="tcp://127.0.0.1:5555")
    try:
        find_bursts(parser.parse_args().endpoint)
    except fftd.Error as error:
        raise SystemExit(error) from None
