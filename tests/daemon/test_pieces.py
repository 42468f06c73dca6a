"""Long frames that come in pieces. A card takes each piece as it comes, and the rest with the frame."""

import numpy as np
import pytest

from reference import assert_rows, filtered, random_samples

INPUT = {"format": "ci24_le"}
FRAMINGS = {
    "plain": {"size": 65536},
    "overlap": {"size": 65536, "hop": 20_001, "window": "hann", "output": "power"},
    "skipping": {"size": 32768, "hop": 50_003, "precision": "double"},
    "selected": {"size": 32768, "channels": 3, "select": [2, 0]},
    "longer than is read across the bus": {"size": 2**19},
}


def play(stream, sizes, channels=1):
    """Sends runs with gaps between them, in pieces that split samples, each once the last has arrived."""
    rng, signals, index = np.random.default_rng(1), [], 0
    for samples in sizes:
        data, signal = random_samples(INPUT["format"], samples, channels, seed=index)
        start = 0
        while start < len(data):
            end = start + int(rng.integers(rng.choice([50, len(data) // 12, len(data) // 5])))
            stream.write(data[start:end], **({"sample_index": index} if start == 0 else {}))
            stream.wait(lambda: stream.acked == stream.sent)
            start = end
        signals.append(signal)
        index += samples + 7
    stream.close()
    return signals


@pytest.mark.parametrize("name", FRAMINGS)
def test_a_frame_is_whole_and_holds_nothing_from_before_a_gap(client, name):
    settings = FRAMINGS[name]
    size = settings["size"]
    stream = client.open(**INPUT | settings)
    first, _, last = play(stream, [5 * size // 2 + 1, size - 3, 3 * size + 5], settings.get("channels", 1))
    assert_rows(stream.rows, [first, last], **settings)


@pytest.mark.parametrize("other", [{"size": 65536, "output": "power"}, {"size": 40_000, "hop": 30_001}])
def test_products_share_the_pieces(client, other):
    products = {"plain": FRAMINGS["plain"], "other": other}
    stream = client.open(**INPUT, products=products)
    runs = play(stream, [150_001, 200_003])
    for name, settings in products.items():
        assert_rows(stream.products[name].rows, runs, **settings)


def test_a_filter_finds_its_history_among_the_pieces(client):
    weights = np.hanning(301)
    stream = client.open(**INPUT, size=32768, filter=weights.tolist())
    (signal,) = play(stream, [150_001])
    assert_rows(stream.rows, filtered(signal, filter=weights), size=32768)
