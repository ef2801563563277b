"""Source models, and their features of each camera. Each is made once and kept on disk."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import plain_finetune
from benchmarks.rolls.pictures import data_folder, digit_arrays, pictures
from gap_edge.exporters.trace import trace_frozen
from gap_edge.interpreter.sessions import open_session, session_options
from gap_edge.method.probes import PROBES, blank_images, probe_images
from gap_edge.method.source import Source, class_centroids
from gap_edge.models.classifier import Bottleneck, Head
from gap_edge.models.digits import DIGIT_PREPROCESSING, lenet
from gap_edge.photos import Preprocessing
from gap_edge.storage import replacing
from gap_edge.surgery.cut import cut
from gap_edge.training import augment, supervised
from gap_edge.training.probe import fit_probe
from gap_edge.training.replicator import fit_replicator, posteriors_from_head
from gap_edge.training.source import DEFAULT_ARCH
from gap_edge.training.steps import descend

FOLDER = Path("benchmark-runs/rolls")
SMALL = "mobilenetv3_small_100.lamb_in1k"
FROZEN = {"train": DEFAULT_ARCH, "paper": DEFAULT_ARCH, "linear": "resnet18.tv_in1k"}
TUNED = {"car-park": SMALL, "tuned": SMALL, "tuned-resnet": "resnet18.tv_in1k"}
FROZEN_PREPROCESSING = Preprocessing(
    size=(224, 224), fit="stretch", resize=(256, 256), interpolation="bicubic"
)
TUNED_PREPROCESSING = Preprocessing(
    size=(plain_finetune.SIZE,) * 2, fit="stretch", interpolation="bilinear"
)
LINEAR_STEPS = 800
DIGITS_TRAINED, DIGIT_EPOCHS = 7000, 4


@dataclass(frozen=True)
class Model:
    """On frozen features, `train` is gap-edge's default, `paper` descends from a random start, and
    `linear` is a plain head. `lenet` is the paper's digit net. The others were fine-tuned whole."""

    recipe: str
    origin: str
    subset: tuple[str, ...] = ()
    """The origin's classes that it knows, if not all."""

    def __str__(self) -> str:
        return "-".join((self.recipe, self.origin, *(name[:3] for name in self.subset)))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.subset or pictures(self.origin).classes

    def labels(self, camera: str) -> np.ndarray:
        """-1 for a picture of none of this model's classes."""
        seen = pictures(camera)
        own = [self.classes.index(name) if name in self.classes else -1 for name in seen.classes]
        return np.array([*own, -1])[seen.labels]

    def features(self, camera: str) -> Tensor:
        network = FROZEN.get(self.recipe, self)
        return _kept(f"features-{network}-{camera}", lambda: _encode(network, camera))

    def unseen_rows(self, camera: str) -> np.ndarray:
        """Training leaves out every fourth picture of its origin."""
        rows = np.arange(len(pictures(camera).labels))
        return rows[::4] if camera == self.origin and self.recipe != "lenet" else rows

    @cached_property
    def source(self) -> Source:
        """The model from the pooled features on."""
        _, bottleneck, head, replicator = self._trained
        width = bottleneck.linear.in_features if bottleneck else head.in_features
        centroids = None
        if self.recipe in ("train", "paper"):
            rows = self.seen_rows()
            labels = torch.from_numpy(self.labels(self.origin)[rows])
            centroids = class_centroids(self.features(self.origin)[rows], labels)
        network = FROZEN.get(self.recipe, self)
        made_up = _kept(f"made-up-{network}", lambda: _made_up(network))
        return Source(_no_tail(width), bottleneck, head, replicator, *made_up, centroids)

    def seen_rows(self) -> np.ndarray:
        known = np.flatnonzero(self.labels(self.origin) >= 0)
        return np.setdiff1d(known, self.unseen_rows(self.origin))

    @property
    def _trained(self) -> Any:
        return _kept(f"model-{self}", self._train)

    def _train(self) -> Any:
        torch.manual_seed(0)
        classes = len(self.classes)
        if self.recipe == "lenet":
            digits, truth = (
                torch.from_numpy(a[:DIGITS_TRAINED]) for a in digit_arrays(self.origin, "train")
            )
            images = F.interpolate(digits[:, None] / 127.5 - 1, 28, mode="bilinear")
            network = lenet()
            vary = _jitter if self.origin == "usps" else torch.clone
            learns = supervised.Extractor(
                lambda batch: network(vary(batch)), list(network.parameters()), 0.01
            )
            bottleneck, head = Bottleneck(800, dropout=0.5), Head(classes)
            supervised.fit(learns, bottleneck, head, images, truth, DIGIT_EPOCHS)
            with torch.no_grad():
                return network, *_with_replicator(
                    bottleneck, head, network.eval()(images[:3000]), truth[:3000]
                )
        rows = self.seen_rows()
        truth = torch.from_numpy(self.labels(self.origin)[rows])
        if self.recipe in ("train", "paper"):
            features = self.features(self.origin)[rows]
            bottleneck, head = Bottleneck(features.shape[1], dropout=0), Head(classes)
            if self.recipe == "train":
                fit_probe(bottleneck, head, features, truth)
            else:
                epochs = supervised.usual_epochs(len(rows))
                supervised.fit(supervised.Extractor(), bottleneck, head, features, truth, epochs)
            return None, *_with_replicator(bottleneck, head, features, truth)
        if self.recipe == "linear":
            network, head = None, _linear_probe(self.features(self.origin)[rows], truth, classes)
        else:
            if self.recipe == "car-park":
                network = timm.create_model(SMALL, num_classes=classes).eval()
                network.load_state_dict(torch.load(data_folder() / "field/parking/car-park.pt"))
            else:
                images = map(pictures(self.origin).open, rows)
                network = plain_finetune.finetune(TUNED[self.recipe], images, truth, classes)
            head = nn.Linear(network.get_classifier().in_features, classes)
            head.load_state_dict(network.get_classifier().state_dict())
            network.reset_classifier(0)
        return network, None, head, fit_replicator(*posteriors_from_head(head))


