"""Which of a stream's samples the daemon has answered.

A sample's number counts the samples written before it. Its index is what the labels make of that.
"""

import math
import operator
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from ._messages import Gap, Header, Result


@dataclass(frozen=True)
class Context:
    """What the labels so far say of the samples from the number `first` on."""

    first: int
    first_index: int
    center_frequency: float
    sample_rate: float
    time_ns: int | None = None

    def index_of(self, sample: int) -> int:
        return self.first_index + sample - self.first

    def time_of(self, index: int) -> int | None:
        if self.time_ns is None:
            return None
        return self.time_ns + round((index - self.first_index) * 10**9 / Fraction(self.sample_rate))

    def labels_at(self, sample: int) -> Header:
        index = self.index_of(sample)
        return checked_labels(index, self.time_of(index), self.center_frequency, self.sample_rate)


def checked_labels(
    sample_index: int | None, time_ns: int | None, center_frequency: float | None, sample_rate: float | None
) -> Header:
    """The daemon would refuse the samples along with a bad label, so it is caught before they leave."""
    labels: Header = {}
    for name, whole, least in (("sample_index", sample_index, 0), ("time_ns", time_ns, -(2**63))):
        if whole is not None:
            if not hasattr(whole, "__index__") or not least <= operator.index(whole) < least + 2**64:
                raise ValueError(f"{name} is {whole!r}; expected an int from {least} to {least + 2**64 - 1}")
            labels[name] = operator.index(whole)
    if center_frequency is not None:
        if not math.isfinite(center_frequency):
            raise ValueError(f"center_frequency is {center_frequency}; expected a frequency in Hz")
        labels["center_frequency"] = float(center_frequency)
    if sample_rate is not None:
        if not 1e-18 <= sample_rate <= 1e18:
            raise ValueError(f"sample_rate is {sample_rate}; expected a rate in Hz from 1e-18 to 1e18")
        labels["sample_rate"] = float(sample_rate)
    return labels


