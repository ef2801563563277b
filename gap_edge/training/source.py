"""Train the paper's source classifier and its replicator from a folder of labelled images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.errors import InputError
from gap_edge.method import optimizers
from gap_edge.models.architectures import published_preprocessing
from gap_edge.models.checkpoint import Checkpoint, Description
from gap_edge.models.classifier import SourceClassifier
from gap_edge.models.cut import Depth, cut
from gap_edge.models.digits import DIGIT_NETS, DIGIT_PREPROCESSING
from gap_edge.models.tail import Tail
from gap_edge.photos import Preprocessing, find_labelled
from gap_edge.progress import OnProgress, tracked
from gap_edge.runtime.record import Skipped
from gap_edge.storage import StrPath
from gap_edge.training import augment
from gap_edge.training.labelled import Encoded, encode
from gap_edge.training.reference import descend, train_forward
from gap_edge.training.replicator import fit_replicator

DEFAULT_ARCH = "mobilenetv3_large_100.ra_in1k"
BATCH_SIZE = 32
LABEL_SMOOTHING = 0.1
NEW_RATE, PRETRAINED_RATE = 1e-2, 1e-3
PRETRAINED_EPOCHS, SCRATCH_EPOCHS = 5, 30
# A small set gets more epochs, or the new layers would not settle.
MIN_STEPS = 150


@dataclass(frozen=True)
class Trained:
    checkpoint: Checkpoint
    images: int
    epochs: int
    accuracy: float
    """On the images that it was trained on."""
    skipped: list[Skipped]


def train(
    images: StrPath,
    arch: str = DEFAULT_ARCH,
    *,
    depth: Depth | None = None,
    epochs: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Trained:
    """Train on a folder that holds one folder per class."""
    folders = find_labelled(images)
    if len(folders) < 2:
        raise InputError(f"{images} holds one class. Give it a folder for each of at least two.")
    from_scratch = arch in DIGIT_NETS
    depth = depth or ("all" if from_scratch else "tail")
    if from_scratch and depth != "all":
        raise InputError(f"{arch} starts from random weights, so it needs --depth all.")
    preprocessing = DIGIT_PREPROCESSING[arch] if from_scratch else _paper_preprocessing(arch)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        classifier = SourceClassifier(arch, len(folders), preprocessing, pretrained=True)
        parts = cut(classifier.backbone, preprocessing.shape, depth)
        stored, vary = _augmentation(preprocessing, depth, from_scratch)
        data = encode(dict(enumerate(folders.values())), stored, parts.prefix, on_progress)
        steps = max(len(data.labels) // BATCH_SIZE, 1)
        usual = SCRATCH_EPOCHS if from_scratch else PRETRAINED_EPOCHS
        epochs = epochs or max(usual, math.ceil(MIN_STEPS / steps))
        tail_rate = NEW_RATE if from_scratch else PRETRAINED_RATE
        _fit(classifier, parts.tail, tail_rate, data, vary, epochs, on_progress)
        posteriors = _posteriors(classifier, parts.tail, data, vary)
        if not posteriors.isfinite().all():
            raise InputError(f"Training {arch} diverged. Try a shallower --depth.")
        replicator = fit_replicator(posteriors, data.labels, on_progress)
    description = Description(arch, tuple(folders), preprocessing, depth)
    accuracy = float((posteriors.argmax(1) == data.labels).float().mean())
    checkpoint = Checkpoint(description, classifier, replicator)
    return Trained(checkpoint, len(data.labels), epochs, accuracy, data.skipped)


def _paper_preprocessing(arch: str) -> Preprocessing:
    """The backbone's own size and colours, stretched to 8/7 of that size and then cropped."""
    published = published_preprocessing(arch)
    height, width = published.size
    resize = (height * 8 // 7, width * 8 // 7)
    return msgspec.structs.replace(published, fit="stretch", resize=resize)


def _augmentation(
    preprocessing: Preprocessing, depth: Depth, digits: bool
) -> tuple[Preprocessing, Callable[[Tensor], Tensor]]:
    """How images are stored, and what is done to each batch of them."""
    if digits:
        return preprocessing, augment.jitter
    if depth != "all":
        return preprocessing, lambda batch: batch
    uncropped = msgspec.structs.replace(preprocessing, size=preprocessing.resize, resize=None)
    return uncropped, partial(augment.crop_and_flip, size=preprocessing.size)


def _fit(
    classifier: SourceClassifier,
    tail: Tail,
    tail_rate: float,
    data: Encoded,
    vary: Callable[[Tensor], Tensor],
    epochs: int,
    on_progress: OnProgress | None,
) -> None:
    neck = torch.nn.Sequential(classifier.bottleneck, classifier.head).train()
    groups: list[dict[str, object]] = [
        {"params": list(neck.parameters())},
        {"params": list(tail.weights.values()), "lr": tail_rate},
    ]
    optimizer = torch.optim.SGD(
        groups, NEW_RATE, optimizers.MOMENTUM, weight_decay=optimizers.WEIGHT_DECAY, nesterov=True
    )
    count = len(data.labels)
    steps = max(count // BATCH_SIZE, 1)
    total = epochs * steps
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: float(optimizers.decay(torch.tensor(step / total)))
    )
    batches = (
        rows for _ in range(epochs) for rows in torch.randperm(count).split(BATCH_SIZE)[:steps]
    )
    for rows in tracked(batches, total, "Training", on_progress):
        features = train_forward(tail, _fastest(vary(data.values[rows].float())))
        loss = F.cross_entropy(neck(features), data.labels[rows], label_smoothing=LABEL_SMOOTHING)
        descend(optimizer, loss)
        schedule.step()
    neck.eval()


@torch.no_grad()
def _posteriors(
    classifier: SourceClassifier, tail: Tail, data: Encoded, vary: Callable[[Tensor], Tensor]
) -> Tensor:
    weights = {**tail.weights, **tail.statistics}
    features = (
        tail.infer({**weights, "activations": _fastest(vary(batch.float()))})["features"]
        for batch in data.values.split(BATCH_SIZE)
    )
    return torch.cat([classifier.head(classifier.bottleneck(f)).softmax(1) for f in features])


def _fastest(batch: Tensor) -> Tensor:
    return batch.to(memory_format=torch.channels_last) if batch.ndim == 4 else batch
