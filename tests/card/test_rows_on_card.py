"""`results: card`, on a card with CuPy, and anywhere with stand-ins for the driver and the GPU back end."""

import os
import subprocess
import sys

import numpy as np
import pytest

import fftd
from card_consumers import RING_BYTES, SMALL, CupyConsumer, tensor_in
from launcher import PATIENCE, ROOT, eventually
from reference import assert_rows, noise

SIZE = 1000
# Their rows go round the ring four times, and some lie across its end.
SAMPLES = noise(RING_BYTES // 2 // SIZE * SIZE, seed=18)


def open_on_card(client, **settings):
    stream = client.open(**{"size": SIZE, "results": "card"} | settings)
    assert (stream.info.why_host, stream.info.settings["results"], stream.info.backend) == (
        None,
        "card",
        "gpu",
    )
    return stream


def test_rows_are_not_reused_before_the_clients_work_is_done(card_daemon, consumer):
    with fftd.Client(card_daemon.endpoint, timeout=PATIENCE) as client:
        results = open_on_card(client).transform(np.array_split(SAMPLES, 64))
        copies = [consumer.start_copy(result.data) for result in results]
    assert_rows(consumer.finish(copies), SAMPLES, size=SIZE)


@pytest.mark.parametrize("repeats", [1, 8], ids=["closing", "writing"])
def test_the_result_that_a_loop_holds_does_not_stop_transform(card_daemon, consumer, repeats):
    copies, rest = [], np.tile(SAMPLES, (repeats, 1))

    def blocks():
        yield SAMPLES[:SIZE]
        while not copies:
            yield b""
        yield rest

    with fftd.Client(card_daemon.endpoint, timeout=PATIENCE) as client:
        for result in open_on_card(client).transform(blocks()):
            copies.append(consumer.start_copy(result.data))
    assert_rows(consumer.finish(copies), [SAMPLES[:SIZE], rest], size=SIZE)


def test_a_loop_that_ends_in_mid_block_leaves_a_gap(card_daemon):
    # With so small a hop, the daemon cannot keep up with the write.
    samples = np.tile(SAMPLES, (8, 1))
    with fftd.Client(card_daemon.endpoint, timeout=PATIENCE) as client:
        stream = open_on_card(client, hop=20, output="power", average=SIZE)
        next(stream.transform([samples]))
        stream.write(SAMPLES[:1])
        totals = stream.close()
    assert totals.samples_dropped > 0
    assert totals.samples_in + totals.samples_dropped == len(samples) + 1


@pytest.mark.parametrize("size", [SIZE, 8])
def test_a_write_never_waits_for_unread_rows_and_they_outlive_the_stream(card_daemon, size):
    # With the small size, it is the count of results that would hold the daemon up.
    samples, blocks = (SAMPLES, 1) if size == SIZE else (SAMPLES[: 8 * 4500], 4500)
    with fftd.Client(card_daemon.endpoint, timeout=PATIENCE) as client:
        stream = open_on_card(client, size=size)
        for number, block in enumerate(np.split(samples, blocks)):
            stream.write(block, sample_rate=1 + number)
    arrays = [result.data for result in stream]
    assert len(arrays) >= blocks
    assert {type(array) for array in arrays} == {fftd.CardArray}
    assert_rows(np.asarray(fftd.join_rows(arrays)), samples, size=size)


def test_a_client_that_holds_rows_stops_only_its_own_stream(card_daemon, consumer):
    with fftd.Client(card_daemon.endpoint, timeout=PATIENCE) as client:
        stream, other = open_on_card(client), open_on_card(client)
        stream.write(SAMPLES[:SIZE])
        held = stream.read().data
        tensor = consumer.take(held)
        client._link.timeout = 0.2
        with pytest.raises(fftd.Error, match="ring on the card is full, behind rows that another library"):
            stream.write(SAMPLES)
            stream.close()
        client._link.timeout = PATIENCE
        assert_rows(
            np.concatenate([result.data for result in other.transform([SAMPLES])]), SAMPLES, size=SIZE
        )
    assert_rows(np.asarray(held), SAMPLES[:SIZE], size=SIZE)
    del tensor


def test_products_events_and_the_live_page(card_daemon):
    products = {
        "map": {"output": "range_doppler", "size": 50, "pulses": 8},
        "peaks": {"size": 256, "output": "power", "average": 4, "db": True, "detect": 6, "rows": False},
        "power": {"size": 256, "output": "power", "average": 4, "db": True, "detect": 6},
        "signal": {"output": "samples", "decimate": 4},
    }
    samples, found = SAMPLES[:20_480].copy(), {}
    samples[-1] = np.nan
    with fftd.Client(card_daemon.endpoint, timeout=PATIENCE) as client:
        for place in ("host", "card"):
            stream = client.open(name=place, products=products, results=place, backend="gpu")
            (listed,) = eventually(
                lambda p=place: [
                    s for s in card_daemon.get_json("/v1/streams")["streams"] if s["stream"] == p
                ]
            )
            for name in products:
                assert card_daemon.get(f"/v1/spectrum?id={listed['id']}&product={name}")[0] == 200
            found[place] = list(stream.transform([samples]))

    def of(place, name):
        return [result for result in found[place] if result.product == name]

    assert {type(result.data) for result in found["card"]} == {fftd.CardArray}
    for name in ("map", "power", "signal"):
        host, card = (np.concatenate([result.data for result in of(place, name)]) for place in found)
        # Batches may be cut differently, and with them the filter's blocks and the rounding.
        np.testing.assert_allclose(card, host, rtol=1e-4, atol=1e-4)
    host, card = ([e.sample_index for result in of(place, "power") for e in result.events] for place in found)
    assert card == host != []
    assert of("card", "signal")[0].samples.shape == of("card", "signal")[0].data.shape[:2]


def test_each_ring_is_zeroed_and_counted_and_a_dead_client_frees_it(consumer, driver, start_daemon):
    # Each ring has four blocks, so the third does not fit. A real card also needs room for its plan.
    block_mib = 48 if isinstance(consumer, CupyConsumer) else 2
    limits = {"max_block_bytes": f"{block_mib}MiB", "gpu_memory": f"{12 * block_mib - 1}MiB"}
    daemon = start_daemon({"limits": limits}, program=consumer.program)
    code = f"""
import sys, numpy, fftd
client = fftd.Client(sys.argv[1], timeout={PATIENCE}, resend_bytes=0)
streams = [client.open(size=64, results="card") for _ in range(3)]
streams[0].write(numpy.ones(64, "c8"))
held = streams[0].read()
ring = streams[1]._linked.rings._card_rows[0]
whole = numpy.asarray(ring.lend(0, ({4 * block_mib} * 2**20,), numpy.dtype("u1")))
print([stream.info.settings["results"] for stream in streams], whole.any(), flush=True)
sys.stdin.read()
"""
    env = (
        os.environ | consumer.env | {"PYTHONPATH": os.pathsep.join([str(ROOT / "clients/python"), *sys.path])}
    )
    for _ in range(2):
        command = [sys.executable, "-W", "ignore", "-c", code, daemon.ingest]
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as child:
            line = child.stdout.readline()
            child.kill()
        assert line == "['card', 'card', 'host'] False\n"
        eventually(lambda: not daemon.get_json("/v1/streams")["streams"])


def test_the_interfaces_describe_the_same_rows(card_daemons, driver, consumer):
    with fftd.Client(card_daemons["auto"].ingest, timeout=PATIENCE) as client:
        stream = open_on_card(client, size=10, channels=2, precision="double")
        stream.write(SAMPLES[:60].reshape(30, 2))
        first = fftd.join_rows([result.data for result in stream])
        stream.write(SAMPLES[60:80].reshape(10, 2))
        data = fftd.join_rows([first, stream.read().data])
    address = first.__cuda_array_interface__["data"][0]
    interface = {
        "version": 3,
        "shape": (4, 2, 10),
        "typestr": "<c16",
        "data": (address, False),
        "strides": None,
    }
    assert data.__cuda_array_interface__ == interface
    for capsule, name in (
        (data.__dlpack__(), b"dltensor"),
        (data.__dlpack__(max_version=(1, 1)), b"dltensor_versioned"),
    ):
        tensor = tensor_in(capsule, name)
        assert (tensor.data, tensor.byte_offset, tuple(tensor.device)) == (
            address,
            0,
            data.__dlpack_device__(),
        )
        assert (tuple(tensor.dtype), tensor.shape[: tensor.ndim], tensor.strides[:3]) == (
            (5, 128, 1, 0),
            [4, 2, 10],
            [20, 10, 1],
        )
    copied = data.__dlpack__(copy=True)
    assert tensor_in(copied, b"dltensor").data != address
    with pytest.raises(BufferError, match="cannot be had on"):
        data.__dlpack__(dl_device=(1, 0), copy=False)
    rows = np.from_dlpack(data, device="cpu")
    assert_rows(rows, SAMPLES[:80].reshape(40, 2), size=10, precision="double")
    if isinstance(consumer, CupyConsumer):
        for array in (consumer.cupy.asarray(data), consumer.cupy.from_dlpack(data)):
            assert array.data.ptr == address
            assert np.array_equal(array.get(), rows)


@pytest.mark.parametrize(
    ("options", "settings", "reason"),
    [
        ({"shared_memory": False}, {}, "the stream is not on shared memory"),
        ({}, {"backend": "cpu"}, "the stream runs on the CPU back end"),
        ({}, {"publish": True}, "publish is true"),
        ({}, {}, "the client does not see the daemon's card"),
    ],
)
def test_a_daemon_with_a_card_says_why_rows_come_to_the_host(
    card_daemons, driver, monkeypatch, options, settings, reason
):
    if "does not see" in reason:
        monkeypatch.setattr(fftd._cuda, "visible_cards", lambda: ["00" * 16])
    with fftd.Client(card_daemons["auto"].ingest, timeout=PATIENCE, **options) as client:
        with pytest.warns(UserWarning, match=reason):
            stream = client.open(size=SIZE, results="card", **settings)
        (result,) = stream.transform([SAMPLES[:SIZE]])
    assert (type(result.data), stream.info.settings["results"]) == (np.ndarray, "host")
    assert_rows(result.data, SAMPLES[:SIZE], size=SIZE)


def test_a_stream_goes_on_at_a_daemon_with_no_card(consumer, driver, start_daemon, tmp_path):
    config = SMALL | {"listen": {"ingest": f"ipc://{tmp_path}/s"}}
    first = start_daemon(config, program=consumer.program)
    with fftd.Client(first.ingest, timeout=PATIENCE) as client:
        stream = open_on_card(client)
        stream.write(SAMPLES[: SIZE + 10])
        arrays = [result.data for result in stream]
        assert first.stop() == 0
        start_daemon(config | {"engine": {"backend": "cpu"}})
        with pytest.warns(UserWarning, match="the daemon uses no card"):
            arrays += [result.data for result in stream.transform([SAMPLES[SIZE + 10 : 2 * SIZE]])]
    assert list(map(type, arrays)) == [fftd.CardArray, np.ndarray]
    assert_rows(fftd.join_rows(arrays), SAMPLES[: 2 * SIZE], size=SIZE)


def run_cpp_client(bin_dir, endpoint, folder, env):
    """Checks its rows, and returns where it said that they lay."""
    samples = SAMPLES[: 1000 * 1024]
    samples.tofile(folder / "samples")
    command = [bin_dir / "card_client", endpoint, folder / "samples", folder / "rows"]
    output = subprocess.check_output(command, env=os.environ | env, text=True, timeout=PATIENCE)
    assert_rows(np.fromfile(folder / "rows", np.complex64).reshape(-1, 1, 1024), samples, size=1024)
    place, refusal = output.splitlines()
    assert refusal == "results is card, but a plan fills the host's memory; expected host"
    return place


def test_the_cpp_client_gets_a_device_pointer(card_daemon, consumer, bin_dir, tmp_path):
    assert run_cpp_client(bin_dir, card_daemon.endpoint, tmp_path, consumer.env) == "card 0"


def test_with_no_card_the_same_programs_get_rows_on_the_host(cpu_daemon, bin_dir, tmp_path):
    reason = "the daemon uses no card: engine.backend is cpu"
    assert run_cpp_client(bin_dir, cpu_daemon.ingest, tmp_path, {}) == f"host: {reason}"
    with fftd.Client(cpu_daemon.ingest, timeout=PATIENCE) as client:
        with pytest.warns(UserWarning, match=f"rows come as NumPy arrays, because {reason}") as warned:
            stream = client.open(size=SIZE, results="card")
        rows = fftd.join_rows([result.data for result in stream.transform([SAMPLES])])
        with pytest.raises(fftd.SettingsError, match=r"results is .*gpu.*host.*card"):
            client.open(results="gpu")
    assert (warned[0].filename, stream.info.why_host) == (__file__, reason)
    assert_rows(np.from_dlpack(rows), SAMPLES, size=SIZE)


def test_only_a_client_can_ask_for_the_card(bin_dir, tmp_path):
    (tmp_path / "fftd.yaml").write_text("pipelines:\n  radio:\n    results: card\n")
    command = [bin_dir / "fftd", "--config", tmp_path / "fftd.yaml", "--check"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode != 0
    assert "fftd.yaml:3: results is card, which only a client can ask for" in run.stderr


def test_the_benchmark_verifies_its_sum(consumer, driver, start_daemon, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench/peers")
    import card_rows

    class HostSum:
        sum = 0

        def add(self, rows):
            self.sum += np.asarray(rows).sum(axis=(0, 1), dtype=complex)

        def total(self):
            return self.sum

    sums = card_rows.CupySum(consumer.cupy) if isinstance(consumer, CupyConsumer) else HostSum()
    figures = card_rows.measure(start_daemon(program=consumer.program).ingest, sums, 0.05)
    assert figures["verified"] > card_rows.RING_BLOCKS * card_rows.BLOCK_FRAMES


def test_the_example_learns(daemon, backend):
    pytest.importorskip("torch")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "clients/python"), *sys.path])}
    command = [sys.executable, ROOT / "clients/python/examples/classify_sweeps.py", daemon.ingest]
    output = subprocess.check_output(command, env=env, text=True, timeout=4 * PATIENCE)
    assert (
        output == f"32 of the last 32 sweeps were told apart, on {'cuda:0' if backend == 'gpu' else 'cpu'}\n"
    )
