from collections.abc import Iterable, Iterator

from ._errors import Error
from ._ledger import checked_labels
from ._link import Block, LinkedStream
from ._messages import Gap, Header, Result, StreamInfo, Totals
from ._reader import Reader
from ._samples import Samples


def write_bytes(linked: LinkedStream, data: Block, labels: Header, *, stays_unchanged: bool) -> None:
    """Cuts `data` so that several blocks fit in the window. The first carries the labels."""
    most = min(linked.info.max_block_bytes, linked.info.window_bytes // 4)
    # A slow writer seldom waits, but must still learn that its daemon is leaving.
    linked.link.poll()
    _require_open(linked)
    for start in range(0, max(len(data), 1), most):
        linked.send(data[start : start + most], labels if start == 0 else {}, stays_unchanged=stays_unchanged)
        _require_open(linked)


def _require_open(linked: LinkedStream) -> None:
    linked.raise_errors()
    if linked.totals is not None and linked.totals.reason == "shutdown":
        raise Error("the daemon shut down and closed the stream", "shutting_down")
    if linked.ended or linked.closing:
        raise Error("the stream is closed", "unknown_stream")


class Stream(Reader):
    """Samples go in with `write`, and results come out by iteration.

    Iteration gives every result that the samples so far will make and then stops, so it never waits for a
    write. Results queue in this process until they are read, so a write never waits for a read.
    """

    def __init__(self, linked: LinkedStream) -> None:
        self._linked = linked
        self._inbox = linked.inbox

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        try:
            if exception is None and not self._linked.is_settled():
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
    def closed(self) -> bool:
        return self._linked.ended

    @property
    def totals(self) -> Totals | None:
        """The stream's account, once the daemon has closed it."""
        return self._linked.totals

    @property
    def gaps(self) -> list[Gap]:
        """The gaps that no result has followed. The next result takes them over."""
        return self._linked.gaps

    @property
    def events_omitted(self) -> int:
        """All events so far that were beyond `max_events`."""
        return self._linked.events_omitted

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

        The labels are facts about the first sample. `samples` may be changed as soon as this returns.
        """
        linked = self._linked
        labels = checked_labels(sample_index, time_ns, center_frequency, sample_rate)
        if labels and linked.ledger.written_bytes % linked.ledger.sample_bytes:
            raise ValueError(
                f"the last write ended in mid-sample, so this one cannot carry {', '.join(labels)}"
            )
        write_bytes(
            linked, linked.format.to_bytes(samples), labels, stays_unchanged=isinstance(samples, bytes)
        )

    def transform(self, blocks: Iterable[Samples]) -> Iterator[Result]:
        """Writes each block, closes the stream, and gives the results as they arrive."""
        for block in blocks:
            self.write(block)
            yield from self.results(wait=False)
        self.close()
        yield from self

    def read(self, timeout: float | None = None) -> Result | None:
        if not self.info.settings["rows"]:
            raise ValueError("the stream has rows=False, so it gives no results; read its events()")
        return super().read(timeout)

    def close(self) -> Totals:
        """Waits for the remaining results, which can then be read, and returns the stream's account."""
        linked = self._linked
        linked.closing = True
        if not linked.ended:
            linked.send_close()
            linked.link.serve_until(lambda: linked.ended)
        linked.raise_errors()
        if linked.totals is None:
            raise Error("the stream was abandoned", "unknown_stream")
        return linked.totals

    def abandon(self) -> None:
        """Ends the stream without waiting for its results."""
        self._linked.failure_is_known = True
        self._linked.end()

    def _fill(self, timeout: float) -> bool:
        linked = self._linked
        linked.link.serve_until(lambda: self._inbox or not linked.result_is_due(), timeout)
        if not self._inbox:
            linked.raise_errors()
        return bool(self._inbox)
