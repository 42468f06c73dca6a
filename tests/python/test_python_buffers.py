"""`empty`, `out=` and the pool of results: what is copied, what is reused, and whose memory it is."""

import gc
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

import fftd
from launcher import PATIENCE, eventually
from processes import forked, interrupt
from reference import assert_close, noise

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

# The least number of complex64 bins that come from the pool.
POOLED = 2**13

with_and_without_set_up = pytest.mark.parametrize("transport", ["shm", "auto"])


def signal_of(shape, dtype="<c8", seed=1):
    return noise(int(np.prod(shape)), dtype=dtype, seed=seed).reshape(shape)


def shared_copy(client, array):
    shared = client.empty(array.shape, array.dtype)
    shared[...] = array
    return shared


def assert_transform(actual, array, name="fft", **keywords):
    expected = getattr(np.fft, name)(array.astype(np.result_type(array, float)), **keywords)
    assert actual.shape == expected.shape
    bound = 1e-6 if actual.dtype == np.complex64 else 1e-14
    assert_close(*(each.reshape(1, -1, each.shape[-1]) for each in (actual, expected)), bound)


def buffers_mapped_by(pid):
    """The size of each, by its inode."""
    sizes = {}
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if "memfd:fftd-buffer" in line:
            span, _, _, _, inode = line.split()[:5]
            start, end = (int(each, 16) for each in span.split("-"))
            sizes[inode] = end - start
    return sizes


@pytest.fixture
def shm_client(local_daemon):
    eventually(lambda: not buffers_mapped_by(local_daemon.pid))
    with fftd.Client(local_daemon.shm, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def without_rings(monkeypatch):
    """Fails a test whose samples or rows are copied through a ring."""
    for name in ["span", "typed_span"]:
        monkeypatch.setattr(fftd._shm_layout.Ring, name, lambda *_: pytest.fail("a ring was used"))


@pytest.mark.parametrize("shape", [(100,), (2**16,), (3, 5, 1001), (700, 1024)], ids=str)
def test_out_is_filled_wherever_the_arrays_lie(client, shape):
    for name, dtype in [("fft", "<c8"), ("ifft", "<c16"), ("rfft", "<f4"), ("fft", "<f8")]:
        array = signal_of(shape, dtype)
        model = getattr(client, name)(array)
        assert_transform(model, array, name)
        for given in [array, shared_copy(client, array)]:
            for empty in [np.empty, client.empty]:
                out = empty(model.shape, model.dtype)
                assert getattr(client, name)(given, out=out) is out
                assert_transform(out, array, name)
            np.testing.assert_array_equal(given, array)


def test_out_with_numpys_other_arguments(client):
    cube = signal_of((6, 6, 6))
    for name in ["fft", "ifft"]:
        for keywords in [{"axis": 0}, {"axis": 2, "norm": "ortho"}, {"axis": -2, "n": 9}, {"n": 1}]:
            out = client.empty(np.fft.fft(cube, **keywords).shape, "c8")
            assert getattr(client, name)(cube, out=out, **keywords) is out
            assert_transform(out, cube, name, **keywords)


def test_out_may_overlap_the_input(client):
    array = signal_of((301, 1024))
    for target in [slice(0, 300), slice(1, 301)]:
        shared = shared_copy(client, array)
        assert_transform(client.fft(shared[:300], out=shared[target]), array[:300])


def test_real_rows_may_lie_in_their_own_out(client):
    for shape in [(4096,), (3, 4097)]:
        array, out = signal_of(shape, "<f4"), client.empty(shape, "c8")
        rows = out.reshape(-1).view("f4")[: array.size].reshape(shape)
        rows[...] = array
        assert_transform(client.fft(rows, out=out), array)


@with_and_without_set_up
def test_views_are_used_in_place_and_their_neighbours_are_left_alone(shm_client, without_rings):
    array = signal_of((40, 1000))
    shared, out = shared_copy(shm_client, array), shm_client.empty((40, 1000), "c8")
    out[...] = 7
    shm_client.fft(shared[3:20], out=out[11:28])
    shm_client.fft(shared.reshape(4, 10, 1000)[3][9], out=out.view("f4")[30].view("c8"))
    assert_transform(out[11:28], array[3:20])
    assert_transform(out[30], array[39])
    assert (np.delete(out, [*range(11, 28), 30], axis=0) == 7).all()


@pytest.mark.parametrize("rows", [1, 3000])
def test_the_next_calls_rows_do_not_follow_into_an_earlier_out(shm_client, rows):
    array, out = signal_of((rows, 64)), shm_client.empty((2, rows, 64), "c8")
    out[1] = 7
    shm_client.fft(array, out=out[0])
    assert_transform(shm_client.fft(array, out=np.zeros_like(array)), array)
    assert (out[1] == 7).all()


@with_and_without_set_up
def test_a_result_is_written_in_place_and_read_in_place(shm_client, without_rings):
    array = signal_of((3, POOLED))
    assert_transform(
        shm_client.ifft(shm_client.fft(shared_copy(shm_client, array))), np.fft.fft(array), "ifft"
    )


@pytest.mark.parametrize("average", ["mean", "median"])
@with_and_without_set_up
def test_welch_reads_in_place(shm_client, monkeypatch, average):
    array = signal_of((3, 50_000))
    shared = shared_copy(shm_client, array)
    expected = scipy.signal.welch(array.astype(complex), return_onesided=False, average=average)[1]
    sizes, write = [], fftd._link.LinkedStream.write

    def spy(stream, data, *others, **keywords):
        sizes.append(len(data))
        write(stream, data, *others, **keywords)

    monkeypatch.setattr(fftd._link.LinkedStream, "write", spy)
    for _ in range(2):
        assert_close(shm_client.welch(shared, average=average)[1][None], expected[None], 2e-6)
    assert sum(sizes) == 0


def test_views_that_cannot_be_lent_are_copied(shm_client):
    array = signal_of(5000)
    shared, out = shared_copy(shm_client, array), shm_client.empty(1001, "c8")
    for view in [slice(1, 1001), slice(0, 2000, 2), slice(1000, 0, -1)]:
        assert_transform(shm_client.fft(shared[view], out=out[1:]), array[view])
    odd = shared[:4995].reshape(5, 999)
    expected = scipy.signal.welch(odd.astype(complex), return_onesided=False)[1]
    assert_close(shm_client.welch(odd)[1][None], expected[None], 2e-6)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.empty((4, 9), "c8"), ValueError, r"out has the shape \(4, 9\); expected \(4, 8\)"),
        (np.empty((4, 8), "c16"), TypeError, "out holds complex128; expected complex64"),
        (np.empty((4, 8), ">c8"), TypeError, "out holds >c8; expected complex64"),
        (np.empty((4, 8), "c8", order="F"), ValueError, "expected a C-contiguous array"),
        (read_only(np.empty((4, 8), "c8")), ValueError, "out is read-only"),
        ([[0j] * 8] * 4, TypeError, "out has type list"),
    ],
)
def test_a_wrong_out_is_refused(shm_client, out, error, message):
    with pytest.raises(error, match=message):
        shm_client.fft(signal_of((4, 8)), out=out)


