"""What `fftctl spectrum` computes and says."""

import os
import re
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

import reference
from file_makers import noisy_tone, saved, sigmf_pair

SIGNAL = noisy_tone(50_000, 0.125)


def welch(samples, rate, size=4096):
    return scipy.signal.welch(
        samples[:, 0].astype(complex), rate, nperseg=size, detrend=False, return_onesided=False
    )


def test_the_defaults_are_welchs_method_in_db(fftctl):
    rows, report = fftctl.spectrum(saved("x.cf32", SIGNAL), sample_rate="2.4e6")
    assert rows.shape == tuple(report["shape"]) == (1, 1, 4096)
    np.testing.assert_allclose(rows[0, 0], 10 * np.log10(np.fft.fftshift(welch(SIGNAL, 2.4e6)[1])), atol=1e-3)


def test_through_a_daemon(fftctl, daemon, backend):
    data, samples = reference.random_samples("cu8", 2_000_000)
    rows, report = fftctl.spectrum(
        saved("x.cu8", data), server=daemon.ingest, backend=backend, db=False, shift=False
    )
    np.testing.assert_allclose(rows[0, 0], welch(samples, 1)[1], rtol=1e-5)
    assert report["backend"] == backend


def test_an_absent_daemon_is_named(fftctl):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        endpoint = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert endpoint in fftctl.refusal(
            "spectrum", saved("x.cf32", SIGNAL), server=endpoint, out="x.npy", status=1
        )


@pytest.mark.parametrize(("samples", "size"), [(4096, 4096), (4095, 2048), (5, 4), (2, 2)])
def test_a_short_file_gets_the_largest_power_of_two(fftctl, samples, size):
    assert fftctl.spectrum(saved("x.cf32", SIGNAL[:samples]))[0].shape == (1, 1, size)


def test_defaults_that_do_not_apply_are_dropped(fftctl):
    rows, _ = fftctl.spectrum(saved("x.cf32", SIGNAL), output="Complex")
    reference.assert_rows(rows, SIGNAL, size=4096, hop=2048, window="hann", shift=True)
    rows, report = fftctl.spectrum("x.cf32", direction="inverse", window="rect", hop=4096)
    reference.assert_rows(rows, SIGNAL, size=4096, direction="inverse")
    assert report["peaks"] == []


@pytest.mark.parametrize(
    ("words", "db"),
    [("--db x.cf32", True), ("x.cf32 --db", True), ("--db No x.cf32", False), ("--db=false x.cf32", False)],
)
def test_a_switch_may_be_bare(fftctl, words, db):
    saved("x.cf32", SIGNAL)
    report = fftctl.report("spectrum", *words.split(), center_frequency="-1e3")
    assert (report["settings"]["db"], report["origins"]["db"]) == (db, "flag")


def test_it_says_what_it_assumed_and_who_said_so(fftctl):
    sigmf_pair("x", SIGNAL)
    done = fftctl.run("spectrum", "x.sigmf-meta", output="power", backend="cpu")
    for line in [
        r"x.sigmf-meta: SigMF, 50,000 samples \(20.83 ms\)",
        r" +sample_rate +2.4 MS/s +metadata",
        r" +center_frequency +433.92 MHz +metadata",
        r" +size +4096 +default",
        r" +output +power +flag",
        r"Running on the CPU",
        r" +434.22 MHz +-6.02 dB",
        r"848 samples lay in no frame",
    ]:
        assert re.search(f"^{line}$", done.stdout, re.MULTILINE), done.stdout
    assert done.stderr == ""


def test_without_a_rate_it_claims_no_hertz(fftctl):
    text = fftctl.run("spectrum", saved("x.cf32", SIGNAL)).stdout
    assert "give --sample-rate" in text
    assert "0.125000 cycles/sample" in text


