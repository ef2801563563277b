"""Supervised training of the paper's classifier, on images that passed the frozen layers once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.errors import InputError
from gap_edge.method import gap
from gap_edge.method.source import class_centroids
from gap_edge.models.architectures import published_preprocessing
from gap_edge.models.classifier import SourceClassifier
from gap_edge.models.digits import DIGIT_NETS, DIGIT_PREPROCESSING
from gap_edge.photos import Preprocessing
from gap_edge.progress import OnProgress, tracked
from gap_edge.surgery.cropping import centre_crop
from gap_edge.surgery.cut import Depth, cut
from gap_edge.training import augment, supervised
from gap_edge.training.adversary import Adversary
from gap_edge.training.checkpoint import Checkpoint, Description
from gap_edge.training.labelled import Encoded, encode
from gap_edge.training.probe import fit_probe
from gap_edge.training.replicator import fit_replicator
from gap_edge.training.steps import descend, train_forward

FINE_TUNING_RATE = 5e-5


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
        depth = depth or ("all" if self._from_scratch else "bottleneck")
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
        return supervised.usual_epochs(len(data.labels), self._from_scratch, adversarial)

    def fit(self, data: Encoded, epochs: int) -> None:
        """A pretrained network gets its head first, or a random one would distort its features."""
        if self._from_scratch:
            return self.fit_as_published(data, epochs)
        bottleneck, head = self.classifier.bottleneck, self.classifier.head
        labels = data.labels.to(self._device)
        fit_probe(bottleneck, head, self.features(data), labels)
        if self.tail.weights:
            self._fine_tune(data, epochs)
            fit_probe(bottleneck, head, self.features(data), labels)

    def fit_as_published(
        self, data: Encoded, epochs: int, adversary: Adversary | None = None, **settings: Any
    ) -> None:
        """All that learns does so at once, under batch statistics."""
        extractor = supervised.Extractor(
            lambda batch: train_forward(self.tail, self._ready(self._vary(batch))),
            list(self.tail.weights.values()),
            gap.tail_rate(pretrained=not self._from_scratch),
        )
        supervised.fit(
            extractor,
            self.classifier.bottleneck,
            self.classifier.head,
            data.values,
            data.labels,
            epochs,
            adversary,
            on_progress=self._on_progress,
            **settings,
        )

    @torch.no_grad()
    def features(self, data: Encoded) -> Tensor:
        """With no augmentation."""
        size, whole = self.description.preprocessing.size, self.description.depth == "all"
        batches = (batch.float() for batch in data.values.split(supervised.BATCH_SIZE))
        features = torch.cat([self._extract(centre_crop(b, size) if whole else b) for b in batches])
        if not features.isfinite().all():
            raise InputError(f"Training {self.description.arch} diverged. Try a shallower --depth.")
        return features

    @torch.no_grad()
    def posteriors(self, features: Tensor) -> Tensor:
        return self.classifier.head(self.classifier.bottleneck(features)).softmax(1).cpu()

    def checkpoint(self, features: Tensor, labels: Tensor) -> Checkpoint:
        """Fits the replicator to the posteriors of the source images."""
        posteriors, centroids = self.posteriors(features), class_centroids(features.cpu(), labels)
        self.move_to("cpu")
        replicator = fit_replicator(posteriors, labels, self._on_progress)
        return Checkpoint(self.description, self.classifier, replicator, centroids)

    def _fine_tune(self, data: Encoded, epochs: int) -> None:
        """Gently, and with the pretrained statistics, which suit other cameras better."""
        optimizer = torch.optim.Adam(self.tail.weights.values(), FINE_TUNING_RATE)
        order = supervised.batches(len(data.labels), epochs)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(order))
        for rows in tracked(order, len(order), "Training", self._on_progress):
            features = self._extract(self._vary(data.values[rows].float()))
            logits = self.classifier.head(self.classifier.bottleneck(features))
            labels = data.labels[rows].to(self._device)
            smoothing = supervised.LABEL_SMOOTHING
            descend(optimizer, F.cross_entropy(logits, labels, label_smoothing=smoothing))
            schedule.step()

    def _extract(self, batch: Tensor) -> Tensor:
        tensors = {**self.tail.weights, **self.tail.statistics, "activations": self._ready(batch)}
        return self.tail.infer(tensors)["features"]

    def _ready(self, batch: Tensor) -> Tensor:
        layout = torch.channels_last if batch.ndim == 4 else torch.preserve_format
        return batch.to(self._device, memory_format=layout)


def _paper_preprocessing(arch: str) -> Preprocessing:
    """The backbone's own size and colours, stretched to 8/7 of that size and then cropped."""
    published = published_preprocessing(arch)
    height, width = published.size
    resize = (height * 8 // 7, width * 8 // 7)
    return msgspec.structs.replace(published, fit="stretch", resize=resize)
