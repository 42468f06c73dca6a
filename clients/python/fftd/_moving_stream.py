"""A stream of a ZeroMQ endpoint. It may stay with several daemons in turn; its user sees one stream."""

import contextlib
from collections import deque
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from ._copying import Block
from ._errors import Error, SettingsError, refusal
from ._ledger import Ledger
from ._link import LinkedStream
from ._messages import (
    Gap,
    Header,
    IncomingResult,
    ProductName,
    ProductTotals,
    Settings,
    Totals,
    parse,
    parse_info,
    settings_by_product,
)
from ._request import OpenRequest
from ._ring_opening import Offer, RingOpening, new_socket
from ._rings import Grant
from ._shm_lending import LendingStream
from ._stays import KeptBlock, MessageStay, RingStay, Stay
from ._stripes import LARGEST_PIECE

if TYPE_CHECKING:
    from ._zmq_link import ZmqLink

# The settings that may differ between daemons without changing a row. The tuning is sent again as labels.
_INCIDENTAL = {
    "backend",
    "publish",
    "overflow",
    "deadline",
    "results",
    "latency",
    "center_frequency",
    "sample_rate",
}
# No daemon hangs up on a frame of this size, however low its limits are.
_HARMLESS_FRAME_BYTES = 128 * 1024
# Over ZeroMQ, threads may copy this far ahead of what has been sent.
_MOST_BYTES_AHEAD = 16 * LARGEST_PIECE
# A stream whose rings fail for one of these may still open over ZeroMQ.
_FAULTS_OF_RINGS = ("overloaded", "too_large", "unsupported_version", "timeout")


class State(Enum):
    AWAITING_TICKET = auto()
    AWAITING_RINGS = auto()
    #: Its `open` has been sent over ZeroMQ.
    OPENING = auto()
    OPEN = auto()
    #: The connection's daemon is draining, and has nothing more to say to this stream.
    EVICTED = auto()
    #: The daemon of its rings has gone or is draining. The connection may lead to another by now.
    EVICTED_FROM_RINGS = auto()
    #: The daemon cannot take it back yet, as when its earlier connection still holds the topic.
    DEFERRED = auto()


def _first_difference(before: dict[ProductName, Settings], now: dict[ProductName, Settings]) -> str | None:
    if before.keys() != now.keys():
        return "set of products"
    for product, settings in before.items():
        for name, value in settings.items():
            if name not in _INCIDENTAL and value != now[product].get(name):
                return name if product is None else f"{name} in product {product}"
    return None


