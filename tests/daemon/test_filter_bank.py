"""`taps`: the polyphase filter bank against its definition, and what it is for."""

import numpy as np
import pytest

from reference import COMPLEX_BOUND, POWER_BOUND, assert_close, random_samples, tone, window_values


def prototype(window, size, taps):
    length = size * taps
    return window_values(window, length, symmetric=True) * np.sinc(
        (np.arange(length) - (length - 1) / 2) / size
    )


def channelised(signal, size, taps, window, hop=None):
    """Every `taps`th bin of the long transform, which folding the frame must equal."""
    frames = np.lib.stride_tricks.sliding_window_view(signal, size * taps, axis=0)[:: hop or size]
    transform = np.fft.fft if np.iscomplexobj(signal) else np.fft.rfft
    return transform(frames * prototype(window, size, taps))[..., ::taps]


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize(
    ("format", "size", "taps", "window", "hop", "channels"),
    [
        ("ci24_le", 256, 8, "hann", 256, 1),
        ("ri16_be", 256, 4, "kaiser:9", 192, 1),
        ("cf32_le", 255, 3, "rect", 1000, 3),
        ("ru8", 255, 2, "hamming", 7, 2),
    ],
)
def test_channels_equal_the_definition(client, format, size, taps, window, hop, channels, precision):
    data, signal = random_samples(format, 6000, channels)
    settings = {"size": size, "taps": taps, "window": window, "hop": hop}
    stream = client.transform(data, format=format, channels=channels, precision=precision, **settings)
    assert_close(stream.rows, channelised(signal, **settings), COMPLEX_BOUND[precision])
    assert stream.totals["samples_unused"] == 6000 - (
        (stream.row_count - 1) * min(hop, size * taps) + size * taps
    )


def test_the_main_job_through_16_taps_in_blocks_of_any_length(client):
    data, signal = random_samples("ci24_le", 60 * 65536)
    settings = {"size": 65536, "taps": 16, "window": "hann"}
    stream = client.open(format="ci24_le", output="power", average=15, **settings)
    for start in range(0, len(data), 1_000_003):
        stream.write(data[start : start + 1_000_003])
    weights = prototype("hann", 65536, 16).reshape(16, 65536)
    pieces = signal.reshape(60, 65536)
    spectra = np.fft.fft([np.einsum("tn,tn->n", pieces[n : n + 16], weights) for n in range(45)])
    power = abs(spectra.reshape(3, 15, 1, 65536)) ** 2 / weights.sum() ** 2
    assert_close(stream.close().rows, power.mean(axis=1), POWER_BOUND["single"])


def test_psd_and_the_noise_bandwidth_follow_the_filter(client):
    data, signal = random_samples("cf32_le", 4096)
    settings = {"size": 256, "taps": 8, "window": "hann"}
    stream = client.transform(data, output="psd", sample_rate=1e3, **settings)
    weights = prototype("hann", 256, 8)
    expected = abs(channelised(signal, **settings)) ** 2 / (1e3 * (weights**2).sum())
    assert_close(stream.rows, expected, POWER_BOUND["single"])
    assert stream.opened["noise_bandwidth_bins"] == pytest.approx(
        256 * (weights**2).sum() / weights.sum() ** 2
    )


@pytest.mark.parametrize("kind", ["c", "r"])
def test_with_8_hann_taps_a_tone_leaks_under_60_db_two_channels_away(client, kind):
    stream = client.open(format=f"{kind}f32", size=256, taps=8, window="hann", output="power", db=True)
    offsets = np.linspace(-0.5, 0.5, 41)
    for offset in offsets:
        signal = tone(8 * 256, (60 + offset) / 256)
        stream.write(signal if kind == "c" else np.ascontiguousarray(signal.real), sample_index=0)
    rows = stream.close().rows[:, 0] + (0 if kind == "c" else 10 * np.log10(2))
    assert len(rows) == len(offsets)
    assert np.delete(rows, [59, 60, 61], axis=1).max() < -60
    assert abs(rows[abs(offsets) <= 0.25, 60]).max() < 0.1, "the middle of a channel is flat"


def test_a_nan_spoils_every_frame_that_spans_it_and_no_other(client):
    signal = tone(10 * 256, 0.1)
    signal[5 * 256 + 3] = np.nan
    stream = client.transform(signal, size=256, taps=4)
    assert stream.per_row("averaged") == [1, 1, 0, 0, 0, 0, 1]
    good = [0, 1, 6]
    assert_close(stream.rows[good], channelised(signal.astype(complex), 256, 4, "rect")[good])
