import os
import unicodedata

import pytest

from gap_edge.errors import InputError
from gap_edge.photos import find_by_label, find_labelled, find_photos, match_classes

JPEG = b"\xff\xd8\xff\xe0"


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def found_in(root):
    return [path.relative_to(root).as_posix() for path in find_photos(root)]


def test_photos_are_found_by_extension_or_content_at_any_depth(tmp_path):
    photos = {
        "2024/été/写真.HEIC": b"",
        "a.JPG": b"not a photo, which loading will report",
        "b.dat": b"\0\0\0\x18ftypheic",
        "c.ppm": b"",
        "d.jxl": b"a kind that cannot be read, which loading will report",
        "frame": b"P5\n640 480\n255\n",
        "no extension": JPEG,
    }
    fill(tmp_path, photos)
    assert found_in(tmp_path) == list(photos)


def test_the_rest_of_a_camera_roll_is_passed_over(tmp_path):
    like_photos = [
        "._a.jpg",
        ".trashed-1-b.jpg",
        ".thumbnails/a.jpg",
        "DCIM/Thumbnails/a.jpg",
        "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg",
        "__MACOSX/a.jpg",
        "clip.THM",
        "c.jpg.crdownload",
    ]
    others = {
        "clip.MOV": b"\0\0\0\x14ftypqt  ",
        "clip.mp4": b"\0\0\0\x18ftypisom",
        "a.AAE": b"<?xml",
        "a.jpg.json": b"{}",
        "a.dng": b"II*\0",
        "cars.txt": b"BMW and other makes of car",
        "parking.txt": b"P1 12 free, P2 full",
    }
    fill(tmp_path, dict.fromkeys(["a.jpg", *like_photos], JPEG) | others)
    os.mkfifo(tmp_path / "pipe.jpg")
    os.mkfifo(tmp_path / "pipe")
    assert found_in(tmp_path) == ["a.jpg"]


def test_links_are_followed_once_and_never_above_the_roll(tmp_path):
    fill(tmp_path, dict.fromkeys(["roll/z/a.jpg", "card/b.jpg", "private.jpg"], JPEG))
    roll = tmp_path / "roll"
    links = {"alias": "z", "z/loop": "..", "up": "..", "card": "../card", "self": "self"}
    for name, target in (links | {"gone.jpg": "nowhere"}).items():
        (roll / name).symlink_to(target)
    assert found_in(roll) == ["card/b.jpg", "gone.jpg", "z/a.jpg"]


def test_the_folder_itself_may_be_hidden(tmp_path):
    fill(tmp_path, {".roll/a.jpg": JPEG})
    assert found_in(tmp_path / ".roll") == ["a.jpg"]


@pytest.mark.parametrize("find", [find_photos, find_labelled])
@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "does not exist"), ("a.txt", "is a file"), ("", "no .*photos")]
)
def test_an_unusable_folder_names_the_cause(tmp_path, find, name, cause):
    fill(tmp_path, {"a.txt": b""})
    with pytest.raises(InputError, match=cause):
        find(tmp_path / name)


def test_each_folder_with_photos_is_a_class(tmp_path):
    names = ["mug/day 1/a.jpg", "thumbs/b.jpg", ".ipynb_checkpoints/c.jpg", "cover.jpg"]
    fill(tmp_path, dict.fromkeys(names, JPEG) | {"notes/a.txt": b""})
    assert find_labelled(tmp_path) == {
        "mug": [tmp_path / names[0]],
        "thumbs": [tmp_path / names[1]],
    }


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["bike", "mug"], {"mug": 1, "_other": 2}),
        (["bike", "mug"], {"mug": 1, "_Other": 2}),
        (["_other", "mug"], {"mug": 1, "_other": 0}),
        (["Other", "mug"], {"mug": 1, "_other": 0}),
        (["other", "mug"], {"mug": 1, "other": 0, "_other": 2}),
    ],
)
def test_other_is_none_of_the_classes_unless_the_model_has_it(tmp_path, classes, labels):
    fill(tmp_path, {f"{name}/a.jpg": JPEG for name in labels})
    expected = {label: [tmp_path / name / "a.jpg"] for name, label in labels.items()}
    assert find_by_label(tmp_path, classes, other=True) == expected
    expected.pop(len(classes), None)
    assert find_by_label(tmp_path, classes) == expected


def test_other_is_no_class_to_train(tmp_path):
    fill(tmp_path, {"_other/a.jpg": JPEG})
    with pytest.raises(InputError, match="apart from _other"):
        find_labelled(tmp_path)
    fill(tmp_path, {"other/a.jpg": JPEG})
    assert list(find_labelled(tmp_path)) == ["other"]


def test_class_names_match_however_they_are_typed():
    typed = ["Back Pack", unicodedata.normalize("NFD", "café"), "a", "A"]
    assert match_classes(typed, ["A", "a", "café", "back_pack"]) == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("names", "classes", "cause"),
    [
        (["mugs"], ["bike", "mug"], "'mugs' meant to be 'mug'"),
        (["Others"], ["bike", "mug"], "is named _other"),
        (["mug"], ["0", "1"], "--classes"),
        (["Mug", "mug"], ["bike", "mug"], "both mean"),
        (["a b"], ["a_b", "a-b"], "no class named 'a b'"),
    ],
)
def test_names_that_do_not_match_are_named(names, classes, cause):
    with pytest.raises(InputError, match=cause):
        match_classes(names, classes)