class MovingStream(LinkedStream):
    link: "ZmqLink"
    _ledger: Ledger
    _stay: Stay

    def __init__(self, link: "ZmqLink", request: OpenRequest, *, for_calls: bool) -> None:
        super().__init__(link, request.name)
        self.state = State.AWAITING_TICKET
        #: Why the last try to open it failed.
        self.obstacle: Error | None = None
        #: The present stay, if that is on rings.
        self.rings: RingStay | None = None
        #: A stream for calls that is granted rings ends, and this takes its place.
        self.successor: LendingStream | None = None
        self._request = request
        self._for_calls = for_calls
        self._opening: RingOpening | None = None
        self._sent: deque[KeptBlock] = deque()
        self._unsent: deque[KeptBlock] = deque()
        self._stays = 0
        # The offset at which the present stay began, or the next will.
        self._start = 0

    def open(self) -> None:
        """Opens the stream at the daemon of the link's connection, from the first unanswered sample."""
        self._incoming, self.obstacle = None, None
        self._stop_opening()
        if self.name in self.link.abandoned:
            self.state = State.DEFERRED
        elif not self.link.is_greeted:
            self.state = State.AWAITING_TICKET
        elif self.link.offer is None or (self._for_calls and self._stays > 0):
            self._open_over_zeromq()
        else:
            self._ask_for_rings(self.link.offer)

    def _resumable_open(self) -> Header:
        header = self._request.header | {"resumable": True}
        if self._stays > 0:
            self._rewind()
            header["resume"] = self._ledger.entries()
        return header

    def _open_over_zeromq(self) -> None:
        self.state = State.OPENING
        bulk = {"bulk": True, "keep_bytes": self.link.resend_bytes} if self.link.connections > 1 else {}
        self.link.connection.send(self._resumable_open() | bulk, *self._request.frames)

    def _ask_for_rings(self, offer: Offer) -> None:
        try:
            with contextlib.ExitStack() as on_failure:
                connection = on_failure.enter_context(new_socket())
                connection.connect(offer.address)
                on_failure.pop_all()
        except OSError:
            # The daemon is on another host.
            self.link.offer = None
            self._open_over_zeromq()
            return
        if self._for_calls:
            header = self._request.header | {"keep_bytes": 0}
        else:
            header = self._resumable_open() | {"keep_bytes": self.link.resend_bytes}
        self.state = State.AWAITING_RINGS
        self._opening = RingOpening(self.link, connection, header, self._request.frames, self._on_rings)
        self._opening.show_ticket(offer)

    def _on_rings(self, outcome: Grant | Error) -> None:
        opening, self._opening = self._opening, None
        if opening is not None and opening.awaited_countersign is not None:
            # Something else holds the address on this host.
            self.link.offer = None
        if isinstance(outcome, Error):
            if outcome.code in _FAULTS_OF_RINGS:
                self._open_over_zeromq()
            else:
                self._on_open_refused(outcome)
        elif self._for_calls:
            self.successor = LendingStream(self.link, outcome)
            self.end()
        else:
            self.rings = RingStay(self, self._start, outcome)
            self._on_opened(outcome.opened, self.rings)

    def _stop_opening(self) -> None:
        if self._opening is not None:
            self._opening.cancel()
            self._opening = None

    def evict(self) -> None:
        self.state = State.EVICTED if self.rings is None else State.EVICTED_FROM_RINGS
        self._release_rings(abandon=False)

    def _release_rings(self, *, abandon: bool) -> None:
        if self.rings is not None:
            self.rings.release(abandon=abandon)
            self.rings = None

    def has_ended(self) -> bool:
        """A stream for calls that has moved is ended too, since its new daemon may have rings for another."""
        if super().has_ended() or self._stays > 1 or self.state is not State.OPEN:
            self.end()
        return self.ended

    def on_hang_up(self) -> None:
        """libzmq hangs up on a frame beyond the daemon's limit. Sending it again would harm other streams."""
        largest = max(map(len, self._request.frames), default=0)
        if self._stays == 0 and self.state is State.OPENING and largest > _HARMLESS_FRAME_BYTES:
            message = (
                f"the daemon hung up on settings with an array of {largest} bytes; "
                "over ZeroMQ, its limits.max_block_bytes must be at least half of that"
            )
            self.end(Error(message, "too_large"))

    def leave(self) -> None:
        del self.link.streams[self.name]
        self._sent.clear()
        self._unsent.clear()
        if self.name in self.link.abandoned_on_rings:
            self.link.abandoned_on_rings.remove(self.name)
        is_abandoned = self.totals is None and self.successor is None
        if is_abandoned and (self.rings is not None or self._opening is not None):
            self.link.abandoned_on_rings.append(self.name)
        elif is_abandoned and self.state in (State.OPENING, State.OPEN):
            self.link.abandoned.add(self.name)
            self.link.connection.send({"op": "close", "stream": self.name, "abandon": True})
        self._stop_opening()
        self._release_rings(abandon=is_abandoned)
        if self._stays > 0:
            # It refers back to this, which would keep unread results until a garbage collection.
            del self._stay

    @property
    def largest_piece(self) -> int:
        most = super().largest_piece
        return min(most, LARGEST_PIECE) if self.rings is None else most

    def _rings_for(self, count_bytes: int) -> RingStay | None:
        """None if a block must lie in private memory. This daemon may take smaller ones than the last did."""
        return self.rings if count_bytes <= self.info.max_block_bytes else None

    def has_room(self, count_bytes: int, ahead: int = 0) -> bool:
        if (rings := self._rings_for(count_bytes)) is None:
            return ahead < _MOST_BYTES_AHEAD
        return rings.has_room(self.cursor.written_bytes + ahead, count_bytes)

    def _room(self, count_bytes: int, ahead: int = 0) -> Block:
        if (rings := self._rings_for(count_bytes)) is None:
            return self.link.spares.take(count_bytes)
        return rings.room(self.cursor.written_bytes + ahead, count_bytes)

    def oldest_sent(self, otherwise: int) -> int:
        """The offset of the oldest block that has been sent and is still kept."""
        return self._sent[0].offset if self._sent else otherwise

    def commit(self, block: Block, labels: Header) -> None:
        offset = self.cursor.written_bytes
        if (made := self.cursor.advance(len(block), labels)) is not None:
            self._ledger.add_break(made)
        self._unsent.append(KeptBlock(offset, block, labels, self.cursor.context))
        self.awaits_answers = True
        self._send_what_fits()
        if self._unsent:
            self.link.serve_for(self, lambda: not self._unsent)

    def send_close(self) -> None:
        self._send_what_fits()

    def _send_what_fits(self) -> None:
        if self.state is not State.OPEN or self.ended:
            return
        while self._unsent and (piece := self._stay.send(kept := self._unsent[0])) is not None:
            self._sent.append(KeptBlock(kept.offset, piece, kept.labels, kept.context))
            if len(piece) < len(kept.block):
                self._unsent[0] = kept.after(kept.offset + len(piece))
            else:
                self._unsent.popleft()
            self._forget()
        if self.closing and not self._unsent:
            self._stay.send_close()

    def _forget(self) -> None:
        cursor = self.cursor
        answered = self._ledger.needed_from * cursor.sample_bytes
        needless = max(answered, cursor.written_bytes - self.link.resend_bytes)
        # The start of a sample that is half written is always kept.
        needless = min(needless, cursor.written * cursor.sample_bytes)
        while self._sent and self._sent[0].end <= needless:
            self._sent.popleft()

    def _rewind(self) -> None:
        """Makes what is unanswered unsent again, behind an empty block with the labels in force there."""
        cursor = self.cursor
        blocks = [*self._sent, *self._unsent]
        kept_from = blocks[0].offset if blocks else cursor.written_bytes
        first, gaps = self._ledger.rewind(-(-kept_from // cursor.sample_bytes), cursor.written)
        for gap in gaps:
            self._report(gap)
        offset = self._start = first * cursor.sample_bytes

        begun = [kept for kept in blocks if kept.offset <= offset]
        context = begun[-1].context if begun else cursor.context
        labels = context.labels_at(first)
        if not cursor.has_origin:
            del labels["sample_index"]
        self._sent.clear()
        self._unsent = deque([KeptBlock(offset, np.empty(0, np.uint8), labels, context)])
        self._unsent.extend(kept.after(offset) for kept in begun if kept.end > offset)
        self._unsent.extend(blocks[len(begun) :])

    def receive(self, header: Header, rows: Any = b"") -> None:
        op = header["op"]
        if op == "opened":
            self._on_opened(header, MessageStay(self, self._start))
        elif op == "error" and header["refused"] == "open":
            self._on_open_refused(refusal(header))
        elif self.state is not State.OPEN or header.get("code") == "shutting_down":
            # These refuse what was sent to a draining daemon. Its `closed` says how far it got.
            pass
        elif header.get("code") == "unknown_stream":
            self.link.is_stale = True
        else:
            if op == "gap" and header["reason"] == "source":
                self._ledger.take_source_gap(parse(Gap, header))
            if op not in ("result", "examined"):
                self._take_progress(header)
            if op == "ack" and isinstance(stay := self._stay, MessageStay):
                stay.bytes_acknowledged = header["bytes"]
                self.on_progress(header.get("settled") == stay.blocks_sent)
            super().receive(header, rows)

    def _take_progress(self, header: Header) -> None:
        if "resume" in header:
            self._ledger.take_entries(header["resume"])
            self._forget()

    def _accept(self, incoming: IncomingResult) -> None:
        super()._accept(incoming)
        header = incoming.header
        self._ledger.products[header.get("product")].on_this_daemon.clipped += header.get("clipped", 0)
        self._take_progress(header)

    def on_progress(self, all_settled: bool) -> None:
        """The daemon may have made room. `all_settled` concerns the blocks that were sent until now."""
        if all_settled and not self._unsent:
            self.awaits_answers = False
        self._send_what_fits()

    def _on_opened(self, opened: Header, stay: Stay) -> None:
        self.state, self._stay, self.transport = State.OPEN, stay, stay.transport
        self._stays += 1
        if not opened.get("resumable"):
            message = "the daemon is older than this library, and cannot resume streams; upgrade it"
            self.end(Error(message, "unsupported_version"))
        elif self._stays == 1:
            self.begin(opened)
            self._ledger = Ledger(self.products, self.cursor.context)
        elif changed := _first_difference(self.products, settings_by_product(parse_info(opened))):
            self.end(SettingsError(f"the stream moved to a daemon whose pipeline has another {changed}"))
        else:
            self._take_info(opened)
            self._send_what_fits()

    def _on_open_refused(self, error: Error) -> None:
        self.obstacle = error
        if error.code == "shutting_down" and self.link.resend_bytes > 0:
            self.state = State.EVICTED
            return
        self.state = State.DEFERRED
        was_its_own = error.code == "stream_exists" and self.name in self.link.abandoned_on_rings
        if not was_its_own and (self._stays == 0 or error.code not in ("stream_exists", "overloaded")):
            self.end(error)

    def _on_closed(self, totals: Totals) -> None:
        for name, progress in self._ledger.products.items():
            account = totals if name is None else totals.products[name]
            progress.on_this_daemon.clipped = account.samples_clipped
        all_taken = self._stay.acknowledged >= self.cursor.written_bytes
        if totals.reason == "shutdown" and not (self.closing and all_taken) and self.link.resend_bytes > 0:
            self.evict()
            self.awaits_answers &= not all_taken
        else:
            super()._on_closed(totals if self._stays == 1 else self._totals_of_all_stays(totals.reason))

    def _totals_of_all_stays(self, reason: str) -> Totals:
        """Each daemon knows its own part alone, and the parts overlap."""
        cursor = self.cursor
        counts = {
            name: progress.on_earlier_daemons + progress.on_this_daemon
            for name, progress in self._ledger.products.items()
        }
        dropped = {name: 0 if name is None else self._samples_dropped[name] for name in counts}
        taken = cursor.written if reason == "client" else self._stay.acknowledged // cursor.sample_bytes
        samples_in = max(taken - self._samples_lost, *(counts[name].used + dropped[name] for name in counts))
        accounts = {
            name: ProductTotals(
                each.rows, samples_in - each.used - dropped[name], dropped[name], each.clipped
            )
            for name, each in counts.items()
        }
        return Totals(
            reason,
            samples_in,
            samples_unused=min(each.samples_unused for each in accounts.values()),
            samples_dropped=self._samples_dropped[None],
            rows_out=sum(each.rows_out for each in accounts.values()),
            samples_clipped=max(each.samples_clipped for each in accounts.values()),
            trailing_bytes=cursor.written_bytes % cursor.sample_bytes,
            products={name: account for name, account in accounts.items() if name is not None},
        )
