"""Rows against NumPy and SciPy. Tests keep to a few sizes, since the GPU makes a plan for each."""

import numpy as np
import pytest
import scipy.signal

from reference import FORMATS, POWER_BOUND, assert_close, assert_rows, noise, random_samples

PRECISIONS = ["single", "double"]
WINDOWS = ["rect", "hann", "hamming", "blackman", "blackmanharris", "flattop", "kaiser:8.6", "kaiser:0"]


def check(client, samples, format="cf32_le", **settings):
    data, signal = random_samples(format, samples, settings.get("channels", 1))
    stream = client.transform(data, format=format, **settings)
    assert_rows(stream.rows, signal, **settings)
    return stream


def test_with_every_default_a_row_is_numpys_fft_of_65536_samples(client, backend):
    signal = noise(2 * 65536)
    stream = client.transform(signal)
    assert stream.opened["backend"] == backend
    assert_close(stream.rows, np.fft.fft(signal.astype(complex).reshape(2, 1, 65536)))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_main_job_packed_24_bit_samples_through_64k_transforms(client, precision):
    stream = check(client, 25 * 65536, "ci24_le", size=65536, precision=precision)
    assert stream.totals == {
        "samples_in": 25 * 65536,
        "samples_unused": 0,
        "samples_dropped": 0,
        "rows_out": 25,
    }


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("format", FORMATS)
def test_every_format(client, format, precision):
    check(client, 3 * 256, format, size=256, precision=precision)


@pytest.mark.parametrize(
    ("alias", "format"), [("cs8", "ci8"), ("cs16", "ci16_le"), ("ci24", "ci24_le"), ("RF32_BE", "rf32_be")]
)
def test_other_spellings_of_a_format(client, alias, format):
    data, signal = random_samples(format, 256)
    stream = client.transform(data, format=alias, size=256)
    assert stream.opened["settings"]["format"] == format
    assert_rows(stream.rows, signal, size=256)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("format", ["ci24_le", "ri24_be"])
@pytest.mark.parametrize("size", [2, 3, 255, 1000, 1009])
def test_tiny_odd_and_prime_sizes(client, size, format, precision):
    check(client, 3 * size, format, size=size, precision=precision)


@pytest.mark.parametrize("size", [65537, 2**21])
def test_large_sizes(client, size):
    check(client, size, "ci16_le", size=size)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("window", WINDOWS)
def test_every_window(client, window, symmetric, precision):
    check(client, 512, size=256, window=window, window_symmetric=symmetric, precision=precision)


@pytest.mark.parametrize("format", ["ci24_le", "ri16_le"])
@pytest.mark.parametrize("channels", [2, 3, 1024])
def test_channels_are_interleaved_and_counted_apart(client, channels, format):
    stream = check(client, 600, format, size=256, hop=100, channels=channels)
    assert stream.row_indices == [0, 100, 200, 300]
    assert stream.totals["samples_in"] == 600


@pytest.mark.parametrize("hop", [1, 7, 128, 255, 256, 257, 1000])
def test_hops_below_and_beyond_the_size(client, hop):
    stream = check(client, 3500, "ci24_le", size=256, hop=hop)
    starts = range(0, 3500 - 255, hop)
    assert stream.row_indices == list(starts)
    assert stream.totals["samples_unused"] == 3500 - len({n + k for n in starts for k in range(256)})


@pytest.mark.parametrize(("overlap", "hop"), [(0, 255), (0.5, 128), (0.75, 64), (0.999, 1)])
def test_overlap_resolves_to_a_hop(client, overlap, hop):
    signal = noise(600)
    stream = client.transform(signal, size=255, overlap=overlap)
    assert stream.opened["settings"]["hop"] == hop
    assert "overlap" not in stream.opened["settings"]
    assert_rows(stream.rows, signal, size=255, hop=hop)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("size", [255, 256])
