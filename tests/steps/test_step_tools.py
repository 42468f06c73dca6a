"""What fftctl, the monitor and the client library make of steps."""

from pathlib import Path
from signal import SIGABRT

import numpy as np
import pytest
import yaml

import fftd
from reference import JOB_BOUND, assert_close, noise, rows


def saved(**pipeline):
    Path("steps.yaml").write_text(yaml.safe_dump(pipeline))
    return "steps.yaml"


def step_checks(fftctl, status, backend="cpu", **pipeline):
    done = fftctl.run("doctor", status=status, config=saved(**pipeline), backend=backend, json=True)
    checks = yaml.safe_load(done.stdout)["checks"]
    return [
        f"{check['name']} {check['verdict']} {check['detail']}"
        for check in checks
        if check["name"].startswith("step")
    ]


def test_doctor_passes_sound_steps_and_times_each(fftctl, backend, blank, probe):
    products = {"a": {}, "b": {"output": "psd", "average": 1000, "steps": [probe("bins", does="smooth")]}}
    found = step_checks(
        fftctl, 0, backend, size=256, sample_rate=1e6, steps=[blank(limit=0.9)], products=products
    )
    assert sum(line.startswith("step loads ok") for line in found) == 2
    for name in ("blank", "probe in b"):
        assert any(line.startswith(f"step on {backend} ok {name}: none of") for line in found)
        assert any(
            line.startswith(f"step back ends {'ok' if backend == 'gpu' else 'absent'} {name}:")
            for line in found
        )
        assert any(line.startswith(f"step time ok {name.split()[0]}:") and "% busy" in line for line in found)


def test_doctor_finds_a_step_that_depends_on_the_cuts_though_a_window_would_hide_it(fftctl, library):
    steps = [{"library": library("forgetful"), "at": "samples"}]
    found = step_checks(fftctl, 1, steps=steps, window="hann", output="psd", average=100)
    assert found[1].startswith("step on cpu failed forgetful:")
    assert found[1].endswith("differ when blocks are cut elsewhere")


def test_doctor_names_a_step_that_cannot_run(fftctl, library, probe):
    for step, complaint in [
        ({"library": "libgone.so", "at": "bins"}, "step loads failed steps.yaml:4: step gone: cannot load"),
        (probe("rows", fail_at=0), "step on cpu failed step probe: it was told"),
        (
            probe("samples", factor=1e300),
            "step on cpu failed probe: 262,144 of 262,144 values from noise are not finite",
        ),
        ({"library": library("gpu_alone"), "at": "bins"}, "step back ends failed gpu_alone: no back end"),
    ]:
        assert complaint in "\n".join(step_checks(fftctl, 1, size=64, steps=[step]))


def test_doctor_names_a_step_that_crashes(fftctl, library):
    config = saved(size=64, steps=[{"library": library("crashing"), "at": "bins"}])
    done = fftctl.run("doctor", status=-SIGABRT, config=config, backend="cpu")
    assert "the trial of step crashing crashed on the CPU" in done.stderr


def test_doctor_checks_every_pipeline_of_a_daemons_file(fftctl, probe):
    pipelines = {name: {"size": 64, "steps": [probe("bins", fail_at=0)]} for name in "ab"} | {"c": {}}
    printed = fftctl.run("doctor", status=1, config=saved(pipelines=pipelines), backend="cpu").stdout
    assert all(f"{name}: step probe: it was told" in printed for name in "ab")
    assert printed.endswith("Not healthy. A step has failed its check.\n")


def test_spectrum_runs_steps_here_but_no_client_sends_them(fftctl, backend, cpu_daemon, probe):
    np.save("a.npy", signal := noise(6400)[:, 0])
    products = {"a": {}, "b": {"steps": [probe("bins", factor=3)]}}
    config = saved(size=64, steps=[probe("samples", factor=2)], products=products)
    fftctl.run("spectrum", "a.npy", config=config, backend=backend, size=32, out="rows.npy")
    for name, factor in (("a", 2), ("b", 3)):
        assert_close(np.load(f"rows.{name}.npy"), factor * rows(signal[:, None], 32))
    for command in ("spectrum", "send"):
        assert "has steps, which no client can name" in fftctl.refusal(
            command, "a.npy", config=config, server=cpu_daemon.ingest
        )
    config = saved(size=64, steps=[probe("rows", fail_at=640)])
    assert "step probe: it was told" in fftctl.refusal(
        "spectrum", "a.npy", status=1, config=config, backend="cpu", out="b.npy"
    )


def test_the_library_gets_a_steps_rows_and_its_failure_and_the_monitor_counts_both(
    serve, fftctl, backend, probe
):
    # The failure lies beyond the samples on which the card tries a step as it makes the plan.
    steps = [probe("samples", does="mix"), probe("rows", factor=2, fail_at=640_000) | {"name": "twice"}]
    daemon = serve(backend, p={"size": 64, "channels": 3, "steps": steps}).daemon
    signal = noise(64_000, 3)
    with fftd.Client(daemon.ingest) as client:
        stream = client.open(pipeline="p")
        made = np.concatenate([result.data for result in stream.transform([signal])])
        assert_close(made[:, 1:], 2 * rows(signal[:, 2:], 64), JOB_BOUND["single"])
        with pytest.raises(fftd.Error, match="step twice: it was told"):
            list(client.open(pipeline="p").transform([signal] * 11))
    assert daemon.metric("fftd_failed_streams_total", pipeline="p") == 1
    told = fftctl.report("status", server=daemon.monitor)["steps"]["p"]
    for name in ("probe", "twice"):
        assert daemon.metric("fftd_step_timed_seconds_total", pipeline="p", step=name) == pytest.approx(
            told[name]["timed_s"]
        )
        assert (
            daemon.metric("fftd_step_timed_samples_total", pipeline="p", step=name)
            == told[name]["timed_samples"]
            > 0
        )
    assert "twice" in fftctl.run("status", server=daemon.monitor).stdout
