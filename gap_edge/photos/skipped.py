"""A photo that was left out, and why."""

import os
from typing import Self

import msgspec

from gap_edge.storage import StrPath


def path_text(path: StrPath | bytes) -> str:
    """A path as valid Unicode, which a file's name need not be."""
    return os.fsencode(path).decode(errors="backslashreplace")


class Skipped(msgspec.Struct, frozen=True):
    path: str
    reason: str

    @classmethod
    def of(cls, path: StrPath, error: Exception) -> Self:
        return cls(path_text(path), path_text(str(error)))
