"""Models that have a stock one's keys, and compute something else."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from gap_edge.importers.matching import Match
from gap_edge.importers.outline import outline
from gap_edge.models.architectures import Architecture
from gap_edge.photos import Preprocessing

# timm's rare twins of common models. All but the last smooth a map before they downsample it.
TWINS = {
    "resnet18": ["resnetblur18"],
    "resnet34d": ["resnetaa34d"],
    "resnet50": ["resnetaa50", "resnetblur50"],
    "resnet50d": ["resnetaa50d", "resnetblur50d"],
    "efficientnet_b0": ["efficientnet_blur_b0"],
    "mobilenetv4_conv_medium": ["mobilenetv4_conv_aa_medium", "mobilenetv4_conv_blur_medium"],
    "tf_efficientnetv2_s": ["efficientnetv2_s"],
}
# On four kinds of photo, a plain ResNet's ratio stayed under 3, and an averaging one's over 40.
_CLEARLY_CLOSER = 10


def twins(found: Match, modules: frozenset[str]) -> list[Match]:
    """Those of the match and its twins whose modules are most like the checkpoint's."""
    name = found.architecture.name.partition(".")[0]
    plain = Architecture("timm", name)
    if name not in TWINS or found.head_site not in outline(plain, found.variant).head_sites:
        return [found]
    saved = {module.removeprefix(found.prefix) for module in modules}

    def distance(architecture: Architecture) -> int:
        return len(saved ^ outline(architecture, found.variant).modules) if saved else 0

    others = [Architecture("timm", twin) for twin in TWINS[name]]
    distances = [min(distance(found.architecture), distance(plain)), *map(distance, others)]
    matches = [found, *(replace(found, architecture=twin) for twin in others)]
    return [each for each, far in zip(matches, distances, strict=True) if far == min(distances)]


def statistics_favour(twin: nn.Module, plain: nn.Module, preprocessing: Preprocessing) -> bool:
    """Whether BatchNorm's saved means are far more like the twin's, where the two first differ.

    Those means hardly depend on the photos, so any two photos will do.
    """
    from sklearn.datasets import load_sample_images  # slow to import, and seldom needed

    photos = [preprocessing.apply(Image.fromarray(array)) for array in load_sample_images().images]
    images = torch.from_numpy(np.stack(photos))
    for own, other in zip(_misfits(twin, images), _misfits(plain, images), strict=True):
        if own != other:
            return _CLEARLY_CLOSER * own < other
    return False


def alterations(model: nn.Module) -> Iterator[tuple[str, str, nn.Module]]:
    """The weightless layers that people swap in a stock model: what for, where, and the new one."""
    for name, layer in model.named_modules():
        is_last = name in ("avgpool", "global_pool.pool", "head.global_pool.pool")
        if is_last and isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size in (1, (1, 1)):
            yield "global max pooling", name, nn.AdaptiveMaxPool2d(1)
        if name.startswith("classifier.") and isinstance(layer, nn.Hardswish):
            yield "ReLU in its classifier", name, nn.ReLU()


@torch.no_grad()
def _misfits(model: nn.Module, images: Tensor) -> list[float]:
    """How far each BatchNorm's input lies from its saved mean, with those before it set right."""
    misfits: list[float] = []

    def measure(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        saved = dict(norm.named_buffers())
        squares = (inputs[0].mean((0, 2, 3)) - saved["running_mean"]).square()
        misfits.append(float((squares / (saved["running_var"] + 1e-5)).mean()))

    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().register_forward_pre_hook(measure)
    model(images)
    return misfits
