"""From whatever a caller names or hands over to single photos."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gap_edge.errors import InputError, MissingDependencyError, PhotoError
from gap_edge.photos import clips, pixels
from gap_edge.photos.clips import DEFAULT_EVERY, Still
from gap_edge.photos.decode import Photo, with_reason
from gap_edge.photos.find import find_photos
from gap_edge.photos.pixels import PixelFormat
from gap_edge.photos.skipped import path_text

Photos = Photo | Iterable[Photo]
"""A folder, the path of a photo or a clip, a Pillow image, a uint8 array, or several of those."""


def expand(
    photos: Photos, every: float = DEFAULT_EVERY, pixel_format: PixelFormat = "rgb"
) -> Iterator[Photo]:
    """Each photo: what folders hold, a still of each clip `every` seconds, and arrays in RGB."""
    pixels.check_pixel_format(pixel_format)
    if isinstance(photos, np.ndarray) and pixels.is_one_frame(photos, pixel_format):
        yield pixels.to_rgb(photos, pixel_format)
    elif isinstance(photos, Image.Image | Still):
        yield photos
    elif isinstance(photos, str | os.PathLike):
        if os.path.isfile(photos):  # noqa: PTH113
            yield from expand_files([Path(photos)], every, strict=True)
        else:
            yield from expand_files(find_photos(photos, clips=True), every)
    elif isinstance(photos, Iterable) and not isinstance(photos, bytes):
        for photo in photos:
            # In a list, a photo that has just been deleted is skipped like an unreadable one.
            if isinstance(photo, str | os.PathLike) and not Path(photo).is_dir():
                yield from expand_files([Path(photo)], every)
            else:
                yield from expand(photo, every, pixel_format)
    else:
        raise InputError(f"A {type(photos).__name__} is no photo. Give paths, images or arrays.")


def expand_files(
    paths: Sequence[Path], every: float = DEFAULT_EVERY, *, strict: bool = False
) -> Iterator[Path | Still]:
    """Photos as they are, and clips as their stills. `strict` refuses a clip that cannot open."""
    if not 0 < every < math.inf:
        raise InputError(f"--every is {every}. Give a number of seconds above 0.")
    if paths and all(map(clips.is_clip, paths)):
        try:
            clips.opencv()
        except MissingDependencyError as error:
            raise MissingDependencyError(f"{paths[0]} is {error}.") from None
    for path in paths:
        if not clips.is_clip(path):
            yield path
        elif not isinstance(stills := with_reason(clips.stills, path, every), PhotoError):
            yield from stills
        elif strict:
            raise InputError(f"{path} cannot be used: {stills}. Give another clip.")
        else:
            yield Still(path, 0, 0)  # reading it fails likewise, which lists it with the reason


def name_of(photo: Photo, index: int) -> str:
    """A still is named as in a link to that moment of its clip."""
    if isinstance(photo, Still):
        return f"{path_text(photo.clip)}#t={photo.seconds:.12g}"
    return path_text(photo) if isinstance(photo, str | os.PathLike) else f"<image {index}>"
