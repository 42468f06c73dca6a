"""What the daemon holds during faults, and between rounds when only its healthy clients are left."""

import subprocess
from collections import deque

import numpy as np

from audit import SAMPLE_BYTES
from launcher import INSTRUMENTED, eventually
from scene import BLOCK_SAMPLES, MEMORY_LIMIT
from wire import Connection

MIB = 2**20
# In a shorter run, the allocator's caches may still be filling.
ROUNDS_TO_LEVEL_OFF = 40
ALLOWED_GROWTH = 4 * MIB
# The most faults that send far beyond their credit at once, and the most streams that are open at once.
FLOODING_SENDERS, STREAMS = 8, 28
# What lies outside `limits.memory`, besides the program as it starts.
ALLOWANCE = {
    "the allocator's unused pages, and its threads' caches": (32 + 4) * MIB,
    "64 blocks in libzmq for each sender": FLOODING_SENDERS * 64 * BLOCK_SAMPLES * SAMPLE_BYTES,
    "published rows in libzmq": MEMORY_LIMIT // 2,
    "each stream's first 2,048 labels, queued results and unread text": STREAMS * MIB,
}
# CUDA's context is part of the program as it starts, but cuFFT loads its kernels as new sizes need them.
CUDA_ALLOWANCE = 128 * MIB


def card_bytes():
    """Of the whole first card, since a container hides which process has what."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, capture_output=True, check=True).stdout) * MIB


def resting_level(readings):
    """A leak raises every reading. Unused memory that is too little to give back raises only some."""
    return min(readings)


def per_quarter(statistic, readings):
    return [statistic(quarter) for quarter in np.array_split(readings, 4) if len(quarter)]


def in_mebibytes(values):
    return ", ".join(f"{value / MIB:.1f}" for value in values) + " MiB"


class Usage:
    def __init__(self, scene, healthy_streams):
        self.scene, self.healthy_streams = scene, healthy_streams
        self.counted = self._settled_counts()
        self.sampled = {"resident memory": []} | ({"card memory": []} if scene.backend == "gpu" else {})
        self.during_faults = []
        self.sample()
        self.program_bytes = self.sampled["resident memory"][0] - self.counted["host bytes"]
        self.allowance = sum(ALLOWANCE.values()) + CUDA_ALLOWANCE * (scene.backend == "gpu")

    def _settled_counts(self):
        eventually(lambda: self.scene.daemon.metric("fftd_streams") == self.healthy_streams)
        # The daemon keeps the last few plans, so the same few are made the last.
        with Connection(self.scene.tcp) as connection:
            for size in (2, 4, 8, 16, 32, 64):
                connection.open(None, "healthy", size=size).close()
        # What a closed stream or connection held is freed a moment later.
        latest = deque(maxlen=20)
        eventually(lambda: latest.append(self._counted()) or latest.count(latest[0]) == latest.maxlen)
        return latest[0]

    def _counted(self):
        daemon = self.scene.daemon
        return {
            "descriptors": self.scene.descriptors(),
            "connections": daemon.metric("fftd_connections"),
            "host bytes": daemon.metric("fftd_memory_used_bytes", kind="host"),
            "gpu bytes": daemon.metric("fftd_memory_used_bytes", kind="gpu"),
        }

    def sample(self):
        """What is counted must come back to exactly what it was."""
        try:
            # More than once, since a stream whose rows a stalled peer holds gives its plan back late.
            eventually(lambda: self._settled_counts() == self.counted)
        except AssertionError:
            raise AssertionError(
                f"the daemon held {self.counted} at first, and now {self._counted()}"
            ) from None
        self.sampled["resident memory"].append(self.scene.daemon.occupied_bytes)
        if "card memory" in self.sampled:
            self.sampled["card memory"].append(card_bytes())

    def sample_during_faults(self):
        self.during_faults.append(self.scene.daemon.occupied_bytes)

    def assert_within_the_limit(self):
        excess = max(self.during_faults) - MEMORY_LIMIT - self.program_bytes
        assert INSTRUMENTED or excess <= self.allowance, f"{in_mebibytes([excess])} beyond limit and program"

    def assert_flat(self):
        _, *resident = self.sampled["resident memory"]
        if len(resident) < ROUNDS_TO_LEVEL_OFF:
            return
        for name, (_, *later) in self.sampled.items():
            _, second, _, fourth = per_quarter(resting_level, later)
            assert fourth - second < ALLOWED_GROWTH, f"{name} keeps growing"

    def summary(self):
        counts = ", ".join(f"{value:,.0f} {name}" for name, value in self.counted.items())
        yield f"after every round: {counts}"
        for name, (first, *later) in self.sampled.items():
            levels = in_mebibytes(per_quarter(resting_level, later))
            yield f"{name}: {in_mebibytes([first])} at first; at rest in each quarter: {levels}"
        peaks = in_mebibytes(per_quarter(max, self.during_faults))
        yield f"resident memory, each quarter's most during faults: {peaks}"
        parts = in_mebibytes([MEMORY_LIMIT, self.program_bytes, self.allowance])
        yield f"it may be the sum of the limit, the program and the allowance: {parts}"
