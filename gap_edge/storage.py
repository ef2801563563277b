"""Writes that a crash, a power cut or a full disk cannot leave half done."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gap_edge.errors import StorageError

StrPath = str | os.PathLike[str]
PARTIAL = ".partial"


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Report a failure of the file system as a StorageError."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check its folder's free space and permissions, then run again."
        ) from error


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "w+b", opener=lambda at, flags: os.open(at, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def require_writable(path: Path) -> None:
    """Fail now, not after minutes of work."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
