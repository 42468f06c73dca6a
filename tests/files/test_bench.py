"""`fftctl bench` runs, verifies and reports. What it measures is not judged here."""

import json
import subprocess

from launcher import PATIENCE


def bench(bin_dir, *arguments):
    command = [bin_dir / "fftctl", "bench", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=10 * PATIENCE)


def test_cases_are_verified_and_held_against_their_floors(bin_dir, backend, tmp_path):
    options = ["--backend", backend, "--seconds", 0.05, "--ring-mib", 1, "-o", tmp_path / "bench.json"]
    run = bench(bin_dir, "--only", "shm-latency-single,bare-echo", *options)
    assert run.returncode == 0, run.stdout + run.stderr
    report = json.loads((tmp_path / "bench.json").read_text())["cases"]
    assert report["shm-latency-single"]["figures"]["verified"] > 0
    assert report["bare-echo"]["figures"]["rate_gsps"] > 0
    assert bool(report["floor-latency-single"]["figures"]) == (backend == "gpu")
    assert "shm round trip p50, single" in run.stdout
    assert ("the target is for a GPU" in run.stdout) == (backend == "cpu")


def test_an_unknown_case_is_refused_by_name(bin_dir):
    run = bench(bin_dir, "--only", "warp")
    assert run.returncode == 2
    assert "no case is named 'warp'" in run.stderr


def test_the_list_is_not_passed_off_as_json(bin_dir):
    run = bench(bin_dir, "--list", "--json")
    assert (run.returncode, run.stdout, "excludes" in run.stderr) == (2, "", True)
