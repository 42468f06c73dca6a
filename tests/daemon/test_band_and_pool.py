"""`band` and `pool` against slices of the whole row."""

import numpy as np
import pytest

from reference import COMPLEX_BOUND, POWER_BOUND, assert_close, noise, random_samples, rows, tone

TUNING = {"sample_rate": 2.4e6, "center_frequency": 1090e6}


def centres(size, is_complex=True, sample_rate=2.4e6, center_frequency=1090e6):
    offsets = np.fft.fftshift(np.fft.fftfreq(size)) if is_complex else np.fft.rfftfreq(size)
    return center_frequency + sample_rate * offsets


def pooled(values, pool, detector):
    groups = range(0, values.shape[-1], pool)
    return np.stack([getattr(np, detector)(values[..., n : n + pool], axis=-1) for n in groups], axis=-1)


@pytest.mark.parametrize("output", ["complex", "psd"])
@pytest.mark.parametrize(("format", "size"), [("ci16_le", 256), ("cf32_le", 255), ("ri24_le", 256)])
@pytest.mark.parametrize("band", [[1089.5e6, 1090.3e6], [1090.1e6, 2e9], [0, 1090e6]])
def test_a_band_holds_the_bins_whose_centres_lie_within(client, format, size, band, output):
    data, signal = random_samples(format, 5 * size, 2)
    settings = {"size": size, "output": output} | TUNING
    stream = client.transform(data, format=format, channels=2, band=band, **settings)
    axis = centres(size, format.startswith("c"))
    within = (axis >= band[0]) & (axis <= band[1])
    assert_close(stream.rows, rows(signal, shift=True, **settings)[..., within], 1e-5)
    assert stream.results[0].frequencies == pytest.approx(axis[within], abs=1e-3)
    assert stream.opened["settings"] | {"band": band, "shift": True} == stream.opened["settings"]


def test_edges_that_are_bin_centres_are_included(cpu_client):
    axis = centres(255)
    for low in range(0, 250, 7):
        stream = cpu_client.transform(noise(255), size=255, band=[axis[low], axis[low + 4]], **TUNING)
        assert stream.results[0].frequencies == pytest.approx(axis[low : low + 5], abs=1e-3)


def test_a_retune_moves_the_band_and_an_empty_one_gives_no_rows(client):
    signal = noise(700)
    settings = {"size": 256, "output": "power", "average": 3, "sample_rate": 256}
    stream = client.open(band=[100, 140], center_frequency=120, **settings)
    for centre in (120, 5000, 0, 6000):
        stream.write(signal, center_frequency=centre)
    first, second = stream.close().results
    whole = rows(signal, shift=True, **settings)
    assert_close(first.rows, whole[..., 108:149], POWER_BOUND["single"])
    assert_close(second.rows, whole[..., 228:], POWER_BOUND["single"])
    assert (second["sample_index"], second["frequency_start"]) == (1400, 100)
    assert stream.totals == {
        "samples_in": 2800,
        "samples_unused": 2800 - 1024,
        "samples_dropped": 0,
        "rows_out": 2,
    }


def test_streams_with_different_bands_share_a_plan(client):
    signal = noise(40 * 256)
    streams = [client.open(size=256, sample_rate=256, band=[-n, 3 * n]) for n in range(1, 9)]
    for block in np.split(signal, 8):
        for stream in streams:
            stream.send(block)
    for n, stream in enumerate(streams, 1):
        expected = rows(signal, 256, shift=True)[..., 128 - n : 129 + 3 * n]
        assert_close(stream.close().rows, expected, 3 * COMPLEX_BOUND["single"])


@pytest.mark.parametrize("detector", ["mean", "max", "min"])
@pytest.mark.parametrize(
    ("pool", "precision"), [(2, "single"), (7, "double"), (100, "single"), (4096, "single")]
)
def test_pooling_comes_after_averaging_and_band_and_before_db(client, pool, detector, precision):
    data, signal = random_samples("cf32_le", 10 * 256, 2)
    settings = {"size": 256, "output": "psd", "average": 4, "detector": detector, "sample_rate": 256}
    stream = client.transform(
        data, channels=2, band=[-100, 102], pool=pool, db=True, precision=precision, **settings
    )
    expected = pooled(rows(signal, shift=True, **settings)[..., 28:231], pool, detector)
    assert_close(10 ** (stream.rows.astype(float) / 10), expected, 50 * POWER_BOUND[precision])
    whole_groups = max(203 // pool, 1)
    axis = pooled(np.arange(-100, 103), pool, "mean")
    assert stream.results[0].frequencies[:whole_groups] == pytest.approx(axis[:whole_groups])


def test_with_max_a_burst_of_one_frame_in_one_bin_survives_averaging_and_pooling(client):
    signal = noise(2000 * 256) / 1000
    signal[1234 * 256 : 1235 * 256] += tone(256, 37 / 256) / 10
    stream = client.transform(
        signal, size=256, output="power", average="all", detector="max", pool=50, db=True
    )
    (row,) = stream.rows[:, 0]
    assert row[(128 + 37) // 50] == pytest.approx(-20, abs=0.01)
    assert np.delete(row, (128 + 37) // 50).max() < -60


@pytest.mark.parametrize("detector", ["mean", "max", "min"])
def test_a_pooled_row_without_a_good_frame_is_nan(client, detector):
    signal = np.full((256, 1), np.nan, "<c8")
    assert np.isnan(client.transform(signal, size=256, output="power", pool=50, detector=detector).rows).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"band": [5, 6]}, "holds no bin; they lie from -0.5 to 0.49"),
        ({"band": [0.2, 0.1]}, "low at most high"),
        ({"band": [0.1]}, "[low, high]"),
        ({"band": [0, 0.1], "direction": "inverse"}, "needs direction forward"),
        ({"pool": 2}, "pool needs output power or psd"),
        ({"pool": 0, "output": "psd"}, "pool is 0"),
        ({"detect": 10}, "detect needs output power or psd"),
        ({"detect_bins": 5}, "an even number"),
        ({"rows": False, "output": "psd"}, "unless detect is set"),
        ({"taps": 1024, "size": 1 << 20}, "taps times size"),
        ({"swap_iq": True, "format": "rf32"}, "needs a complex format"),
        ({"unsigned_zero": 127.4}, "needs an unsigned format"),
        ({"unsigned_zero": 300, "format": "cu8"}, "at most 255"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(cpu_client, settings, cause):
    refusal = cpu_client.try_open(**settings)
    assert refusal["code"] == "bad_settings"
    assert cause in refusal["message"]
