"""A simulated camera, and all that may befall it. `check` holds it to what the manual promises."""

import hashlib
import os
import random
import time
from collections import Counter
from unittest import mock

import numpy as np
from PIL import Image

import gap_edge
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import InputError
from gap_edge.runtime.folder.history import MOST_EVENTS, stored_record
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.folder.verified import read_model
from tests.runtime import killer as calls
from tests.runtime.killer import KILLED
from tests.runtime.support import flip, variant

MOST_PHOTOS = 40
YEAR = 365 * 86_400


class Device:
    def __init__(self, home, bundle, scenes, killer, seed, **settings):
        self.home, self.scenes, self.killer = home, scenes, killer
        self.out, self.roll, self.cache = home / "adapted", home / "roll", home / "cache"
        self.roll.mkdir(parents=True)
        self.first_bundle = self.bundle = bundle
        self.settings = gap_edge.Settings(threads=1, cache_dir=self.cache, **settings)
        self.chance, self.noise = random.Random(seed), np.random.default_rng(seed)
        self.clock, self.shade, self.counts = 56.0 * YEAR, 0.0, Counter()
        self.frames, self.damaged_frames, self.damaged_models = set(), set(), set()
        self.has_model, self.held_model, self.fraction = False, None, 0.0
        self.shades = {}
        self.take_photos(24)

    def take_photos(self, count):
        """The camera keeps a ring of its latest photos."""
        for frame in self._capture(count):
            self.counts["photos"] += 1
            self.clock += 60
            path = self.roll / f"{self.counts['photos']:06}.png"
            Image.fromarray(frame).save(path)
            os.utime(path, (self.clock, self.clock))
        for path in sorted(self.roll.iterdir())[:-MOST_PHOTOS]:
            path.unlink()

    def delete_photos(self, count):
        for path in self.chance.sample(sorted(self.roll.iterdir()), count):
            path.unlink()
        self.counts["deleted photos"] += count
        self.take_photos(count)

    def add(self, count, **fate):
        arguments = (self.bundle, self.out, self.settings, self._capture(count))
        result = self._call(calls.add, arguments, fate)
        now = self._frames_on_disk()
        # Thinning alone removes frames here, and leaves as many as a run may use.
        new, lost = now - self.frames, self.frames - now
        if lost or (result != KILLED and len(new) < count):
            (folder,) = {path.parent for path in lost | new}
            assert sum(path.parent == folder for path in now) >= self.settings.max_images
        assert result in ([], KILLED)
        self.shades |= {path.parent: self.shade for path in new}
        self.counts["frames"] += len(new)
        self.frames = now

    def run(self, max_steps=None):
        """A slice in a new Adaptation. The record, which says whether it paused."""
        events = []
        with self._clock(), gap_edge.Adaptation(self.bundle, self.out, self.settings) as adaptation:
            record = adaptation.run(self.roll, max_steps=max_steps, on_progress=events.append)
        # Only a frame that turns out to be damaged makes a run start over.
        lost_a_frame = any(photo.path.startswith("<frame") for photo in record.skipped)
        if events and events[-1].phase == "Adapting":
            assert lost_a_frame or events[-1].fraction >= self.fraction, "the run lost ground"
            self.fraction = events[-1].fraction
        self._ran(record)
        return record

    def run_and_kill(self, **fate):
        """Whether it was killed before it could finish."""
        arguments = (self.roll, self.bundle, self.out, self.settings)
        record = self._call(gap_edge.adapt, arguments, fate)
        if record == KILLED:
            self.fraction = 0.0  # It may have finished, so that the next run is a new one.
            return True
        self._ran(record)
        return False

    def last_run_id(self):
        return getattr(stored_record(self.out), "run_id", None)

    def has_run_since(self, run_id):
        return self.last_run_id() not in (None, run_id) and not list(
            self.cache.glob("*/runs/*.roll")
        )

    def flip_a_byte(self):
        """Anywhere, short of the last good copy of the model."""
        files = [p for top in (self.out, self.cache) for p in sorted(top.rglob("*")) if p.is_file()]
        copies = {self._sha256(self.out / name) for name in ("model.onnx", "spare.onnx")}
        at_risk = len(copies) > 1 or copies & self.damaged_models or (self.out / ".next").exists()
        kinds = {}
        for path in files:
            if path.stat().st_size and not (at_risk and path.suffix == ".onnx"):
                kinds.setdefault(path.name if path.suffix else path.parent, []).append(path)
        if not kinds:
            return
        path = self.chance.choice(self.chance.choice(list(kinds.values())))
        flip(path, self.chance.random(), self.chance.randrange(8))
        self.counts["flipped bytes"] += 1
        self.fraction = 0.0
        self.damaged_models.add(self._sha256(path))
        self.damaged_frames |= {path} & self.frames
        if path.name in ("history.json", "run.json"):
            # Either holds a hold alone, but not if the other is damaged as well.
            twins = {self._sha256(self.out / name) for name in ("history.json", "run.json")}
            self.held_model = None if twins <= self.damaged_models | {None} else self.held_model

    def jump_clock(self):
        self.clock = self.chance.choice([0, 30 * YEAR, 56 * YEAR, 90 * YEAR, self.clock / 1.001])
        self.counts["clock jumps"] += 1

    def rollback(self, **fate):
        result = self._call(gap_edge.rollback, (self.out,), fate)
        if isinstance(result, InputError):
            return
        self.fraction, self.held_model = 0.0, None
        if result != KILLED:
            self.counts["rollbacks"] += 1
            status = gap_edge.status(self.out)
            assert status.held
            assert status.model_sha256 == result.sha256
            if status.last_run and status.last_run.bundle_sha256 == self._sha256(self.bundle):
                self.held_model = result.sha256

    def release(self):
        if self.has_model:
            with self._clock():
                gap_edge.rollback(self.out, release=True)
            self.held_model = None

    def ship(self, new_layers, use=None):
        """With `use`, the new bundle's every verdict is that."""
        self.counts["bundles"] += 1
        self.shade += 0.001 * new_layers
        target = self.home / f"{self.counts['bundles']}.gap"
        self.bundle = variant(self.first_bundle, target, shade=self.shade, use=use)
        self.fraction, self.held_model = 0.0, None

    def check(self):
        self._check_model()
        self._check_frames()
        with Bundle(self.bundle) as bundle:
            row, most = bundle.manifest.activation.nbytes + 300, self.settings.max_images
            state = sum(tensor.nbytes for tensor in bundle.manifest.tensors.values())
        streams = len({path.parent for path in self.frames})
        assert len(self.frames) <= streams * (2.1 * most + 32)
        # Four models, and as many staged. A saved run, and half of the next. Two prefixes' rows.
        rows = len(self.frames) + (self.counts["bundles"] + 2) * MOST_PHOTOS
        files = [path for top in (self.out, self.cache) for path in top.rglob("*")]
        used = sum(path.stat().st_size for path in files if path.is_file())
        assert used <= 8 * self.counts["model bytes"] + 3 * state + rows * row + 300_000
        self.counts["most bytes on disk"] = max(self.counts["most bytes on disk"], used)

    def _check_model(self):
        self.has_model |= (self.out / "model.onnx").exists()
        if not self.has_model:
            return
        good = read_model(self.out)
        self.counts["model bytes"] = len(good.content)
        assert hashlib.sha256(good.content[:-78]).hexdigest().encode() == good.content[-64:]
        assert good.sha256 not in self.damaged_models
        assert good.sha256 == (self.held_model or good.sha256)
        assert bool(good.warning) == (self._sha256(self.out / "model.onnx") != good.sha256)
        classifier = gap_edge.Classifier(self.out, threads=1)
        assert classifier.warning == good.warning
        assert 0 < classifier.predict(self.scenes[0]).confidence <= 1
        assert len(OutputFolder(self.out).read_history().events) <= MOST_EVENTS

    def _check_frames(self):
        now, record = self._frames_on_disk(), stored_record(self.out)
        for path in self.frames - now:
            listed = f"<frame {path.name[33:]}>" in {photo.path for photo in record.skipped}
            foreign = self.shades[path.parent] != self.shade
            unusable = foreign and "frames were deleted" in str(record.notes)
            assert unusable or (listed and path in self.damaged_frames), (path, record.notes)
            self.counts["frames deleted, with the reason given"] += 1
        self.frames = now

    def _ran(self, record):
        assert isinstance(record, gap_edge.Record), record
        if record.outcome != "paused":
            self.fraction = 0.0
            self.counts["runs"] += 1
            self.counts[f"runs: {record.outcome}"] += 1
            assert record.held or not self.held_model

    def _call(self, function, arguments, fate):
        if fate:
            result = self.killer.call(function, *arguments, **fate)
        else:
            with self._clock():
                result = calls._live(function, arguments)
        self.counts["kills"] += result == KILLED
        if isinstance(result, Exception) and function != gap_edge.rollback:
            raise result
        return result

    def _capture(self, count):
        scenes = np.stack(self.chance.choices(self.scenes, k=count))
        return list((scenes + self.noise.normal(0, 4, scenes.shape)).clip(0, 255).astype(np.uint8))

    def _frames_on_disk(self):
        return set(self.cache.glob("gap-edge-frames-1/*/*/[!.]*"))

    def _clock(self):
        return mock.patch.object(time, "time", lambda: self.clock)

    @staticmethod
    def _sha256(path):
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
