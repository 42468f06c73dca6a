"""`fftctl bench` runs, verifies and reports. What it measures is not judged here."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from launcher import PATIENCE, ROOT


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


def test_three_products_are_verified(bin_dir, backend):
    options = ["--backend", backend, "--seconds", 0.01, "--ring-mib", 1, "--json"]
    run = bench(bin_dir, "--only", "shm-products", *options)
    assert run.returncode == 0, run.stdout + run.stderr
    assert json.loads(run.stdout)["cases"]["shm-products"]["figures"]["verified"] >= 3


def test_the_worst_costly_neighbour_is_held_against_the_target(bin_dir, backend):
    options = ["--backend", backend, "--seconds", 0.01, "--ring-mib", 1, "--json"]
    run = bench(bin_dir, "--only", "costly-taps,costly-products", *options)
    assert run.returncode == 0, run.stdout + run.stderr
    report = json.loads(run.stdout)
    shares = [case["figures"]["share_percent"] for case in report["cases"].values()]
    (target,) = (each for each in report["targets"] if each["figure"] == "share_percent")
    assert (len(shares), target["measured"]) == (2, min(shares))


def quick_report(bin_dir, backend, cases, *more):
    options = ["--backend", backend, "--seconds", 0.01, "--ring-mib", 1, "--json"]
    run = bench(bin_dir, "--only", cases, *options, *more)
    assert run.returncode == 0, run.stdout + run.stderr
    report = json.loads(run.stdout)
    return report["cases"], {target["label"]: target for target in report["targets"]}


def test_a_round_trip_is_measured_beside_idle_streams(bin_dir):
    cases, _ = quick_report(bin_dir, "cpu", "idle-streams")
    assert min(cases["idle-streams"]["figures"][name] for name in ("p50_us", "alone_us", "verified")) > 0


def test_writes_are_verified_and_held_against_their_floors(bin_dir, backend):
    cases, targets = quick_report(bin_dir, backend, "write-block,write-tcp-complex,floor-socket-complex")
    figures = {name: case["figures"] for name, case in cases.items()}
    assert min(figures[name]["verified"] for name in ("write-block", "write-tcp-complex")) > 0
    assert figures["floor-socket-complex"]["rate_gsps"] > 0
    router = figures["floor-eight-complex"]
    assert targets["write over TCP, complex"]["floor"] == max(router["cold_gsps"], router["cached_gsps"])
    both = figures["floor-copy"]["p50_us"] + figures["floor-latency-single"].get("p50_us", 0)
    assert targets["write, round trip p50"]["floor"] == (pytest.approx(both) if backend == "gpu" else None)


def test_python_is_held_against_scipy(bin_dir, backend):
    python = shlex.join([sys.executable, str(ROOT / "bench/peers/python_calls.py")])
    cases, targets = quick_report(bin_dir, backend, "two-cores-python", "--python", python)
    figures = cases["two-cores-python"]["figures"]
    (target,) = targets.values()
    assert target["ratio"] == pytest.approx(figures["fftd_us"] / figures["scipy_us"])
    assert target["met"] == (target["ratio"] <= 0.9)


def test_jobs_are_verified_and_held_against_their_peers(bin_dir, backend):
    jobs = ["stokes", "cross", "kurtosis", "bursts", "tune", "match", "radar"]
    python = shlex.join([sys.executable, str(ROOT / "bench/peers/python_calls.py")])
    # A ring of 256 tuned channels is too slow for a small CPU, and a card's host need not have CuPy.
    jobs, peer = (jobs, ["--python", python]) if backend == "cpu" else ([*jobs, "channels"], [])
    names = [f"job-{backend}-{job}" for job in jobs]
    cases, targets = quick_report(bin_dir, backend, ",".join(names), *peer)
    assert min(cases[name]["figures"]["verified"] for name in names) > 0
    assert {each["case"] for each in targets.values() if each["met"] is not None} == set(names)
    for target in targets.values():
        floor = cases.get(target["floor_case"], {}).get("figures", {})
        assert target["floor"] == floor.get("rate_gsps")


def test_udp_rates_lose_nothing_and_are_held_against_the_floor(bin_dir, backend):
    cases, targets = quick_report(bin_dir, backend, "udp-one")
    found, floor = cases["udp-one"], cases["udp-floor-one"]["figures"]
    held = found["points"][-1]
    assert (found["figures"]["verified"], floor["rate_gbps"] > 0) == (1, True)
    # A busy host may lose packets at every rate, and must then give none.
    assert ("caveat" in found) != ("rate_gbps" in found["figures"])
    if "caveat" not in found:
        assert held["lost_in_kernel_percent"] == held["lost_in_fftd_percent"] == 0
        assert targets["UDP, one socket"]["ratio"] == pytest.approx(held["sent_gbps"] / floor["rate_gbps"])


def test_a_failure_spares_later_cases_and_a_small_file_gets_no_verdict(bin_dir, backend, tmp_path):
    options = ["--backend", backend, "--file-mib", 2, "-o", tmp_path / "bench.json"]
    run = bench(bin_dir, "--only", "python-block,spectrum-file", "--python", "false", *options)
    assert run.returncode == 1
    assert re.fullmatch(r"python-block: FAILED: .*\nspectrum-file: whole .*has 2 MiB.*\n", run.stderr)
    report = json.loads((tmp_path / "bench.json").read_text())
    figures = report["cases"]["spectrum-file"]["figures"]
    assert 0 < figures["samples_ms"] < figures["whole_ms"]
    assert report["targets"] == []


def test_new_figures_are_written_and_the_others_stay(tmp_path):
    ordinary = "<!-- ordinary -->\n| | H100 | aim |\n|---|---|---|\n| other, µs | 7 | ≤9 |\n<!-- end -->\n"
    sizes = "<!-- sizes -->\n| size | H100 |\n|---|---|\n| 256 | 5 |\n<!-- end -->\n"
    headline = "<!-- headline -->\n| | fftd | beside it | on |\n|---|---|---|---|\n"
    page = tmp_path / "page.md"
    page.write_text(f"Before.\n{ordinary}{sizes}{headline}<!-- end -->\n")
    target = {"label": "welch against CuPy", "case": "python-welch", "figure": "fftd_us"}
    target |= {"measured": 40_000, "floor": 80_000, "at_most": 0.3, "met": False}
    report = {"backend": "gpu", "device": "NVIDIA H200, 139 GiB", "cases": {}, "targets": [target]}
    (tmp_path / "run.json").write_text(json.dumps(report))
    subprocess.run(
        [sys.executable, ROOT / "bench/write_figures.py", tmp_path / "run.json", "--page", page], check=True
    )
    assert page.read_text() == (
        "Before.\n<!-- ordinary -->\n| | H100 | H200 | aim |\n|---|---|---|---|\n| other, µs | 7 | | ≤9 |\n"
        f"| welch against CuPy, µs | | **40,000/80,000** | ≤0.3x |\n<!-- end -->\n{sizes}{headline}"
        "| Python `welch` of 2^26 samples | 40 ms | CuPy: 80 ms | H200 |\n<!-- end -->\n"
    )


def test_jobs_have_a_table_of_their_own(tmp_path):
    jobs, others = (f"<!-- {name} -->\n| | aim |\n|---|---|\n<!-- end -->\n" for name in ("jobs", "targets"))
    page = tmp_path / "page.md"
    page.write_text(jobs + others)
    target = {"label": "channels", "case": "job-cpu-channels", "figure": "rate_gsps"}
    target |= {"measured": 0.0058, "floor": 0.000113, "at_least": 1, "met": True}
    (tmp_path / "run.json").write_text(
        json.dumps({"backend": "cpu", "cores": 2, "cases": {}, "targets": [target]})
    )
    subprocess.run(
        [sys.executable, ROOT / "bench/write_figures.py", tmp_path / "run.json", "--page", page], check=True
    )
    assert page.read_text() == (
        "<!-- jobs -->\n| | 2 cores | aim |\n|---|---|---|\n| channels, GS/s | 0.0058/0.00011 | ≥1x |\n"
        f"<!-- end -->\n{others}"
    )


def test_an_unknown_case_is_refused_by_name(bin_dir):
    run = bench(bin_dir, "--only", "warp")
    assert run.returncode == 2
    assert "no case is named 'warp'" in run.stderr


def test_the_list_is_not_passed_off_as_json(bin_dir):
    run = bench(bin_dir, "--list", "--json")
    assert (run.returncode, run.stdout, "excludes" in run.stderr) == (2, "", True)
