"""Faults are staged in a copy of the installation, whose back ends are missing or stand-ins."""

import json
import shutil
from pathlib import Path

import pytest

CPU, GPU = "lib/fftd/libfftd_cpu.so", "lib/fftd/libfftd_gpu.so"
FAULTY = "tests/libfaulty_gpu.so"


def verdicts(report):
    return {check["name"]: check["verdict"] for check in report["checks"]}


@pytest.fixture
def install(fftctl, bin_dir):
    """Makes `fftctl` a copy with these back ends, each a path in the real installation."""

    def make(cpu=CPU, gpu=None):
        if gpu == FAULTY and not (bin_dir.parent / FAULTY).exists():
            pytest.skip("the stand-in for a faulty GPU is only in a build folder")
        Path("bin").mkdir()
        Path("lib/fftd").mkdir(parents=True)
        fftctl.program = Path(shutil.copy(bin_dir / "fftctl", "bin")).resolve()
        for library in bin_dir.parent.glob("lib/**/*.so.*"):
            library.relative_to(bin_dir.parent).symlink_to(library)
        for name, source in ((CPU, cpu), (GPU, gpu)):
            if source:
                Path(name).symlink_to(bin_dir.parent / source)

    return make


def test_a_working_back_end_is_healthy(fftctl, backend):
    report = fftctl.report("doctor", backend=backend)
    assert report["healthy"]
    assert backend in report["backends"]
    assert set(verdicts(report).values()) == {"ok"}
    if backend == "gpu":
        assert {"driver", "cuFFT", "card", "pinned memory", "gpu self-test"} < set(verdicts(report))
        assert 2 <= report["crossover_samples"] <= 65536


def test_a_host_without_a_card_is_healthy(fftctl, install):
    vendors = [path.read_text().strip() for path in Path("/sys/bus/pci/devices").glob("*/vendor")]
    if "0x10de" in vendors or Path("/dev/nvidiactl").exists():
        pytest.skip("this host has an NVIDIA card")
    install()
    assert "Healthy. There is no GPU, so fftd runs on the CPU" in fftctl.run("doctor").stdout
    report = fftctl.report("doctor")
    assert (report["backends"], verdicts(report)["card"]) == (["cpu"], "absent")


def test_two_back_ends_are_compared_and_timed(fftctl, install):
    install(gpu=CPU)
    report = fftctl.report("doctor")
    assert report["backends"] == ["gpu", "cpu"]
    assert "matches the CPU" in report["checks"][-1]["detail"]
    assert 2 <= report["crossover_samples"] <= 65536


def test_the_gpu_may_be_the_only_back_end(fftctl, install):
    install(cpu=None, gpu=CPU)
    report = fftctl.report("doctor")
    assert (report["backends"], verdicts(report)["cpu back end"]) == (["gpu"], "absent")
    assert "matches the DFT" in report["checks"][-1]["detail"]


def test_no_back_end_at_all(fftctl, install):
    install(cpu=None)
    text = fftctl.run("doctor", status=1).stdout
    assert "Install the package fftd-cpu" in text
    assert "fftd cannot run here" in text


@pytest.mark.parametrize(
    ("refusal", "flags", "check", "remedy"),
    [
        ("no NVIDIA driver is installed (libcuda.so.1)", {"backend": "gpu"}, "driver", "--gpus all"),
        ("cuFFT is not installed (libcufft.so.12)", {"backend": "gpu"}, "cuFFT", "LD_LIBRARY_PATH"),
        ("the NVIDIA driver offers no card", {"backend": "gpu"}, "card", "CUDA_VISIBLE_DEVICES"),
        ("the NVIDIA driver is too old", {}, "driver", "Update the driver"),
        ("the card is too old", {}, "card", "7.5"),
        ("cannot pin 32 MiB", {}, "pinned memory", "ulimit -l"),
        ("out of memory", {}, "gpu back end", "nvidia-smi"),
    ],
)
def test_each_refusal_gets_its_remedy(fftctl, install, monkeypatch, refusal, flags, check, remedy):
    install(gpu=FAULTY)
    monkeypatch.setenv("FFTD_TEST_REFUSAL", refusal)
    report = json.loads(fftctl.run("doctor", json=True, status=1, **flags).stdout)
    (failed,) = (entry for entry in report["checks"] if entry["verdict"] == "failed")
    assert (failed["name"], failed["detail"]) == (check, refusal)
    assert remedy in failed["remedy"]
    assert (report["healthy"], report["backends"]) == (False, ["cpu"])


@pytest.mark.gpu
def test_a_hidden_card_is_named(fftctl, gpu_daemon, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES" in fftctl.run("doctor", backend="gpu", status=1).stdout
