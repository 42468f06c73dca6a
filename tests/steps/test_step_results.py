"""Steps at each place, against the same arithmetic in NumPy."""

import numpy as np
import pytest
import scipy.signal

from reference import JOB_BOUND, assert_close, filtered, noise, random_samples, rows, tone
from wire import Connection

RADIO = {"sample_rate": 1024, "center_frequency": 5000}


def smoothed(items):
    return scipy.signal.lfilter([1], [1, -0.5], items, axis=0)


def mixed(items):
    return np.stack([items.sum(axis=1), items[:, -1]], axis=1)


def in_pieces(stream, data, **labels):
    """Waits after each piece, so that each is a job of its own."""
    for start, end in [(0, 1), (1, 700), (700, 733), (733, 5001), (5001, None)]:
        stream.send(data[start:end], **(labels if start == 0 else {}))
        stream.wait(lambda: stream.acked == stream.sent)
    return stream


def with_a_gap(stream, data):
    """Sends the samples twice, as two runs."""
    return in_pieces(in_pieces(stream, data), data, sample_index=100_000).close()


def test_steps_on_samples_see_each_decoded_sample_once(serve, backend, probe):
    steps = [probe("samples", does="smooth"), probe("samples", does="mix"), probe("samples", factor=3)]
    client = serve(backend, p={"steps": steps, "channels": 3, "size": 256})
    for format, settings in [
        ("ci24_le", {}),
        ("ci16_be", {"hop": 37, "window": "hann", "select": [2, 0, 1]}),
        ("ru8", {"hop": 128, "output": "psd", "average": 4, "precision": "double"}),
        ("ci4", {"size": 100, "select": [1, 2]}),
    ]:
        data, signal = random_samples(format, 9000, 3)
        stream = with_a_gap(client.open(pipeline="p", format=format, **settings), data)
        made = 3 * mixed(smoothed(signal[:, settings.get("select", slice(None))]))
        expected = rows(made, **{"size": 256} | settings | {"select": "all"})
        assert_close(
            stream.rows, np.concatenate([expected] * 2), JOB_BOUND[settings.get("precision", "single")]
        )


@pytest.mark.parametrize("does", ["smooth", "scale"])
def test_steps_on_samples_come_before_the_filter(serve, backend, probe, does):
    settings = RADIO | {"tune": [4900, 5200], "decimate": 5}
    client = serve(backend, p={"steps": [probe("samples", does=does)], "output": "samples"} | settings)
    data, signal = random_samples("cu8", 9000, 2)
    stream = with_a_gap(client.open(pipeline="p", format="cu8", channels=2, swap_iq=True), data)
    swapped = 1j * signal.conj()
    made = smoothed(swapped) if does == "smooth" else swapped
    expected = np.concatenate([filtered(made, index, **settings) for index in (0, 100_000)])
    assert_close(stream.rows[:, :, 0].T, expected.T, JOB_BOUND["single"])


@pytest.mark.parametrize("hop", [16, 64, 200])
def test_a_step_leaves_the_count_of_clipped_samples_as_it_was(serve, backend, probe, hop):
    settings = {"format": "ci8", "channels": 2, "size": 64, "hop": hop}
    client = serve(backend, p={"steps": [probe("samples", factor=2)]} | settings)
    data, signal = random_samples("ci8", 9000, 2)
    plain = in_pieces(client.open(**settings), data).close()
    stream = in_pieces(client.open(pipeline="p"), data).close()
    assert stream.closed["samples_clipped"] == plain.closed["samples_clipped"] > 0
    assert_close(stream.rows, rows(2 * signal, 64, hop))


def test_what_a_step_makes_too_large_is_counted_as_not_finite(serve, backend, probe):
    client = serve(backend, p={"steps": [probe("samples", factor=1e60)], "format": "ri8", "size": 8})
    stream = client.transform(np.repeat(np.array([0, 1, 0], "i1"), 8), pipeline="p")
    assert stream.per_row("averaged") == [1, 0, 1]
    assert np.isnan(stream.rows[1]).all()


