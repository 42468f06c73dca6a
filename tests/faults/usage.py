"""What the daemon holds between rounds of faults, when only its healthy clients are left."""

import subprocess
from collections import deque

import numpy as np

from launcher import eventually
from wire import Connection

MIB = 2**20
# The allocator keeps the most that it ever needed, so a shorter run may still be climbing to that.
ROUNDS_TO_LEVEL_OFF = 40
ALLOWED_GROWTH = 4 * MIB


def card_bytes():
    """Of the whole first card, since a container hides which process has what."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, capture_output=True, check=True).stdout) * MIB


def most_per_quarter(readings):
    return [quarter.max() for quarter in np.array_split(readings, 4) if len(quarter)]


class Usage:
    def __init__(self, scene, healthy_streams):
        self.scene, self.healthy_streams = scene, healthy_streams
        self.counted = self._settled_counts()
        self.sampled = {"resident memory": []} | ({"card memory": []} if scene.backend == "gpu" else {})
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

    def assert_flat(self):
        """A leak shows in each quarter of the run, where a new high for the allocator is one step."""
        for name, (_, *later) in self.sampled.items():
            if len(later) >= ROUNDS_TO_LEVEL_OFF:
                _, second, third, fourth = most_per_quarter(later)
                assert min(third - second, fourth - third) < ALLOWED_GROWTH, f"{name} keeps growing"

    def summary(self):
        counts = ", ".join(f"{value:,.0f} {name}" for name, value in self.counted.items())
        yield f"after every round: {counts}"
        for name, (first, *later) in self.sampled.items():
            most = ", ".join(f"{value / MIB:.0f}" for value in most_per_quarter(later))
            yield f"{name}: {first / MIB:.0f} MiB at first; the most in each quarter of the run: {most}"
