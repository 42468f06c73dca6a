"""A stream over shared memory that ends with its daemon."""

from typing import TYPE_CHECKING

from ._copying import Block
from ._errors import DaemonTimeoutError
from ._link import LinkedStream
from ._messages import Header
from ._rings import Grant, Rings

if TYPE_CHECKING:
    from ._ring_link import RingLink


class ShmStream(LinkedStream, Rings):
    link: "RingLink"
    transport = Rings.transport

    def __init__(self, link: "RingLink", grant: Grant) -> None:
        LinkedStream.__init__(self, link, grant.opened["stream"])
        self.begin(grant.opened)
        Rings.__init__(self, link, grant)

    @property
    def stream(self) -> LinkedStream:
        return self

    def leave(self) -> None:
        self.release(abandon=self.totals is None)

    def has_room(self, count_bytes: int, ahead: int = 0) -> bool:
        return self._has_room_until(self.cursor.written_bytes + ahead + count_bytes)

    def _room(self, count_bytes: int, ahead: int = 0) -> Block:
        return self._span_to_fill(self.cursor.written_bytes + ahead, count_bytes)

    def commit(self, block: Block, labels: Header) -> None:
        if self._wait_for_room(len(block)):
            self._announce(len(block), labels)

    def _announce(self, count_bytes: int, labels: Header, source: int = 0, target: int = 0) -> None:
        self.cursor.advance(count_bytes, labels)
        self.awaits_answers = True
        self._command(count_bytes, labels, 0, source, target)

    def send_close(self) -> None:
        if self._wait_for_room(0):
            self._close()

    def _on_progress(self, all_settled: bool) -> None:
        self.awaits_answers = not all_settled

    def _on_hang_up(self) -> None:
        self.was_cut_short = True
        self.end(DaemonTimeoutError("the daemon has gone; samples that were not answered are lost"))