def test_steps_on_bins_see_each_frames_spectrum(serve, backend, probe):
    steps = [probe("bins", does="smooth"), probe("bins", does="mix")]
    client = serve(backend, p={"steps": steps, "channels": 3, "size": 64, "hop": 48})
    for format, settings in [
        ("ci16_le", {}),
        ("rf32_le", {"size": 60}),
        ("cf64_le", {"precision": "double", "output": "power", "average": "all", "gain_db": [0, 10]}),
    ]:
        data, signal = random_samples(format, 9000, 3)
        stream = with_a_gap(client.open(pipeline="p", format=format, **settings), data)
        expected = mixed(smoothed(rows(signal, settings.get("size", 64), 48)))
        if "output" in settings:
            expected = np.mean(abs(expected / 64) ** 2, axis=0, keepdims=True) * [[1], [10]]
        assert_close(
            stream.rows, np.concatenate([expected] * 2), JOB_BOUND[settings.get("precision", "single")]
        )


def test_a_frame_that_is_not_finite_reaches_a_step_as_zeros(serve, backend, probe):
    client = serve(backend, p={"steps": [probe("bins", does="smooth")], "size": 16})
    signal = noise(64)
    spectra = rows(signal, 16) * np.array([1, 0, 1, 1])[:, None, None]
    signal[20] = np.nan
    stream = client.transform(signal, pipeline="p")
    assert stream.per_row("averaged") == [1, 0, 1, 1]
    assert_close(stream.rows[[0, 2, 3]], smoothed(spectra)[[0, 2, 3]])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"output": "psd", "average": 7},
        {"output": "power", "average": 3, "pool": 4, "band": [4700, 5300], "precision": "double"},
        {"output": "cross", "average": 5},
        {"output": "stokes", "average": 5, "shift": True},
        {"output": "samples", "decimate": 4},
        {"output": "range_doppler", "pulses": 4},
    ],
    ids=lambda settings: settings.get("output", "complex"),
)
def test_steps_on_rows_see_the_rows_that_would_have_left(serve, backend, probe, settings):
    settings = RADIO | {"size": 63, "channels": 2} | settings
    client = serve(backend, p={"steps": [probe("rows", does="smooth")]} | settings)
    signal = noise(9000, 2)
    plain = in_pieces(client.open(**settings), signal).close()
    stream = with_a_gap(client.open(pipeline="p"), signal)
    expected = np.concatenate([smoothed(plain.rows)] * 2)
    assert_close(stream.rows.reshape(1, 1, -1), expected.reshape(1, 1, -1), JOB_BOUND["single"])


def test_db_and_detect_come_after_the_steps_on_rows(serve, backend, probe):
    settings = RADIO | {"size": 256, "output": "power", "average": 8, "db": True, "detect": 15, "channels": 3}
    client = serve(backend, p={"steps": [probe("rows", does="mix"), probe("rows", factor=100)]} | settings)
    signal = noise(4096, 3) + tone(4096, -0.25) * np.float32([1, 0, 0])
    stream = client.transform(signal, pipeline="p")
    expected = 100 * mixed(rows(signal, 256, output="power", average=8))
    assert_close(10 ** (stream.rows.astype(float) / 10), expected, JOB_BOUND["single"])
    events_alone = client.transform(signal, pipeline="p", rows=False)
    for events in (stream.events, events_alone.events):
        assert [(event["channel"], round(event["frequency"])) for event in events] == [(0, 4744)] * 2
        assert [event["level_db"] for event in events] == pytest.approx([20, 20], abs=0.2)


@pytest.mark.parametrize("output", ["complex", "power"])
def test_a_step_that_changes_the_length_spreads_its_values_over_the_band(serve, backend, probe, output):
    settings = RADIO | {"size": 64, "output": output}
    client = serve(backend, p={"steps": [probe("rows", does="thin")]} | settings)
    signal = noise(640)
    for band, count in [("all", 64), ([4900, 5090], 12), ([4990, 5001], 1)]:
        plain = client.transform(signal, band=band, shift=True, **settings)
        stream = client.transform(signal, pipeline="p", band=band)
        assert_close(stream.rows[:, :, :2], plain.rows[:, :, [0, -1]])
        assert (stream.rows[:, :, 2].real == count).all()
        low = plain.results[0].frequencies[0] - 8
        assert stream.results[0].frequencies == pytest.approx(low + 16 * count * np.array([1, 3, 5]) / 6)


