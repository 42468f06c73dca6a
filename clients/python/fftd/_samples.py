"""From arrays to the bytes of a stream's format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Samples = ArrayLike | bytes | bytearray | memoryview


class SampleFormat:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._name: str = settings["format"]
        self._channels: int = settings["channels"]
        number, _, order = self._name[1:].partition("_")
        self._complex = self._name[0] == "c"
        self._kind = number[0]
        self._component_bytes = int(number[1:]) // 8
        self._order = ">" if order == "be" else "<"
        #: Over all channels.
        self.sample_bytes = self._component_bytes * (2 if self._complex else 1) * self._channels

    def to_bytes(self, samples: Samples) -> NDArray[np.uint8]:
        """A view where `samples` has the format already. Refuses what could only be guessed at."""
        if isinstance(samples, bytes | bytearray | memoryview):
            return np.frombuffer(samples, np.uint8)
        array = np.asarray(samples)
        if self._channels > 1 and array.ndim > 1 and array.shape[1] != self._channels:
            raise ValueError(f"the array has the shape {array.shape}; expected [samples, {self._channels}]")
        if self._kind == "f":
            array = self._as_floats(array)
        elif self._component_bytes == 3:
            array = self._as_packed(array)
        else:
            dtype = np.dtype(f"{self._order}{self._kind}{self._component_bytes}")
            if not np.can_cast(array.dtype, dtype, "equiv"):
                raise self._mismatch(array, dtype.name)
            array = np.ascontiguousarray(array, dtype)
        return array.reshape(-1).view(np.uint8)

    def _as_floats(self, array: NDArray[Any]) -> NDArray[Any]:
        # Real numbers for a complex format might be samples, or I and Q in turn.
        kind, wanted = ("c", "complex numbers") if self._complex else ("f", "real floats")
        if array.dtype.kind != kind and array.size > 0:
            raise self._mismatch(array, wanted)
        return np.ascontiguousarray(array, f"{self._order}{kind}{self.sample_bytes // self._channels}")

    def _as_packed(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.kind != "i" or array.dtype.itemsize < 4:
            raise self._mismatch(array, "int32 or int64")
        if array.size > 0 and not -(2**23) <= array.min() <= array.max() < 2**23:
            raise ValueError(f"the array has values from {array.min()} to {array.max()}; expected 24 bits")
        octets = np.ascontiguousarray(array, f"{self._order}i4").reshape(-1).view(np.uint8).reshape(-1, 4)
        return np.ascontiguousarray(octets[:, 1:] if self._order == ">" else octets[:, :3])

    def _mismatch(self, array: NDArray[Any], wanted: str) -> TypeError:
        return TypeError(
            f"the array holds {array.dtype.name}, but the stream's format is {self._name}; "
            f"expected {wanted}, or bytes"
        )
