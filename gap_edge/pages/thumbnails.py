"""Small copies of photos, with none of their metadata."""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from gap_edge.errors import PhotoError
from gap_edge.photos import Photo, Preprocessing, load_many


def jpegs(photos: Iterable[Photo], side: int, threads: int) -> list[bytes | None]:
    """Squares, with black around the picture. None for a photo that cannot be read."""
    square = Preprocessing(size=(side, side), fit="pad", mean=(0.0,) * 3, std=(1.0,) * 3)
    images = load_many(photos, square, threads)
    return [None if isinstance(image, PhotoError) else _jpeg(image) for image in images]


def _jpeg(planes: np.ndarray) -> bytes:
    content = io.BytesIO()
    pixels = (planes.transpose(1, 2, 0) * 255).round().astype(np.uint8)
    Image.fromarray(pixels).save(content, "JPEG")
    return content.getvalue()
