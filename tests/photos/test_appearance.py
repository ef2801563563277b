"""Profiles, pixel depths, transparency and metadata, as phones and other programs write them."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from gap_edge.errors import PhotoError
from gap_edge.photos import load
from tests.photos.samples import SMALL, encoded, grey_levels_apart, noise, picture

GREEN, GREEN_FROM_P3 = (90, 180, 80), (41, 183, 63)
# Each primary's XYZ under D50, and the parameters of sRGB's curve.
P3 = [(0.51512, 0.2412, -0.00105), (0.29198, 0.69225, 0.04189), (0.1571, 0.06657, 0.78407)]
SRGB = [(0.43607, 0.22249, 0.01392), (0.38515, 0.71687, 0.09708), (0.14307, 0.06061, 0.7141)]
SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
LINEAR = (1, 1, 0, 1, 0)


def profile(name, primaries, curve=SRGB_CURVE):
    """An ICC profile of RGB primaries or, with none, of grey."""

    def fixed(values):
        return b"".join(struct.pack(">i", round(65536 * value)) for value in values)

    tags = {b"desc": b"desc" + struct.pack(">4xI", len(name) + 1) + name.encode().ljust(128, b"\0")}
    for channel in [b"r", b"g", b"b"] if primaries else [b"k"]:
        tags[channel + b"TRC"] = b"para" + struct.pack(">4xH2x", 3) + fixed(curve)
    for channel, xyz in zip([b"r", b"g", b"b"], primaries, strict=False):
        tags[channel + b"XYZ"] = b"XYZ " + bytes(4) + fixed(xyz)
    header = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[:128])
    table, end = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for tag, data in tags.items():
        table, end = table + tag + struct.pack(">II", end, len(data)), end + len(data)
    header[:4], header[16:20] = struct.pack(">I", end), b"RGB " if primaries else b"GRAY"
    return bytes(header) + table + b"".join(tags.values())


def colour_of(photo):
    return tuple((255 * load(photo, SMALL)[:, 8, 12]).round())


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize(
    ("icc", "stored", "shown"),
    [
        (profile("sRGB EOTF with DCI-P3 Color Gamut", P3), GREEN, GREEN_FROM_P3),
        (profile("Display P3", P3), GREEN, GREEN_FROM_P3),
        (profile("sRGB-elle-V4-g10.icc", SRGB, LINEAR), (55, 55, 55), (128, 128, 128)),
        (profile("Linear Grey", [], LINEAR), 55, (128, 128, 128)),
    ],
    ids=["P3 named sRGB", "P3", "linear named sRGB", "grey"],
)
def test_a_profile_counts_for_what_it_does(saved, kind, icc, stored, shown):
    flat = Image.new("L" if stored == 55 else "RGB", (8, 8), stored)
    result = colour_of(saved(encoded(flat, kind, icc_profile=icc)))
    assert result == pytest.approx(shown, abs=3 if kind == "JPEG" else 0)


def test_srgb_under_any_name_changes_nothing(saved):
    path = saved(encoded(noise(), "PNG", icc_profile=profile("c2", SRGB)))
    np.testing.assert_array_equal(load(path, SMALL), SMALL.apply(noise()))


def grey_tiff(bits, level, zero_is_white=False):
    """Four by four pixels. Pillow writes none of these."""
    packed = int(f"{level:0{bits}b}" * 16, 2).to_bytes(2 * bits)
    data = struct.pack("<H", level) * 16 if bits == 16 else packed
    tags = {256: 4, 257: 4, 258: bits, 262: int(not zero_is_white), 273: 8, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


@pytest.mark.parametrize(
    ("data", "level"),
    [
        (grey_tiff(12, 1606), 100),
        (grey_tiff(16, 100 * 257, zero_is_white=True), 155),
        (b"P5 2 2 1023\n" + struct.pack(">H", 401) * 4, 100),
        (b"P6 2 2 4095\n" + struct.pack(">H", 1606) * 12, 100),
        (b"P5 2 2 65535\n" + struct.pack(">H", 200) * 4, 0),
        (b"P2\n# by hand\n2 2\n15\n6 6 6 6\n", 102),
    ],
    ids=["12-bit TIFF", "inverted TIFF", "10-bit PGM", "12-bit PPM", "dark PGM", "text PGM"],
)
def test_brightness_follows_the_depth_that_the_file_states(saved, data, level):
    assert colour_of(saved(data)) == (level,) * 3


def test_a_depth_that_cannot_be_read_is_not_just_called_damage(saved):
    with pytest.raises(PhotoError, match="a kind of TIFF that is not supported"):
        load(saved(grey_tiff(14, 1000)), SMALL)


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("TIFF", "RGBA")])
def test_alpha_that_is_zero_everywhere_is_ignored(saved, kind, mode):
    image = picture().convert(mode)
    expected = SMALL.apply(image)
    image.putalpha(0)
    for photo in (saved(encoded(image, kind)), np.asarray(image.convert("RGBA"))):
        np.testing.assert_array_equal(load(photo, SMALL), expected)
    image.putpixel((0, 0), (255,) * len(mode))
    assert colour_of(saved(encoded(image, kind))) == (255, 255, 255)


@pytest.mark.parametrize("after_the_pixels", [False, True])
@pytest.mark.parametrize(
    ("name", "start", "content", "shown"),
    [
        (b"zTXt", b"workflow\0\0", b"x", GREEN),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0", b"x", GREEN),
        (b"zTXt", b"Raw profile type exif\0\0", b"x", GREEN),
        (b"iCCP", b"large\0\0", profile("Display P3", P3), GREEN_FROM_P3),
    ],
    ids=["text", "XMP", "EXIF as text", "profile"],
)
def test_a_png_is_read_whatever_it_carries(saved, name, start, content, shown, after_the_pixels):
    chunk = io.BytesIO()
    PngImagePlugin.putchunk(chunk, name, start, zlib.compress(content.ljust(1_500_000)))
    data = encoded(Image.new("RGB", (8, 8), GREEN), "PNG")
    at = data.index(b"IEND" if after_the_pixels else b"IDAT") - 4
    assert colour_of(saved(data[:at] + chunk.getvalue() + data[at:])) == shown


def test_exif_that_imagemagick_wrote_as_png_text_turns_the_picture(saved):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Orientation] = 3
    text.add_text("Raw profile type exif", f"\nexif\n32\n{exif.tobytes().hex()}", zip=True)
    result = load(saved(encoded(picture(), "PNG", pnginfo=text)), SMALL)
    assert grey_levels_apart(result, SMALL.apply(picture().rotate(180))) < 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
def test_a_rotation_stated_only_in_xmp_is_ignored_as_in_a_browser(saved, kind):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode())
    options = {"PNG": {"pnginfo": text}, "TIFF": {"tiffinfo": {700: xmp}}}.get(kind, {"xmp": xmp})
    # The HEIC encoder would act on the rotation, so it goes in once the file is written.
    data = (
        encoded(picture(), kind, **options)
        if kind != "HEIF"
        else encoded(picture(), kind, xmp=xmp.replace(b"3", b"1")).replace(b'tion="1"', b'tion="3"')
    )
    assert xmp in data
    assert grey_levels_apart(load(saved(data), SMALL), SMALL.apply(picture())) < 4
