"""What the runs of one bundle into one folder work with."""

import os
from contextlib import ExitStack
from pathlib import Path

from gap_edge.bundle.reader import Bundle
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.plan import plan_for
from gap_edge.runtime.roll.encoder import Encoder
from gap_edge.runtime.roll.frames import Frames
from gap_edge.runtime.roll.items import STREAM, digest
from gap_edge.runtime.saved_run import SavedRun
from gap_edge.runtime.settings import Settings
from gap_edge.storage import StrPath


class Workspace:
    def __init__(self, bundle: StrPath, out: StrPath, settings: Settings) -> None:
        self.settings = settings
        self.output = OutputFolder(out)
        self.output.require_ours()
        with ExitStack() as opened:
            self.bundle = opened.enter_context(Bundle(bundle))
            self.plan = plan_for(self.bundle.manifest, settings)
            self.encoder = Encoder(self.bundle, settings.cache_dir, self.plan.threads)
            opened.callback(self.encoder.cache.close)
            name = digest(os.fsencode(Path(out).resolve()))
            self.stream = STREAM + name.encode()
            self.saved = SavedRun(self.encoder.cache.folder / f"run-{name}.npz")
            self.frames = Frames(self.encoder, self.stream + b"/frames", self.plan.max_images)
            if header := self.saved.header():
                self.frames.pinned = set(header.photos)
            self.close = opened.pop_all().close
