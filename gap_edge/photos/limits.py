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

# Bytes per pixel that a decoder holds beside Pillow's copy of the picture.
_WORKING_BYTES = {"WEBP": 13, "AVIF": 9, "HEIF": 7, "TIFF": 8}
_HOLDS_FILE = ("WEBP", "AVIF", "HEIF", "TIFF")


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise PhotoError(
            f"a file of {size / 1e6:.0f} MB, past the limit of {MAX_FILE_BYTES / 1e6:.0f} MB"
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


def decode_bytes(image: Image.Image, file_size: int, scaled_size: tuple[int, int]) -> int:
    """An upper estimate of the memory it takes to decode a picture and scale it."""
    per_pixel = 4 + _WORKING_BYTES.get(image.format or "", 0)
    if not appearance.is_opaque_8_bit(image):
        per_pixel += 4 if image.mode == "RGBA" else 8
    # Scaling narrows every row first; the result is then copied a few times, last as floats.
    scaling = 4 * min(scaled_size) * image.height + 32 * min(scaled_size) ** 2
    held_file = 2 * file_size if image.format in _HOLDS_FILE else 0
    return per_pixel * image.width * image.height + scaling + held_file
