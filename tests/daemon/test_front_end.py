"""The corrections for a converter, and what is reported about it."""

import numpy as np
import pytest
import scipy.signal

from reference import COMPLEX_BOUND, POWER_BOUND, assert_close, assert_rows, noise, random_samples, rows


@pytest.mark.parametrize(("format", "zero", "half"), [("cu8", 127.4, 128), ("ru16_be", 2047.5, 32768)])
def test_unsigned_zero_names_the_code_that_stands_for_zero(client, format, zero, half):
    data, signal = random_samples(format, 512)
    stream = client.transform(data, format=format, size=256, unsigned_zero=zero)
    assert_rows(stream.rows, signal + (half - zero) / half * (1 + 1j if format == "cu8" else 1), size=256)


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize(("format", "channels"), [("cu8", 1), ("ci24_be", 3), ("rf64_le", 2), ("ri24_le", 1)])
def test_remove_dc_is_scipys_constant_detrend(client, format, channels, precision):
    data, signal = random_samples(format, 3000, channels)
    settings = {"size": 256, "window": "hann", "overlap": 0.5, "output": "psd", "average": "all"}
    stream = client.transform(
        data, format=format, channels=channels, precision=precision, remove_dc=True, **settings
    )
    _, expected = scipy.signal.welch(signal.T, nperseg=256, return_onesided=format.startswith("r"))
    assert_close(stream.rows, expected[None], POWER_BOUND[precision])


def test_remove_dc_takes_out_an_offset_far_above_the_signal(client):
    signal = noise(3 * 65536) / 100 + np.complex64(0.5 - 0.25j)
    frames = signal.astype(complex).reshape(3, 1, 65536)
    stream = client.transform(signal, remove_dc=True)
    assert_close(stream.rows, np.fft.fft(frames - frames.mean(axis=-1, keepdims=True)), 2e-5)


@pytest.mark.parametrize("channels", [1, 2])
def test_swap_iq_exchanges_the_parts(client, channels):
    data, signal = random_samples("ci16_le", 512, channels)
    stream = client.transform(
        data, format="ci16_le", size=256, channels=channels, swap_iq=True, window="hann"
    )
    assert_rows(stream.rows, signal.imag + 1j * signal.real, size=256, window="hann")


@pytest.mark.parametrize("output", ["complex", "power", "psd"])
def test_gain_db_raises_every_output_by_that_level(client, output):
    signal = noise(512)
    stream = client.transform(signal, size=256, output=output, gain_db=-12.5)
    expected = rows(signal.astype(complex) * 10 ** (-12.5 / 20), 256, output=output)
    assert_close(stream.rows, expected, 2 * COMPLEX_BOUND["single"])


@pytest.mark.parametrize("format", ["cu8", "ri8", "ci16_be", "ci24_le", "ri32_le"])
@pytest.mark.parametrize(("hop", "taps"), [(256, 1), (100, 1), (300, 1), (256, 4)])
def test_each_clipped_sample_in_a_frame_is_counted_once(client, format, hop, taps):
    data, signal = random_samples(format, 20_000, 2)
    bits = 8 * len(data) // signal.size // (2 if format[0] == "c" else 1)
    parts = np.stack([signal.real, signal.imag])
    at_rail = ((parts == -1) | (parts == 1 - 2.0 ** (1 - bits))).any(axis=0)
    stream = client.open(format=format, channels=2, size=256, hop=hop, taps=taps, output="power", average=5)
    for start in range(0, len(data), 9001):
        stream.send(data[start : start + 9001]).wait(lambda: stream.acked == stream.sent)
    in_a_frame = np.zeros(20_000, bool)
    for start in range(0, 20_000 - 256 * taps + 1, hop):
        in_a_frame[start : start + 256 * taps] = True
    expected = at_rail[in_a_frame].sum()
    assert expected > 0
    assert stream.close().closed["samples_clipped"] == expected
    assert sum(result["clipped"] for result in stream.results) == expected


def test_floats_never_clip(client):
    assert client.transform(noise(256) * 100, size=256).closed["samples_clipped"] == 0


@pytest.mark.parametrize(("window", "bins"), [("rect", 1), ("hann", 1.5), ("flattop", 3.7702)])
def test_opened_gives_the_noise_bandwidth(cpu_client, window, bins):
    opened = cpu_client.open(size=256, window=window, sample_rate=2560).opened
    assert opened["noise_bandwidth_bins"] == pytest.approx(bins, abs=1e-4)
    assert opened["noise_bandwidth_hz"] == pytest.approx(10 * bins, abs=1e-3)
