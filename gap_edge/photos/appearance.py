"""From stored pixels to what a viewer shows: upright, opaque, 8 bits a channel, sRGB."""

import functools
import io
import itertools

import numpy as np
from PIL import ExifTags, Image, ImageCms

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = {_TURNS[orientation] for orientation in (5, 6, 7, 8)}
_EXIF_BLOCKS = ("exif", "Raw profile type exif")


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """The turn that the EXIF orientation asks for, if any."""
    # Asked directly, Pillow falls back on XMP's orientation, which browsers ignore.
    exif_only = Image.Image()
    exif_only.info = {key: image.info[key] for key in _EXIF_BLOCKS if key in image.info}
    try:
        return _TURNS.get(exif_only.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo whose EXIF block is damaged, however it is damaged
        return None


def swaps_sides(turn: Image.Transpose | None) -> bool:
    return turn in _SIDEWAYS


def is_opaque_8_bit(image: Image.Image) -> bool:
    return image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data


def opaque_8_bit(image: Image.Image) -> Image.Image:
    """The picture in a mode that can be resampled, with white behind what is transparent."""
    if is_opaque_8_bit(image):
        return image
    if image.mode.startswith(("I", "F")):
        return _deep_grey_to_8_bit(image)
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    if layer.getbbox(alpha_only=True) is None:  # renderers and frame buffers leave alpha unset
        return layer.convert("RGB")
    page = Image.new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """Apply an embedded ICC profile, such as a phone's Display P3."""
    if not isinstance(profile, bytes):
        return image
    transform = _transform_to_srgb(profile, image.mode)
    return image if transform is None else transform.apply(image)


def _deep_grey_to_8_bit(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    if image.mode.startswith("I;16") or image.format == "PPM":
        tags = getattr(image, "tag_v2", {})
        bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
        levels = (values >> (bits - 8)).astype(np.uint8)
        zero_is_white = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        return Image.fromarray(~levels if zero_is_white else levels)
    # 32-bit pixels state no white level, so take the least of the usual ones that holds them.
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    peak = float(values.max())
    values *= 255 / next((white for white in (1, 255, 65535) if peak <= white), peak)
    return Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))


@functools.lru_cache(maxsize=4)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None  # viewers also ignore a profile that is damaged or made for other channels
    return None if _only_rounds(transform, mode) else transform


def _only_rounds(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    """Whether the profile is sRGB already, which its name does not tell."""
    colours = list(itertools.product(range(0, 256, 51), repeat=Image.getmodebands(mode)))
    chart = Image.frombytes(mode, (len(colours), 1), np.array(colours, np.uint8).tobytes())
    moved = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return bool(np.abs(moved).max() <= 1)
