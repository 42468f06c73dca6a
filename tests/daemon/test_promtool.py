"""Needs promtool, which scripts/test provides."""

import subprocess

from reference import noise


def test_promtool_accepts_the_metrics(cpu_client, cpu_daemon):
    cpu_client.open(size=256).send(noise(300)).send(noise(300), sample_index=1000).close()
    cpu_client.try_open(size=0)
    _, text = cpu_daemon.get("/metrics")
    for name in (
        "latency_seconds_bucket",
        "samples_total",
        "dropped_samples_total",
        "rejected_messages_total",
    ):
        assert f"\nfftd_{name}{{" in text
    check = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