def has_bins(settings: Mapping[str, Any], run: Context) -> bool:
    """A retune may leave `band` empty, and the run without rows. This rounds as config/band.cpp does."""
    if settings["band"] == "all":
        return True
    size, step = settings["size"], run.sample_rate / settings["size"]
    negative_bins, last_bin = (size // 2, size - 1) if settings["format"][0] == "c" else (0, size // 2)
    low, high = ((edge - run.center_frequency) / step + negative_bins for edge in settings["band"])
    slack = min(1e-8 + 4e-16 * abs(run.center_frequency) / step, 0.01)
    return bool(max(np.ceil(low - slack), 0) <= min(np.floor(high + slack), last_bin))


class Ledger:
    """Follows the daemon's framing, to know whether a row is due and where another daemon must start."""

    def __init__(self, settings: Mapping[str, Any], sample_bytes: int) -> None:
        self.sample_bytes = sample_bytes
        self._settings = settings
        self._frame: int = settings["size"] * settings["taps"]
        self._hop: int = settings["hop"]
        self._average: int = 2**63 if settings["average"] == "all" else settings["average"]

        self.written_bytes = 0
        self.context = Context(0, 0, settings["center_frequency"], settings["sample_rate"])
        #: Where the first unanswered frame starts. With a long hop that may not be written yet.
        self.answered = 0
        self.samples_used = 0
        self._covered = 0
        self._indexed = False
        # The context at each break, from the run that holds `answered` on.
        self._runs = deque([self.context])
        # Jumps in the index that the daemon has yet to report, each with the sample after it.
        self._jumps: deque[tuple[int, Gap]] = deque()

    @property
    def written(self) -> int:
        return self.written_bytes // self.sample_bytes

    def record(self, count_bytes: int, labels: Header) -> None:
        if labels:
            self._label(labels)
        self.written_bytes += count_bytes

    def _label(self, labels: Header) -> None:
        sample, before = self.written, self.context
        expected = before.index_of(sample)
        index = labels.get("sample_index", expected)
        is_origin = sample == 0 and not self._indexed
        self._indexed |= "sample_index" in labels
        # A jump back says nothing of the time, while a jump forward is time that passed.
        time_ns = None if index < expected else before.time_of(expected if is_origin else index)
        tuning = (
            labels.get("center_frequency", before.center_frequency),
            labels.get("sample_rate", before.sample_rate),
        )
        self.context = Context(sample, index, *tuning, labels.get("time_ns", time_ns))
        if index > expected and not is_origin:
            self._jumps.append((sample, Gap(expected, index - expected, "source")))
        if index != expected or tuning != (before.center_frequency, before.sample_rate):
            self._runs.append(self.context)
            self._advance(min(self.answered, sample))

    def _unanswered(self) -> Iterator[tuple[Context, int, int, bool]]:
        """Each run, its first unanswered sample, its end, and whether a break ends it."""
        for run, following in zip_longest(self._runs, islice(self._runs, 1, None)):
            end = self.written if following is None else following.first
            yield run, max(self.answered, run.first), end, following is not None

    def _frames_between(self, run: Context, start: int, end: int) -> int:
        if not has_bins(self._settings, run):
            return 0
        return max((end - start - self._frame) // self._hop + 1, 0)

    def _advance(self, answered: int) -> None:
        self.answered = answered
        while len(self._runs) > 1 and self._runs[1].first <= answered:
            self._runs.popleft()

    def _take_frames(self, start: int, frames: int, limit: int | None) -> None:
        if frames == 0:
            return
        self.samples_used += min(start + self._frame - self._covered, self._frame)
        self.samples_used += (frames - 1) * min(self._frame, self._hop)
        self._covered = start + (frames - 1) * self._hop + self._frame
        following = start + frames * self._hop
        self._advance(following if limit is None else min(following, limit))

    def row_is_due(self) -> bool:
        """Whether the daemon will send a row without being sent more."""
        return any(
            self._frames_between(run, start, end) >= (1 if broken else self._average)
            for run, start, end, broken in self._unanswered()
        )

    def answer_rows(self, result: Result) -> None:
        frames = result.averaged * len(result.data) + result.nonfinite
        for run, start, end, broken in self._unanswered():
            skipped = result.sample_index - run.index_of(start)
            if skipped >= 0 and self._frames_between(run, start + skipped, end) >= frames:
                self._take_frames(start + skipped, frames, end if broken else None)
                return

    def answer_gap(self, gap: Gap) -> None:
        if gap.reason == "source":
            # The daemon joins jumps that have no sample between them.
            reported = 0
            while self._jumps and reported < gap.samples:
                sample, jump = self._jumps.popleft()
                reported += jump.samples
                self._advance(max(self.answered, sample))
            return
        for run, start, end, _ in self._unanswered():
            resumed = start + gap.sample_index + gap.samples - run.index_of(start)
            if start < resumed <= end + 1:
                self._advance(resumed)
                return

    def answer_until(self, sample: int, *, flushed: bool) -> int:
        """For a stream whose rows go elsewhere, which it counts.

        `flushed` says that the unfinished average has left too.
        """
        rows = 0
        for run, start, end, broken in list(self._unanswered()):
            frames = self._frames_between(run, start, min(end, sample))
            if not flushed and not (broken and end <= sample):
                frames -= frames % self._average
            self._take_frames(start, frames, end if broken else None)
            rows += -(-frames // self._average)
        return rows

    def give_up_before(self, sample: int) -> list[Gap]:
        """Makes `sample` the first unanswered one. Returns the gaps that no daemon will now report."""
        gaps = []
        while self._jumps and self._jumps[0][0] <= sample:
            gaps.append(self._jumps.popleft())
        for run, start, end, _ in self._unanswered():
            start, end = max(start, self._covered), min(end, sample)
            if start < end:
                gaps.append((start, Gap(run.index_of(start), end - start, "disconnected")))
        self._advance(sample)
        return [gap for _, gap in sorted(gaps, key=lambda entry: entry[0])]
