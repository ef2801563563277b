"""Source models, and the pooled features of their targets. Each is made once and kept on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from benchmarks.rolls import kinds, pictures
from gap_edge.bundle.reader import Bundle
from gap_edge.exporters.assembly import Parts, assemble
from gap_edge.interpreter.engines import open_engine
from gap_edge.interpreter.engines.base import Engine
from gap_edge.method import optimizers
from gap_edge.method.source import Source
from gap_edge.models.classifier import Bottleneck, Head
from gap_edge.models.digits import DIGIT_PREPROCESSING, lenet
from gap_edge.photos import Preprocessing
from gap_edge.storage import replacing
from gap_edge.surgery.cut import cut
from gap_edge.training import augment
from gap_edge.training.replicator import fit_replicator, posteriors_from_head
from gap_edge.training.steps import descend

BACKBONES = {"mobilenet": "mobilenetv3_large_100.ra_in1k", "resnet": "resnet18.tv_in1k"}
PHOTO_PREPROCESSING = Preprocessing(size=(224, 224), fit="stretch", resize=(256, 256))
TRAINING_STEPS = 800
BURST_NOISE = 0.15
# Model, source and target. No setting of the method was chosen by looking at the held-out ones.
TUNING = (
    *(
        (model, *pair)
        for model in BACKBONES
        for pair in (("amazon", "webcam"), ("webcam", "amazon"))
    ),
    ("lenet", "usps", "mnist"),
)
HELD_OUT = (*((model, "amazon", "dslr") for model in BACKBONES), ("lenet", "mnist", "usps"))


@dataclass(frozen=True)
class Roll:
    features: Tensor
    labels: Tensor
    """-1 for a photo of none of the classes."""
    other_features: Tensor
    """The same camera's photos that are not in the roll."""
    other_labels: Tensor


