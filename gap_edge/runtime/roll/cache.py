"""The activation cache: what the prefix made of each photo, kept where only its owner can read."""

import shutil
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from gap_edge.bundle.manifest import Tensor
from gap_edge.errors import StorageError
from gap_edge.storage import StrPath, writing_to

FOLDER = "gap-edge-cache-1"
# Deleted rows are zeroed or cut off the file, and a large page wastes little on large rows.
SETUP = """
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS activations (
    arrival INTEGER PRIMARY KEY, prefix TEXT, key TEXT, origin BLOB, data BLOB, UNIQUE (prefix, key)
);
"""
LOCK_SECONDS = 60


def cache_folder(cache_dir: StrPath | None) -> Path:
    """A folder of our own, so that making it private or clearing it touches nothing else."""
    return Path(cache_dir or platformdirs.user_cache_dir("gap-edge")).expanduser() / FOLDER


def clear_cache(cache_dir: StrPath | None = None) -> int:
    """Delete all activations, added frames and unfinished runs. Returns the bytes freed."""
    folder = cache_folder(cache_dir)
    if not folder.exists():
        return 0
    with writing_to(folder):
        freed = sum(file.stat().st_size for file in folder.iterdir())
        shutil.rmtree(folder)
    return freed


@dataclass(frozen=True)
class Entry:
    """A row without its data."""

    arrival: int
    prefix: str
    key: str
    origin: bytes
    """A photo's path, or the name of the stream that a photo with no file came in by."""
    size: int


class Cache:
    """The rows of one prefix, in a database that all bundles share. Safe to use from any thread."""

    def __init__(self, cache_dir: StrPath | None, prefix: str, activation: Tensor) -> None:
        self.folder = cache_folder(cache_dir)
        self.prefix = prefix
        self._activation = activation
        self._path = self.folder / "activations.db"
        self._lock = threading.Lock()
        with writing_to(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
        with self._reporting():
            self._database = sqlite3.connect(self._path, LOCK_SECONDS, check_same_thread=False)
            self._database.executescript(SETUP)

    def entries(self, origin: bytes | None = None) -> list[Entry]:
        """The rows of every prefix, oldest first."""
        query = (
            "SELECT arrival, prefix, key, origin, length(data) FROM activations "
            "WHERE ?1 IS NULL OR origin = ?1 ORDER BY arrival"
        )
        with self._transaction() as database:
            return [Entry(*row) for row in database.execute(query, (origin,))]

    def add(self, rows: Sequence[tuple[str, bytes, np.ndarray]]) -> None:
        """Each row is a key, an origin and an activation."""
        with self._transaction() as database:
            database.executemany(
                "INSERT OR IGNORE INTO activations (prefix, key, origin, data) VALUES (?, ?, ?, ?)",
                ((self.prefix, key, origin, values.tobytes()) for key, origin, values in rows),
            )

    def drop(self, entries: Collection[Entry]) -> None:
        with self._transaction() as database:
            arrivals = ((entry.arrival,) for entry in entries)
            database.executemany("DELETE FROM activations WHERE arrival = ?", arrivals)

    def read(self, keys: Sequence[str]) -> np.ndarray:
        batch = np.empty((len(keys), *self._activation.shape), self._activation.dtype)
        query = "SELECT data FROM activations WHERE prefix = ? AND key = ?"
        with self._transaction() as database:
            for slot, key in zip(batch, keys, strict=True):
                row = database.execute(query, (self.prefix, key)).fetchone()
                if row is None or len(row[0]) != slot.nbytes:
                    raise StorageError(
                        f"A photo left the cache in {self.folder} during the run. Run again, "
                        "and give runs that work at the same time a --cache-dir each."
                    )
                slot.reshape(-1)[:] = np.frombuffer(row[0], slot.dtype)
        return batch

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._reporting(), self._database:
            yield self._database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = "Check that folder's free space and permissions, then run again."
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                # Nobody tends a device, so its next run must find a cache that works.
                self._path.unlink(missing_ok=True)
                remedy = "It has been emptied. Run again."
            raise StorageError(
                f"Cannot use the cache in {self.folder}: {error}. {remedy}"
            ) from error


@dataclass(frozen=True)
class CachedPhotos:
    """Some of the cache's rows, indexed like an array."""

    cache: Cache
    keys: Sequence[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.cache.read([self.keys[row] for row in rows])
