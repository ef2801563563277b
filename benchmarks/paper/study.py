"""One data set under one backbone. Each product of it is made once, and kept on disk."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import torch

from gap_edge.exporters.api import export_checkpoint
from gap_edge.models.digits import DIGIT_NETS
from gap_edge.photos import find_by_label, find_labelled
from gap_edge.storage import replacing
from gap_edge.surgery.cut import Depth
from gap_edge.training.labelled import Encoded
from gap_edge.training.supervised import LABEL_SMOOTHING
from gap_edge.training.trainer import Trainer

BATCH_SIZE = 64
TEST = ".test"
"""Ends the name of a domain's test split. With none, a run is scored on what it adapted to."""
Pair = tuple[str, str]


@dataclass(frozen=True)
class Study:
    data: Path
    arch: str
    depth: Depth
    source_epochs: int
    device: str
    out: Path

    @cached_property
    def domains(self) -> list[str]:
        folders = (path.name for path in self.data.iterdir() if path.is_dir())
        return sorted(name for name in folders if not name.endswith(TEST) and name[0] != ".")

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(find_labelled(self.data / self.domains[0]))

    @property
    def folder(self) -> Path:
        return self.out / f"{self.data.resolve().name}-{self.arch.replace('/', '-')}-{self.depth}"

    def scored_on(self, domain: str) -> str:
        return domain + TEST if (self.data / (domain + TEST)).is_dir() else domain

    def once(self, measure: Callable[[], dict[str, Any]], **run: Any) -> dict[str, Any]:
        """What `measure` gives. It is not called if runs.jsonl has a line for this run."""
        run = json.loads(json.dumps(run | {"source_epochs": self.source_epochs}))
        log = self.folder / "runs.jsonl"
        self.folder.mkdir(parents=True, exist_ok=True)
        log.touch()
        for done in map(json.loads, log.read_text().splitlines()):
            if done["run"] == run:
                return done["result"]
        click.echo(f"Running {run}", err=True)
        result = measure()
        with log.open("a") as file:
            file.write(json.dumps({"run": run, "result": result}) + "\n")
        return result

    def trainer(self) -> Trainer:
        torch.manual_seed(0)
        trainer = Trainer(self.arch, self.classes, self.depth)
        trainer.move_to(self.device)
        return trainer

    def encoded(self, domain: str) -> Encoded:
        """The frozen layers are the pretrained ones, so this serves every source model."""
        path = self.folder / f"{domain}.encoded"
        if not path.exists():
            encoded = self.trainer().encode(find_by_label(self.data / domain, self.classes))
            with replacing(path) as file:
                torch.save((encoded.values, encoded.labels), file)
        return Encoded(*torch.load(path, mmap=True), skipped=[])

    def checkpoint(self, domain: str, smoothing: float = LABEL_SMOOTHING) -> Path:
        path = self.folder / f"{domain}-{self.source_epochs}-epochs-smoothing-{smoothing}.pt"
        if not path.exists():
            data = self.encoded(domain)
            trainer = self.trainer()
            if self.depth == "bottleneck" or self.arch in DIGIT_NETS:
                trainer.fit_as_published(
                    data, self.source_epochs, batch_size=BATCH_SIZE, smoothing=smoothing
                )
            else:
                trainer.fit(data, self.source_epochs)
            trainer.checkpoint(trainer.features(data), data.labels).save(path)
        return path

    def bundle(self, domain: str) -> Path:
        checkpoint = self.checkpoint(domain)
        path = checkpoint.with_suffix(".gap")
        if not path.exists():
            whole_photos = self.depth == "all" and self.arch not in DIGIT_NETS
            export_checkpoint(checkpoint, path, depth=self.depth, crop_and_flip=whole_photos)
        return path