@pytest.mark.parametrize("flags", [{}, {"shift": False, "db": False}, {"average": 1, "size": 1001 * 8}])
def test_peaks_of_each_channel(fftctl, flags):
    first = reference.tone(20_000, -0.25) + reference.tone(20_000, 0.125) / 10
    file = saved(
        "x.cf32", np.hstack([first, reference.tone(20_000, 0.375) / 100 + reference.tone(20_000, 0) / 1000])
    )
    _, report = fftctl.spectrum(
        file, channels=2, sample_rate=8e3, center_frequency=10e9, output="power", peaks=2, **flags
    )
    found = [(peak["channel"], peak["frequency"] - 10e9, peak["level_db"]) for peak in report["peaks"]]
    np.testing.assert_allclose(found, [(0, -2000, 0), (0, 1000, -20), (1, 3000, -40), (1, 0, -60)], atol=0.01)


def test_a_ragged_signal_is_one_peak(fftctl):
    bins = np.full(256, 1e-3, "c8")
    bins[40:60], bins[50], bins[100] = np.tile([1, 0.8, 0.8, 0.8], 5), 1.1, 0.01
    file = saved("x.cf32", np.fft.ifft(bins).astype("c8"))
    _, report = fftctl.spectrum(file, window="rect", sample_rate=256)
    assert [peak["frequency"] for peak in report["peaks"]] == [50, 100]


def test_the_monitors_port_is_told_from_the_daemons(fftctl, cpu_daemon):
    server = cpu_daemon.listeners["monitor"]
    assert "listen.ingest" in fftctl.refusal("spectrum", saved("x.cf32", SIGNAL), server=server, status=1)


def test_a_daemon_that_stops_midway_is_an_error(fftctl, start_daemon):
    daemon = start_daemon({"engine": {"backend": "cpu"}})
    process = fftctl.start(fftctl.command("spectrum", "-", format="cf32", server=daemon.ingest, out="x.npy"))
    process.stdin.write(SIGNAL.tobytes())
    assert daemon.stop() == 0
    process.stdin.close()
    assert process.wait() == 1
    assert b"shut" in process.stderr.read()
    assert list(Path().iterdir()) == []


def test_peaks_span_retunes(fftctl):
    captures = {0: {"frequency": 100e6}, 25_000: {"frequency": 200e6}}
    sigmf_pair("x", SIGNAL * np.repeat([1, 2], 25_000)[:, None].astype("f4"), captures=captures)
    assert [peak["frequency"] for peak in fftctl.spectrum("x", peaks=2)[1]["peaks"]] == [200.3e6, 100.3e6]


def test_silence_has_a_floor_and_no_peaks(fftctl):
    rows, report = fftctl.spectrum(saved("x.cs16", bytes(40_000)))
    assert (rows == -300).all()
    assert report["peaks"] == []


def test_a_nan_costs_only_its_frames(fftctl):
    spoilt = SIGNAL.copy()
    spoilt[10_000] = np.nan
    rows, report = fftctl.spectrum(saved("x.cf32", spoilt))
    assert np.isfinite(rows).all()
    assert report["warnings"] == ["left out 2 frames with a NaN or an infinity"]


