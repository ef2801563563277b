"""Small copies of the roll's photos, with none of their metadata."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gap_edge.errors import InputError, PhotoError
from gap_edge.interpreter.sessions import available_cores
from gap_edge.photos import Preprocessing, find_photos, load_many
from gap_edge.photos.skipped import path_text
from gap_edge.storage import StrPath

THUMBNAIL = Preprocessing(size=(128, 128), fit="pad", mean=(0.0,) * 3, std=(1.0,) * 3)


def thumbnails(names: Sequence[str], folder: StrPath) -> dict[str, bytes]:
    """JPEGs, for the names that `folder` still has. No name can lead outside it."""
    by_ending = {
        path_text("/".join(photo.parts[start:])): photo
        for photo in sorted(find_photos(folder), key=lambda photo: -len(photo.parts))
        for start in range(len(photo.parts))
    }
    found = [name for name in names if name in by_ending]
    if names and not found:
        raise InputError(
            f"{folder} holds none of the run's photos, such as {names[0]}. "
            "Give --embed-photos the folder that `adapt` was given."
        )
    images = load_many((by_ending[name] for name in found), THUMBNAIL, available_cores())
    return {
        name: _jpeg(image)
        for name, image in zip(found, images, strict=True)
        if not isinstance(image, PhotoError)
    }


def _jpeg(planes: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray((planes.transpose(1, 2, 0) * 255).round().astype(np.uint8)).save(
        content, "JPEG"
    )
    return content.getvalue()
