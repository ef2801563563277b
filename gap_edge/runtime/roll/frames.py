"""Frames that an app adds as its camera takes them. Only their activations are kept."""

import dataclasses
import threading

from gap_edge.photos.skipped import Skipped
from gap_edge.runtime.roll.cache import Entry
from gap_edge.runtime.roll.encoder import Encoder
from gap_edge.runtime.roll.items import Item, Photos, digest, identify, sample

# Frames count as more recent than any file.
NEWEST = 2**64


class Frames:
    """An endless stream, thinned to a bounded sample that favours recent frames."""

    def __init__(self, encoder: Encoder, stream: bytes, limit: int) -> None:
        self._encoder, self._stream, self._limit = encoder, stream, limit
        self._lock = threading.Lock()
        self._count = len(self._entries())
        self.pinned: set[str] = set()
        """What an unfinished run is using, and so must stay."""

    def add(self, photos: Photos) -> list[Skipped]:
        # Whatever its source, a frame belongs to the stream: its file may be temporary.
        identified = identify(photos, self._stream)
        items = [
            dataclasses.replace(
                item, key=digest(self._stream, item.key.encode()), origin=self._stream
            )
            for item in identified
        ]
        skipped: dict[str, Skipped] = {}
        for _ in self._encoder.encode(items, skipped):
            with self._lock:
                self._count += 1
                # Thinning reads every row's key, so let a few gather first.
                if self._count > len(self.pinned) + self._limit * 1.1:
                    self._thin()
        return list(skipped.values())

    def pin(self) -> list[Item]:
        """The frames kept so far, which now stay until `pinned` is cleared."""
        with self._lock:
            entries = self._entries()
            self.pinned = {entry.key for entry in entries}
        return [
            Item(entry.key, self._stream, f"<frame {entry.arrival}>", None, NEWEST + entry.arrival)
            for entry in entries
        ]

    def _entries(self) -> list[Entry]:
        cache = self._encoder.cache
        return [entry for entry in cache.entries(self._stream) if entry.prefix == cache.prefix]

    def _thin(self) -> None:
        entries = self._entries()
        loose = [entry for entry in entries if entry.key not in self.pinned]
        ages = [loose[-1].arrival - entry.arrival for entry in loose]
        kept = set(sample([entry.key for entry in loose], ages, self._limit))
        dropped = [entry for index, entry in enumerate(loose) if index not in kept]
        self._encoder.cache.drop(dropped)
        self._count = len(entries) - len(dropped)
