import json
import re
import signal
import socket
import urllib.request

import numpy as np
import pytest

import wire
from launcher import PATIENCE

TONES = [(1399e6, -6), (1424.5e6, -30), (1446e6, -60), (1416.75e6, -90)]


def test_the_demo_finds_its_tones_and_measures(fftctl, backend):
    report = fftctl.report("demo", backend=backend)
    assert (report["ok"], report["backend"]) == (True, backend)
    found = [(tone["found"]["frequency"], tone["found"]["level_db"]) for tone in report["tones"]]
    np.testing.assert_allclose(found, TONES, rtol=0, atol=0.1)
    assert report["samples_in"] == report["rows_out"] * 16 * 65536 > 0
    assert report["wrong_rows"] == report["samples_dropped"] == 0
    assert report["samples_per_second"] > 0
    assert 0 < report["load_to_unload"]["p50_us"] < report["round_trip"]["p50_us"]


def test_the_demo_fits_a_terminal(fftctl):
    process, screen = fftctl.start_on_terminal(fftctl.command("demo"), columns=80)
    text = screen.wait_for("fftctl bench")
    assert process.wait(PATIENCE) == 0
    assert "\x1b[32m✓" in text
    lines = re.split(r"[\r\n]", re.sub(r"\x1b\[\d*[mK]", "", text))
    assert max(map(len, lines)) <= 80
    assert sum("█" in line for line in lines) > 8
    assert any(re.search(r"Rate +[\d.]+ [kMG]S/s", line) for line in lines)


def test_serve_keeps_a_moving_signal_running(fftctl, backend):
    process = fftctl.start(fftctl.command("demo", serve=True, json=True, backend=backend))
    addresses = json.loads(process.stdout.readline())
    assert addresses["backend"] == backend
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        addresses["page"] + "v1/streams", timeout=PATIENCE
    ) as reply:
        assert [stream["stream"] for stream in json.load(reply)["streams"]] == ["demo"]

    chirp = []
    with wire.Subscriber(addresses["publish"]) as subscriber:
        while len(chirp) < 8:
            if (message := subscriber.receive())["op"] != "result":
                continue
            row = message.rows[0, 0]
            offsets = message["frequency_start"] - 435e6 + message["frequency_step"] * np.arange(len(row))
            strongest = offsets[np.argmax(np.where(abs(offsets) < 450e3, row, -300))]
            chirp.append((message["sample_index"] / 4.096e6 % 3, strongest))
    errors = [abs(offset - (-420e3 + 280e3 * seconds)) for seconds, offset in chirp]
    assert np.median(errors) < 15e3

    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 0


def test_serve_prints_the_address_of_the_page(fftctl):
    process, screen = fftctl.start_on_terminal(fftctl.command("demo", serve=True))
    assert re.search(r"Live page .*http://127\.0\.0\.1:\d+/", screen.wait_for("Ctrl-C"))
    process.terminate()
    assert process.wait(PATIENCE) == 0


def test_serve_names_a_port_that_is_taken(fftctl):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in fftctl.refusal("demo", serve=True, port=port, status=1)


@pytest.mark.parametrize(
    ("flags", "words"), [({"backend": "tpu"}, "backend is tpu"), ({"port": 1}, "requires --serve")]
)
def test_bad_flags(fftctl, flags, words):
    assert words in fftctl.refusal("demo", **flags)
