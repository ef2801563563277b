"""Find each device's folder among those that a user names."""

import os
from collections.abc import Iterable
from pathlib import Path

from gap_edge.errors import InputError
from gap_edge.runtime.folder.files import CONTRIBUTION, HISTORY, MODEL, RECORD
from gap_edge.storage import StrPath

Folders = StrPath | Iterable[StrPath]
FAILURE = "failure.txt"
"""Says why a device's latest run left no record."""
DEVICE_FILES = {CONTRIBUTION, FAILURE, HISTORY, MODEL, RECORD}
ADAPTED = "adapted"
MOST_LEVELS = 3


def device_folders(given: Folders) -> list[Path]:
    """Each once, sorted. A path with nothing of ours stays in, so that it is listed as such."""
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not paths:
        raise InputError("No folder was given. Name the devices' folders, or one that holds them.")
    found = (folder for path in map(Path, paths) for folder in _search(path, MOST_LEVELS) or [path])
    return sorted({os.path.realpath(path): path for path in sorted(found, reverse=True)}.values())


def device_names(folders: list[Path]) -> list[str]:
    """What tells the folders apart: their paths, less what they all start with."""
    paths = [Path(os.path.abspath(folder)) for folder in folders]  # noqa: PTH100  It keeps links.
    homes = [path.parent if path.name == ADAPTED else path for path in paths]
    shared = os.path.commonpath([home.parent for home in homes])
    return [home.relative_to(shared).as_posix() for home in homes]


def _search(folder: Path, levels: int) -> list[Path]:
    """The devices at or below a folder, with the folders beside them that should have been one."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
        inner = [folder / entry.name for entry in entries if levels and entry.is_dir()]
    except (OSError, ValueError):
        return []
    below = {child: _search(child, levels - 1) for child in inner}
    found = [device for devices in below.values() for device in devices]
    if any(entry.name in DEVICE_FILES for entry in entries):
        return [folder, *found]
    if not found or below.get(folder / ADAPTED):  # Beside `adapted` lie a device's photos.
        return found
    return found + [child for child, devices in below.items() if not devices]
