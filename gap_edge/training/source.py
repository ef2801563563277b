"""Train the paper's source classifier and its replicator from a folder of labelled images."""

from dataclasses import dataclass

import torch

from gap_edge.errors import InputError
from gap_edge.photos import find_labelled, find_photos
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress
from gap_edge.storage import StrPath
from gap_edge.surgery.cut import Depth
from gap_edge.training.adversary import Adversary
from gap_edge.training.checkpoint import Checkpoint
from gap_edge.training.trainer import Trainer

DEFAULT_ARCH = "mobilenetv3_large_100.ra_in1k"


@dataclass(frozen=True)
class Trained:
    checkpoint: Checkpoint
    images: int
    target_images: int
    epochs: int
    accuracy: float
    """On the labelled images that it was trained on."""
    skipped: list[Skipped]


def train(
    images: StrPath,
    arch: str = DEFAULT_ARCH,
    *,
    depth: Depth | None = None,
    epochs: int | None = None,
    seed: int = 0,
    target_images: StrPath | None = None,
    distill: bool = False,
    on_progress: OnProgress | None = None,
) -> Trained:
    """Train on a folder that holds one folder per class. No label of `target_images` is read."""
    folders = find_labelled(images)
    if len(folders) < 2:
        raise InputError(f"{images} holds one class. Give it a folder for each of at least two.")
    if distill and target_images is None:
        raise InputError("--distill softens the alignment with a target. Give --target-images.")
    unlabeled = [] if target_images is None else find_photos(target_images)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        trainer = Trainer(arch, list(folders), depth, on_progress)
        data = trainer.encode(dict(enumerate(folders.values())))
        target = trainer.encode({0: unlabeled}) if unlabeled else None
        targets = target.values if target else data.values[:0]
        adversary = Adversary(targets, len(folders), distill) if target else None
        epochs = epochs or trainer.usual_epochs(data, adversarial=bool(target))
        trainer.fit(data, epochs, adversary)
        posteriors = trainer.posteriors(data)
        checkpoint = trainer.checkpoint(posteriors, data.labels)
    accuracy = float((posteriors.argmax(1) == data.labels).float().mean())
    skipped = data.skipped + (target.skipped if target else [])
    return Trained(checkpoint, len(data.labels), len(targets), epochs, accuracy, skipped)
