"""An app's view: slices, cancelling, frames, and predicting meanwhile."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from PIL import Image

from gap_edge import Classifier
from gap_edge.errors import BusyError, InputError


def frames_of(folder):
    return [np.asarray(Image.open(path)) for path in sorted(folder.iterdir())]


def comparable(record):
    return record.outcome, record.model_sha256, record.class_mix, record.curves


@pytest.mark.parametrize("method", ["auto", "gap"])
def test_a_run_closed_and_reopened_at_any_steps_ends_as_an_unbroken_one(
    adapt, adaptation, roll, tmp_path, method
):
    events = []
    unbroken = adapt(out="unbroken", method=method, on_progress=events.append)
    learning = sum(event.phase == "Adapting" for event in events)

    @examples(max_examples=5, derandomize=True, database=None, deadline=None)
    @given(st.sets(st.integers(1, learning - 1), min_size=1, max_size=3))
    def resume_at(stops):
        shutil.rmtree(tmp_path / "adapted", ignore_errors=True)
        for start, stop in pairwise([0, *sorted(stops)]):
            with adaptation(method=method) as resumed:
                assert resumed.run(roll, max_steps=stop - start).outcome == "paused"
        left = []
        assert comparable(adapt(method=method, on_progress=left.append)) == comparable(unbroken)
        assert len(left) == learning - max(stops)

    resume_at()


def test_slices_of_one_step_end_as_an_unbroken_run(adapt, adaptation, roll):
    with adaptation() as sliced:
        while (record := sliced.run(roll, max_seconds=0)).outcome == "paused":
            assert record.reason_code == "time-limit"
    assert comparable(record) == comparable(adapt(out="fresh"))


def test_another_thread_cancels_and_the_last_good_model_serves_until_the_switch(
    adaptation, roll, tmp_path
):
    cancel, adapting, photo = threading.Event(), threading.Event(), next(roll.iterdir())

    def hold(progress):
        if progress.phase == "Adapting" and progress.fraction > 0.3:
            adapting.set()
            cancel.wait(60)

    with adaptation() as running, ThreadPoolExecutor(1) as pool:
        future = pool.submit(running.run, roll, on_progress=hold, cancel=cancel)
        assert adapting.wait(60)
        classifier = Classifier(tmp_path / "adapted")
        before = classifier.predict(photo).probabilities
        with pytest.raises(BusyError):
            running.run(roll)
        cancel.set()
        assert (future.result().outcome, future.result().reason_code) == ("paused", "cancelled")
        assert not classifier.refresh()
        assert running.run().outcome == "adapted"
    np.testing.assert_array_equal(classifier.predict(photo).probabilities, before)
    assert classifier.refresh()
    assert not np.array_equal(classifier.predict(photo).probabilities, before)


def test_progress_rises_to_one_and_estimates_the_time_left(adapt):
    events = []
    adapt(on_progress=events.append)
    for phase in ("Reading photos", "Adapting"):
        fractions = [event.fraction for event in events if event.phase == phase]
        assert fractions == sorted(fractions)
        assert fractions[-1] == 1
    assert events[-1].seconds_left == 0 < events[-3].seconds_left


def test_paths_images_arrays_and_frames_give_the_same_model(adapt, adaptation, roll):
    paths = sorted(roll.iterdir())
    expected = adapt(out="folder").model_sha256
    assert adapt(paths, "paths").model_sha256 == expected
    assert adapt(map(Image.open, paths), "images").model_sha256 == expected
    assert adapt(frames_of(roll), "arrays").model_sha256 == expected
    with adaptation() as camera:
        for frame in frames_of(roll):
            assert camera.add(frame) == []
    with adaptation() as later:
        assert later.run().model_sha256 == expected


def test_an_endless_stream_is_thinned_but_a_paused_run_keeps_its_frames(adaptation, digits):
    frames = frames_of(digits / "camera_roll")
    with adaptation(max_images=32) as camera:
        camera.add(frames[:32])
        assert camera.run(max_steps=4).outcome == "paused"
    with adaptation(max_images=32) as camera:
        camera.add(frames[32:])
        record = camera.run()
        assert (record.outcome, record.images) == ("adapted", 32)
        assert "went on from where it had stopped" in " ".join(record.notes)
        camera.add(frames[:1])
        assert len(camera._space.frames.pin()) <= 36


def test_a_saved_run_is_dropped_when_its_settings_change(adapt, adaptation, roll):
    with adaptation(seed=1) as first:
        first.run(roll, max_steps=72)
    assert comparable(adapt(seed=2)) == comparable(adapt(out="fresh", seed=2))


def test_a_saved_run_goes_on_when_the_roll_grows_a_little(adapt, adaptation, roll, digits):
    with adaptation() as first:
        assert first.run(roll, max_steps=72).outcome == "paused"
    expected = adapt(out="fresh").model_sha256
    shutil.copy(digits / "camera_roll" / "0199.png", roll)
    record = adapt()
    assert record.model_sha256 == expected
    assert "1 newer photos wait for the next run." in record.notes


def test_a_saved_run_is_dropped_with_a_photo_that_it_used(adapt, adaptation, roll):
    with adaptation() as first:
        first.run(roll, max_steps=72)
    next(roll.iterdir()).unlink()
    assert comparable(adapt()) == comparable(adapt(out="fresh"))


@pytest.mark.parametrize("wrong", [7, b"bytes", [None]])
def test_what_is_no_photo_is_refused(adapt, wrong):
    with pytest.raises(InputError, match="no photo"):
        adapt(wrong)
