"""A stream that lends the daemon the arrays of a call, so that it reads and writes them in place."""

import contextlib
import itertools
import os
import select
import time
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _copying
from . import _shm_layout as layout
from ._buffers import Array, Buffer, locate
from ._copying import Block
from ._errors import lost_samples
from ._messages import Header
from ._request import encode
from ._rings import SPIN_SECONDS, Grant, send_packet
from ._shm_stream import ShmStream

if TYPE_CHECKING:
    from ._ring_link import RingLink

# A daemon that has refused a buffer is short of memory, and is not asked again for this long.
_SECONDS_AFTER_REFUSAL = 1
# How long an interrupted call waits for the daemon to stop writing its result.
_SECONDS_TO_STOP = 1


class LendingStream(ShmStream):
    """Serves one call at a time. A call holds its arrays until the daemon has settled their blocks."""

    def __init__(self, link: "RingLink", grant: Grant) -> None:
        super().__init__(link, grant)
        settings = self.info.settings
        self._bins: int = settings["size"] // 2 + 1 if settings["format"][0] == "r" else settings["size"]
        self._dtype = np.dtype(np.complex64 if settings["precision"] == "single" else np.complex128)
        self._row_bytes = self._bins * self._dtype.itemsize
        self._largest_lone_copy = min(_copying.MOST_BYTES_ALONE, self.largest_piece)
        self._hang_up = select.poll()
        self._hang_up.register(self.connection, select.POLLHUP)
        # By each lent buffer's serial: its ID, and what recalls it when it is freed.
        self._loans: dict[int, tuple[int, weakref.finalize[Any, Any]]] = {}
        # IDs are taken in turn, so that one whose recall was lost does not come up again soon.
        self._ids = (count % layout.LARGEST_BUFFER_ID + 1 for count in itertools.count())
        self._lend_was_granted: bool | None = None
        self._no_lends_before = 0.0
        # During `transform`: the array for the rows, and how many of its bytes have come.
        self._spectra: Array | None = None
        self._filled_bytes = 0
        self._last_target = 0
        # The place for the rows of a call whose samples are copied, until its first block has named it.
        self._unnamed_target = 0

    def leave(self) -> None:
        # The end of the stream recalls every buffer.
        for _, recall in list(self._loans.values()):
            recall.detach()
        super().leave()

    def has_ended(self) -> bool:
        if self.ended:
            return True
        has_news = self._counters[layout.NOTICES_WRITTEN] != self._notices_read or self._hang_up.poll(0)
        return super().has_ended() if has_news else False

    def transform(self, rows: Array, out: Array | None) -> Array:
        """Both arrays are C-contiguous. Each is copied unless it can be lent."""
        if len(self._loans) > layout.MOST_BUFFERS - 3:
            self._recall_all()
        source = self._place_of(rows)
        if not source and rows.nbytes <= _copying.MOST_BYTES_ALONE:
            # The same buffer comes up call after call, so it is in the cache, where the ring is not.
            staged = self.link.pool.empty(rows.shape, rows.dtype)
            if source := self._place_of(staged):
                staged[...] = rows
                # Another thread's fork may have made the buffer private, with the copy in it.
                source = source if locate(staged) is not None else 0
        spectra = self.link.pool.empty((*rows.shape[:-1], self._bins), self._dtype) if out is None else out
        target = self._place_of(spectra)
        # Only a break stops rows from following the last call's into its buffer. Naming a buffer is one.
        labels = {"sample_index": 0} if self._last_target and not (source or target) else {}
        self._spectra, self._filled_bytes, self._last_target = spectra, 0, target
        try:
            if source:
                self._announce(rows.nbytes, labels, source, target)
            elif rows.nbytes <= self._largest_lone_copy and self.has_room(rows.nbytes):
                self._samples.typed_span(self.cursor.written_bytes, rows.shape, rows.dtype)[...] = rows
                self._announce(rows.nbytes, labels, 0, target)
            else:
                self._unnamed_target = target
                self._write_on_threads(rows.reshape(-1).view(np.uint8), labels)
            self._await_settling()
            if self._filled_bytes != spectra.nbytes:
                self.require_open()
                raise lost_samples()
        except BaseException:
            if target:
                self._stop_writing_to(spectra)
            raise
        finally:
            self._spectra = None
        return spectra

    def commit(self, block: Block, labels: Header) -> None:
        if self._wait_for_room(len(block)):
            self._announce(len(block), labels, 0, self._unnamed_target)
            self._unnamed_target = 0

    def send_in_place(self, signal: Array, labels: Header) -> bool:
        """Sends `signal` as a run by itself, if it can be lent. The caller holds it until it is settled."""
        if not signal.flags.c_contiguous or locate(signal) is None:
            return False
        if len(self._loans) == layout.MOST_BUFFERS:
            self.link.serve_until(lambda: self.ended or not self.awaits_answers)
            self._recall_all()
        source = self._place_of(signal)
        if source:
            self.link.serve_until(lambda: self.ended or self._has_room_for_command())
            self.require_open()
            self._announce(signal.nbytes, labels, source)
        return source != 0

    def _await_settling(self) -> None:
        counters, written = self._counters, self._commands_written
        spin_until = time.monotonic() + SPIN_SECONDS
        while counters[layout.BLOCKS_SETTLED] < written:
            if time.monotonic() > spin_until:
                self.link.serve_until(lambda: self.ended or not self.awaits_answers)
                return
            os.sched_yield()
        self._control.fence()
        self.awaits_answers = False
        while not self.ended and self._notices_read < counters[layout.NOTICES_WRITTEN]:
            self._control.fence()
            self._read_notice()

    def _read_notice(self) -> None:
        kind, position, rows = self._control.peek_at_result(self._notices_read)
        if kind != layout.RESULT or self._spectra is None:
            super()._read_notice()
            return
        start = self._filled_bytes
        self._filled_bytes += rows * self._row_bytes
        self._notices_read += 1
        if position < layout.IN_BUFFER:
            self._move_rows(0, position, self._spectra.reshape(-1).view(np.uint8)[start : self._filled_bytes])
        # The daemon waits for this counter only when it has filled the notices, so it is seldom woken.
        if self._notices_read % (layout.NOTICES // 4) == 0:
            self._publish(layout.NOTICES_READ, self._notices_read)

    def _stop_writing_to(self, spectra: Array) -> None:
        """Rows of a failed call must not land in memory that has been given another use by then."""
        try:
            if not self.ended and self._has_room_for_command():
                self._close(layout.ABANDON_FLAG)
                self.link.serve_until(lambda: self.ended, _SECONDS_TO_STOP)
        finally:
            if self.totals is None and (found := locate(spectra)) is not None:
                found[0].make_private()

    def _place_of(self, array: Array) -> int:
        """What names `array` in a command, or 0 if it must be copied."""
        found = locate(array)
        if found is None or found[1] % layout.BUFFER_ALIGNMENT:
            return 0
        buffer, offset = found
        loan = self._loans.get(buffer.serial)
        buffer_id = self._lend(buffer) if loan is None else loan[0]
        return buffer_id and buffer_id << layout.BUFFER_ID_SHIFT | offset

    def _lend(self, buffer: Buffer) -> int:
        """Returns the buffer's new ID, or 0 if the daemon does not take it."""
        if time.monotonic() < self._no_lends_before:
            return 0
        in_use = {buffer_id for buffer_id, _ in list(self._loans.values())}
        buffer_id = next(each for each in self._ids if each not in in_use)
        self.require_open()
        if not send_packet(self.connection, self._packet("lend", buffer_id), buffer.file):
            return 0
        self._lend_was_granted = None
        self.link.serve_until(lambda: self.ended or self._lend_was_granted is not None)
        self.require_open()
        if not self._lend_was_granted:
            self._no_lends_before = time.monotonic() + _SECONDS_AFTER_REFUSAL
            return 0
        recall = weakref.finalize(buffer, self._recall, buffer.serial)
        recall.atexit = False
        self._loans[buffer.serial] = buffer_id, recall
        return buffer_id

    def _recall(self, serial: int) -> None:
        """Any thread that frees a buffer comes here, even while this stream is being closed."""
        buffer_id, _ = self._loans.pop(serial)
        with contextlib.suppress(OSError):
            send_packet(self.connection, self._packet("recall", buffer_id))

    def _recall_all(self) -> None:
        for _, recall in list(self._loans.values()):
            recall()

    def _packet(self, op: str, buffer_id: int) -> bytes:
        return encode({"op": op, "stream": self.name, "buffer": buffer_id})

    def receive(self, header: Header, rows: Any = b"") -> None:
        if header["op"] == "lent" or header.get("refused") == "lend":
            self._lend_was_granted = header["op"] == "lent"
        else:
            super().receive(header, rows)