@dataclass
class Task:
    model: str
    origin: str
    target: str
    folder: Path

    def roll(self, kind: str, draw: int) -> Roll:
        domain = self.origin if kind == "no-shift" else self.target
        labels = pictures.labels_of(domain)
        if kind == "dim":
            rows = pictures.dim_rows(domain)
            dim = (pictures.dimmed(pictures.picture(domain, row), row) for row in rows)
            features, labels = self._features(f"{domain}-dim", dim), labels[rows]
        else:
            features = self._domain(domain)
        if kind == "no-shift" and domain not in pictures.DIGITS:
            unseen = self._split[0]
            features, labels = features[unseen], labels[unseen]
        random = kinds.generator(self.origin, self.target, kind, draw)
        rows = kinds.draw_rows(kind, labels, random)
        others = np.setdiff1d(np.arange(len(labels)), rows)
        photos, truth = features[rows], torch.from_numpy(labels[rows])
        if kind == "bursts":
            shots = photos[-kinds.BURSTS * kinds.BURST_LENGTH :]
            noise = torch.from_numpy(random.standard_normal(shots.shape, np.float32))
            shots += BURST_NOISE * features.std(0) * noise
        if kind == "foreign":
            foreign = self._features("foreign", pictures.foreign_pictures())
            photos = torch.cat([photos, foreign[: kinds.foreign_count(len(rows))]])
            truth = F.pad(truth, (0, len(photos) - len(truth)), value=-1)
        return Roll(photos, truth, features[others], torch.from_numpy(labels[others]))

    @cached_property
    def source(self) -> Source:
        """The model from the pooled features on."""
        _, bottleneck, head, replicator = self._trained
        width = bottleneck.linear.in_features if bottleneck else head.in_features
        _, identity = cut(nn.Flatten(), (width, 1, 1), "bottleneck")
        return Source(identity, bottleneck, head, replicator)

    @cached_property
    def engine(self) -> Engine:
        """The exported graphs. Weights are their inputs, so one bundle serves each model."""
        path, source = self.folder / f"{self.model}.gap", self.source
        if not path.exists():
            classes, width = source.classifier()[0].shape
            names = tuple(map(str, range(classes)))
            as_image = Preprocessing(
                size=(width // 32, 32), mean=(0.0,), std=(1.0,), channels="grey"
            )
            parts = Parts(self.model, names, as_image, nn.Flatten(), source.bottleneck, source.head)
            assemble(parts, source.replicator, path, "bottleneck")
        return open_engine(Bundle(path), threads=1)

    @cached_property
    def _split(self) -> list[np.ndarray]:
        """The fifth of the source photos that training leaves out, and the rest."""
        count = len(pictures.labels_of(self.origin))
        return np.split(np.random.default_rng(0).permutation(count), [count // 5])

    @cached_property
    def _trained(self) -> Any:
        path = self.folder / f"{self.model}-{self.origin}.pt"
        if not path.exists():
            with replacing(path) as file:
                torch.save(self._train(), file)
        return torch.load(path, weights_only=False)

    def _train(self) -> Any:
        """ResNet-18 gets a plain head, and a replicator that saw no source photo."""
        torch.manual_seed(0)
        extractor, vary = nn.Sequential(), lambda batch: batch
        if self.model == "lenet":
            digits, labels = pictures.digit_arrays(self.origin, "train")
            inputs = torch.from_numpy(digits[:10_000, None]) / 127.5 - 1
            inputs = F.interpolate(inputs, 28, mode="bilinear")
            extractor, vary = lenet(), _jitter if self.origin == "usps" else vary
        else:
            seen = self._split[1]
            inputs, labels = self._domain(self.origin)[seen], pictures.labels_of(self.origin)[seen]
        truth = torch.from_numpy(labels[: len(inputs)])
        classes, width = int(truth.max()) + 1, extractor(inputs[:2]).shape[1]
        if self.model == "resnet":
            plain = nn.Linear(width, classes)
            _fit(plain, inputs, truth, vary, smoothing=0.0)
            return extractor, None, plain, fit_replicator(*posteriors_from_head(plain))
        bottleneck, head = Bottleneck(width, 0.5 if self.model == "lenet" else 0.0), Head(classes)
        network = nn.Sequential(extractor, bottleneck, head)
        _fit(network, inputs, truth, vary, smoothing=0.1)
        with torch.no_grad():
            posteriors = network(inputs[:3000]).softmax(1)
        return extractor, bottleneck, head.as_linear(), fit_replicator(posteriors, truth[:3000])

    def _domain(self, domain: str) -> Tensor:
        rows = range(len(pictures.labels_of(domain)))
        return self._features(domain, (pictures.picture(domain, row) for row in rows))

    def _features(self, name: str, images: Iterable[Image.Image]) -> Tensor:
        digits = self.model == "lenet"
        path = self.folder / f"{self.model}{'-' + self.origin if digits else ''}-{name}.npy"
        if not path.exists():
            if digits:
                network, preprocessing = self._trained[0], DIGIT_PREPROCESSING["lenet"]
            else:
                network = timm.create_model(BACKBONES[self.model], pretrained=True, num_classes=0)
                preprocessing = PHOTO_PREPROCESSING
            features = _encode(network.eval(), preprocessing, images)
            with replacing(path) as file:
                np.save(file, features.numpy())
        return torch.from_numpy(np.load(path))


@torch.no_grad()
def _encode(
    network: nn.Module, preprocessing: Preprocessing, images: Iterable[Image.Image]
) -> Tensor:
    arrays, features = map(preprocessing.apply, images), []
    while batch := list(islice(arrays, 8)):
        stacked = torch.from_numpy(np.stack(batch))
        features.append(network(stacked.contiguous(memory_format=torch.channels_last)))
    return torch.cat(features)


def _jitter(images: Tensor) -> Tensor:
    """Milder than what `train` does to digits, which leaves more of a shift to win back."""
    turn, across, down, shrink = torch.rand(4, len(images)) * 2 - 1
    zoom = 1.15 + 0.25 * shrink
    return augment.warp(images, turn, across, down, zoom, zoom)


def _fit(
    network: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    vary: Callable[[Tensor], Tensor],
    smoothing: float,
) -> None:
    optimizer = torch.optim.SGD(
        network.parameters(), momentum=0.9, weight_decay=1e-3, nesterov=True
    )
    for step in range(TRAINING_STEPS):
        decay = float(optimizers.decay(torch.tensor(step / TRAINING_STEPS)))
        optimizer.param_groups[0]["lr"] = 0.01 * decay
        rows = torch.randint(len(inputs), (64,))
        logits = network(vary(inputs[rows]))
        descend(optimizer, F.cross_entropy(logits, labels[rows], label_smoothing=smoothing))
    network.eval()
