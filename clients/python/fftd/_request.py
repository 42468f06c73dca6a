"""From the arguments of `Client.open` to the message that opens a stream."""

import io
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _cuda
from ._errors import SettingsError
from ._messages import Header

SettingValue = str | bool | float | np.generic | Sequence[Any] | NDArray[Any] | Mapping[str, Any] | None

_MOST_VALUES = 2**21
_MOST_VALUES_IN_A_LIST = 64
_MOST_VALUES_IN_ALL_LISTS = 1024
# A header may have 64 KiB. The rest is left for what the transports add, such as `resume`.
_MOST_HEADER_BYTES = 52 * 1024


def encode(header: Header) -> bytes:
    return json.dumps(header, separators=(",", ":")).encode()


class OpenRequest:
    """A header, and the .npy frames that its long arrays refer to. Both are copies of the arguments."""

    def __init__(self, pipeline: str | None, name: str | None, settings: Mapping[str, SettingValue]) -> None:
        self.name = f"stream-{os.urandom(4).hex()}" if name is None else name
        # The daemon's refusal of a bad name or a long header could not say which stream it concerns.
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", self.name):
            raise SettingsError(f"name is {name!r}; expected 1 to 64 letters, digits, '.', '_' or '-'")
        self.frames: list[bytes] = []
        self._listed_values = 0
        self.header: Header = {"op": "open", "stream": self.name, "version": 1, "pipeline": pipeline}
        self.header |= {"settings": self._settings(settings, ""), "settled": True}
        if str(settings.get("results")).lower() == "card":
            # The driver may take seconds to start, which is longer than the daemon waits for an `open`.
            self.header["cards"] = _cuda.visible_cards()
        if (length := len(encode(self.header))) > _MOST_HEADER_BYTES:
            raise SettingsError(
                f"the settings take {length} bytes without arrays; expected at most {_MOST_HEADER_BYTES}"
            )

    def _settings(self, settings: Mapping[str, Any], owner: str) -> Header:
        values: Header = {}
        for key, value in settings.items():
            if key == "products" and isinstance(value, Mapping):
                values[key] = {str(name): self._product(name, own) for name, own in value.items()}
            elif key == "pairs" and (pairs := _as_numbers(value, 2)) is not None and pairs.shape[1] == 2:
                # The daemon takes them end to end too, and so a long list can go in a frame.
                values[key] = self._array(pairs.reshape(-1), f"{owner}{key}")
            elif value is not None:
                values[str(key)] = self._value(value, f"{owner}{key}")
        return values

    def _product(self, name: str, settings: object) -> Header:
        if not isinstance(settings, Mapping):
            raise SettingsError(
                f"product {name} has type {type(settings).__name__}; expected a dict of settings"
            )
        return self._settings(settings, f"product {name}: ")

    def _value(self, value: Any, setting: str) -> object:
        """What JSON cannot hold goes as text, for the daemon to refuse by name."""
        if isinstance(value, Mapping):
            return self._mapping(value, setting)
        if (array := _as_numbers(value)) is not None:
            return self._array(array, setting)
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple):
            return [self._value(item, setting) for item in value]
        return _scalar(value)

    def _mapping(self, value: Mapping[str, Any], setting: str) -> object:
        if value.keys() == {"re", "im"}:
            real, imaginary = _as_numbers(value["re"]), _as_numbers(value["im"])
            if real is None or imaginary is None or len(real) != len(imaginary):
                raise SettingsError(f"{setting} has re and im that are not lists of numbers of one length")
            return self._array(real + 1j * imaginary, setting)
        return {str(key): self._value(item, setting) for key, item in value.items()}

    def _array(self, array: NDArray[Any], setting: str) -> object:
        if len(array) > _MOST_VALUES:
            raise SettingsError(f"{setting} has {len(array)} values; expected at most {_MOST_VALUES}")
        if array.dtype.kind in "fc" and np.finfo(array.dtype).bits not in (32, 64):
            array = array.astype(complex if array.dtype.kind == "c" else float)
        room = min(_MOST_VALUES_IN_A_LIST, _MOST_VALUES_IN_ALL_LISTS - self._listed_values)
        # A pair, such as `band`, is always a list.
        if len(array) > max(room, 2):
            frame = io.BytesIO()
            np.save(frame, array)
            self.frames.append(frame.getvalue())
            return {"frame": len(self.frames)}
        self._listed_values += len(array)
        real, imaginary = ([_scalar(each) for each in part.tolist()] for part in (array.real, array.imag))
        return {"re": real, "im": imaginary} if array.dtype.kind == "c" else real


def _as_numbers(value: object, dimensions: int = 1) -> NDArray[Any] | None:
    """The array that `value` stands for, if it holds numbers and has that many dimensions."""
    if isinstance(value, str | bytes):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.ndim == dimensions and array.dtype.kind in "iufc" else None


def _scalar(value: object) -> object:
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)
