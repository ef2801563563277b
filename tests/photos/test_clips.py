import os
import sys

import numpy as np
import pytest

from gap_edge.errors import InputError, MissingDependencyError, PhotoError
from gap_edge.photos import clips, expand, find_photos, load, load_many, name_of
from tests.photos.samples import SMALL, encoded, picture, write_clip

FRAMES = 25
REDDENING = [(10 * number, 0, 100) for number in range(FRAMES)]


def number_of(image):
    return round(25.5 * float(image[0].mean()))


def numbers(stills, **options):
    return [number_of(image) for image in load_many(stills, SMALL, **options)]


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "door.mp4", REDDENING)


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.MOV", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "FFV1")]
)
def test_a_clip_gives_a_frame_each_second(tmp_path, name, codec):
    path = write_clip(tmp_path / name, REDDENING, codec)
    stills = list(expand(path))
    assert [name_of(still, 0) for still in stills] == [f"{path}#t={second}" for second in range(3)]
    assert numbers(stills, workers=3) == [0, 10, 20]
    np.testing.assert_allclose(255 * load(stills[1], SMALL)[:, 0, 0], REDDENING[10], atol=5)


@pytest.mark.parametrize(
    ("every", "frames"), [(0.8, [0, 8, 16, 24]), (1e-9, list(range(FRAMES))), (60, [0])]
)
def test_every_sets_the_spacing_and_no_frame_comes_twice(clip, every, frames):
    assert numbers(expand(clip, every)) == frames


@pytest.mark.parametrize("every", [0, -1, float("nan"), float("inf")])
def test_every_must_be_a_time(clip, every):
    with pytest.raises(InputError, match="seconds above 0"):
        list(expand(clip, every))


def test_a_still_is_the_same_in_any_order_and_after_a_seek(clip, monkeypatch):
    stills = list(expand(clip, 0.1))
    in_order = list(load_many(stills, SMALL))
    monkeypatch.setattr(clips, "_WORTH_A_SEEK", 3)
    order = [17, 18, 24, 0, 13, 13, 1, 5]
    for number, image in zip(order, load_many([stills[n] for n in order], SMALL), strict=True):
        np.testing.assert_array_equal(image, in_order[number])


def test_a_bare_stream_that_states_no_length_is_counted(tmp_path):
    path = tmp_path / "webcam.mjpeg"
    frames = (picture().point(lambda _, level=colour[0]: level) for colour in REDDENING)
    path.write_bytes(b"".join(encoded(frame, "JPEG") for frame in frames))
    assert numbers(list(expand(path, 0.4))[::-1]) == [20, 10, 0]  # taken as 25 frames a second


def test_a_folder_gives_its_photos_and_clips(tmp_path, clip):
    odd = clip.rename(tmp_path / os.fsdecode(b"%d \xff.mp4"))
    (tmp_path / "IMG_1.JPG").write_bytes(encoded(picture(), "JPEG"))
    (tmp_path / "IMG_1.MOV").write_bytes(odd.read_bytes())  # a Live Photo
    (tmp_path / "main.ts").write_text("Global.start();\n" * 20)
    photos = list(expand(tmp_path, 2))
    assert photos == [clips.Still(odd, 0, 0), clips.Still(odd, 20, 2), tmp_path / "IMG_1.JPG"]
    assert numbers(photos[:2]) == [0, 20]
    assert find_photos(tmp_path) == photos[2:]


def test_a_recording_that_was_cut_gives_what_it_has(tmp_path):
    path = write_clip(tmp_path / "a.avi", REDDENING, "MJPG")
    data = path.read_bytes()
    path.write_bytes(data[: (data.index(b"movi") + 2 * data.index(b"idx1")) // 3])
    *read, last = load_many(expand(path), SMALL)
    assert [number_of(image) for image in read] == [0, 10]
    assert "breaks off after 1." in str(last)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda data: data[: data.index(b"moov")], "still being recorded"),
        (lambda data: b"", "empty"),
        (lambda data: b"ffconcat version 1.0\nfile other.mp4\n", "not a video clip"),
    ],
)
def test_a_broken_clip_is_refused_by_name_and_skipped_in_a_folder(clip, spoil, reason):
    clip.write_bytes(spoil(clip.read_bytes()))
    with pytest.raises(InputError, match=reason):
        list(expand(clip))
    [result] = load_many(expand(clip.parent), SMALL)
    assert reason in str(result)


def test_a_clip_is_not_one_photo(clip):
    with pytest.raises(PhotoError, match="predict_many"):
        load(clip, SMALL)


def test_a_clip_keeps_to_the_limits(tmp_path, clip, monkeypatch):
    [result] = load_many(expand(clip, 60), SMALL, decode_budget=10_000)
    assert "too large for the memory limit" in str(result)
    monkeypatch.setattr(clips.limits, "MAX_CLIP_HOURS", 0)
    with pytest.raises(InputError, match="past the limit of 0 hours"):
        list(expand(clip))


def test_without_the_extra_a_clip_says_how_to_get_it(clip, no_extra):
    for given in (clip, clip.parent, [clip]):
        with pytest.raises(MissingDependencyError, match=r'door.mp4 .*"\.\[video\]"'):
            list(expand(given))
    (clip.parent / "a.png").write_bytes(encoded(picture(), "PNG"))
    photo, skipped = load_many(expand(clip.parent), SMALL)
    assert photo.shape == SMALL.shape
    assert '".[video]"' in str(skipped)
