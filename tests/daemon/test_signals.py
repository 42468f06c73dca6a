"""The physics: what known signals must read, and what bad samples may spoil."""

import numpy as np
import pytest

from reference import assert_rows, noise, tone


@pytest.mark.parametrize("window", ["rect", "hann", "blackmanharris", "flattop", "kaiser:12"])
@pytest.mark.parametrize("size", [256, 1009, 65536])
def test_a_full_scale_tone_on_a_bin_reads_0_db_in_power(client, size, window):
    settings = {"size": size, "window": window, "sample_rate": size, "output": "power", "db": True}
    result = client.transform(tone(size, -40 / size), shift=True, **settings).results[0]
    assert result.frequencies[result.rows.argmax()] == pytest.approx(-40)
    assert result.rows.max() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("window", ["rect", "hann", "flattop"])
@pytest.mark.parametrize("size", [256, 1009])
def test_noise_keeps_its_level_in_psd(client, size, window):
    signal = noise(200_000)
    stream = client.transform(signal, size=size, window=window, sample_rate=1e6, output="psd", average="all")
    # The estimate's own scatter is under 1%.
    assert stream.rows.mean() == pytest.approx(signal.var() / 1e6, rel=0.03)


@pytest.mark.parametrize("size", [255, 256])
def test_real_input_doubles_all_but_dc_and_nyquist_and_keeps_its_mean(client, size):
    last = size // 2
    signal = 0.25 + tone(size, 10 / size).real + 0.5 * tone(size, last / size).real
    row = client.transform(signal, format="rf32", size=size, output="power").rows[0, 0]
    assert len(row) == last + 1
    assert row[[0, 10, last]] == pytest.approx([0.25**2, 0.5, 0.125 if size % 2 else 0.25], rel=1e-5)


def test_double_precision_keeps_all_that_24_bits_deliver(client):
    size, peak = 65536, 12345
    counts = np.round(tone(size, peak / size, "<c16").view(float) * (2**23 - 1)).astype("<i4")
    packed = counts.view(np.uint8).reshape(-1, 4)[:, :3]
    row = client.transform(packed, format="ci24_le", precision="double", output="power").rows[0, 0]
    rest = np.delete(row, peak)
    assert 10 * np.log10(row[peak] / rest.sum()) == pytest.approx(6.02 * 24 + 1.76, abs=0.3)
    assert 10 * np.log10(row[peak] / rest.max()) > 170


@pytest.mark.parametrize("precision", ["single", "double"])
def test_silence_reads_the_floor_and_does_not_ruin_an_average(client, precision):
    signal = np.concatenate([np.zeros((3 * 256, 1), "<c8"), tone(256, 1 / 8)])
    rows = client.transform(signal, size=256, output="power", average=2, db=True, precision=precision).rows
    assert (rows[0] == -300).all()
    assert rows[1, 0, 32] == pytest.approx(10 * np.log10(0.5), abs=1e-4)


def test_max_and_overlap_keep_a_short_burst_wherever_it_falls(client):
    signal = np.zeros((100 * 256, 1), "<c8")
    signal[50 * 256 - 64 : 50 * 256 + 64] = tone(128, 1 / 8)
    settings = {"size": 256, "window": "hann", "overlap": 0.5, "output": "power", "average": "all"}
    row = client.transform(signal, detector="max", **settings).rows[0, 0]
    assert row.argmax() == 32
    assert row.max() == pytest.approx((0.5 + 1 / np.pi) ** 2, rel=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, -np.inf)])
@pytest.mark.parametrize("detector", ["mean", "max", "min"])
def test_a_bad_sample_in_one_channel_costs_only_its_frame(client, detector, bad):
    signal = noise(12 * 256, channels=2)
    signal[5 * 256 + 9, 1] = bad
    settings = {"size": 256, "channels": 2, "output": "power", "average": 4, "detector": detector}
    stream = client.transform(signal, **settings)
    assert stream.row_indices == [0, 1024, 2048]
    assert stream.per_row("averaged") == [4, 3, 4]
    assert [result["nonfinite"] for result in stream.results] == [0, 1, 0]
    second = np.delete(signal[1024:2048], slice(256, 512), axis=0)
    assert_rows(stream.rows, [signal[:1024], second, signal[2048:]], **settings)


@pytest.mark.parametrize(
    "settings",
    [{}, {"output": "psd"}, {"output": "psd", "db": True, "detector": "max"}, {"precision": "double"}],
    ids=str,
)
@pytest.mark.parametrize(("format", "dtype"), [("cf32_le", "<c8"), ("rf64_be", ">f8")])
def test_a_row_with_no_good_frame_is_nan_in_every_channel(client, format, dtype, settings):
    settings = settings | {"size": 256, "hop": 128, "channels": 2, "window": "hann"}
    signal = noise(6 * 128, 2, dtype)
    # The first sample of the third frame, where the window is zero.
    signal[256, 0] = np.inf
    stream = client.transform(signal, format=format, **settings)
    assert stream.per_row("averaged") == [1, 0, 0, 1, 1]
    assert sum(result["nonfinite"] for result in stream.results) == 2
    assert np.isnan(stream.rows[1:3]).all()
    assert_rows(stream.rows[[0, 3, 4]], [signal[:256], signal[384:]], **settings)


def test_bad_frames_are_left_out_of_an_average_that_spans_many_blocks(client):
    signal = noise(6 * 256)
    signal[[0, 3 * 256, 5 * 256]] = np.nan
    frames = np.split(signal, 6)
    stream = client.open(size=256, output="power", average="all")
    for frame in frames:
        stream.write(frame).wait(lambda: stream.acked == stream.sent)
    (result,) = stream.close().results
    assert (result["averaged"], result["nonfinite"]) == (3, 3)
    assert_rows(
        result.rows, np.concatenate([frames[n] for n in (1, 2, 4)]), size=256, output="power", average=3
    )


def test_a_bad_sample_between_frames_spoils_nothing(client):
    signal = noise(1000)
    signal[256:300] = np.nan
    stream = client.transform(signal, size=256, hop=300)
    assert stream.per_row("nonfinite") == [0, 0, 0]
    assert_rows(stream.rows, signal, size=256, hop=300)
