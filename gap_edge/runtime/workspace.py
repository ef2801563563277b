"""What the runs of one bundle into one folder work with."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice, tee
from pathlib import Path

from gap_edge.errors import PhotoError
from gap_edge.photos import Photo, name_of
from gap_edge.photos.skipped import Skipped
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.roll.frames import Frames, frame_key
from gap_edge.runtime.roll.items import FRAME, Item, digest
from gap_edge.runtime.roll.migration import carry_over_frames
from gap_edge.runtime.roll.places import frames_folder
from gap_edge.runtime.settings import Settings
from gap_edge.runtime.store import Store
from gap_edge.storage import StrPath

FRAMES_AT_ONCE = 32


class Workspace(Store):
    def __init__(self, bundle: StrPath, out: StrPath, settings: Settings) -> None:
        self.output = OutputFolder(out)
        self.output.require_ours()
        self.out = os.fsencode(Path(out).resolve())
        name = digest(self.out)
        super().__init__(bundle, name, settings)
        self.frames = Frames(frames_folder(settings.cache_dir) / name, self.encoder.lineage)
        try:
            self.notes = list(filter(None, [carry_over_frames(settings.cache_dir)]))
            """What the next run to finish must tell."""
        except BaseException:
            self.close()
            raise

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
        if item.source == FRAME:
            return self._whole(self.frames.rows.read(item.key))
        return super().read(item)

    def held(self, items: Sequence[Item]) -> set[str]:
        """The keys that have an activation on disk, sound or not."""
        return self.cache.held(items) | set(self.frames.rows.names())

    def _pinned_frames(self) -> set[str]:
        roll = self.saved.read_roll()
        return {item.key for item in roll.photos} if roll else set()
