"""Supervised training of the paper's classifier, on images that passed the frozen layers once."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.errors import InputError
from gap_edge.method import gap, optimizers
from gap_edge.models.architectures import published_preprocessing
from gap_edge.models.classifier import SourceClassifier
from gap_edge.models.digits import DIGIT_NETS, DIGIT_PREPROCESSING
from gap_edge.photos import Preprocessing
from gap_edge.progress import OnProgress, tracked
from gap_edge.surgery.cropping import centre_crop
from gap_edge.surgery.cut import Depth, cut
from gap_edge.training import augment
from gap_edge.training.adversary import Adversary
from gap_edge.training.checkpoint import Checkpoint, Description
from gap_edge.training.labelled import Encoded, encode
from gap_edge.training.replicator import fit_replicator
from gap_edge.training.steps import descend, train_forward

BATCH_SIZE = 32
LABEL_SMOOTHING = 0.1
PRETRAINED_EPOCHS, SCRATCH_EPOCHS = 5, 30
# A small set gets more epochs, or the new layers would not settle. An adversary takes longer.
MIN_STEPS, MIN_ADVERSARIAL_STEPS = 150, 1000


class Trainer:
    """Holds a fresh classifier. It draws on PyTorch's global seed."""

    def __init__(
        self,
        arch: str,
        classes: Sequence[str],
        depth: Depth | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._from_scratch = arch in DIGIT_NETS
        depth = depth or ("all" if self._from_scratch else "tail")
        if self._from_scratch and depth != "all":
            raise InputError(f"{arch} starts from random weights, so it needs --depth all.")
        preprocessing = DIGIT_PREPROCESSING.get(arch) or _paper_preprocessing(arch)
        self.description = Description(arch, tuple(classes), preprocessing, depth)
        self.classifier = SourceClassifier(arch, len(classes), preprocessing, pretrained=True)
        self._prefix, self.tail = cut(self.classifier.backbone, preprocessing.shape, depth)
        self._on_progress = on_progress
        self._device = "cpu"
        self._stored = preprocessing
        self._vary: Callable[[Tensor], Tensor] = lambda batch: batch
        if self._from_scratch:
            self._vary = augment.vary_digits
        elif depth == "all":
            self._stored = preprocessing.uncropped()
            self._vary = partial(augment.crop_and_flip, size=preprocessing.size)

    def move_to(self, device: str) -> None:
        # In place, because the tail holds the backbone's own tensors.
        for module in (self.classifier, self._prefix):
            for tensor in (*module.parameters(), *module.buffers()):
                tensor.data = tensor.data.to(device)
        self._device = device

    def encode(self, images: Mapping[int, Sequence[Path]]) -> Encoded:
        def prefix(batch: Tensor) -> Tensor:
            return self._prefix(batch.to(self._device))

        return encode(images, self._stored, prefix, self._on_progress)

    def usual_epochs(self, data: Encoded, adversarial: bool = False) -> int:
        least = MIN_ADVERSARIAL_STEPS if adversarial else MIN_STEPS
        usual = SCRATCH_EPOCHS if self._from_scratch else PRETRAINED_EPOCHS
        return max(usual, math.ceil(least / max(len(data.labels) // BATCH_SIZE, 1)))

    def fit(
        self,
        data: Encoded,
        epochs: int,
        adversary: Adversary | None = None,
        *,
        batch_size: int = BATCH_SIZE,
        smoothing: float = LABEL_SMOOTHING,
    ) -> None:
        bottleneck, head = self.classifier.bottleneck.train(), self.classifier.head
        others = [adversary.to(self._device).optimizer()] if adversary else []
        optimizer = torch.optim.SGD(
            [
                {"params": [*bottleneck.parameters(), *head.parameters()]},
                {"params": list(self.tail.weights.values())},
            ],
            momentum=optimizers.MOMENTUM,
            weight_decay=optimizers.WEIGHT_DECAY,
            nesterov=True,
        )
        rates = (gap.RATE, gap.tail_rate(pretrained=not self._from_scratch))
        total = epochs * max(len(data.labels) // batch_size, 1)
        batches = islice(_endless_batches(len(data.labels), batch_size), total)
        target_batches = _endless_batches(len(adversary.targets) if adversary else 0, batch_size)
        for step, rows in enumerate(tracked(batches, total, "Training", self._on_progress)):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * float(optimizers.decay(torch.tensor(step / total)))
            batch, labels = data.values[rows], data.labels[rows].to(self._device)
            if adversary:
                batch = torch.cat([batch, adversary.targets[next(target_batches)]])
            embeddings = bottleneck(
                train_forward(self.tail, self._ready(self._vary(batch.float())))
            )
            logits = head(embeddings)
            loss = F.cross_entropy(logits[: len(rows)], labels, label_smoothing=smoothing)
            if adversary:
                loss = loss + adversary(embeddings, logits, len(rows), step / total)
            descend(optimizer, loss, *others)
        bottleneck.eval()

    @torch.no_grad()
    def posteriors(self, data: Encoded) -> Tensor:
        """With no augmentation."""
        weights, size = (
            self.tail.weights | self.tail.statistics,
            self.description.preprocessing.size,
        )
        posteriors = []
        for batch in data.values.split(BATCH_SIZE):
            batch = centre_crop(batch, size) if self.description.depth == "all" else batch
            features = self.tail.infer({**weights, "activations": self._ready(batch.float())})
            logits = self.classifier.head(self.classifier.bottleneck(features["features"]))
            posteriors.append(logits.softmax(1).cpu())
        return torch.cat(posteriors)

    def checkpoint(self, posteriors: Tensor, labels: Tensor) -> Checkpoint:
        """Fits the replicator to the posteriors of the source images."""
        if not posteriors.isfinite().all():
            raise InputError(f"Training {self.description.arch} diverged. Try a shallower --depth.")
        self.move_to("cpu")
        replicator = fit_replicator(posteriors, labels, self._on_progress)
        return Checkpoint(self.description, self.classifier, replicator)

    def _ready(self, batch: Tensor) -> Tensor:
        layout = torch.channels_last if batch.ndim == 4 else torch.preserve_format
        return batch.to(self._device, memory_format=layout)


def _paper_preprocessing(arch: str) -> Preprocessing:
    """The backbone's own size and colours, stretched to 8/7 of that size and then cropped."""
    published = published_preprocessing(arch)
    height, width = published.size
    resize = (height * 8 // 7, width * 8 // 7)
    return msgspec.structs.replace(published, fit="stretch", resize=resize)


def _endless_batches(count: int, size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count).split(size)[: max(count // size, 1)]
