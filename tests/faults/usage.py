"""What the daemon holds during faults, and between rounds when only its healthy clients are left."""

import subprocess
from collections import deque

import numpy as np

from launcher import eventually
from scene import MEMORY_LIMIT
from wire import Connection

MIB = 2**20
# In a shorter run, the allocator's caches may still be filling.
ROUNDS_TO_LEVEL_OFF = 40
ALLOWED_GROWTH = 4 * MIB
# Streams fill `limits.memory`, and libzmq's queues come on top.
ALLOWED_BURST = 3 * MEMORY_LIMIT


def card_bytes():
    """Of the whole first card, since a container hides which process has what."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, capture_output=True, check=True).stdout) * MIB


def resting_level(readings):
    """A leak raises every reading. Unused memory that is too little to give back raises only some."""
    return np.percentile(readings, 25)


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
        self.sampled["resident memory"].append(self.scene.daemon.resident_bytes)
        if "card memory" in self.sampled:
            self.sampled["card memory"].append(card_bytes())

    def sample_during_faults(self):
        self.during_faults.append(self.scene.daemon.resident_bytes)

    def assert_flat(self):
        _, *resident = self.sampled["resident memory"]
        if len(resident) < ROUNDS_TO_LEVEL_OFF:
            return
        assert max(self.during_faults) - resting_level(resident) < ALLOWED_BURST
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
