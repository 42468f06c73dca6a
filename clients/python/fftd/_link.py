"""What a stream is, whatever carries it."""

import math
import os
import time
import weakref
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from . import _copying, _interrupts
from ._buffers import Pool
from ._copying import Block
from ._errors import Error, refusal
from ._labels import Cursor
from ._messages import (
    Gap,
    Header,
    IncomingResult,
    ProductName,
    Settings,
    StreamInfo,
    Totals,
    parse,
    parse_events,
    parse_info,
    parse_totals,
    selected_channels,
    settings_by_product,
)
from ._reader import Inbox
from ._request import OpenRequest
from ._samples import SampleFormat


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

    def __init__(self, pool_bytes: int) -> None:
        self.is_closed = False
        self.pool = Pool(pool_bytes)
        _links.add(self)

    def open_stream(
        self, pipeline: str | None, name: str | None, settings: Settings, *, for_calls: bool = False
    ) -> "LinkedStream":
        """A stream `for_calls` serves only `fft`, `welch` and their kin."""
        if self.is_closed:
            raise ValueError("the client is closed")
        linked = self.open(OpenRequest(pipeline, name, settings), for_calls=for_calls)
        try:
            _interrupts.run_postponed()
        except BaseException:
            # The caller will never see this stream.
            linked.end()
            raise
        return linked

    @abstractmethod
    def open(self, request: OpenRequest, *, for_calls: bool) -> "LinkedStream":
        """Returns once the stream is open."""

    @abstractmethod
    def serve(self, timeout: float) -> bool:
        """Handles what has arrived, or waits at most `timeout` for something to. False if nothing had."""

    @abstractmethod
    def serve_briefly(self) -> bool:
        """Handles what has arrived, as far as that is quick. It does not notice a daemon's absence."""

    @abstractmethod
    def close(self) -> None:
        """Abandons the streams that are still open, and hangs up."""

    @abstractmethod
    def leave_to_parent(self) -> None:
        """In a forked child, lets go of the streams and the connection without a word to the daemon."""

    @abstractmethod
    def serve_for(
        self, stream: "LinkedStream", done: Callable[[], object], timeout: float = math.inf
    ) -> None:
        """Like `serve_until`, but ends a stream that waits for room which only its own user could make."""

    def poll(self) -> None:
        while self.serve(0):
            _interrupts.run_postponed()

    def serve_until(self, done: Callable[[], object], timeout: float = math.inf) -> None:
        end = time.monotonic() + timeout
        while not done():
            _interrupts.run_postponed()
            left = end - time.monotonic()
            if not self.serve(max(left, 0)) and left <= 0:
                return


_links: weakref.WeakSet[Link] = weakref.WeakSet()


def _leave_links_to_parent() -> None:
    for link in list(_links):
        link.leave_to_parent()


if os.name == "posix":
    os.register_at_fork(after_in_child=_leave_links_to_parent)


