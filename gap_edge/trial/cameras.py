"""A pilot's cameras, and the order in which each took its photos."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags

from gap_edge.errors import PhotoError
from gap_edge.photos import Still, find_photos, formats
from gap_edge.photos.decode import with_reason
from gap_edge.photos.names import loose_name

Order = Literal["exif", "name", "within-class"]
ORDERS: dict[Order, str] = {
    "exif": "by the times in their EXIF",
    "name": "by file name",
    "within-class": "within each class, as their names and times give no order across classes",
}
FEWEST_SPELLS = 2
"""In a camera's own order, classes come and go. With fewer spells of each, they were sorted."""


def find_cameras(root: Path, classes: Sequence[str]) -> list[Path]:
    """The folder itself if it holds class folders, or else its folders, which hold them."""
    known = set(map(loose_name, classes))
    folders = {photo.parent.relative_to(root).parts for photo in find_photos(root, clips=True)}
    depths = {at for parts in folders for at, part in enumerate(parts) if loose_name(part) in known}
    # Cameras may be numbered as classes are, but only a class folder holds photos itself.
    if 1 not in depths or any(
        len(parts) == 1 and loose_name(parts[0]) in known for parts in folders
    ):
        return [root]
    names = {parts[0] for parts in folders if parts}
    return [root / name for name in sorted(names, key=_as_people_sort)]


def in_time_order(
    camera: Path, photos: Sequence[Path | Still], labels: np.ndarray
) -> tuple[np.ndarray, Order]:
    """The photos' indices, from the earliest. Files' own dates do not survive a copy."""
    names = [_name(camera, photo) for photo in photos]
    times = _times(photos)
    keys = list(zip(times, names, strict=True)) if times else names
    order = np.array(sorted(range(len(photos)), key=keys.__getitem__))
    spells = 1 + np.count_nonzero(np.diff(labels[order]))

    if spells >= FEWEST_SPELLS * len(set(labels)) and not _mostly_shared(keys):
        return order, "exif" if times else "name"
    return order[side_by_side(labels[order])], "within-class"


def side_by_side(labels: np.ndarray) -> np.ndarray:
    """An order that keeps each class's own, and goes through all classes at the same pace."""
    places = np.empty(len(labels))
    for label in set(labels):
        count = np.count_nonzero(labels == label)
        places[labels == label] = (np.arange(count) + 0.5) / count
    return np.argsort(places, kind="stable")


def _mostly_shared(keys: Sequence[Any]) -> bool:
    """As where each class's photos are numbered from 1."""
    return 2 * sum(count for count in Counter(keys).values() if count > 1) > len(keys)


def _name(camera: Path, photo: Path | Still) -> tuple[Any, ...]:
    """To sort by: the path below the class folder, then the moment of a clip."""
    file, seconds = (photo.clip, photo.seconds) if isinstance(photo, Still) else (photo, 0)
    return _as_people_sort("/".join(file.relative_to(camera).parts[1:])), seconds


def _as_people_sort(name: str) -> tuple[str | int, ...]:
    """9 comes before 10."""
    parts = re.split("([0-9]+)", name.casefold())
    return tuple(int(part) if at % 2 else part for at, part in enumerate(parts))


def _times(photos: Sequence[Path | Still]) -> list[str]:
    """Empty unless every photo that can be read says when it was taken."""
    times = []
    for photo in photos:
        time = with_reason(_time, photo) if isinstance(photo, Path) else ""
        if not time:
            return []
        times.append("" if isinstance(time, PhotoError) else time)
    return times if any(times) else []


def _time(path: Path) -> str:
    with path.open("rb") as file:
        exif = formats.open_image(file, formats.format_of(file)).getexif()
        return str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, "")).strip()
