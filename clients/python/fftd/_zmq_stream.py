"""A stream over ZeroMQ. It may live on several connections in turn; its user sees one stream."""

from collections import deque
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import Error, SettingsError, refusal
from ._ledger import Context
from ._link import Block, LinkedStream
from ._messages import Header, Result, StreamInfo, Totals, parse

if TYPE_CHECKING:
    from ._zmq_link import ZmqLink

# The settings that may differ between daemons without changing a row. The tuning is sent again as labels.
_INCIDENTAL = {"backend", "publish", "overflow", "deadline", "center_frequency", "sample_rate"}


class State(Enum):
    OPENING = auto()
    OPEN = auto()
    #: The daemon is draining, and has nothing more to say to this stream.
    EVICTED = auto()
    #: The daemon cannot take it back yet, as when its earlier connection still holds the topic.
    DEFERRED = auto()


@dataclass(frozen=True)
class Entry:
    """A block that is kept until it is answered. `position` counts the bytes written before it."""

    position: int
    block: Block
    labels: Header
    context: Context

    @property
    def end(self) -> int:
        return self.position + len(self.block)

    def after(self, position: int) -> "Entry":
        return Entry(position, self.block[position - self.position :], {}, self.context)


@dataclass
class Stay:
    """The stream's life on one connection."""

    start: int = 0
    acknowledged: int = 0
    close_sent: bool = False
    rows: int = 0
    clipped: int = 0


