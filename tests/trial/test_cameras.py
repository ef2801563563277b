from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from gap_edge.photos import Still
from gap_edge.trial.cameras import find_cameras, in_time_order


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def ordered(root, photos):
    files = [photo.clip if isinstance(photo, Still) else photo for photo in photos]
    labels = np.array([ord(file.relative_to(root).parts[0]) for file in files])
    rows, order = in_time_order(root, photos, labels)
    return rows.tolist(), order


@pytest.mark.parametrize(
    ("files", "cameras"),
    [
        ("1/a.jpg 2/a.jpg _other/a.jpg", [""]),
        ("1/monday/a.jpg 2/monday/a.jpg", [""]),
        ("1/a.jpg 1/2/a.jpg", [""]),
        ("cam10/1/a.jpg cam9/2/a.jpg cover.jpg notes/a.txt", ["cam9", "cam10"]),
        ("1/1/a.jpg 2/1/a.jpg", ["1", "2"]),
    ],
)
def test_a_folder_is_one_camera_or_several(tmp_path, files, cameras):
    touch(tmp_path, files.split())
    assert find_cameras(tmp_path, ["1", "2"]) == [tmp_path / name for name in cameras]


@pytest.mark.parametrize(
    ("files", "rows", "order"),
    [
        ("a/10 a/8 b/11 b/9", [1, 3, 0, 2], "name"),
        ("a/tue/1 a/mon/2 b/tue/3 b/mon/4", [1, 3, 0, 2], "name"),
        ("a/ant1 a/ant2 b/bee1 b/bee2", [0, 2, 1, 3], "within-class"),
        ("a/1 a/2 b/1 b/2 b/3 b/4", [2, 0, 3, 4, 1, 5], "within-class"),
    ],
)
def test_names_give_the_order_unless_they_sort_by_class(tmp_path, files, rows, order):
    assert ordered(tmp_path, touch(tmp_path, files.split())) == (rows, order)


def test_a_clip_for_each_class_is_split_along_each():
    stills = [Still(Path(name, f"{name}.mp4"), at, at) for name in "ab" for at in (9, 10)]
    assert ordered(Path(), stills) == ([0, 2, 1, 3], "within-class")


def test_exif_times_come_before_names(tmp_path):
    photos = touch(tmp_path, ["a/1.jpg", "b/2.jpg", "a/3.jpg", "b/4.jpg", "b/torn.jpg"])
    for photo, hour in zip(photos, (13, 12, 11, 10), strict=False):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2026:01:01 {hour}:00:00"}
        Image.new("L", (8, 8)).save(photo, exif=exif)
    assert ordered(tmp_path, photos) == ([4, 3, 2, 1, 0], "exif")
