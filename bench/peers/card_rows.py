"""Complex rows of 64K `ci24_le` frames, left on the card and summed there by CuPy.

`python_calls.py ENDPOINT --card` runs it. The rows' sum must equal the transform of the frames' sum.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import fftd

SIZE = 65536
BLOCK_FRAMES = 16
# The sample ring holds this many blocks, which is more than a cache does. It is filled once.
RING_BLOCKS = 32
# The daemon makes the ring two of its largest blocks longer than what the client keeps.
RESEND_BYTES = RING_BLOCKS * BLOCK_FRAMES * SIZE * 6 - 2 * 8 * 2**20
# The card switches between the two processes for each kernel, so one kernel sums many results.
BLOCKS_IN_A_SUM = 6
TOLERANCE = 1e-5


class Sum(Protocol):
    def add(self, rows: fftd.CardArray) -> None: ...

    def total(self) -> NDArray[np.complex128]:
        """Waits for the card."""


class CupySum:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._total = cupy.zeros(2 * SIZE, np.float64)
        self._kernel = cupy.ElementwiseKernel(
            "raw float32 rows, int32 count",
            "float64 total",
            f"""float sum = 0;
            for (int row = 0; row < count; ++row) sum += rows[row * {2 * SIZE} + i];
            total += sum;""",
            "sum_rows",
        )

    def add(self, rows: fftd.CardArray) -> None:
        values = self._cupy.asarray(rows).reshape(-1).view(np.float32)
        self._kernel(values, np.int32(len(rows)), self._total)

    def total(self) -> NDArray[np.complex128]:
        return np.asarray(self._total.get()).view(np.complex128)


def fill(room: NDArray[np.uint8], seed: int) -> NDArray[np.complex128]:
    """Writes a block of noise, and returns the sum of its frames."""
    codes = np.random.default_rng(seed).integers(-(2**23), 2**23, (BLOCK_FRAMES, 2 * SIZE), np.int32)
    room[...] = codes.view(np.uint8).reshape(-1, 2, 4)[..., :3]
    return np.asarray(codes.sum(axis=0) / 2**23).view(np.complex128)


def run(stream: fftd.Stream, sums: Sum, send_block: Callable[[], bool]) -> None:
    """Sends blocks for as long as `send_block` says so, and sums all of their rows."""
    goes_on = True
    while goes_on:
        goes_on = all(send_block() for _ in range(BLOCKS_IN_A_SUM))
        if arrays := [result.data for result in stream.results(wait=not goes_on)]:
            sums.add(fftd.join_rows(arrays))
        # Nothing may refer to the rows while the next blocks are sent.
        del arrays
    sums.total()


def measure(endpoint: str, sums: Sum, seconds: float) -> dict[str, float]:
    block_sums: list[NDArray[np.complex128]] = []
    blocks = 0

    def send_block() -> bool:
        nonlocal blocks
        room = stream.reserve(BLOCK_FRAMES * SIZE)
        if blocks < RING_BLOCKS:
            block_sums.append(fill(room, blocks))
        stream.commit()
        blocks += 1
        return blocks < RING_BLOCKS or time.perf_counter() < end

    with fftd.Client(endpoint, resend_bytes=RESEND_BYTES) as client:
        stream = client.open(format="ci24_le", size=SIZE, results="card")
        if stream.info.why_host is not None:
            sys.exit(f"the rows are not on the card, because {stream.info.why_host}")
        end = 0.0
        run(stream, sums, send_block)
        start = time.perf_counter()
        end = start + seconds
        run(stream, sums, send_block)
        elapsed = time.perf_counter() - start
        rows = stream.close().rows_out

    counts = np.bincount(np.arange(blocks) % RING_BLOCKS)
    exact = np.fft.fft(counts @ np.array(block_sums))
    error = np.linalg.norm(sums.total() - exact) / np.linalg.norm(exact)
    if rows != blocks * BLOCK_FRAMES or not error < TOLERANCE:
        sys.exit(f"{blocks * BLOCK_FRAMES} frames gave {rows} rows, whose sum is wrong by {error:.1e}")
    return {"rate_gsps": (blocks - RING_BLOCKS) * BLOCK_FRAMES * SIZE / elapsed / 1e9, "verified": rows}
