"""What the runs of one bundle into one folder work with."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path

import numpy as np

from gap_edge.bundle.reader import Bundle
from gap_edge.errors import DamageError, PhotoError
from gap_edge.photos import Photo, name_of
from gap_edge.photos.skipped import Skipped
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.plan import plan_for
from gap_edge.runtime.roll.cache import Cache, row_name
from gap_edge.runtime.roll.encoder import Encoder
from gap_edge.runtime.roll.frames import Frames, frame_key
from gap_edge.runtime.roll.items import FRAME, STREAM, Item, digest
from gap_edge.runtime.roll.migration import carry_over_frames
from gap_edge.runtime.roll.places import cache_folder, frames_folder
from gap_edge.runtime.saved_run import SavedRun
from gap_edge.runtime.settings import Settings
from gap_edge.storage import StrPath, make_private

FRAMES_AT_ONCE = 32


class Workspace:
    def __init__(self, bundle: StrPath, out: StrPath, settings: Settings) -> None:
        self.settings = settings
        self.output = OutputFolder(out)
        self.output.require_ours()
        self.out = os.fsencode(Path(out).resolve())
        name, cache = digest(self.out), cache_folder(settings.cache_dir)
        self.stream = STREAM + name.encode()
        self.saved = SavedRun(cache / "runs" / f"{name}.roll")
        with ExitStack() as opened:
            self.bundle = opened.enter_context(Bundle(bundle))
            self.plan = plan_for(self.bundle.manifest, settings)
            self.encoder = Encoder(self.bundle, self.plan.threads)
            make_private(cache)
            self.cache = Cache(cache, self.encoder.prefix)
            self.frames = Frames(frames_folder(settings.cache_dir) / name, self.encoder.prefix)
            self.notes = list(filter(None, [carry_over_frames(settings.cache_dir)]))
            """What the next run to finish must tell."""
            self.close = opened.pop_all().close

    def add_frames(self, photos: Iterable[Photo], first: int) -> list[Skipped]:
        """`first` is the number by which the first photo with no file is named."""
        skipped, (named, read) = [], tee(photos)
        with closing(self.encoder.encode(read)) as activations:
            results = enumerate(zip(named, activations, strict=True), first)
            while batch := list(islice(results, FRAMES_AT_ONCE)):
                frames = {}
                for index, (photo, values) in batch:
                    if isinstance(values, PhotoError):
                        skipped.append(Skipped.of(name_of(photo, index), values))
                    else:
                        frames[frame_key(photo, values.tobytes())] = values.tobytes()
                self.frames.add(frames, self.plan.max_images, self._pinned_frames)
        return skipped

    def read(self, item: Item) -> memoryview | None:
        """None if its activation is missing or damaged."""
        row = self.frames.rows.read(item.key) if item.source == FRAME else self.cache.read(item)
        return row if row and len(row) == self.bundle.manifest.activation.nbytes else None

    def held(self, items: Sequence[Item]) -> set[str]:
        """The keys that have an activation on disk, sound or not."""
        return self.cache.held(items) | set(self.frames.rows.names())

    def tidy_cache(self, wanted: Iterable[Item]) -> None:
        """Make room for these photos. What the paused runs of other folders need stays too."""
        own = {row_name(self.encoder.prefix, item) for item in wanted if item.source != FRAME}
        room = self.settings.cache_limit - len(own) * self.bundle.manifest.activation.nbytes
        theirs = {row_name(r.prefix, item) for r in self.saved.others() for item in r.items()}
        self.cache.tidy(own | theirs, self.stream, room)

    def _pinned_frames(self) -> set[str]:
        roll = self.saved.read_roll()
        return {item.key for item in roll.photos} if roll else set()


@dataclass(frozen=True)
class StoredPhotos:
    """Some stored activations, indexed like an array and checked as they are read."""

    space: Workspace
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
