"""A bundle with the cache of its activations: what any run needs, into a folder or not."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from gap_edge.bundle.reader import Bundle
from gap_edge.errors import DamageError
from gap_edge.runtime.plan import plan_for
from gap_edge.runtime.roll.cache import Cache, row_name
from gap_edge.runtime.roll.encoder import Encoder
from gap_edge.runtime.roll.items import FRAME, STREAM, Item
from gap_edge.runtime.roll.places import cache_folder
from gap_edge.runtime.saved_run import SavedRun
from gap_edge.runtime.settings import Settings
from gap_edge.storage import StrPath, make_private


class Store:
    def __init__(self, bundle: StrPath, name: str, settings: Settings) -> None:
        """`name` tells its paused run, and its photos with no file, from those of others."""
        self.settings, cache = settings, cache_folder(settings.cache_dir)
        self.stream = STREAM + name.encode()
        self.saved = SavedRun(cache / "runs" / f"{name}.roll")
        with ExitStack() as opened:
            self.bundle = opened.enter_context(Bundle(bundle))
            self.plan = plan_for(self.bundle.manifest, settings)
            self.encoder = Encoder(self.bundle, self.plan.threads)
            make_private(cache)
            self.cache = Cache(cache, self.encoder.prefix)
            opened.pop_all()

    def read(self, item: Item) -> memoryview | None:
        """None if its activation is missing or damaged."""
        return self._whole(self.cache.read(item))

    def tidy_cache(self, wanted: Iterable[Item]) -> None:
        """Make room for these photos. What the paused runs of other folders need stays too."""
        own = {row_name(self.encoder.prefix, item) for item in wanted if item.source != FRAME}
        room = self.settings.cache_limit - len(own) * self.bundle.manifest.activation.nbytes
        theirs = {row_name(r.prefix, item) for r in self.saved.others() for item in r.items()}
        self.cache.tidy(own | theirs, self.stream, room)

    def close(self) -> None:
        self.bundle.close()

    def _whole(self, row: memoryview | None) -> memoryview | None:
        return row if row and len(row) == self.bundle.manifest.activation.nbytes else None


@dataclass(frozen=True)
class StoredPhotos:
    """Some stored activations, indexed like an array and checked as they are read."""

    space: Store
    items: Sequence[Item]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        layout = self.space.bundle.manifest.activation
        batch = np.empty((len(rows), *layout.shape), layout.dtype)
        for slot, row in zip(batch, rows, strict=True):
            if (values := self.space.read(self.items[row])) is None:
                raise DamageError(
                    f"Activations in {cache_folder(self.space.settings.cache_dir)} keep changing "
                    "after they are written. Check the disk, or choose another --cache-dir."
                )
            slot.reshape(-1)[:] = np.frombuffer(values, slot.dtype)
        return batch
