"""How large a photo may be, and how much memory its decoding takes."""

import os
from typing import BinaryIO

from PIL import Image, JpegImagePlugin

from gap_edge.errors import PhotoError
from gap_edge.photos import appearance

MAX_JPEG_PIXELS = 256_000_000  # a baseline JPEG streams through the decoder at down to 1/8 scale
MAX_PIXELS = 80_000_000  # any other photo is held whole
MAX_SIDE = 65_535
MAX_FILE_BYTES = 512_000_000
MAX_PROFILE_BYTES = 16_000_000
MAX_CLIP_HOURS = 48

# Bytes per pixel that a decoder holds beside Pillow's copy of the picture. These decoders also
# hold the whole file.
_WORKING_BYTES = {"WebP": 13, "AVIF": 8, "HEIC": 6, "TIFF": 8}


class OverBudget(PhotoError):
    """A photo that could be decoded with more memory."""


def check_budget(needed: int, budget: int | None) -> None:
    if budget is not None and needed > budget:
        raise OverBudget(
            f"too large for the memory limit: decoding it takes {needed / 1e6:.0f} MB, and "
            f"{budget / 1e6:.0f} MB is left for that"
        )


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise PhotoError(
            f"a file of {size / 1e6:.0f} MB, past the limit of {MAX_FILE_BYTES / 1e6:.0f} MB"
        )


def check_clip_length(seconds: float) -> None:
    if seconds > 3600 * MAX_CLIP_HOURS:
        raise PhotoError(
            f"a clip of {seconds / 3600:,.0f} hours, past the limit of {MAX_CLIP_HOURS} hours"
        )


def check_pixels(size: tuple[int, int], limit: int = MAX_PIXELS, kind: str = "its format") -> None:
    width, height = size
    if min(size) < 1:
        raise PhotoError("the picture has no pixels")
    if width * height > limit:
        raise PhotoError(
            f"{width}x{height} pixels, past the limit of {limit / 1e6:.0f} megapixels for {kind}"
        )
    if max(size) > MAX_SIDE:
        raise PhotoError(f"{width}x{height} pixels, past the limit of {MAX_SIDE:,} on a side")


def coefficient_bytes(image: JpegImagePlugin.JpegImageFile, file: BinaryIO) -> int:
    """What a JPEG of several scans holds at any scale. Call this right after opening it."""
    # The header ends with that of the first scan, whose length tells if it has every channel.
    file.seek(-(8 + 2 * image.layers), os.SEEK_CUR)
    if file.read(2) == b"\xff\xda" and not image.info.get("progressive"):
        return 0
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * image.width * image.height * sum(samples) // max(samples)


def file_bytes(format_name: str, file_size: int) -> int:
    """What a decoder holds of the file itself, from the moment that it is opened."""
    return 2 * file_size if format_name in _WORKING_BYTES else 0


def clip_bytes(size: tuple[int, int], threads: int) -> int:
    """An upper estimate: a video decoder holds earlier frames, and more for each thread."""
    return (40 + 6 * threads) * size[0] * size[1]


def pixel_bytes(format_name: str, image: Image.Image, scaled_size: tuple[int, int]) -> int:
    """An upper estimate of the memory it takes to decode a picture and scale it."""
    per_pixel = 4 + _WORKING_BYTES.get(format_name, 0)
    if not appearance.is_opaque_8_bit(image):
        per_pixel += 4 if image.mode == "RGBA" else 8
    # Scaling narrows every row first; the result is then copied a few times, last as floats.
    scaling = 4 * min(scaled_size) * image.height + 32 * min(scaled_size) ** 2
    return per_pixel * image.width * image.height + scaling
