import io
import os
import struct
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import AvifImagePlugin, ExifTags, Image, ImageOps

from gap_edge.errors import PhotoError
from gap_edge.photos import Preprocessing, limits, load, load_many, parallel
from tests.photos.samples import RAW, SMALL, encoded, grey_levels_apart, noise, picture

FORMATS = ["JPEG", "MPO", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM"]


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_loads_whatever_its_extension(saved, kind):
    assert (
        grey_levels_apart(load(saved(encoded(picture(), kind)), SMALL), SMALL.apply(picture())) < 4
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", [2, 6, 7])
@pytest.mark.parametrize("fit", ["crop", "stretch", "pad"])
def test_exif_orientation_is_applied_once(saved, kind, orientation, fit):
    settings = Preprocessing((16, 24), fit, (20, 28), **RAW)
    stored = picture(200, 120)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    upright = settings.apply(ImageOps.exif_transpose(stored))
    data = encoded(stored, kind, exif=stored.getexif())
    assert grey_levels_apart(load(saved(data), settings), upright) < 3
    with Image.open(io.BytesIO(data)) as opened_by_the_app:
        assert grey_levels_apart(load(opened_by_the_app, settings), upright) < 3


def test_damaged_exif_and_profile_do_not_lose_the_photo(saved):
    data = encoded(picture(), "JPEG", exif=b"Exif\0\0garbage!", icc_profile=b"garbage")
    assert grey_levels_apart(load(saved(data), SMALL), SMALL.apply(picture())) < 3


@pytest.mark.parametrize(
    ("mode", "colour", "level"),
    [
        ("1", 1, 255),
        ("L", 100, 100),
        ("LA", (0, 1), 254),
        ("RGBA", (0, 0, 0, 128), 127),
        ("CMYK", (0, 0, 0, 155), 100),
        ("I;16", 100 * 257, 100),
        ("I;16B", 100 * 257, 100),
        ("I", 100 * 257, 100),
        ("F", 100 / 255, 100),
    ],
)
def test_every_pixel_type_keeps_its_brightness(saved, mode, colour, level):
    result = load(saved(encoded(Image.new(mode, (8, 8), colour), "TIFF")), SMALL)
    np.testing.assert_allclose(255 * result, level, atol=0.01)


def test_paths_images_and_arrays_agree(saved):
    path = saved(encoded(picture(), "PNG"))
    for photo in (
        str(path),
        picture(),
        np.asarray(picture()),
        np.asarray(picture().convert("RGBA")),
    ):
        np.testing.assert_array_equal(load(photo, SMALL), load(path, SMALL))


@pytest.mark.parametrize(
    ("photo", "reason"),
    [
        (np.zeros((8, 8, 3), np.float32), "give uint8"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        (b"\xff\xd8\xff", "give a path"),
        ("no-such-photo.jpg", "no such file"),
    ],
)
def test_what_is_no_photo_gets_a_reason(photo, reason):
    with pytest.raises(PhotoError, match=reason):
        load(photo, SMALL)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_photo_gets_a_reason(saved, kind):
    data = encoded(noise(), kind)
    with pytest.raises(PhotoError, match="damaged or truncated"):
        load(saved(data[: len(data) // 3]), SMALL)


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"<html>", "not a photo")])
def test_other_content_gets_a_reason(saved, data, reason):
    with pytest.raises(PhotoError, match=reason):
        load(saved(data), SMALL)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("kind", FORMATS)
def test_scrambled_bytes_give_a_picture_or_our_error(saved, kind):
    rng = np.random.default_rng(0)
    data = np.frombuffer(encoded(picture(), kind), np.uint8)
    for _ in range(25):
        scrambled = data.copy()
        scrambled[rng.integers(0, min(len(data), 400), 3)] = rng.integers(0, 256, 3)
        [result] = load_many([saved(scrambled.tobytes())], SMALL, decode_budget=20_000_000)
        assert isinstance(result, PhotoError) or np.isfinite(result).all()


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(PhotoError, match="not a regular file"):
        load(tmp_path / "pipe.jpg", SMALL)


def test_without_its_decoder_a_heic_photo_says_what_to_install(saved, monkeypatch):
    path = saved(encoded(picture(), "HEIF"))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PhotoError, match=r'pip install "\.\[heic\]"'):
        load(path, SMALL)


def test_the_heic_decoder_is_imported_late_and_pillows_settings_stay(saved):
    script = """
import sys
from PIL import Image, ImageFile
before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
from gap_edge.photos import Preprocessing, load
assert not {"pillow_heif", "torch"} & set(sys.modules)
load(sys.argv[1], Preprocessing())
assert before == (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES)
assert "HEIF" not in Image.OPEN
"""
    path = saved(encoded(picture(), "HEIF"))
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("threads", "avif", "more_for_heic"), [(1, 1, 0), (3, 3, 3)])
def test_decoders_keep_to_the_threads_given(saved, monkeypatch, threads, avif, more_for_heic):
    files = [encoded(picture(), kind) for kind in ("AVIF", "HEIF")]
    asked = []

    def watch(module, name):
        opener = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: asked.append(args) or opener(*args))

    watch(AvifImagePlugin._avif, "AvifDecoder")
    watch(pillow_heif.heif._pillow_heif, "load_file")
    monkeypatch.setattr(parallel, "SMALL_PHOTO_BYTES", 0)
    for data in files:
        [result] = load_many([saved(data)], SMALL, threads)
        assert result.shape == SMALL.shape
    assert (asked[0][2], asked[1][1]) == (avif, more_for_heic)
    assert (AvifImagePlugin.DEFAULT_MAX_THREADS, pillow_heif.options.DECODE_THREADS) == (0, 4)