def _encode(network: str | Model, camera: str) -> Tensor:
    seen, (session, preprocessing) = pictures(camera), _session(network)
    images = (preprocessing.apply(seen.open(row))[None] for row in range(len(seen.labels)))
    return torch.from_numpy(np.concatenate([session.run(None, {"images": x})[0] for x in images]))


def _made_up(network: str | Model) -> list[Tensor]:
    session, preprocessing = _session(network)
    batches = probe_images(PROBES, preprocessing.shape), blank_images(preprocessing)
    return [torch.from_numpy(session.run(None, {"images": x.numpy()})[0]) for x in batches]


@cache
def _session(network: str | Model) -> tuple[Any, Preprocessing]:
    if isinstance(network, str):
        module = timm.create_model(network, pretrained=True, num_classes=0)
        preprocessing = FROZEN_PREPROCESSING
    else:
        module = network._trained[0]
        preprocessing = DIGIT_PREPROCESSING.get(network.recipe, TUNED_PREPROCESSING)
    graph = ir.to_proto(trace_frozen(module.eval(), preprocessing.shape))
    return open_session(graph.SerializeToString(), session_options(1)), preprocessing


@cache
def _no_tail(width: int) -> Any:
    return cut(nn.Flatten(), (width, 1, 1), "bottleneck").tail


_loaded: dict[str, Any] = {}


def _kept(name: str, make: Callable[[], Any]) -> Any:
    path = FOLDER / f"{name}.pt"
    if not path.exists():
        made = make()
        with replacing(path) as file:
            torch.save(made, file)
    if name not in _loaded:
        _loaded[name] = torch.load(path, weights_only=False)
    return _loaded[name]


@torch.enable_grad()
def _with_replicator(bottleneck: Bottleneck, head: Head, features: Tensor, truth: Tensor) -> Any:
    posteriors = head(bottleneck.eval()(features)).softmax(1).detach()
    return bottleneck, head.as_linear(), fit_replicator(posteriors, truth)


def _jitter(images: Tensor) -> Tensor:
    """Milder than what `train` does to digits, which leaves more of a shift to win back."""
    turn, across, down, shrink = torch.rand(4, len(images)) * 2 - 1
    zoom = 1.15 + 0.25 * shrink
    return augment.warp(images, turn, across, down, zoom, zoom)


def _linear_probe(features: Tensor, labels: Tensor, classes: int) -> nn.Linear:
    head = nn.Linear(features.shape[1], classes)
    optimizer = torch.optim.SGD(head.parameters(), 0.005, momentum=0.9, weight_decay=1e-3)
    for rows in torch.randint(len(labels), (LINEAR_STEPS, 64)):
        descend(optimizer, F.cross_entropy(head(features[rows]), labels[rows]))
    return head
