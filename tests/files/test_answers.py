"""Events, bands, the filter bank and front-end corrections, through `fftctl spectrum`."""

import re

import numpy as np
import pytest
from PIL import Image

import reference
from file_makers import noisy_tone, saved, sigmf_pair

DETECTION = {"sample_rate": 256e3, "size": 256, "hop": 256, "output": "power", "average": 16, "detect": 15}
ROW = 16 * 256


def tone_and_burst():
    """20 rows: a tone at 32.25 kHz throughout, and one at -64 kHz in row 15."""
    samples = reference.noise(20 * ROW) / 100 + reference.tone(20 * ROW, 32.25 / 256) / 10
    samples[15 * ROW : 16 * ROW] += reference.tone(ROW, -0.25) / 100
    return samples


def outlines_of(path):
    """The waterfall's pixels that have the colour of an event's outline."""
    waterfall = np.asarray(Image.open(path).convert("RGB"), int)[356:836, 90:1114]
    return (abs(waterfall - [77, 255, 166]) < 3).all(axis=-1)


@pytest.mark.parametrize("rows", [True, False])
def test_events_are_listed_for_people_scripts_and_spreadsheets(fftctl, rows):
    file = saved("x.cf32", tone_and_burst())
    report = fftctl.report("spectrum", file, events="events.csv", rows=rows, **DETECTION)
    found = [(e["sample_index"], e["frequency"], e["level_db"]) for e in report["events"]]
    expected = sorted([(row * ROW, 32250, -20) for row in range(20)] + [(15 * ROW, -64000, -40)])
    assert (abs(np.subtract(found, expected)) <= [0, 30, 0.3]).all()
    assert (report["events_found"], report["events_omitted"], bool(report["peaks"])) == (21, 0, rows)

    table = np.genfromtxt("events.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table[["sample_index", "frequency_hz", "level_db"]].tolist(), found, atol=1e-4)
    np.testing.assert_allclose(table["time_s"], table["sample_index"] / 256e3)

    text = fftctl.run("spectrum", file, rows=rows, **DETECTION).stdout
    assert "21 events at least 15 dB above the noise floor" in text
    assert re.search(r" 32\.[23] kHz .* 0\.000000 s +20\n.* -64 kHz .* 0\.240000 s +1\n", text)


def test_the_picture_marks_an_event_where_and_when_it_was(fftctl):
    captures = {0: {"frequency": 1e9, "global_index": 10**9}, 10 * ROW: {"frequency": 1e9, "global_index": 5}}
    sigmf_pair("x", tone_and_burst(), captures=captures)
    fftctl.run("spectrum", "x", out="x.png", **DETECTION)
    lines, columns = np.nonzero(outlines_of("x.png")[:, :512])
    assert (lines.min(), lines.max(), columns.min(), columns.max()) == pytest.approx(
        (354, 389, 252, 264), abs=1
    )
    assert outlines_of("x.png")[:, 512:].any(axis=1).all()
    spectrum = np.asarray(Image.open("x.png").convert("RGB"), int)[60:326, 90:1114]
    pointers = np.nonzero((abs(spectrum - [0, 153, 89]) < 3).all(axis=-1).any(axis=0))[0]
    assert [
        np.median(side) for side in (pointers[pointers < 512], pointers[pointers >= 512])
    ] == pytest.approx([258, 643], abs=1)


def test_only_the_drawn_channel_is_marked(fftctl):
    file = saved("x.cf32", np.hstack([reference.noise(20 * ROW), tone_and_burst()]))
    for channel in (0, 1):
        flags = DETECTION | {"average": "all", "channels": 2, "plot_channel": channel}
        fftctl.run("spectrum", file, out="x.png", **flags)
        assert outlines_of("x.png").any() == (channel == 1)


def test_events_beyond_what_is_kept_are_counted(fftctl):
    file = saved("x.cf32", reference.noise(1 << 18))
    flags = {"size": 1024, "average": 1, "detect": 0, "detect_bins": 16, "max_events": 50}
    report = fftctl.report("spectrum", file, events="events.csv", **flags)
    assert report["events_found"] == 511 * 50 == len(np.loadtxt("events.csv", delimiter=",", skiprows=1))
    assert len(report["events"]) == 10_000
    assert (
        f"left out {report['events_omitted']:,} weaker events" in fftctl.run("spectrum", file, **flags).stdout
    )


def test_a_band_of_pooled_channels(fftctl):
    flags = {"sample_rate": 256e3, "size": 256, "output": "power", "taps": 8, "detector": "max"}
    file = saved("x.cf32", noisy_tone(8192, -0.125))
    whole, _ = fftctl.spectrum(file, **flags)
    rows, report = fftctl.spectrum(file, band="-40e3,-1e3", pool=4, **flags)
    np.testing.assert_allclose(rows[0, 0], whole[0, 0, 88:128].reshape(10, 4).max(axis=1), atol=1e-4)
    assert report["peaks"][0]["frequency"] == -30.5e3
    # A Hann window alone leaves the neighbouring bins 6 dB down.
    assert whole[0, 0, 96] - whole[0, 0, 97] > 40


def test_the_picture_keeps_to_the_band_across_retunes(fftctl):
    sigmf_pair(
        "x", noisy_tone(20_000, 0.125), captures={0: {"frequency": 1e9}, 10_000: {"frequency": 1.0001e9}}
    )
    fftctl.run("spectrum", "x", size=1024, band="1000.2e6,1000.6e6", out="x.png")
    waterfall = np.asarray(Image.open("x.png").convert("L"), float)[356:836, 100:1104]
    assert (waterfall[100].argmax(), waterfall[400].argmax()) == pytest.approx((246, 502), abs=6)


def test_a_band_picks_its_step_out_of_a_sweep(fftctl):
    captures = {10_000 * step: {"frequency": 1e9 + 1e8 * step} for step in range(3)}
    sigmf_pair("x", noisy_tone(30_000, 0.125), captures=captures)
    rows, report = fftctl.spectrum("x", band="1100e6,1101e6", detect=20)
    assert (len(rows), report["tunings"][0]["sample_index"]) == (1, 10_000)
    assert [event["frequency"] for event in report["events"]] == [pytest.approx(1100.3e6, abs=10)]
    fftctl.run("spectrum", "x", band="1100e6,1101e6", detect=20, out="x.png")
    assert outlines_of("x.png")[-1].any()
    assert not outlines_of("x.png")[:200].any()


@pytest.mark.parametrize("correction", [{"unsigned_zero": 120}, {"remove_dc": True}])
def test_front_end_corrections(fftctl, correction):
    codes = np.round(reference.tone(4096, 0.25).view("f4") * 64 + 120).astype("u1")
    flags = {"size": 256, "output": "power", "swap_iq": True, "gain_db": -10}
    rows, report = fftctl.spectrum(saved("x.cu8", codes), **flags, **correction)
    assert rows[0, 0, 128] < -100
    assert report["peaks"][0] == {
        "channel": 0,
        "frequency": -0.25,
        "level_db": pytest.approx(-16.02, abs=0.01),
    }


def test_clipping_is_reported(fftctl):
    samples = np.zeros((1000, 2), "<i2")
    assert "clipped" not in fftctl.run("spectrum", saved("x.cs16", samples), size=100).stdout
    samples[[5, 500, 501]] = [32767, -32768]
    assert "3 samples clipped (0.3%)" in fftctl.run("spectrum", saved("x.cs16", samples), size=100).stdout
    assert fftctl.report("spectrum", "x.cs16", size=100)["samples_clipped"] == 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"events": "e.csv"}, "--events needs --detect"),
        ({"detect": 10, "events": "e.txt"}, "ends in .csv"),
        ({"detect": 10, "events": "e.csv", "out": "e.csv"}, "both name e.csv"),
        ({"detect": 10, "rows": False, "out": "x.png"}, "nothing for -o"),
        ({"band": "5,6"}, "holds no bin"),
    ],
)
def test_refusals(fftctl, flags, cause):
    assert cause in fftctl.refusal("spectrum", saved("x.cf32", noisy_tone(4096, 0.125)), **flags)
