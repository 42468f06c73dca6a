"""numpy.fft's transforms, made of a daemon's streams."""

import functools
import math
import operator
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ._buffers import Array
from ._errors import SettingsError

Norm = Literal["backward", "ortho", "forward"] | None
NORMS = (None, "backward", "ortho", "forward")

#: The most that the setting `size` takes.
LARGEST_SIZE = 2**24


class RowTransform(Protocol):
    def new_result(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An array to fill and give to the caller, in memory that is used again if there is such."""

    def transform_rows(self, rows: Array, inverse: bool, out: Array | None = None) -> Array:
        """Transforms along the last axis, into `out` if it is given. Real rows give half their bins.

        Both arrays are C-contiguous, and they do not overlap.
        """


def working_dtype(given: np.dtype[Any], least: type[np.floating[Any]]) -> np.dtype[Any]:
    """The float or complex type that the daemon computes an array of `given` in."""
    if given.kind not in "biufc":
        raise TypeError(f"the array holds {given.name}; expected numbers")
    dtype = np.result_type(given, least)
    if np.finfo(dtype).bits > 64:
        raise SettingsError(f"the array holds {given.name}; fftd's highest precision is double")
    return dtype


@functools.cache
def _dtypes(kind: str, given: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The types of the rows that the daemon gets, and of the result."""
    dtype = working_dtype(given, np.float32 if given.kind in "fc" else np.float64)
    if kind == "rfft" and dtype.kind == "c":
        raise TypeError(f"the array holds {given.name}; rfft expects real numbers")
    complex_dtype = np.result_type(dtype, np.complex64)
    return complex_dtype if kind == "ifft" else dtype, complex_dtype


def settings_for(dtype: np.dtype[Any]) -> dict[str, Any]:
    bits = np.finfo(dtype).bits
    return {
        "format": f"{'c' if dtype.kind == 'c' else 'r'}f{bits}_le",
        "precision": "single" if bits == 32 else "double",
    }


def transform(
    on_daemon: RowTransform, kind: str, a: ArrayLike, n: int | None, axis: int, norm: Norm, out: Array | None
) -> Array:
    """`kind` is fft, ifft or rfft. The usual call takes few steps here, since each costs a microsecond."""
    array = np.asarray(a)
    must_move = axis != -1 or array.ndim == 0
    rows = np.moveaxis(array, axis, -1) if must_move else array
    dtype, complex_dtype = _dtypes(kind, array.dtype)
    length = rows.shape[-1]
    size = length if n is None else operator.index(n)
    if size < 1:
        raise ValueError(f"the transform has {size} points; expected 1 or more")
    if norm not in NORMS:
        raise ValueError(f"norm is {norm!r}; expected backward, ortho or forward")
    bins = size // 2 + 1 if kind == "rfft" else size
    if out is not None:
        shape = list(array.shape)
        shape[axis] = bins
        _check_out(out, tuple(shape), complex_dtype)

    rows = np.ascontiguousarray(rows, dtype) if size == length else _fit(rows, size, dtype)
    if rows.size == 0 or size == 1:
        spectra = rows[..., :bins].astype(complex_dtype)
    elif size > LARGEST_SIZE:
        spectra = _transform_in_parts(on_daemon, rows.astype(complex_dtype, copy=False), kind)[..., :bins]
    else:
        is_direct = type(out) is np.ndarray and not np.may_share_memory(rows, out)
        target = out if is_direct and (not must_move or axis == array.ndim - 1) else None
        if kind == "fft" and dtype.kind != "c":
            spectra = on_daemon.new_result(rows.shape, complex_dtype) if target is None else target
            _transform_and_mirror(on_daemon, rows, spectra)
        else:
            spectra = on_daemon.transform_rows(rows, kind == "ifft", target)

    if norm in ("ortho", "forward"):
        factor = math.sqrt(size) if norm == "ortho" else size
        spectra *= factor if kind == "ifft" else 1 / factor
    if must_move and spectra is not out:
        spectra = np.moveaxis(spectra, -1, axis)
    if out is None or spectra is out:
        return spectra
    out[...] = spectra
    return out


def _transform_and_mirror(on_daemon: RowTransform, rows: Array, spectra: Array) -> None:
    """The daemon gives half the bins of real rows, and the others are their conjugates."""
    size = rows.shape[-1]
    lower, upper = spectra[..., : size // 2 + 1], spectra[..., size // 2 + 1 :]
    # The half of a lone row is contiguous, so the daemon can write it where it belongs.
    half = on_daemon.transform_rows(rows, False, lower if lower.flags.c_contiguous else None)
    if half is not lower:
        lower[...] = half
    np.conjugate(half[..., (size - 1) // 2 : 0 : -1], out=upper)


def _check_out(out: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out has type {type(out).__name__}; expected an ndarray")
    if out.dtype != dtype:
        raise TypeError(f"out holds {out.dtype}; expected {dtype}, as the input's precision gives")
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}; expected {shape}")
    flags = out.flags
    if not flags.c_contiguous:
        raise ValueError(f"out has the strides {out.strides}; expected a C-contiguous array")
    if not flags.writeable:
        raise ValueError("out is read-only; expected an array that can be written")


def _fit(array: Array, size: int, dtype: np.dtype[Any]) -> Array:
    if size <= array.shape[-1]:
        return np.ascontiguousarray(array[..., :size], dtype)
    padded = np.zeros((*array.shape[:-1], size), dtype)
    padded[..., : array.shape[-1]] = array
    return padded


def _transform_in_parts(on_daemon: RowTransform, array: Array, kind: str) -> Array:
    """For a complex array whose last axis is longer than the daemon takes."""
    size = array.shape[-1]
    rows = array.reshape(-1, size)
    spectra = _forward(on_daemon, rows.conj()).conj() / size if kind == "ifft" else _forward(on_daemon, rows)
    return spectra.reshape(array.shape)


def _forward(on_daemon: RowTransform, rows: Array) -> Array:
    """Complex rows of any length."""
    size = rows.shape[1]
    if size <= LARGEST_SIZE:
        return on_daemon.transform_rows(np.ascontiguousarray(rows), False)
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
