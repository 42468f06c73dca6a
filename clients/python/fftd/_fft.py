"""numpy.fft's transforms, made of a daemon's streams."""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import SettingsError

Array = NDArray[Any]
Norm = Literal["backward", "ortho", "forward"] | None
#: Has the daemon transform each row, inversely if the flag is set. Real rows give half their bins.
RowTransform = Callable[[Array, bool], Array]

#: The most that the setting `size` takes.
LARGEST_SIZE = 2**24


def working_dtype(array: Array, least: type[np.floating[Any]]) -> np.dtype[Any]:
    """The float or complex type that the daemon computes `array` in."""
    if array.dtype.kind not in "biufc":
        raise TypeError(f"the array holds {array.dtype.name}; expected numbers")
    dtype = np.result_type(array.dtype, least)
    if np.finfo(dtype).bits > 64:
        raise SettingsError(f"the array holds {array.dtype.name}; fftd's highest precision is double")
    return dtype


def settings_for(dtype: np.dtype[Any]) -> dict[str, Any]:
    bits = np.finfo(dtype).bits
    return {
        "format": f"{'c' if dtype.kind == 'c' else 'r'}f{bits}_le",
        "precision": "single" if bits == 32 else "double",
    }


def transform(
    on_daemon: RowTransform, kind: str, a: ArrayLike, n: int | None, axis: int, norm: Norm
) -> Array:
    """`kind` is fft, ifft or rfft."""
    array = np.moveaxis(np.asarray(a), axis, -1)
    dtype = working_dtype(array, np.float32 if array.dtype.kind in "fc" else np.float64)
    size = array.shape[-1] if n is None else operator.index(n)
    if size < 1:
        raise ValueError(f"the transform has {size} points; expected 1 or more")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm is {norm!r}; expected backward, ortho or forward")
    if kind == "rfft" and dtype.kind == "c":
        raise TypeError(f"the array holds {array.dtype.name}; rfft expects real numbers")

    complex_dtype = np.result_type(dtype, np.complex64)
    rows = _fit(array, size, complex_dtype if kind == "ifft" else dtype).reshape(-1, size)
    if len(rows) == 0 or size == 1:
        spectra = rows.astype(complex_dtype)
    elif size > LARGEST_SIZE and kind == "ifft":
        spectra = _forward(on_daemon, rows.conj()).conj() / size
    elif size > LARGEST_SIZE:
        spectra = _forward(on_daemon, rows.astype(complex_dtype, copy=False))
    else:
        spectra = on_daemon(rows, kind == "ifft")

    if kind == "rfft":
        spectra = spectra[:, : size // 2 + 1]
    elif spectra.shape[1] < size:
        spectra = np.concatenate([spectra, spectra[:, (size - 1) // 2 : 0 : -1].conj()], axis=1)
    if norm in ("ortho", "forward"):
        factor = math.sqrt(size) if norm == "ortho" else size
        spectra *= factor if kind == "ifft" else 1 / factor
    return np.moveaxis(spectra.reshape(*array.shape[:-1], spectra.shape[1]), -1, axis)


def _fit(array: Array, size: int, dtype: np.dtype[Any]) -> Array:
    if size <= array.shape[-1]:
        return np.ascontiguousarray(array[..., :size], dtype)
    padded = np.zeros((*array.shape[:-1], size), dtype)
    padded[..., : array.shape[-1]] = array
    return padded


def _forward(on_daemon: RowTransform, rows: Array) -> Array:
    """Complex rows of any length."""
    size = rows.shape[1]
    if size <= LARGEST_SIZE:
        return on_daemon(rows, False)
    factor = next(factor for factor in range(math.isqrt(size), 0, -1) if size % factor == 0)
    return _by_chirp(on_daemon, rows) if factor == 1 else _by_factors(on_daemon, rows, factor)


def _by_factors(on_daemon: RowTransform, rows: Array, height: int) -> Array:
    """Cooley and Tukey's split: each row becomes a matrix, which is transformed down and then across."""
    count, size = rows.shape
    width = size // height
    columns = rows.reshape(count, height, width).transpose(0, 2, 1).reshape(-1, height)
    lines = _forward(on_daemon, columns).reshape(count, width, height).transpose(0, 2, 1).copy()
    for line in range(1, height):
        lines[:, line] *= np.exp(np.arange(width) * line * (-2j * np.pi / size))
    spectra = _forward(on_daemon, lines.reshape(-1, width))
    return spectra.reshape(count, height, width).transpose(0, 2, 1).reshape(count, size)


def _by_chirp(on_daemon: RowTransform, rows: Array) -> Array:
    """Bluestein's convolution, for a prime length."""
    size = rows.shape[1]
    # At least twice as long, and a power of two times a number of at most 16.
    step = 1 << max(size.bit_length() - 3, 0)
    padded = -(-2 * size // step) * step
    # The phase is reduced in integers, where it loses nothing.
    squares = np.arange(size, dtype=np.uint64) ** 2 % np.uint64(2 * size)
    chirp = np.exp(squares * (-1j * np.pi / size)).astype(rows.dtype)
    kernel = _fit(chirp.conj()[None], padded, rows.dtype)
    kernel[0, :-size:-1] = kernel[0, 1:size]
    product = _forward(on_daemon, _fit(rows * chirp, padded, rows.dtype)) * _forward(on_daemon, kernel)
    spectra: Array = _forward(on_daemon, product.conj())[:, :size].conj() * (chirp / padded)
    return spectra
