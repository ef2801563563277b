"""Real files that trip image loaders, each checked against what a viewer shows."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from gap_edge.photos import Preprocessing, find_photos, load

SIDE = 64
WHOLE = Preprocessing((SIDE, SIDE), "stretch", mean=(0, 0, 0), std=(1, 1, 1))


@pytest.fixture
def folder(shared_data):
    return shared_data / "camera-files"


def seen(path):
    return 255 * load(path, WHOLE).transpose(1, 2, 0)


def shrunk(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)


def distance(first, second):
    return np.abs(first - second).mean()


def test_every_photo_is_found_and_no_licence(folder):
    photos = {path for path in folder.rglob("*.*") if path.suffix not in (".md", ".txt")}
    assert set(find_photos(folder)) == photos


@pytest.mark.parametrize("orientation", range(2, 9))
def test_each_exif_orientation_comes_upright(folder, orientation):
    upright = seen(folder / "exif-orientation-examples/Landscape_1.jpg")
    turned = seen(folder / f"exif-orientation-examples/Landscape_{orientation}.jpg")
    assert distance(turned, upright) < 1


@pytest.mark.parametrize(
    "name",
    [
        "exif-orientation-examples/Landscape_1.jpg",
        "exif-samples/jolla.jpg",
        "pillow/flower.webp",
        "pillow/frozenpond.mpo",
        "pillow/pil_sample_rgb.jpg",
        "pillow_heif/RGB_16__128x128.png",
    ],
)
def test_an_upright_rgb_photo_is_its_first_frame(folder, name):
    with Image.open(folder / name) as image:
        assert distance(seen(folder / name), shrunk(image.convert("RGB"))) < 1


@pytest.mark.parametrize("name", ["exif-samples/iphone_13_pro_max.HEIC", "pillow_heif/arrow.heic"])
def test_an_iphone_photo_is_turned_once_and_brought_from_display_p3_to_srgb(folder, name):
    image = pillow_heif.open_heif(folder / name).to_pillow()  # libheif turns it itself
    assert image.height > image.width
    stored = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    profile = io.BytesIO(image.info["icc_profile"])
    shown = ImageCms.profileToProfile(stored, profile, ImageCms.createProfile("sRGB"))
    result = seen(folder / name)
    assert distance(result, shrunk(shown)) < 0.01 < distance(result, shrunk(stored))


def test_a_cmyk_jpeg_looks_like_its_rgb_twin(folder):
    twin = seen(folder / "pillow/pil_sample_rgb.jpg")
    assert distance(seen(folder / "pillow/pil_sample_cmyk.jpg"), twin) < 12
    assert distance(255 - twin, twin) > 200  # what the usual fault, inverted inks, would give


@pytest.mark.parametrize("name", ["pil123p.png", "transparent.webp", "transparency.avif"])
def test_transparency_shows_white(folder, name):
    with Image.open(folder / "pillow" / name) as image:
        page = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        result = seen(folder / "pillow" / name)
        assert distance(result, shrunk(page.convert("RGB"))) < 1
        assert distance(result, shrunk(image.convert("RGBA").convert("RGB"))) > 10


def test_16_bit_grey_keeps_its_ramp_from_white_to_black(folder):
    rows = seen(folder / "pillow_heif/L_16__128x128.png").mean(axis=(1, 2))
    np.testing.assert_allclose(rows, np.linspace(255, 0, SIDE), atol=4)


def test_a_rotated_avif_has_its_sky_on_top(folder):
    red, _, blue = seen(folder / "pillow/rot1mir0.avif").transpose(2, 0, 1)
    assert (blue - red)[:8].mean() > 10  # sky
    assert (blue - red)[-8:].mean() < -10  # grass
