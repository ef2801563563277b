"""Which photos a run uses, and how each is recognised from one run to the next."""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gap_edge.errors import InputError
from gap_edge.photos import Photo, find_photos
from gap_edge.photos.skipped import path_text
from gap_edge.storage import StrPath

Photos = StrPath | Photo | Iterable[StrPath | Photo]
"""A folder, a photo's path, a Pillow image, a uint8 array, or several of those."""

STREAM = b"stream:"


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    """Changes whenever the photo does."""
    origin: bytes
    name: str
    photo: Photo | None
    """None for a frame, of which only the activation is kept."""
    taken: int = 0
    """Larger for a more recent photo."""


def expand(photos: Photos) -> Iterable[Photo]:
    """Each photo, with folders replaced by what they hold."""
    one_image = isinstance(photos, np.ndarray) and photos.ndim < 4
    if one_image or isinstance(photos, Image.Image):
        yield photos  # type: ignore[misc]
    elif isinstance(photos, str | os.PathLike):
        yield from [Path(photos)] if os.path.isfile(photos) else find_photos(photos)  # noqa: PTH113
    elif isinstance(photos, Iterable) and not isinstance(photos, bytes):
        for photo in photos:
            # In a list, a photo that has just been deleted is skipped like an unreadable one.
            gone = isinstance(photo, str | os.PathLike) and not Path(photo).is_dir()
            yield from [Path(photo)] if gone else expand(photo)  # type: ignore[arg-type]
    else:
        raise InputError(f"A {type(photos).__name__} is no photo. Give paths, images or arrays.")


def name_of(photo: Photo, index: int) -> str:
    return path_text(photo) if isinstance(photo, str | os.PathLike) else f"<image {index}>"


def identify(photos: Photos, stream: bytes) -> list[Item]:
    """Photos with no file are said to come from `stream`. A photo given twice counts once."""
    items: dict[str, Item] = {}
    for index, photo in enumerate(expand(photos)):
        if isinstance(photo, str | os.PathLike):
            origin = os.fsencode(Path(photo).absolute())
            key, taken = file_key(origin)
        else:
            origin, key, taken = stream, _content_key(photo, stream), index
        items.setdefault(key, Item(key, origin, name_of(photo, index), photo, taken))
    return list(items.values())


def file_key(path: bytes) -> tuple[str, int]:
    """A file's key, and when it was written."""
    try:
        status = Path(os.fsdecode(path)).stat()
    except (OSError, ValueError):
        return digest(path), 0
    return digest(path, b"%d %d" % (status.st_size, status.st_mtime_ns)), status.st_mtime_ns


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def sample(keys: Sequence[str], ages: Sequence[int], limit: int) -> list[int]:
    """The indices of `limit` photos, in order. Ages count photos, back from the newest.

    A photo's weight halves with every `limit` photos that follow it, and its luck comes from its
    key, so a grown roll keeps most of its earlier sample, and so of its cache.
    """

    def rank(index: int) -> float:
        luck = (int(keys[index][:12], 16) + 0.5) / 16**12
        return math.log(-math.log(luck)) + math.log(2) * ages[index] / limit

    return sorted(sorted(range(len(keys)), key=rank)[:limit])


def sample_items(items: Sequence[Item], limit: int) -> list[Item]:
    newest_first = sorted(range(len(items)), key=lambda index: -items[index].taken)
    ages = np.argsort(newest_first).tolist()
    return [items[index] for index in sample([item.key for item in items], ages, limit)]


def _content_key(photo: Image.Image | np.ndarray, stream: bytes) -> str:
    try:
        if isinstance(photo, np.ndarray):
            return digest(stream, f"{photo.shape} {photo.dtype}".encode(), photo.tobytes())
        looks = (photo.size, photo.mode, photo.getpalette(), photo.info.get("exif"))
        return digest(stream, repr(looks).encode(), photo.tobytes())
    except (OSError, ValueError):  # An image that cannot load is skipped when it is decoded.
        return digest(stream, b"%d" % id(photo))