class ZmqStream(LinkedStream):
    link: "ZmqLink"

    def __init__(self, link: "ZmqLink", request: Header) -> None:
        super().__init__(link, request["stream"])
        self.state = State.OPENING
        #: Why the last try to open it failed.
        self.obstacle: Error | None = None
        self._request = request
        self._sent: deque[Entry] = deque()
        self._unsent: deque[Entry] = deque()
        self._stay = Stay()
        self._stays = 0
        self._earlier_rows = self._earlier_clipped = 0
        self._must_rewind = False
        self._pong_for_held: int | None = None

    def open(self) -> None:
        """On the link's present connection, from the first unanswered sample."""
        self.state, self.held, self.obstacle = State.OPENING, None, None
        if self.name in self.link.abandoned:
            self.state = State.DEFERRED
        else:
            self.link.send(self._request)

    def leave(self) -> None:
        del self.link.streams[self.name]
        self._sent.clear()
        self._unsent.clear()
        if self.totals is None and self.state in (State.OPENING, State.OPEN):
            self.link.abandoned.add(self.name)
            if self.state is State.OPENING or not self._stay.close_sent:
                self.link.send({"op": "close", "stream": self.name})

    def send(self, block: Block, labels: Header, *, stays_unchanged: bool) -> None:
        position = self.ledger.written_bytes
        kept = block if stays_unchanged else block.copy()
        self.ledger.record(len(block), labels)
        self._unsent.append(Entry(position, kept, labels, self.ledger.context))
        self._send_what_fits()
        self.link.serve_until(lambda: not self._unsent)

    def send_close(self) -> None:
        self._send_what_fits()

    def _send_what_fits(self) -> None:
        if self.state is not State.OPEN or (self._must_rewind and not self._try_to_rewind()):
            return
        while self._unsent:
            entry = self._unsent[0]
            # This daemon may take smaller blocks than the last did.
            piece = replace(entry, block=entry.block[: self.info.max_block_bytes])
            if piece.end - self._stay.acknowledged > self.info.window_bytes:
                break
            self.link.send({"op": "data", "stream": self.name, **piece.labels}, piece.block)
            self._sent.append(piece)
            if piece.end < entry.end:
                self._unsent[0] = entry.after(piece.end)
            else:
                self._unsent.popleft()
        self._forget()
        if self.closing and not self._unsent and not self._stay.close_sent:
            self._stay.close_sent = True
            self.link.send({"op": "close", "stream": self.name})

    def _forget(self) -> None:
        answered = self.ledger.answered * self.ledger.sample_bytes
        needless = max(answered, self.ledger.written_bytes - self.link.resend_bytes)
        while self._sent and self._sent[0].end <= needless:
            self._sent.popleft()

    def _try_to_rewind(self) -> bool:
        """Makes what is unanswered unsent again. False while the next frame's start is yet to be written."""
        ledger = self.ledger
        entries = [*self._sent, *self._unsent]
        kept_from = entries[0].position if entries else ledger.written_bytes
        first = max(ledger.answered, -(-kept_from // ledger.sample_bytes))
        for gap in ledger.give_up_before(first):
            self._report(gap)
        position = first * ledger.sample_bytes
        self._sent.clear()
        self._unsent.clear()
        if position > ledger.written_bytes and not self.closing:
            return False

        self._must_rewind = False
        self._stay.start = self._stay.acknowledged = position
        begun = [entry for entry in entries if entry.position <= position]
        context = begun[-1].context if begun else ledger.context
        labels = context.labels_at(first)
        if labels["sample_index"] == ledger.written_bytes == 0:
            # The first block may yet say where the indices start.
            del labels["sample_index"]
        self._unsent.append(Entry(position, np.empty(0, np.uint8), labels, context))
        self._unsent.extend(entry.after(position) for entry in begun if entry.end > position)
        self._unsent.extend(entries[len(begun) :])
        return True

    def await_events(self) -> None:
        """Nothing tells that a result has no events, but a pong would come after them."""
        if self.held is not None and self._pong_for_held is None:
            self._pong_for_held = self.link.ping()

    def on_pong(self, pongs: int) -> None:
        if pongs == self._pong_for_held:
            self.release_held()

    def receive(self, header: Header, rows: Any = b"") -> None:
        self._pong_for_held = None
        if header["op"] == "opened":
            self._on_opened(header)
        elif header["op"] == "error" and header["refused"] == "open":
            self._on_open_refused(refusal(header))
        elif self.state is not State.OPEN:
            # These refuse what was sent before the stream was evicted.
            pass
        elif header.get("code") == "unknown_stream":
            self.link.connection.was_lost = True
        elif header.get("code") == "shutting_down":
            # `closed` follows, and says how far the daemon got.
            self.release_held()
        else:
            super().receive(header, rows)
            if header["op"] == "ack":
                self._on_ack(header["bytes"])

    def _accept(self, result: Result) -> None:
        super()._accept(result)
        self._stay.rows += len(result.data)
        self._stay.clipped += result.clipped
        self._forget()

    def _on_ack(self, count_bytes: int) -> None:
        self._stay.acknowledged = self._stay.start + count_bytes
        self._answer_acknowledged(flushed=False)
        self._send_what_fits()

    def _answer_acknowledged(self, *, flushed: bool) -> None:
        if not self.info.settings["reply"]:
            taken = self._stay.acknowledged // self.ledger.sample_bytes
            self._stay.rows += self.ledger.answer_until(taken, flushed=flushed)

    def _on_opened(self, opened: Header) -> None:
        self.state = State.OPEN
        self._stays += 1
        if self._stays == 1:
            self.begin(opened)
            return
        self._earlier_rows += self._stay.rows
        self._earlier_clipped += self._stay.clipped
        self._stay = Stay()
        before, now = self.info.settings, opened["settings"]
        changed = [name for name in before if name not in _INCIDENTAL and before[name] != now.get(name)]
        if changed:
            self.end(SettingsError(f"the stream moved to a daemon whose pipeline has another {changed[0]}"))
            return
        self.info = parse(StreamInfo, opened)
        self._must_rewind = True
        self._send_what_fits()

    def _on_open_refused(self, error: Error) -> None:
        self.obstacle = error
        if error.code == "shutting_down" and self.link.resend_bytes > 0:
            self.state = State.EVICTED
            return
        self.state = State.DEFERRED
        if self._stays == 0 or error.code not in ("stream_exists", "overloaded"):
            self.end(error)

    def _on_closed(self, totals: Totals) -> None:
        ledger, stay = self.ledger, self._stay
        self._answer_acknowledged(flushed=True)
        stay.rows, stay.clipped = totals.rows_out, totals.samples_clipped
        all_taken = self.closing and stay.acknowledged >= ledger.written_bytes
        if totals.reason == "shutdown" and not all_taken and self.link.resend_bytes > 0:
            self.state = State.EVICTED
            return
        if self._stays > 1:
            # Each daemon knows its own part alone, and the parts overlap.
            taken = ledger.written if totals.reason == "client" else stay.acknowledged // ledger.sample_bytes
            samples_in = max(min(taken, ledger.written) - self._samples_lost, ledger.samples_used)
            totals = replace(
                totals,
                samples_in=samples_in,
                samples_unused=samples_in - ledger.samples_used,
                samples_dropped=self._samples_dropped,
                rows_out=self._earlier_rows + stay.rows,
                samples_clipped=self._earlier_clipped + stay.clipped,
                trailing_bytes=ledger.written_bytes % ledger.sample_bytes,
            )
        super()._on_closed(totals)
