"""The activation cache: what the prefix made of each photo. All of it can be made again."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from gap_edge.runtime.roll.items import Item, Source
from gap_edge.runtime.roll.rows import HEADER, Rows


def row_name(prefix: str, item: Item) -> str:
    return f"{prefix}-{item.key}"


class Cache:
    """The rows of one prefix, in a folder that all bundles share."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._rows, self._prefix = Rows(folder / "activations"), prefix

    def held(self, items: Iterable[Item]) -> set[str]:
        """The keys of those that have a row."""
        names = set(self._rows.names())
        return {item.key for item in items if row_name(self._prefix, item) in names}

    def read(self, item: Item) -> memoryview | None:
        return self._rows.read(row_name(self._prefix, item))

    def write(self, item: Item, values: np.ndarray) -> None:
        self._rows.write(
            row_name(self._prefix, item), values.tobytes(), msgspec.msgpack.encode(item.source)
        )

    def tidy(self, needed: Collection[str], stream: bytes, room: int) -> None:
        """Of rows that are not `needed`, erase those of photos that are gone, and the oldest.

        At most `room` bytes of them stay. Photos that came from `stream` count as gone.
        """
        spare, dropped = [], []
        for name in set(self._rows.names()).difference(needed):
            tag = self._rows.read_tag(name)
            with suppress(OSError, ValueError):
                source = msgspec.msgpack.decode(tag, type=Source)
                if source.origin != stream and not source.is_gone():
                    status = (self._rows.folder / name).stat()
                    size = status.st_size - HEADER.size - len(tag)
                    spare.append((status.st_mtime_ns, size, name))
                    continue
            dropped.append(name)
        for _, size, name in sorted(spare, reverse=True):
            room -= size
            if room < 0:
                dropped.append(name)
        self._rows.drop(dropped)
