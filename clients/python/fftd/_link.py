"""What a stream is, whatever carries it."""

import json
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, refusal
from ._ledger import Ledger
from ._messages import (
    Event,
    Gap,
    Header,
    Result,
    StreamInfo,
    Totals,
    add_events,
    parse,
    parse_events,
    parse_result,
)
from ._samples import SampleFormat

Block = NDArray[np.uint8]


def encode(header: Header) -> bytes:
    return json.dumps(header, separators=(",", ":")).encode()


class Watchdog:
    """Pings a silent daemon. It keeps its count between calls, so short polls time out as long waits do."""

    def __init__(self, timeout: float, ping: Callable[[], object]) -> None:
        self.period = min(timeout / 4, 1)
        self._timeout = timeout
        self._ping = ping
        self.heard()

    def heard(self) -> None:
        self._heard = time.monotonic()
        self._asked = math.inf

    def ask(self) -> None:
        self._asked = time.monotonic()
        self._ping()

    def has_expired(self) -> bool:
        """Call it only when nothing is waiting to be read."""
        now = time.monotonic()
        if self._asked == math.inf and now - self._heard >= self.period:
            self.ask()
        return now - self._asked >= self._timeout


class Link(ABC):
    """The way to a daemon. Waiting for any of its streams serves all, so none holds up another."""

    @abstractmethod
    def open(self, request: Header) -> "LinkedStream":
        """Returns once the stream is open."""

    @abstractmethod
    def serve(self, timeout: float) -> bool:
        """Handles what has arrived, or waits at most `timeout` for something to. False if nothing had."""

    @abstractmethod
    def close(self) -> None: ...

    def poll(self) -> None:
        while self.serve(0):
            pass

    def serve_until(self, done: Callable[[], object], timeout: float = math.inf) -> None:
        end = time.monotonic() + timeout
        while not done():
            left = end - time.monotonic()
            if not self.serve(max(left, 0)) and left <= 0:
                return


class LinkedStream(ABC):
    """Turns the daemon's messages into an inbox. Errors wait here for a call on their own stream."""

    info: StreamInfo
    format: SampleFormat
    ledger: Ledger

    def __init__(self, link: Link, name: str) -> None:
        self.link = link
        self.name = name
        self.inbox: deque[Result | Event] = deque()
        self.gaps: list[Gap] = []
        self.events_omitted = 0
        self.closing = False
        self.ended = False
        self.totals: Totals | None = None
        #: Why the stream ended with samples unanswered.
        self.failure: Error | None = None
        self.failure_is_known = False
        #: Of a block, after which the stream goes on.
        self.refusal: Error | None = None
        #: A result whose events may be the next message.
        self.held: Result | None = None
        self._results = 0
        self._samples_dropped = 0
        self._samples_lost = 0

    @abstractmethod
    def send(self, block: Block, labels: Header, *, stays_unchanged: bool) -> None:
        """Waits for room, then sends at most `max_block_bytes`, unless the stream ends first."""

    @abstractmethod
    def send_close(self) -> None: ...

    @abstractmethod
    def leave(self) -> None:
        """Lets go of the link, and of the daemon if it still has the stream."""

    def begin(self, opened: Header) -> None:
        self.info = parse(StreamInfo, opened)
        self.format = SampleFormat(self.info.settings)
        self.ledger = Ledger(self.info.settings, self.format.sample_bytes)

    def result_is_due(self) -> bool:
        if self.ended:
            return False
        return self.closing or (self.info.settings["reply"] and self.ledger.row_is_due())

    def is_settled(self) -> bool:
        """Whether it has ended, and its user has nothing to learn of how."""
        return self.ended and (self.failure is None or self.failure_is_known)

    def raise_errors(self) -> None:
        if self.failure is not None:
            self.failure_is_known = True
            raise self.failure.with_traceback(None)
        refused, self.refusal = self.refusal, None
        if refused is not None:
            raise refused

    def end(self, failure: Error | None = None) -> None:
        if not self.ended:
            self.ended, self.failure = True, failure
            self.leave()

    def receive(self, header: Header, rows: Any = b"") -> None:
        op = header["op"]
        if op == "events":
            self._on_events(header)
            return
        self.release_held()
        if op in ("result", "examined"):
            self.held = parse_result(header, rows)
            if self.info.settings["detect"] == "off":
                self.release_held()
        elif op == "gap":
            gap = parse(Gap, header)
            self.ledger.answer_gap(gap)
            self._report(gap)
        elif op == "error":
            self.refusal = refusal(header)
        elif op == "closed":
            self._on_closed(parse(Totals, header))

    def release_held(self) -> None:
        """Only now is the result an answer, so a lost connection cannot part it from its events."""
        result, self.held = self.held, None
        if result is not None:
            self._accept(result)

    def _accept(self, result: Result) -> None:
        self.ledger.answer_rows(result)
        if result.data.size == 0:
            self.inbox.extend(result.events)
            return
        result.seq, result.gaps = self._results, tuple(self.gaps)
        self._results += 1
        self.gaps.clear()
        self.inbox.append(result)

    def _on_events(self, header: Header) -> None:
        self.events_omitted += header["omitted"]
        if self.held is None:
            self.inbox.extend(parse_events(header))
        else:
            add_events(self.held, header)

    def _report(self, gap: Gap) -> None:
        self.gaps.append(gap)
        self._samples_dropped += gap.samples
        if gap.reason != "source":
            self._samples_lost += gap.samples

    def _on_closed(self, totals: Totals) -> None:
        self.totals = totals
        untaken = self.ledger.written - totals.samples_in - self._samples_lost
        if totals.reason == "failed":
            cause, self.refusal = self.refusal, None
            self.end(cause or Error("the stream has failed", "backend_failed"))
        elif totals.reason == "shutdown" and untaken > 0:
            self.end(
                Error(f"the daemon shut down without taking the last {untaken} samples", "shutting_down")
            )
        else:
            self.end()
