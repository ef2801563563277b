import itertools
import threading

import numpy as np
import pytest
from PIL import Image

from gap_edge.errors import PhotoError
from gap_edge.photos import Preprocessing, load_many, parallel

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
    ("budget", "size", "at_once"),
    [(100, 40, 2), (100, 100, 1), (None, 2 * parallel.SHARED_DECODE_BYTES, 1), (None, 1, 4)],
)
def test_decodes_overlap_as_far_as_the_budget_allows(monkeypatch, budget, size, at_once):
    together = threading.Barrier(at_once, timeout=60)
    running, counts = [], []

    def decode(photo, preprocessing, reserve):
        with reserve(size):
            running.append(photo)
            threading.Event().wait(0.01)  # lets any decode that should not start show itself
            together.wait()
            counts.append(len(running))
            together.wait()
            running.remove(photo)

    monkeypatch.setattr(parallel, "load", decode)
    list(load_many(range(8), TINY, workers=4, decode_budget=budget))
    assert set(counts) == {at_once}
