"""Export a checkpoint, or any PyTorch classifier, as a bundle."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import torch
from torch import nn
from torchvision.transforms import Compose

from gap_edge import importers
from gap_edge.bundle.manifest import EngineName, Manifest
from gap_edge.errors import ExportError, InputError
from gap_edge.exporters.assembly import Parts, assemble
from gap_edge.exporters.autodiff import NoGradientRule
from gap_edge.importers.transforms import from_compose
from gap_edge.interpreter.engines.ort_training import training_api
from gap_edge.models.gan import Replicator
from gap_edge.photos import Preprocessing, find_by_label
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress
from gap_edge.storage import StrPath
from gap_edge.surgery.cut import Depth
from gap_edge.surgery.head import split_head
from gap_edge.training.checkpoint import is_own, restore_own
from gap_edge.training.labelled import encode
from gap_edge.training.replicator import fit_replicator, posteriors_from_head
from gap_edge.userfiles import read_classes
from gap_edge.userfiles.preprocessing import changed, read_preprocessing

DEPTHS: tuple[Depth, ...] = get_args(Depth)
# A model is normally near perfect on the images that it was trained on.
DOUBTFUL_ACCURACY = 0.7


@dataclass(frozen=True)
class Exported:
    manifest: Manifest
    source_accuracy: float | None = None
    """On the source images, if any were given."""
    notes: list[str] = field(default_factory=list)
    """What export assumed or noticed, which the user should confirm."""
    skipped: list[Skipped] = field(default_factory=list)


def export_model(
    model: nn.Module,
    classes: Sequence[str],
    preprocessing: Preprocessing | Compose,
    out: StrPath = "model.gap",
    *,
    source_images: StrPath | None = None,
    depth: Depth = "tail",
    crop_and_flip: bool = False,
    engine: EngineName = "onnxruntime",
    on_progress: OnProgress | None = None,
) -> Exported:
    """Export a classifier that ends in a linear layer. The model itself is not changed."""
    if not isinstance(preprocessing, Preprocessing):
        preprocessing = from_compose(preprocessing)
    parts = _take_apart(model, type(model).__name__, classes, preprocessing)
    return _export(parts, None, Path(out), source_images, depth, crop_and_flip, engine, on_progress)


def export_checkpoint(
    checkpoint: StrPath,
    out: StrPath = "model.gap",
    *,
    arch: str | None = None,
    classes: Sequence[str] | StrPath | None = None,
    preprocess: StrPath | None = None,
    source_images: StrPath | None = None,
    depth: Depth | None = None,
    crop_and_flip: bool = False,
    engine: EngineName = "onnxruntime",
    on_progress: OnProgress | None = None,
) -> Exported:
    """Export a checkpoint from `train`, or a torchvision or timm classifier's saved weights."""
    contents = importers.read_file(Path(checkpoint))
    if Path(out).exists() and Path(out).samefile(checkpoint):
        raise InputError(f"{out} is the checkpoint itself. Choose another --out.")
    replicator, notes = None, []
    if is_own(contents):
        own = restore_own(contents)
        described, classifier, replicator = own.description, own.classifier, own.replicator
        if arch not in (None, described.arch):
            raise InputError(f"{checkpoint} is a {described.arch}, not {arch}. Leave out --arch.")
        head = classifier.head.as_linear()
        names = _checked(_names(classes, head.out_features) or described.classes, head)
        parts = Parts(
            described.arch, names, described.preprocessing, classifier.backbone,
            classifier.bottleneck, head,
        )  # fmt: skip
        depth = depth or described.depth
    else:
        found = importers.restore(contents, arch)
        notes = list(found.notes)
        classes = _names(classes, found.classes) or found.class_names
        if classes is None:
            classes = [str(index) for index in range(found.classes)]
            notes.append(
                f"The classes are numbered from 0 to {found.classes - 1}. Name them with --classes."
            )
        stated = changed(found.preprocessing, read_preprocessing(preprocess) if preprocess else {})
        parts = _take_apart(found.model, found.arch, classes, stated)
    if preprocess and replicator is not None:
        raise InputError(f"{checkpoint} states its own preprocessing. Leave out --preprocess.")
    done = _export(
        parts,
        replicator,
        Path(out),
        source_images,
        depth or "tail",
        crop_and_flip,
        engine,
        on_progress,
    )
    return replace(done, notes=notes + done.notes)


def _names(classes: Sequence[str] | StrPath | None, count: int) -> Sequence[str] | None:
    return read_classes(classes, count) if isinstance(classes, str | os.PathLike) else classes


def _take_apart(
    model: nn.Module, arch: str, classes: Sequence[str], preprocessing: Preprocessing
) -> Parts:
    backbone, head = split_head(model, preprocessing.shape)
    return Parts(arch, _checked(classes, head), preprocessing, backbone, None, head)


def _checked(classes: Sequence[str], head: nn.Linear) -> tuple[str, ...]:
    names = tuple(map(str, classes))
    if head.out_features < 2:
        raise ExportError("The model has one output. gap-edge needs a logit for each class.")
    if len(names) != head.out_features:
        raise InputError(
            f"There are {len(names)} class names, but the model has {head.out_features} classes. "
            "Give one name for each output, in the model's order."
        )
    return names


def _export(
    parts: Parts,
    replicator: Replicator | None,
    out: Path,
    source_images: StrPath | None,
    depth: Depth,
    crop_and_flip: bool,
    engine: EngineName,
    on_progress: OnProgress | None,
) -> Exported:
    if depth not in DEPTHS or engine not in get_args(EngineName):
        raise InputError(f"Choose a depth of {DEPTHS} and an engine of {get_args(EngineName)}.")
    if crop_and_flip and depth != "all":
        raise InputError("Only a network that learns whole sees new crops. Add --depth all.")
    if engine == "ort-training":
        training_api()  # In the wrong environment, fail before the slow part.
    accuracy, notes, skipped = None, [], []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        posteriors, labels = posteriors_from_head(parts.head)
        if source_images is not None:
            images = find_by_label(source_images, parts.classes)
            real = encode(images, parts.preprocessing, parts.logits, on_progress)
            accuracy = float((real.values.argmax(1) == real.labels).float().mean())
            skipped = real.skipped
            if accuracy < DOUBTFUL_ACCURACY:
                notes.append(
                    f"The model gets only {accuracy:.1%} of the source images right. "
                    "Check the preprocessing and the order of the classes."
                )
            absent = ~torch.isin(labels, real.labels)
            posteriors = torch.cat([real.values.float().softmax(1), posteriors[absent]])
            labels = torch.cat([real.labels, labels[absent]])
        if replicator is None or source_images is not None:
            replicator = fit_replicator(posteriors, labels, on_progress)
    try:
        manifest = assemble(parts, replicator, out, depth, engine, on_progress, crop_and_flip)
    except NoGradientRule as error:
        raise ExportError(
            f"The op {error.op} in the layer {error.layer!r} has no gradient rule. The deepest "
            f"that works is --depth {_deepest_that_works(parts, replicator, depth, engine)}."
        ) from error
    return Exported(manifest, accuracy, notes, skipped)


def _deepest_that_works(
    parts: Parts, replicator: Replicator, failed: Depth, engine: EngineName
) -> Depth:
    if failed == "all":
        with tempfile.TemporaryDirectory() as folder:
            try:
                assemble(parts, replicator, Path(folder) / "trial.gap", "tail", engine)
            except NoGradientRule:
                return "bottleneck"
        return "tail"
    return "bottleneck"