def jpeg_claiming(width, height, progressive=False):
    """A tiny grey JPEG with another size in its header. Each further block takes two zero bits."""
    grey = Image.new("RGB", (16, 16), "grey")
    data = bytearray(encoded(grey, "JPEG", progressive=progressive, optimize=True))
    frame = data.index(b"\xff\xc2" if progressive else b"\xff\xc0")
    struct.pack_into(">HH", data, frame + 5, height, width)
    return data


def test_a_200_megapixel_jpeg_loads_within_30_mb(saved):
    blocks = 16320 * 12240 // 64 * 3 // 2
    path = saved(jpeg_claiming(16320, 12240)[:-4] + bytes(blocks // 4) + b"\xff\xd9")
    [result] = load_many([path], Preprocessing(**RAW), decode_budget=30_000_000)
    np.testing.assert_allclose(result, 0.5, atol=0.01)


def test_a_progressive_jpeg_is_charged_for_its_full_size(saved):
    path = saved(jpeg_claiming(4000, 3000, progressive=True))
    [result] = load_many([path], Preprocessing(), decode_budget=30_000_000)
    assert "too large for the memory limit" in str(result)


def bmp_claiming(width, height):
    data = bytearray(encoded(picture(), "BMP"))
    struct.pack_into("<ii", data, 18, width, height)
    return data


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (jpeg_claiming(20000, 20000), "limit of 256 megapixels"),
        (jpeg_claiming(16320, 12240, progressive=True), "80 megapixels for a progressive JPEG"),
        (bmp_claiming(10000, 10000), "limit of 80 megapixels"),
        (bmp_claiming(1, 70000), "65,535 on a side"),
    ],
    ids=["JPEG", "progressive", "other formats", "side"],
)
def test_a_photo_past_a_limit_is_refused_from_its_header(saved, data, reason):
    with pytest.raises(PhotoError, match=reason):
        load(saved(data), SMALL)


def test_a_huge_file_is_refused_unread(saved):
    path = saved(encoded(picture(), "WEBP"))
    os.truncate(path, limits.MAX_FILE_BYTES + 1)
    with pytest.raises(PhotoError, match="limit of 512 MB"):
        load(path, SMALL)


@pytest.mark.parametrize("fit", ["crop", "stretch", "pad"])
@pytest.mark.parametrize("size", [(1, 60000), (60000, 1), (1, 1)])
def test_extreme_shapes_load(saved, size, fit):
    result = load(saved(encoded(Image.new("L", size, 255), "PNG")), Preprocessing(fit=fit, **RAW))
    assert result.shape == (3, 224, 224)
    assert result.max() == 1
