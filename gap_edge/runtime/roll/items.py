"""Which photos a run uses, and how each is recognised from one run to the next."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from gap_edge.photos import Photo, Still, name_of

STREAM = b"stream:"
YEAR_NS = 365 * 86_400 * 10**9


class Source(msgspec.Struct, frozen=True, array_like=True):
    origin: bytes
    """A file's path, or the name of the stream that a photo with no file came in by."""
    version: str = ""
    """Changes whenever the file does."""

    def is_gone(self) -> bool:
        return bool(self.version) and _file_version(self.origin)[0] != self.version


FRAME = Source(STREAM + b"frames")


class Item(msgspec.Struct, frozen=True, array_like=True):
    """A photo as a saved run remembers it. Stored labels hold one too, so only add fields."""

    key: str
    """Changes whenever the photo does."""
    name: str
    source: Source
    taken: float = 0
    """Larger for a more recent photo."""
    moment: tuple[int, float] | None = None
    """Of a clip's frame: its number, and its time in seconds."""

    def on_disk(self) -> Path | Still | None:
        if not self.source.version:
            return None
        path = Path(os.fsdecode(self.source.origin))
        return Still(path, *self.moment) if self.moment else path


def identify(photos: Iterable[Photo], stream: bytes) -> Iterator[tuple[Item, Photo]]:
    """Photos with no file are said to come from `stream`."""
    for index, photo in enumerate(photos):
        name = name_of(photo, index)
        if isinstance(photo, Image.Image | np.ndarray):
            yield Item(_content_key(photo, stream, index), name, Source(stream), index), photo
            continue
        origin = os.fsencode(Path(photo.clip if isinstance(photo, Still) else photo).absolute())
        version, taken = _file_version(origin)
        source = Source(origin, version)
        if isinstance(photo, Still):
            key, moment = (
                digest(version.encode(), b"%d" % photo.index),
                (photo.index, photo.seconds),
            )
            yield Item(key, name, source, taken + photo.seconds * 1e9, moment), photo
        else:
            yield Item(version, name, source, taken), photo


def _file_version(path: bytes) -> tuple[str, float]:
    """A file's version, and when it was written."""
    try:
        status = Path(os.fsdecode(path)).stat()
    except (OSError, ValueError):
        return digest(path), 0
    return digest(path, b"%d %d" % (status.st_size, status.st_mtime_ns)), float(status.st_mtime_ns)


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
    """Times over a year apart may be by different clocks, so each such era has its own newest.

    A board with no clock battery starts in 1970, and added frames are only counted.
    """
    newest_first = sorted(range(len(items)), key=lambda index: -items[index].taken)
    ages = [0] * len(items)
    for newer, older in pairwise(newest_first):
        same_era = items[newer].taken - items[older].taken < YEAR_NS
        ages[older] = ages[newer] + 1 if same_era else 0
    return [items[index] for index in sample([item.key for item in items], ages, limit)]


def is_flat(photo: Image.Image | np.ndarray) -> bool:
    """A dead lens gives frames of one colour, all alike. Each counts, or no run would see them."""
    pixels = np.asarray(photo)
    return pixels.ndim > 1 and bool((pixels == pixels[:1, :1]).all())


def _content_key(photo: Image.Image | np.ndarray, stream: bytes, index: int) -> str:
    try:
        looks: tuple[object, ...] = (index if is_flat(photo) else None,)
        if isinstance(photo, np.ndarray):
            looks += (photo.shape, photo.dtype)
        else:
            looks += (photo.size, photo.mode, photo.getpalette(), photo.info.get("exif"))
        return digest(stream, repr(looks).encode(), photo.tobytes())
    except (OSError, ValueError):  # An image that cannot load is skipped when it is decoded.
        return digest(stream, b"%d" % id(photo))
