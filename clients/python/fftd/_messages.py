"""What the daemon tells its clients."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Header = dict[str, Any]
_Record = TypeVar("_Record")


@dataclass(frozen=True)
class StreamInfo:
    #: Every setting, resolved.
    settings: Mapping[str, Any]
    #: "gpu" or "cpu".
    backend: str
    window_bytes: int
    max_block_bytes: int
    noise_bandwidth_bins: float | None = None
    noise_bandwidth_hz: float | None = None


@dataclass(frozen=True)
class Gap:
    """Samples that are in no row. `reason` is source, overflow, refused or disconnected."""

    sample_index: int
    samples: int
    reason: str


@dataclass(frozen=True)
class Event:
    """A peak that the setting `detect` found, in the row that starts at `sample_index`."""

    sample_index: int
    channel: int
    frequency: float
    level_db: float
    snr_db: float
    time_ns: int | None = None
    #: PIPELINE/STREAM/, in a subscription.
    topic: str = ""


@dataclass(frozen=True)
class Latency:
    """Nanoseconds inside the daemon, from load to unload. A stage is None where it was not measured."""

    total: int
    queue: int | None = None
    h2d: int | None = None
    compute: int | None = None
    d2h: int | None = None


@dataclass(frozen=True)
class Totals:
    """A stream's account, per channel. `reason` is client, shutdown or failed."""

    reason: str
    samples_in: int
    samples_unused: int
    samples_dropped: int
    rows_out: int
    samples_clipped: int = 0
    trailing_bytes: int = 0


@dataclass(eq=False)
class Result:
    """Consecutive rows of one stream. The array is the caller's to keep and to change."""

    #: Shaped [rows, channels, bins].
    data: NDArray[Any] = field(repr=False)
    seq: int
    #: Of the first row's first sample, as is `time_ns`.
    sample_index: int
    row_step: int
    sample_rate: float
    output: str
    db: bool
    #: Good frames in each row.
    averaged: int
    #: Frames of all these rows that were left out for a NaN or an infinity.
    nonfinite: int
    latency_ns: Latency
    time_ns: int | None = None
    #: Samples at a rail since the previous result.
    clipped: int = 0
    frequency_start: float | None = None
    frequency_step: float = 0
    frequency_roll: int = 0
    #: Those between the previous result and this one.
    gaps: tuple[Gap, ...] = ()
    events: tuple[Event, ...] = ()
    #: Events in these rows beyond `max_events`.
    events_omitted: int = 0
    #: PIPELINE/STREAM/, in a subscription.
    topic: str = ""
    #: In a subscription, the results of this topic that were lost just before this one.
    missed: int = 0

    @property
    def frequencies(self) -> NDArray[np.float64]:
        """Of each bin, in Hz."""
        if self.frequency_start is None:
            raise ValueError("the rows of an inverse transform have no frequencies")
        bins = self.data.shape[-1]
        steps = np.roll(np.arange(bins, dtype=np.float64), -self.frequency_roll)
        return self.frequency_start + steps * self.frequency_step

    @property
    def sample_indices(self) -> NDArray[np.uint64]:
        """Of each row's first sample."""
        rows = np.arange(len(self.data), dtype=np.uint64)
        return rows * np.uint64(self.row_step) + np.uint64(self.sample_index)

    @property
    def times(self) -> NDArray[np.float64]:
        """Of each row's first sample, in seconds from index 0 at the present sample rate."""
        return self.sample_indices.astype(np.float64) / self.sample_rate

    @property
    def timestamps(self) -> NDArray[np.datetime64] | None:
        """Of each row's first sample, in UTC. None unless the samples were given a `time_ns`."""
        if self.time_ns is None:
            return None
        offsets = np.rint(np.arange(len(self.data)) * (self.row_step * 1e9 / self.sample_rate))
        return np.asarray(offsets.astype(np.int64) + self.time_ns, "datetime64[ns]")


_KEYS: dict[type, frozenset[str]] = {
    kind: frozenset(member.name for member in fields(kind))
    for kind in (StreamInfo, Gap, Event, Latency, Totals, Result)
}


def parse(kind: type[_Record], header: Header, **more: Any) -> _Record:
    """Skips the keys of a later daemon that this client does not know."""
    return kind(**{key: header[key] for key in header.keys() & _KEYS[kind]} | more)


def parse_result(header: Header, rows: Any, **more: Any) -> Result:
    """Takes the buffer `rows` over."""
    data = np.frombuffer(rows, header["dtype"]).reshape(header["shape"])
    # Small frames lie unaligned in libzmq's read buffer.
    data = data if data.flags.aligned and data.flags.writeable else data.copy()
    return parse(Result, header, data=data, latency_ns=parse(Latency, header["latency_ns"]), **more)


def parse_events(header: Header, topic: str = "") -> tuple[Event, ...]:
    return tuple(parse(Event, event, topic=topic) for event in header["events"])


def add_events(result: Result, header: Header) -> None:
    """A result with many events is followed by several messages."""
    result.events += parse_events(header, result.topic)
    result.events_omitted += header["omitted"]