class LinkedStream(ABC):
    """Turns the daemon's messages into an inbox. Errors wait here for a call on their own stream."""

    info: StreamInfo
    #: Each product's resolved settings.
    products: dict[ProductName, Settings]
    format: SampleFormat
    cursor: Cursor
    #: "shared_memory" or "zeromq".
    transport: str

    def __init__(self, link: Link, name: str) -> None:
        self.link = link
        self.name = name
        self.inbox = Inbox()
        #: For each product, the gaps that its next result will carry.
        self.gaps: dict[ProductName, list[Gap]] = {}
        self.events_omitted = 0
        self.has_rows_on_card = False
        self.closing = False
        self.ended = False
        self.totals: Totals | None = None
        #: Why the stream ended with samples unanswered.
        self.failure: Error | None = None
        self.failure_is_known = False
        #: Whether its daemon left in such a way that samples may have gone unanswered.
        self.was_cut_short = False
        #: The daemon's refusal of a block, after which the stream goes on.
        self.refusal: Error | None = None
        #: What the daemon has warned of, until the user is told.
        self.warning: str | None = None
        #: Whether the daemon may have more to say about the blocks written so far.
        self.awaits_answers = False
        self._incoming: IncomingResult | None = None
        self._results: Counter[ProductName] = Counter()
        # The sum of the gaps that name each product, and under None of those that name none.
        self._samples_dropped: Counter[ProductName] = Counter()
        # The samples that were written, but are not in `samples_in`.
        self._samples_lost = 0

    @abstractmethod
    def has_room(self, count_bytes: int, ahead: int = 0) -> bool:
        """Whether there is room for a block that starts `ahead` bytes after those that are committed."""

    @abstractmethod
    def _room(self, count_bytes: int, ahead: int = 0) -> Block:
        """The memory for such a block."""

    @abstractmethod
    def commit(self, block: Block, labels: Header) -> None:
        """Sends the start of what `reserve` gave. Over ZeroMQ it takes any block that will not change."""

    @abstractmethod
    def send_close(self) -> None: ...

    @abstractmethod
    def leave(self) -> None:
        """Lets go of the link, and has the daemon drop the stream if it still has it."""

    @property
    def largest_piece(self) -> int:
        """Writes are cut to this many bytes, so that several blocks fit in the credit."""
        return min(self.info.max_block_bytes, self.info.window_bytes // 4)

    def write(self, data: Block, labels: Header, *, stays_unchanged: bool) -> None:
        """Sends any amount, and raises if the stream cannot take it. The first block carries the labels."""
        # A slow writer seldom waits, but must still learn that its daemon is leaving.
        self.link.poll()
        self.require_open()
        must_copy = not (stays_unchanged and self.transport == "zeromq")
        if must_copy and len(data) > _copying.MOST_BYTES_ALONE:
            self._write_on_threads(data, labels)
            return
        most = self.largest_piece
        for start in range(0, max(len(data), 1), most):
            _interrupts.run_postponed()
            block = piece = data[start : start + most]
            if must_copy:
                block = self.reserve(len(piece))
                block[:] = piece
            self.commit(block, {} if start else labels)
            self.require_open()

    def _write_on_threads(self, data: Block, labels: Header) -> None:
        """Threads fill all the room that there is, and each piece is sent once it is there."""
        step = min(_copying.piece_bytes(len(data)), self.largest_piece)
        start, begun = self.cursor.written_bytes, 0
        copies: deque[tuple[_copying.Copy, Block]] = deque()
        try:
            while (committed := self.cursor.written_bytes - start) < len(data):
                _interrupts.run_postponed()
                self.require_open()
                while len(piece := data[begun : begun + step]) and self.has_room(
                    len(piece), begun - committed
                ):
                    room = self._room(len(piece), begun - committed)
                    copies.append((_copying.Copy(room, piece), room))
                    begun += len(piece)
                # A wait for room holds the GIL, so it is left until no thread needs that.
                if copies:
                    copies[0][0].wait()
                    self.commit(copies.popleft()[1], {} if committed else labels)
                    self.link.serve_briefly()
                else:
                    self._wait_for_room(len(piece))
        finally:
            for copy, _ in copies:
                copy.wait()
        self.require_open()

    def _wait_for_room(self, count_bytes: int) -> bool:
        """False if the stream has ended."""
        if not self.ended and not self.has_room(count_bytes):
            self.link.serve_for(self, lambda: self.ended or self.has_room(count_bytes))
        return not self.ended

    def reserve(self, count_bytes: int) -> Block:
        """Room for the next block, of at most `max_block_bytes`."""
        self._wait_for_room(count_bytes)
        self.require_open()
        return self._room(count_bytes)

    def has_ended(self) -> bool:
        """Like `ended`, after hearing what the daemon has said meanwhile."""
        self.link.poll()
        return self.ended

    def require_open(self) -> None:
        self.raise_errors()
        if self.totals is not None and self.totals.reason == "shutdown":
            raise Error("the daemon shut down and closed the stream", "shutting_down")
        if self.ended or self.closing:
            raise Error("the stream is closed", "unknown_stream")

    def _take_info(self, opened: Header) -> None:
        self.info = parse_info(opened)
        self.has_rows_on_card = "card" in opened
        if self.info.why_host is not None:
            self.warning = f"results is card, but rows come as NumPy arrays, because {self.info.why_host}"
        elif self.info.why_usual is not None:
            self.warning = f"the stream has not got latency lowest: {self.info.why_usual}"

    def begin(self, opened: Header) -> None:
        self._take_info(opened)
        self.products = settings_by_product(self.info)
        self.gaps = {name: [] for name in self.products}
        self.format = SampleFormat(self.info.settings, self.products.values())
        tuning = self.info.settings["center_frequency"], self.info.settings["sample_rate"]
        self.cursor = Cursor(self.format.sample_bytes, *tuning)
        self._selected = {name: selected_channels(each) for name, each in self.products.items()}
        self._replies = any(settings["reply"] for settings in self.products.values())
        with_results = [name for name, each in self.products.items() if each["reply"] and each["rows"]]
        self._told_of_input_gaps = with_results or list(self.products)

    def result_may_come(self) -> bool:
        return not self.ended and (self.closing or (self._replies and self.awaits_answers))

    def is_finished(self) -> bool:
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

    def end_in_child(self) -> None:
        self.inbox.clear()
        self.failure_is_known = True
        message = f"stream {self.name} belongs to the process that opened it; after a fork, open another"
        self.end(Error(message, "unknown_stream"))

    def receive(self, header: Header, rows: Any = b"") -> None:
        op = header["op"]
        if op in ("result", "examined"):
            self._incoming = IncomingResult(header, rows, selected=self._selected[header.get("product")])
        elif op == "events":
            self._on_events(header)
        elif op == "gap":
            self._report(parse(Gap, header))
        elif op == "error" and header["refused"] is None and header["code"] == "bad_settings":
            self.warning = header["message"]
        elif op == "error":
            self.refusal = refusal(header)
        elif op == "closed":
            self._on_closed(parse_totals(header))
        # A result is an answer only once its events are in, so a lost connection cannot part them.
        if self._incoming is not None and self._incoming.is_whole:
            whole, self._incoming = self._incoming, None
            self._accept(whole)

    def _accept(self, incoming: IncomingResult) -> None:
        result = incoming.finish()
        self.events_omitted += result.events_omitted
        if result.data.size == 0:
            self.inbox.extend(result.events)
            return
        gaps = self.gaps[result.product]
        result.seq, result.gaps = self._results[result.product], tuple(gaps)
        self._results[result.product] += 1
        gaps.clear()
        self.inbox.append(result)

    def _on_events(self, header: Header) -> None:
        if self._incoming is None:
            self.events_omitted += header["omitted"]
            self.inbox.extend(parse_events(header))
        else:
            self._incoming.add_events(header)

    def _report(self, gap: Gap) -> None:
        for name in self._told_of_input_gaps if gap.product is None else [gap.product]:
            self.gaps[name].append(gap)
        self._samples_dropped[gap.product] += gap.samples
        self.was_cut_short |= gap.reason == "disconnected"
        if gap.product is None and gap.reason != "source":
            self._samples_lost += gap.samples

    def _on_closed(self, totals: Totals) -> None:
        self.totals = totals
        self.was_cut_short |= totals.reason == "shutdown"
        untaken = self.cursor.written - totals.samples_in - self._samples_lost
        if totals.reason == "failed":
            cause, self.refusal = self.refusal, None
            self.end(cause or Error("the stream has failed", "backend_failed"))
        elif totals.reason == "shutdown" and untaken > 0:
            self.end(
                Error(f"the daemon shut down without taking the last {untaken} samples", "shutting_down")
            )
        else:
            self.end()