def test_inverse_is_numpys_ifft_and_has_no_axis_to_shift(client, size, precision):
    stream = check(
        client, 2 * size, "cf64_le", size=size, direction="inverse", shift=True, precision=precision
    )
    assert not {"frequency_start", "frequency_step", "frequency_roll"} & stream.results[0].keys()


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("size", [255, 256])
@pytest.mark.parametrize("format", ["cf32_le", "rf32_le"])
@pytest.mark.parametrize(("output", "scaling"), [("power", "spectrum"), ("psd", "density")])
def test_power_and_psd_are_scipys_welch(client, output, scaling, format, size, precision):
    data, signal = random_samples(format, 5000, channels=2)
    settings = {"size": size, "window": "hann", "overlap": 0.5, "average": "all", "sample_rate": 48e3}
    stream = client.transform(data, format=format, channels=2, output=output, precision=precision, **settings)
    frequencies, expected = scipy.signal.welch(
        signal.T, 48e3, "hann", size, detrend=False, scaling=scaling, return_onesided=format[0] == "r"
    )
    assert_close(stream.rows, expected[None], POWER_BOUND[precision])
    np.testing.assert_allclose(stream.results[0].frequencies, frequencies, atol=1e-9)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("db", [False, True])
@pytest.mark.parametrize("average", [1, 4, "all"])
@pytest.mark.parametrize("detector", ["mean", "max", "min"])
def test_every_detector(client, detector, average, db, precision):
    settings = {"detector": detector, "average": average, "db": db, "precision": precision}
    stream = check(client, 10 * 256, size=256, output="power", **settings)
    assert stream.per_row("averaged") == {1: [1] * 10, 4: [4, 4, 2], "all": [10]}[average]
    assert stream.row_indices == {1: list(range(0, 2560, 256)), 4: [0, 1024, 2048], "all": [0]}[average]


def test_a_long_average_keeps_single_precisions_accuracy(client):
    frame = noise(256)
    stream = client.transform(np.tile(frame, (20_000, 1)), size=256, output="power", average="all")
    assert stream.per_row("averaged") == [20_000]
    assert_rows(stream.rows, frame, size=256, output="power")


@pytest.mark.parametrize("output", ["complex", "psd"])
@pytest.mark.parametrize("size", [255, 256])
@pytest.mark.parametrize("format", ["cf32_le", "rf32_le"])
@pytest.mark.parametrize("shift", [False, True])
def test_shift_and_the_frequency_axis(client, shift, format, size, output):
    rate, center = 2.4e6, 77e9 + 0.25
    settings = {"shift": shift, "output": output, "sample_rate": rate, "center_frequency": center}
    result = check(client, size, format, size=size, **settings).results[0]
    offsets = np.fft.rfftfreq(size, 1 / rate) if format[0] == "r" else np.fft.fftfreq(size, 1 / rate)
    expected = center + (np.sort(offsets) if shift else offsets)
    np.testing.assert_allclose(result.frequencies, expected, rtol=0, atol=1e-4)
    assert result["sample_rate"] == rate


@pytest.mark.parametrize(
    ("output", "precision", "dtype"),
    [
        ("complex", "single", "<c8"),
        ("complex", "double", "<c16"),
        ("power", "single", "<f4"),
        ("psd", "double", "<f8"),
    ],
)
def test_a_result_describes_its_rows(client, output, precision, dtype):
    db = output == "psd"
    result = check(
        client, 256, size=256, hop=64, channels=2, output=output, precision=precision, db=db
    ).results[0]
    expected = {"seq": 0, "sample_index": 0, "row_step": 64, "output": output, "db": db, "dtype": dtype}
    assert result.items() >= (expected | {"shape": [1, 2, 256], "averaged": 1, "nonfinite": 0}).items()
    assert "time_ns" not in result
    assert 0 < result["latency_ns"]["total"] >= max(result["latency_ns"].values())


def test_each_stream_can_choose_its_back_end(client):
    data, signal = random_samples("ci24_le", 512)
    for choice, allowed in [("cpu", {"cpu"}), ("auto", {"cpu", "gpu"})]:
        stream = client.transform(data, format="ci24_le", size=256, backend=choice)
        assert stream.opened["backend"] in allowed
        assert_rows(stream.rows, signal, size=256)


@pytest.mark.parametrize("size", [15, 1000, 1001, 8198, 65537, *(2**power for power in range(1, 21))])
def test_a_faint_real_frame_keeps_its_precision_between_loud_ones(client, size):
    """A library that paired real frames into complex ones would leak one's rounding into the other."""
    frames = np.random.default_rng(size).normal(size=(8, size)).astype("<f4")
    frames[1::2] *= 1e-12
    rows = client.transform(frames, format="rf32_le", size=size).rows[:, 0]
    for row, frame in zip(rows, frames, strict=True):
        assert_close(row, np.fft.rfft(frame.astype(float)), 1e-6)
