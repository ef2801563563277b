import itertools
import threading

import numpy as np
import pytest
from PIL import Image

from gap_edge.errors import PhotoError
from gap_edge.photos import Preprocessing, limits, load_many, parallel

TINY = Preprocessing((2, 2), mean=(0, 0, 0), std=(1, 1, 1))


def test_results_and_errors_come_in_order(tmp_path):
    photos = [np.full((40 - level, 9, 3), level, np.uint8) for level in range(30)]
    photos[7] = tmp_path / "gone.jpg"
    results = list(load_many(photos, TINY, workers=3))
    assert isinstance(results.pop(7), PhotoError)
    assert [round(255 * float(result.mean())) for result in results] == [*range(7), *range(8, 30)]


def test_an_endless_stream_is_read_only_a_little_ahead_and_closing_ends_the_threads():
    taken = itertools.count()
    threads = threading.active_count()
    results = load_many((np.zeros((4, 4), np.uint8) for _ in taken), TINY, workers=2)
    next(results)
    results.close()
    assert next(taken) <= 2 * parallel.LOOK_AHEAD_PER_WORKER + 1
    assert threading.active_count() == threads


def test_only_the_photo_past_the_budget_is_refused(tmp_path):
    for side in (10, 1000):
        Image.new("RGB", (side, side)).save(tmp_path / f"{side}.png")
    large, small = load_many([tmp_path / "1000.png", tmp_path / "10.png"], TINY, 2, 1_000_000)
    assert "too large for the memory limit: decoding it takes 4 MB" in str(large)
    assert small.shape == TINY.shape


@pytest.mark.parametrize(
    ("budget", "at_once"), [(None, 4), (200_000_000, 4), (100_000_000, 2), (60_000_000, 1)]
)
def test_small_photos_overlap_and_the_threads_together_keep_to_the_budget(
    monkeypatch, budget, at_once
):
    together = threading.Barrier(at_once, timeout=60)
    small, large = 5_000_000, 50_000_000
    most_held = {}

    def decode(decoder, size):
        limits.check_budget(size, decoder._budget)
        if size == small:
            together.wait()
        thread = threading.get_ident()
        most_held[thread] = max(size, most_held.get(thread, 0))
        return size

    monkeypatch.setattr(parallel.Decoder, "decode", decode)
    sizes = [small] * 8 + [large] * 8
    assert list(load_many(sizes, TINY, workers=4, decode_budget=budget)) == sizes
    assert list(most_held.values()).count(large) == 1
    assert sum(most_held.values()) <= (budget or large + 4 * small)