def test_empty_takes_numpys_arguments(client):
    for arguments in [
        (5,),
        ((2, 3), "c8"),
        ([np.int8(4)], ">i2"),
        ((0, 3), "f4"),
        ((), "c16"),
        (3, "(2,)f4"),
    ]:
        array, model = client.empty(*arguments), np.empty(*arguments)
        assert (type(array), array.shape, array.dtype) == (np.ndarray, model.shape, model.dtype)
        assert array.flags.writeable
    for arguments, error in [((-1,), ValueError), ((2.5,), TypeError), ((3, object), TypeError)]:
        with pytest.raises(error):
            client.empty(*arguments)
    with pytest.raises(MemoryError):
        client.empty(2**58, "u1")


def test_memory_is_used_again_only_when_its_last_view_has_gone(shm_client):
    first, second = signal_of(POOLED, seed=1), signal_of(POOLED, seed=2)
    result = shm_client.fft(first)
    address = result.ctypes.data
    view = memoryview(result[10:].view("f4")[::2].base)
    del result
    for _ in range(3):
        assert shm_client.fft(second).ctypes.data != address
    assert_transform(np.asarray(view), first)
    del view
    assert shm_client.fft(second).ctypes.data == address


def test_kept_results_stay_right_and_the_pool_keeps_its_bound(local_daemon):
    gc.collect()
    before = buffers_mapped_by(os.getpid())
    arrays = signal_of((50, POOLED))
    for pool_bytes, buffers in [(0, 0), (5 * arrays[0].nbytes, 5), (2**30, 32)]:
        with fftd.Client(local_daemon.shm, timeout=PATIENCE, pool_bytes=pool_bytes) as client:
            results = [client.fft(array) for array in arrays]
            assert len(buffers_mapped_by(os.getpid()).keys() - before.keys()) == buffers
        assert_transform(np.array(results), arrays)
        del results
        assert buffers_mapped_by(os.getpid()).keys() <= before.keys()


def test_free_buffers_make_way_for_other_sizes(local_daemon, shm_client):
    with fftd.Client(local_daemon.shm, timeout=PATIENCE, pool_bytes=2**20) as client:
        for rows in [1, 3, 7, 16]:
            array = signal_of((rows, POOLED))
            assert_transform(client.fft(array), array)
        eventually(lambda: list(buffers_mapped_by(local_daemon.pid).values()) == [2**20])


@with_and_without_set_up
def test_a_freed_array_leaves_the_daemon_while_the_client_is_idle(shm_client, local_daemon):
    arrays = [shared_copy(shm_client, signal_of(512))]
    shm_client.fft(arrays[0])
    assert len(buffers_mapped_by(local_daemon.pid)) == 1
    freeing = threading.Thread(target=arrays.clear)
    freeing.start()
    freeing.join()
    eventually(lambda: not buffers_mapped_by(local_daemon.pid))