def test_a_file_that_gives_no_row_says_why(fftctl):
    def why(file, **flags):
        return fftctl.refusal("spectrum", file, out="x.npy", **flags)

    assert "it has 50,000 samples, and a frame takes 65,536" in why(saved("x.cf32", SIGNAL), size=65536)
    assert "it has 50,000 samples" in why("-", piped=SIGNAL.tobytes(), format="cf32", size=65536)
    assert "it has 1 sample," in why(saved("x.cf32", SIGNAL[:1]))
    assert "every frame holds a NaN" in why(saved("x.cf32", SIGNAL * np.nan))
    sigmf_pair("y", SIGNAL, captures={0: {"frequency": 1}, 30_000: {"frequency": 2}})
    assert "longest unbroken run has 30,000" in why("y", size=32768)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"size": 1}, "size is 1; expected"),
        ({"sample_rate": "2,4e6"}, "sample_rate is 2,4e6; expected"),
        ({"format": "iq"}, "format is iq; expected"),
        ({"output": "complex", "db": True}, "db needs output power or psd"),
        ({"hop": 10, "overlap": 0.5}, "hop and overlap"),
        ({"reply": False}, "reply is false"),
        ({"plot_channel": 1}, "--plot-channel is 1"),
        ({"server": "http://127.0.0.1:0"}, "--server is"),
        ({"colour": "red"}, "spectrum does not take --colour; see fftctl spectrum --help"),
        ({"rate": "2e6"}, "does not take --rate; did you mean --sample-rate?"),
        ({"fft_size": 64}, "did you mean --size?"),
        ({"output": "x.png"}, "give -o x.png"),
    ],
)
def test_bad_flags(fftctl, flags, cause):
    assert cause in fftctl.refusal("spectrum", saved("x.cf32", SIGNAL), **flags)


def test_a_setting_typed_with_its_underscore_is_pointed_to_its_flag(fftctl):
    assert "did you mean --detect-bins?" in fftctl.refusal("spectrum", "x.cf32", "--detect_bins=8")


def test_the_engines_refusal_is_told_once(fftctl):
    assert fftctl.refusal("spectrum", saved("x.cf32", SIGNAL), band="5,6").count("holds no bin") == 1


def test_a_peaks_channel_stands_apart_from_its_frequency(fftctl):
    text = fftctl.run("spectrum", saved("x.cf32", np.hstack([SIGNAL, SIGNAL])), channels=2).stdout
    assert re.search(r"channel 1 +0\.125000 cycles/sample", text)


def test_help_version_and_no_command(fftctl):
    assert "--window-symmetric" in fftctl.run("spectrum", "--help").stdout
    assert re.fullmatch(r"fftctl \d+\.\d+\.\d+\n", fftctl.run("--version").stdout)
    assert "spectrum" in fftctl.refusal()
    assert "spectrun is no command" in fftctl.refusal("spectrun", "x.cf32")


def test_a_terminal_gets_progress_and_a_plot(fftctl):
    process, screen = fftctl.start_on_terminal(
        fftctl.command("spectrum", "-", format="cf32", sample_rate=1e6)
    )
    while "Transforming" not in screen.text:
        process.stdin.write(SIGNAL.tobytes())
    process.stdin.close()
    bars = [line for line in screen.wait_for("Strongest peaks").splitlines() if "█" in line]
    assert process.wait() == 0
    assert bars[0].index("█") == 9 + int((0.5 + 0.125) * 91)


def test_the_engines_folder_is_removed(fftctl):
    Path("scratch").mkdir()
    command = fftctl.command("spectrum", "-", format="cf32", size=64)
    process = fftctl.start(command, env=os.environ | {"TMPDIR": "scratch"})
    process.stdin.write(SIGNAL[:100].tobytes())
    assert b"standard input" in process.stdout.readline()
    assert [folder.stat().st_mode & 0o777 for folder in Path("scratch").iterdir()] == [0o700]
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 1
    assert list(Path("scratch").iterdir()) == []


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_length(fftctl):
    block = reference.random_samples("cu8", 1 << 20)[0]
    command = fftctl.command(
        "spectrum", "-", "-o", "x.npy", "-o", "x.png", format="cu8", average=1, hop=4096, backend="cpu"
    )
    process = fftctl.start(command)

    def peak_after(blocks):
        for _ in range(blocks):
            process.stdin.write(block)
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024

    early, late = peak_after(24), peak_after(48)
    process.stdin.close()
    assert process.wait() == 0
    assert np.load("x.npy", mmap_mode="r").shape == (72 * 256, 1, 4096)
    Path("x.npy").unlink()
    assert late - early < 32 << 20, "the later 96 MiB of samples or 192 MiB of rows were kept"
