"""Carry added frames out of the first release's cache, a SQLite file, and delete the rest of it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from gap_edge.errors import StorageError
from gap_edge.runtime.roll.frames import Frames, locked
from gap_edge.runtime.roll.items import STREAM, digest
from gap_edge.runtime.roll.places import first_cache_folder, frames_folder
from gap_edge.storage import StrPath

QUERY = "SELECT arrival, prefix, origin, data FROM activations ORDER BY arrival "
SUFFIX = b"/frames"


def carry_over_frames(cache_dir: StrPath | None) -> str | None:
    """Those of every adapted folder. If it is stopped, it starts again. Says if any were lost."""
    old, frames = first_cache_folder(cache_dir), frames_folder(cache_dir)
    if not old.is_dir():
        return None
    with locked(frames):
        database = old / "activations.db"
        # What lies behind a damaged page can still be reached from the other end.
        whole = not database.exists() or any(_copy(database, frames, by) for by in ("ASC", "DESC"))
        shutil.rmtree(old, ignore_errors=True)
    return None if whole else f"{database} was damaged, so added frames in it may have been lost."


def _copy(path: Path, frames: Path, order: str) -> bool:
    """False if damage stopped it."""
    try:
        with closing(sqlite3.connect(path)) as database:
            database.text_factory = bytes
            for row in database.execute(QUERY + order):
                _keep(frames, *row)
    except sqlite3.Error as error:
        damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in damage:
            return False
        raise StorageError(
            f"Cannot read the added frames in {path}: {error}. Stop any older gap-edge that uses "
            "it and check its permissions, then run again."
        ) from error
    return True


def _keep(frames: Path, arrival: int, prefix: object, origin: object, values: object) -> None:
    if not (isinstance(prefix, bytes) and isinstance(origin, bytes) and isinstance(values, bytes)):
        return
    owner = origin.removeprefix(STREAM).removesuffix(SUFFIX)
    if origin == STREAM + owner + SUFFIX and owner.isalnum() and prefix.isalnum():
        # These rows had no checksum. An empty one is listed as damaged by the run that meets it.
        sound = np.isfinite(np.frombuffer(values, np.float16, len(values) // 2)).all()
        rows = Frames(frames / owner.decode(), prefix.decode()).rows
        rows.write_durably([(f"{digest(values)}-{abs(arrival)}", values if sound else b"")])
