"""A card that fails tells its clients, and gives no wrong row. gpu_faults.cpp makes it fail."""

import numpy as np
import pytest

from launcher import WRAPPER, eventually
from reference import assert_rows
from wire import SLOW_READER

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(bool(WRAPPER), reason="a sanitizer would report the faults"),
]

SIZE = 1024
SIGNAL = np.random.default_rng(1).normal(size=2 * 8 * SIZE).astype("<f4").view("<c8")[:, None]


@pytest.fixture
def fault(tmp_path):
    return tmp_path / "fault"


@pytest.fixture
def doomed(gpu_daemon, start_daemon, bin_dir, fault):
    return start_daemon(
        {"engine": {"backend": "gpu"}, "limits": {"gpu_memory": "1024GiB"}},
        {"LD_PRELOAD": str(bin_dir.parent / "tests" / "libgpu_faults.so"), "FFTD_TEST_FAULT": str(fault)},
    )


@pytest.mark.parametrize(
    ("kind", "cause"), [("trap", "cannot "), ("trap_when_idle", "cannot "), ("hang", "not finished a batch")]
)
def test_a_lost_card_fails_every_stream_on_it_and_ends_the_daemon(doomed, connect, fault, kind, cause):
    busy, resting = (connect(doomed).open(size=SIZE).write(SIGNAL).wait_for_rows(8) for _ in range(2))
    # Its unread rows keep the daemon draining for as long as the test needs.
    on_cpu = connect(doomed, **SLOW_READER).open(size=SIZE, hop=2, backend="cpu").write(SIGNAL)
    fault.write_text(kind)
    lost_samples = 0 if kind == "trap_when_idle" else len(SIGNAL)
    busy.write(SIGNAL[:lost_samples])

    for stream, unused in ((busy, lost_samples), (resting, 0)):
        error = stream.connection.expect("error")
        assert (error["code"], error["stream"]) == ("backend_failed", stream.name)
        assert cause in error["message"]
        assert stream.connection.expect("closed")["reason"] == "failed"
        assert_rows(stream.rows, SIGNAL, size=SIZE)
        assert stream.totals["samples_unused"] == unused
    eventually(lambda: doomed.get("/readyz")[0] == 503)
    assert on_cpu.connection.expect("closed")["reason"] == "shutdown"
    assert_rows(on_cpu.rows, SIGNAL, size=SIZE, hop=2)
    assert doomed.wait() == 1
    assert "a back end was lost" in doomed.log


def test_a_card_out_of_memory_refuses_the_new_stream_and_serves_the_rest(doomed, connect, fault):
    client = connect(doomed)
    older = client.open(size=SIZE)
    fault.write_text("no_memory")
    error = client.try_open(size=2 * SIZE)
    assert error["code"] == "backend_failed"
    assert "out of memory" in error["message"]
    eventually(lambda: doomed.get("/readyz")[0] == 503)
    assert_rows(older.write(SIGNAL).close().rows, SIGNAL, size=SIZE)

    fault.unlink()
    assert_rows(client.transform(SIGNAL, size=2 * SIZE).rows, SIGNAL, size=2 * SIZE)
    eventually(lambda: doomed.get("/readyz")[0] == 200)


@pytest.mark.parametrize(("mebibytes", "expected"), [(52, "too_large"), (76, "too_large"), (128, "opened")])
def test_what_the_limit_can_never_hold_is_too_large(gpu_daemon, start_daemon, connect, mebibytes, expected):
    daemon = start_daemon({"engine": {"backend": "gpu"}, "limits": {"gpu_memory": f"{mebibytes}MiB"}})
    answer = connect(daemon).try_open(size=2**20)
    assert answer.get("code", answer["op"]) == expected