def test_more_arrays_than_a_stream_may_borrow(shm_client, without_rings):
    arrays = signal_of((50, 64))
    pairs = [(shared_copy(shm_client, array), shm_client.empty(64, "c8")) for array in arrays]
    for _ in range(2):
        assert_transform(np.array([shm_client.fft(shared, out=out) for shared, out in pairs]), arrays)


def test_a_refused_buffer_is_copied(fleet):
    fleet.add(limits={"max_block_bytes": "64KiB", "memory": "32MiB"})
    array = signal_of((1100, 4096))
    with fftd.Client(fleet.shm, timeout=PATIENCE) as client:
        shared, out = shared_copy(client, array), client.empty(array.shape, "c8")
        assert_transform(client.fft(shared, out=out), array)
        assert_transform(client.fft(shared), array)
        assert not buffers_mapped_by(fleet.daemons[-1].pid)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_arrays_outlive_their_daemon(fleet, number):
    array = signal_of(POOLED)
    with fftd.Client(fleet.shm, timeout=PATIENCE) as client:
        shared = shared_copy(client, array)
        earlier, density = client.fft(shared), client.welch(shared)[1]
        fleet.replace(number)
        assert_transform(client.fft(shared), array)
        np.testing.assert_allclose(client.welch(shared)[1], density, rtol=1e-5)
    assert_transform(earlier, array)


@with_and_without_set_up
def test_after_a_fork_neither_side_sees_the_others_changes(shm_client):
    array, other = signal_of(POOLED, seed=1), signal_of(POOLED, seed=2)
    kept = {name: shm_client.fft(array) for name in ["parent changes", "parent drops", "child changes"]}
    mine, yours = shared_copy(shm_client, array), shared_copy(shm_client, array)
    out = shm_client.fft(mine, out=shm_client.empty(POOLED, "c8"))
    has_changed, say_so = os.pipe()

    def in_child():
        os.read(has_changed, 1)
        for result in [*kept.values(), out]:
            assert_transform(result, array)
        np.testing.assert_array_equal(mine, array)
        kept["child changes"][:] = yours[:] = other
        assert_transform(shm_client.fft(yours, out=out), other)
        kept.clear()
        assert_transform(shm_client.ifft(other), other, "ifft")

    with forked(in_child):
        kept["parent changes"][:] = mine[:] = other
        del kept["parent drops"]
        later = [shm_client.fft(other) for _ in range(3)]
        shm_client.ifft(mine, out=out)
        os.write(say_so, b"!")
    os.close(has_changed)
    os.close(say_so)
    assert_transform(kept["child changes"], array)
    assert_transform(np.array(later), np.array([other] * 3))
    assert_transform(out, other, "ifft")
    np.testing.assert_array_equal(yours, array)


def test_a_client_that_is_killed_in_a_call_harms_nobody(shm_client, local_daemon):
    array = signal_of((64, POOLED))

    def die_in_a_call():
        shared = shared_copy(shm_client, array)
        shm_client.fft(shared)
        fftd._shm_lending.LendingStream._await_settling = lambda _: os._exit(0)
        shm_client.fft(shared)
        os._exit(1)

    with forked(die_in_a_call):
        pass
    eventually(lambda: not buffers_mapped_by(local_daemon.pid))
    assert_transform(shm_client.fft(array), array)


@with_and_without_set_up
def test_an_interrupted_call_writes_nothing_afterwards(shm_client):
    array = signal_of((128, POOLED))
    shared, out = shared_copy(shm_client, array), shm_client.empty(array.shape, "c8")
    for given in [shared, array]:
        for seconds in np.random.default_rng(1).uniform(1e-4, 1e-2, 12):
            shm_client.fft(given, out=out)
            interrupt(lambda given=given: shm_client.fft(given, out=out), seconds)
            out[...] = 7
            assert_transform(shm_client.fft(given[:2]), array[:2])
            assert (out == 7).all()


def test_a_frozen_daemon_cannot_spoil_an_array_when_it_wakes(fleet):
    array = signal_of(POOLED)
    with fftd.Client(fleet.shm, timeout=1) as client:
        out = client.fft(array, out=client.empty(POOLED, "c8"))
        fleet.freeze()
        try:
            with pytest.raises(fftd.DaemonTimeoutError):
                client.fft(array, out=out)
            out[...] = 7
        finally:
            fleet.daemons[-1].signal(signal.SIGCONT)
        eventually(lambda: not buffers_mapped_by(fleet.daemons[-1].pid))
        assert (out == 7).all()
        assert_transform(client.fft(array, out=out), array)


def test_a_fork_in_the_middle_of_a_call_leaves_it_right(shm_client, monkeypatch):
    shm_client.fft(signal_of(POOLED, seed=1))
    place_of = fftd._shm_lending.LendingStream._place_of

    def place_and_fork(stream, array):
        place = place_of(stream, array)
        if place:
            monkeypatch.undo()
            with forked(lambda: None):
                pass
        return place

    monkeypatch.setattr(fftd._shm_lending.LendingStream, "_place_of", place_and_fork)
    array = signal_of(POOLED, seed=2)
    assert_transform(shm_client.fft(array), array)