@pytest.mark.parametrize(
    ("at", "settings"),
    [
        ("samples", {"output": "samples"}),
        ("bins", {"hop": 20}),
        ("rows", {"output": "power", "average": 3}),
        ("rows", {"output": "power", "band": [4800, 5400], "pool": 2}),
    ],
)
def test_a_step_is_told_its_axes_after_a_retune_too(serve, backend, probe, at, settings):
    client = serve(backend, p={"steps": [probe(at, does="label")], "size": 32} | RADIO | settings)
    stream = in_pieces(client.open(pipeline="p"), noise(6000))
    in_pieces(stream, noise(6000), center_frequency=5100, sample_index=70_000).close()
    for result in stream.results:
        indices = result["sample_index"] + result["row_step"] * np.arange(len(result.rows))
        frequencies = 0 if at == "samples" else result.frequencies
        np.testing.assert_allclose(result.rows[:, 0].real, indices[:, None] + frequencies, rtol=1e-6)
    assert stream.results[-1]["sample_index"] >= 70_000


def test_products_have_the_pipelines_steps_or_their_own(serve, backend, probe):
    products = {
        "inherits": {},
        "too": {"output": "power"},
        "none": {"steps": []},
        "own": {"steps": [probe("bins", factor=[2, 3]), probe("rows", factor={"re": [1], "im": [4]})]},
    }
    client = serve(
        backend, p={"size": 128, "hop": 64, "steps": [probe("samples", does="smooth")], "products": products}
    )
    signal = noise(9000)
    stream = in_pieces(client.open(pipeline="p"), signal).close()
    assert_close(stream.products["inherits"].rows, rows(smoothed(signal), 128, 64))
    assert_close(
        stream.products["too"].rows, rows(smoothed(signal), 128, 64, output="power"), JOB_BOUND["single"]
    )
    assert_close(stream.products["none"].rows, rows(signal, 128, 64))
    assert_close(stream.products["own"].rows, 30 * rows(signal, 128, 64))
    told = stream.opened["products"]["own"]["settings"]["steps"]
    assert told == "probe at bins, probe at rows"
    replaced = client.transform(signal, pipeline="p", products={"own": {"size": 64}})
    assert_close(replaced.products["own"].rows, 30 * rows(signal, 64, 64))


@pytest.mark.parametrize("at", ["samples", "bins", "rows"])
def test_streams_that_run_at_once_each_have_their_own_state(serve, backend, probe, at):
    client = serve(backend, p={"steps": [probe(at, does="smooth")], "size": 1024, "hop": 768})
    signals = [noise(1_500_000, seed=seed) for seed in (1, 2)]
    streams = [client.open(pipeline="p") for _ in signals]
    for half in (slice(700_000), slice(700_000, None)):
        for stream, signal in zip(streams, signals, strict=True):
            stream.write(signal[half])
    for stream, signal in zip(streams, signals, strict=True):
        expected = rows(smoothed(signal), 1024, 768) if at == "samples" else smoothed(rows(signal, 1024, 768))
        assert_close(stream.close().rows, expected)


@pytest.mark.gpu
def test_steps_run_on_a_share_of_the_card(gpu_daemon, start_daemon, probe):
    steps = [probe("samples", factor=3), probe("bins", factor=2)]
    engine = {"backend": "gpu", "multiprocessors": 16}
    daemon, signal = start_daemon({"engine": engine, "pipelines": {"p": {"steps": steps}}}), noise(4096)
    with Connection(daemon.ingest) as client:
        stream = client.open(pipeline="p", size=256).send(signal).close()
    assert_close(stream.rows, 6 * rows(signal, size=256), JOB_BOUND["single"])
