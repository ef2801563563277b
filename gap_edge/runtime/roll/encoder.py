"""Keeps the cache in step with the photos: runs the prefix on new ones and drops those gone."""

import time
from collections.abc import Collection, Generator, Sequence
from contextlib import closing

import msgspec
import numpy as np

from gap_edge.bundle.manifest import PREFIX_GRAPH
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError, PhotoError
from gap_edge.interpreter.engines.standard import StandardEngine
from gap_edge.photos import load_many
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import Pace, Progress
from gap_edge.runtime.roll.cache import Cache, Entry
from gap_edge.runtime.roll.items import STREAM, Item, digest, file_key
from gap_edge.storage import StrPath

PHOTOS_PER_COMMIT = 32


class Encoder:
    def __init__(self, bundle: Bundle, cache_dir: StrPath | None, threads: int) -> None:
        self._manifest = bundle.manifest
        self._threads = threads
        self._engine = StandardEngine(bundle, threads)
        self.cache = Cache(cache_dir, _prefix_key(bundle), bundle.manifest.activation)

    def encode(
        self, items: Sequence[Item], skipped: dict[str, Skipped], decode_budget: int | None = None
    ) -> Generator[Progress, None, None]:
        """Put the photos into the cache, or into `skipped` if they cannot be read."""
        # A frame has no photo to read again, so one that has left the cache is simply gone.
        skipped |= {i.key: Skipped(i.name, "it left the cache") for i in items if i.photo is None}
        items = [item for item in items if item.photo is not None]
        photos = (item.photo for item in items if item.photo is not None)
        images = load_many(photos, self._manifest.preprocessing, self._threads, decode_budget)
        pace = Pace("Reading photos")
        rows: list[tuple[str, bytes, np.ndarray]] = []
        with closing(images):
            for done, item in enumerate(items, 1):
                started = time.monotonic()
                image = next(images)
                if isinstance(image, PhotoError):
                    skipped[item.key] = Skipped.of(item.name, image)
                else:
                    rows.append((item.key, item.origin, self._activation(image)))
                if rows and (len(rows) == PHOTOS_PER_COMMIT or done == len(items)):
                    self.cache.add(rows)
                    rows = []
                try:
                    yield pace.after(1, time.monotonic() - started, len(items) - done, len(items))
                except GeneratorExit:
                    self.cache.add(rows)
                    raise

    def make_room(self, wanted: Collection[str], stream: bytes, limit: int) -> set[str]:
        """Drop photos that are gone, then the oldest unwanted ones. Returns the keys at hand.

        Of the photos that came from `stream`, any that is no longer wanted counts as gone.
        """
        at_hand, spare, dropped = set(), [], []
        for entry in self.cache.entries():
            if entry.prefix == self.cache.prefix and entry.key in wanted:
                at_hand.add(entry.key)
            elif entry.origin == stream or _is_gone(entry):
                dropped.append(entry)
            else:
                spare.append(entry)
        room = limit - len(wanted) * self._manifest.activation.nbytes
        for entry in reversed(spare):
            room -= entry.size
            if room < 0:
                dropped.append(entry)
        self.cache.drop(dropped)
        return at_hand

    def release(self) -> None:
        self._engine.release()

    def _activation(self, image: np.ndarray) -> np.ndarray:
        # One at a time is as fast as a batch on a CPU, and its result cannot depend on the others.
        values = self._engine.run(PREFIX_GRAPH, {"images": image[None]}).get("activations")
        expected = self._manifest.activation
        if values is None or (values.shape, values.dtype) != ((1, *expected.shape), expected.dtype):
            raise BundleError("The bundle's prefix does not match its manifest. Export it again.")
        return values


def _is_gone(entry: Entry) -> bool:
    is_file = not entry.origin.startswith(STREAM)
    return is_file and file_key(entry.origin)[0] != entry.key


def _prefix_key(bundle: Bundle) -> str:
    """The same for two bundles only if they turn every photo into the same activation."""
    manifest = bundle.manifest
    graph = manifest.graphs[PREFIX_GRAPH]
    members = [graph.member, *(manifest.tensors[name].member for name in graph.constants)]
    contents = [member and manifest.members[member] for member in members]
    return digest(msgspec.json.encode([contents, manifest.preprocessing, manifest.activation]))
