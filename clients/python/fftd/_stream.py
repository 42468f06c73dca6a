import operator
from collections import deque
from collections.abc import Iterable, Iterator

from ._buffers import Array
from ._card_array import CardArray
from ._copying import Block
from ._errors import Error, SettingsError
from ._interrupts import uninterrupted
from ._labels import checked_labels
from ._link import LinkedStream
from ._messages import Gap, Header, ProductName, Result, StreamInfo, Totals
from ._reader import Reader
from ._samples import Samples
from ._warnings import warn

# The floor is rounded to the precision of the rows.
_FLOOR_TOLERANCE_DB = 1e-3


class Stream(Reader):
    """Samples go in with `write`, and results come out by iteration.

    Iteration gives every result that the samples so far will make and then stops, so it never waits for a
    write. Results queue in this process until they are read, so a write never waits for a read.
    """

    def __init__(self, linked: LinkedStream, client: object) -> None:
        self._linked = linked
        self._inbox = linked.inbox
        # A client that nothing refers to hangs up.
        self._client = client
        # The blocks that lead from where an interrupted write stopped to where it would have ended.
        self._detour: deque[tuple[Block, Header]] = deque()
        # What `reserve` gave, as bytes and as samples, until it is committed.
        self._reserved: tuple[Block, Array] | None = None
        self._warned_of_floor: set[ProductName] = set()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        try:
            if exception is None and not self._linked.is_finished():
                self.close()
        finally:
            self.abandon()

    @property
    def name(self) -> str:
        return self._linked.name

    @property
    def info(self) -> StreamInfo:
        return self._linked.info

    @property
    def transport(self) -> str:
        """What carries the stream at present: "shared_memory" or "zeromq"."""
        return self._linked.transport

    @property
    def closed(self) -> bool:
        return self._linked.ended

    @property
    def totals(self) -> Totals | None:
        """The stream's account, once the daemon has closed it."""
        return self._linked.totals

    @property
    def gaps(self) -> list[Gap]:
        """The gaps that no result has followed, in some product. Its next result takes them over."""
        by_product = self._linked.gaps
        if len(by_product) == 1:
            return next(iter(by_product.values()))
        distinct = {id(gap): gap for gaps in by_product.values() for gap in gaps}
        return sorted(distinct.values(), key=lambda gap: gap.sample_index)

    @property
    def events_omitted(self) -> int:
        """All events so far that were beyond `max_events`."""
        return self._linked.events_omitted

    @uninterrupted
    def write(
        self,
        samples: Samples,
        *,
        sample_index: int | None = None,
        time_ns: int | None = None,
        center_frequency: float | None = None,
        sample_rate: float | None = None,
    ) -> None:
        """Sends an array or bytes of any length, waiting while the daemon is behind.

        The labels are facts about the first sample. `samples` may be changed as soon as this returns. If it
        is interrupted midway, the samples that it had not sent become a gap before those of the next write.
        """
        linked, cursor = self._linked, self._linked.cursor
        labels = checked_labels(sample_index, time_ns, center_frequency, sample_rate)
        data = linked.format.to_bytes(samples)
        if self._reserved is not None:
            raise ValueError("the stream has reserved samples; commit them first, or commit(0) to drop them")
        self._send_detour()
        self._check_labels(labels, len(data))
        start = cursor.written_bytes
        try:
            linked.write(data, labels, stays_unchanged=isinstance(samples, bytes))
        finally:
            if 0 < (sent := cursor.written_bytes - start) < len(data):
                self._plan_detour(data[sent:])

    def _check_labels(self, labels: Header, count_bytes: int) -> None:
        cursor = self._linked.cursor
        if labels and cursor.written_bytes % cursor.sample_bytes:
            raise ValueError(
                f"the last write ended in mid-sample, so this one cannot carry {', '.join(labels)}"
            )
        index = labels.get("sample_index", cursor.context.index_of(cursor.written))
        if index + (cursor.written_bytes + count_bytes) // cursor.sample_bytes - cursor.written >= 2**64:
            raise SettingsError(f"sample_index is {index}, so these samples would take it to 2^64")

    @uninterrupted
    def reserve(self, samples: int) -> Array:
        """An array for the next `samples`, to fill and then `commit`. It replaces an earlier reservation.

        Over shared memory the daemon reads it where it lies. It may have `info.max_block_bytes`.
        """
        linked, cursor = self._linked, self._linked.cursor
        most = linked.info.max_block_bytes // cursor.sample_bytes
        if not 0 <= operator.index(samples) <= most:
            raise ValueError(f"samples is {samples}; expected 0 to {most}, which fill max_block_bytes")
        self._send_detour()
        linked.link.poll()
        linked.require_open()
        if cursor.written_bytes % cursor.sample_bytes:
            raise ValueError("the last write ended in mid-sample, so whole samples cannot follow it")
        self._end_reservation()
        room = linked.reserve(operator.index(samples) * cursor.sample_bytes)
        self._reserved = room, linked.format.as_samples(room)
        return self._reserved[1]

    @uninterrupted
    def commit(
        self,
        samples: int | None = None,
        *,
        sample_index: int | None = None,
        time_ns: int | None = None,
        center_frequency: float | None = None,
        sample_rate: float | None = None,
    ) -> None:
        """Sends the reserved array, or its first `samples`. It and its views must not be used again."""
        linked = self._linked
        labels = checked_labels(sample_index, time_ns, center_frequency, sample_rate)
        linked.require_open()
        if self._reserved is None:
            raise ValueError("nothing is reserved; call reserve before each commit")
        room = self._reserved[0]
        most = len(room) // linked.cursor.sample_bytes
        count = most if samples is None else operator.index(samples)
        if not 0 <= count <= most:
            raise ValueError(f"samples is {samples}; expected 0 to the {most} that are reserved")
        block = room[: count * linked.cursor.sample_bytes]
        self._check_labels(labels, len(block))
        self._end_reservation()
        linked.commit(block, labels)
        linked.require_open()

    def _end_reservation(self) -> None:
        if self._reserved is not None:
            self._reserved[1].flags.writeable = False
            self._reserved = None

    def _plan_detour(self, unsent: Block) -> None:
        """Skips the whole samples of `unsent` by a jump in the index, so that the signal is not spliced."""
        cursor = self._linked.cursor
        head = min(-cursor.written_bytes % cursor.sample_bytes, len(unsent))
        skipped = (len(unsent) - head) // cursor.sample_bytes
        index = cursor.context.index_of((cursor.written_bytes + len(unsent)) // cursor.sample_bytes)
        tail = unsent[head + skipped * cursor.sample_bytes :]
        self._detour.append((unsent[:head].copy(), {}))
        self._detour.append((tail.copy(), {"sample_index": index} if skipped else {}))

    def _send_detour(self) -> None:
        cursor = self._linked.cursor
        while self._detour:
            data, labels = self._detour.popleft()
            start = cursor.written_bytes
            try:
                self._linked.write(data, labels, stays_unchanged=True)
            except BaseException:
                sent = cursor.written_bytes - start
                self._detour.appendleft((data[sent:], {} if sent else labels))
                raise

    def transform(self, blocks: Iterable[Samples]) -> Iterator[Result]:
        """Writes each block, closes the stream, and gives the results as they arrive."""
        for block in blocks:
            if self._linked.has_rows_on_card:
                yield from self._write_between_results(block)
            else:
                self.write(block)
            yield from self.results(wait=False)
        if self._linked.has_rows_on_card:
            yield from self
        self.close()
        yield from self

    def _write_between_results(self, samples: Samples) -> Iterator[Result]:
        """The caller's loop holds the last result, and the ring could fill behind it while a write waits."""
        linked = self._linked
        data = linked.format.to_bytes(samples)
        for start in range(0, len(data), linked.largest_piece):
            piece = data[start : start + linked.largest_piece]
            if not linked.ended and not linked.has_room(len(piece)):
                if start > 0:
                    # A loop that ends here leaves a gap, as an interrupted write does.
                    self._plan_detour(data[start:])
                yield from self
                if start > 0:
                    self._detour.clear()
            self.write(piece.data)

    def read(self, timeout: float | None = None) -> Result | None:
        if not any(settings["rows"] for settings in self._linked.products.values()):
            raise ValueError("the stream has rows=False, so it gives no results; read its events()")
        return super().read(timeout)

    def _pass_on_warning(self) -> None:
        message, self._linked.warning = self._linked.warning, None
        if message is not None:
            warn(message)

    def _check(self, result: Result) -> None:
        self._pass_on_warning()
        if not result.db or result.product in self._warned_of_floor or isinstance(result.data, CardArray):
            return
        settings = self._linked.products[result.product]
        floor = settings["db_floor"] + _FLOOR_TOLERANCE_DB
        if result.data.flat[0] <= floor and result.data.max() <= floor:
            self._warned_of_floor.add(result.product)
            of_product = "" if result.product is None else f" of product {result.product}"
            warn(
                f"every level{of_product} is at db_floor, {settings['db_floor']:g} dB, with precision "
                f"{settings['precision']}; unless the input is silent, it needs a lower db_floor, and below "
                "about -380 dB also precision='double'"
            )

    @uninterrupted
    def close(self) -> Totals:
        """Waits for the remaining results, which can then be read, and returns the stream's account."""
        linked = self._linked
        linked.closing = True
        if not linked.ended:
            linked.send_close()
            linked.link.serve_for(linked, lambda: linked.ended)
        self._pass_on_warning()
        linked.raise_errors()
        if linked.totals is None:
            raise Error("the stream was abandoned", "unknown_stream")
        return linked.totals

    @uninterrupted
    def abandon(self) -> None:
        """Ends the stream at once. The daemon drops the work that is still waiting."""
        self._linked.failure_is_known = True
        self._linked.end()

    @uninterrupted
    def _fill(self, timeout: float) -> bool:
        linked = self._linked
        linked.link.serve_for(linked, lambda: self._inbox or not linked.result_may_come(), timeout)
        self._pass_on_warning()
        if not self._inbox:
            linked.raise_errors()
        return bool(self._inbox)
