"""Start-up, the choice of back end, and the drain."""

import shutil
import signal
from uuid import uuid4

import pytest

from launcher import WRAPPER, StartError, eventually
from reference import assert_rows, noise
from wire import SLOW_READER

CPU = {"engine": {"backend": "cpu"}}
NO_CARD = {"CUDA_VISIBLE_DEVICES": ""}


def copy_of_fftd(bin_dir, folder, without):
    """An installation that lacks some back ends."""
    (folder / "bin").mkdir()
    shutil.copy(bin_dir / "fftd", folder / "bin")
    (folder / "lib/fftd").mkdir(parents=True)
    for library in (bin_dir.parent / "lib/fftd").iterdir():
        if library.name not in [f"libfftd_{backend}.so" for backend in without]:
            (folder / "lib/fftd" / library.name).symlink_to(library)
    return folder / "bin/fftd"


def failed_start(start_daemon, *arguments, **options):
    with pytest.raises(StartError) as failure:
        start_daemon(*arguments, **options)
    assert failure.value.status == 1, failure.value.log
    return failure.value.log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_drain_gives_every_stream_its_remaining_results(connect, start_daemon, backend, number):
    daemon = start_daemon({"engine": {"backend": backend}})
    settings, samples = {"size": 256, "output": "power", "average": "all"}, noise(1000)
    streams = [connect(daemon).open(**settings).send(samples) for _ in range(2)]
    for stream in streams:
        stream.connection.ping()
    daemon.signal(number)
    for stream in streams:
        assert stream.wait(lambda stream=stream: stream.closed).closed["reason"] == "shutdown"
        assert_rows(stream.rows, samples, **settings)
    assert daemon.wait() == 0, daemon.log


@pytest.mark.skipif("racecheck" in WRAPPER, reason="racecheck would need longer than a drain may take")
def test_a_drain_waits_for_a_slow_reader_and_takes_no_new_work(connect, start_daemon, backend):
    daemon = start_daemon({"engine": {"backend": backend}, "limits": {"max_block_bytes": "256KiB"}})
    stream = connect(daemon, **SLOW_READER).open(size=256, hop=1).send(noise(32768)).wait_for_rows(1)
    latecomer = connect(daemon)
    latecomer.ping()
    daemon.signal(signal.SIGTERM)
    eventually(lambda: daemon.get("/readyz")[0] == 503)
    assert daemon.get("/healthz")[0] == 200
    assert latecomer.try_open(size=256)["code"] == "shutting_down"
    assert stream.wait(lambda: stream.closed).row_count == 32768 - 255
    assert daemon.wait() == 0, daemon.log


def test_a_drain_that_takes_over_ten_seconds_exits_with_1(connect, start_daemon):
    daemon = start_daemon(CPU)
    connect(daemon, **SLOW_READER).open(size=256, hop=1).send(noise(2**20)).wait_for_rows(1)
    assert daemon.stop() == 1
    assert "10 s" in daemon.log


def test_without_a_card_auto_takes_the_cpu_and_says_why(connect, start_daemon):
    daemon = start_daemon(env=NO_CARD)
    daemon.wait_for_log(r"back end: cpu .*, because .*(driver|cuFFT|libfftd_gpu)")
    client = connect(daemon)
    assert client.open().opened["backend"] == "cpu"
    refusal = client.try_open(backend="gpu")
    assert refusal["code"] == "bad_settings"
    assert "gpu" in refusal["message"].lower()


def test_without_a_card_gpu_refuses_to_start(start_daemon):
    assert "gpu" in failed_start(start_daemon, {"engine": {"backend": "gpu"}}, NO_CARD).lower()


def test_it_runs_without_the_gpu_module(connect, start_daemon, bin_dir, tmp_path):
    daemon = start_daemon(program=copy_of_fftd(bin_dir, tmp_path, without=["gpu"]))
    assert "libfftd_gpu.so" in daemon.log
    assert_rows(connect(daemon).transform(noise(256), size=256).rows, noise(256), size=256)


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_daemon")
def test_it_runs_without_the_cpu_module(connect, start_daemon, bin_dir, tmp_path):
    daemon = start_daemon(program=copy_of_fftd(bin_dir, tmp_path, without=["cpu"]))
    stream = connect(daemon).transform(noise(256), size=256)
    assert stream.opened["backend"] == "gpu"
    assert_rows(stream.rows, noise(256), size=256)


def test_with_no_module_it_names_both(start_daemon, bin_dir, tmp_path):
    log = failed_start(start_daemon, program=copy_of_fftd(bin_dir, tmp_path, without=["cpu", "gpu"]))
    assert "libfftd_cpu.so" in log
    assert "libfftd_gpu.so" in log


@pytest.mark.parametrize("listener", ["ingest", "publish", "monitor"])
def test_an_address_in_use_stops_the_start_and_is_named(start_daemon, cpu_daemon, listener):
    address = cpu_daemon.listeners[listener]
    assert address in failed_start(start_daemon, CPU | {"listen": {listener: address}})


def test_an_ipc_path_is_never_taken_from_a_file_or_a_live_daemon(connect, start_daemon, tmp_path_factory):
    path = tmp_path_factory.mktemp("ipc") / "s"
    config = CPU | {"listen": {"ingest": f"ipc://{path}"}}
    path.write_text("precious")
    assert str(path) in failed_start(start_daemon, config)
    assert path.read_text() == "precious"
    path.unlink()
    first = start_daemon(config)
    assert str(path) in failed_start(start_daemon, config)
    epoch = connect(first).ping()["epoch"]
    first.stop(signal.SIGKILL)
    assert connect(start_daemon(config)).ping()["epoch"] != epoch


def test_a_pipeline_that_cannot_fit_stops_the_start(start_daemon):
    config = CPU | {"limits": {"memory": "64MiB"}, "pipelines": {"vast": {"size": 2**24}}}
    with pytest.raises(StartError, match=r"vast.*memory"):
        start_daemon(config)


def test_listeners_can_be_turned_off(connect, start_daemon):
    daemon = start_daemon(CPU | {"listen": {"publish": None, "monitor": None}})
    assert list(daemon.listeners) == ["ingest"]
    assert connect(daemon).transform(noise(256), size=256).row_count == 1


@pytest.mark.parametrize("buffers", [1, 8])
def test_rows_do_not_depend_on_the_number_of_buffers(connect, start_daemon, backend, buffers):
    daemon = start_daemon({"engine": {"backend": backend, "buffers": buffers}})
    settings, samples = {"size": 256, "hop": 64, "output": "psd", "average": 1000}, noise(500_000)
    assert_rows(connect(daemon).transform(samples, **settings).rows, samples, **settings)


def test_a_connection_to_an_abstract_socket_is_followed(connect, start_daemon):
    daemon = start_daemon(CPU | {"listen": {"ingest": f"ipc://@fftd-{uuid4()}"}})
    connect(daemon).ping()
    eventually(lambda: daemon.metric("fftd_connections") == 1)
