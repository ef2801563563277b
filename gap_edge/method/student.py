"""The model learns the vote's labels, under equation 3, while it rehearses the absent classes.

The frozen head turns any change to a bottleneck or adapter into a linear correction of the logits,
so that correction is what is learned. It starts at zero, and uses no batch statistics.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method import alignment, vote
from gap_edge.method.recipe import Tensors

WEIGHTS = ("correction.weight", "correction.bias")
ALIGNMENT_WEIGHT = 1.0
TARGET_WEIGHT = 1.0
SMOOTHING = 0.1
REHEARSAL_WEIGHT = 2.0
RARE = 0.1
"""A class this small, beside the class of a typical photo, is rehearsed a quarter as often as an
absent one."""
FEATURE_LENGTH = 4.0
"""Centred features are scaled to about this length, so that one rate suits every model."""
WELL_TAUGHT = 5.0
"""A class with this many photos adds half as much to a model's experience as any class can."""


def student_tensors(weight: Tensor) -> dict[str, Tensor]:
    """`weight` takes features to logits. A step along an axis raises that class's logit by 1."""
    rows = weight - weight.mean(0)
    return {
        "correction.weight": torch.zeros_like(weight),
        "correction.bias": torch.zeros(len(weight)),
        "class_axes": rows / rows.square().sum(1, keepdim=True).clamp(min=vote.TINY),
        "rehearsal_weight": torch.tensor(REHEARSAL_WEIGHT),
        "alignment_weight": torch.tensor(ALIGNMENT_WEIGHT),
        "target_weight": torch.tensor(TARGET_WEIGHT),
    }


def set_lessons(tensors: Tensors) -> dict[str, Tensor]:
    """From the closed vote to all that `loss` reads."""
    logits, uniqueness = tensors["roll.logits"], tensors["uniqueness"]
    sizes = tensors["prior"] * uniqueness.sum()
    rare = (RARE * (tensors["prior"] * sizes).sum()).clamp(min=2)
    # A photo of a rare class counts for more, or rehearsal would crowd its class out.
    weights = uniqueness * (tensors["votes"] * (sizes + rare).rsqrt()).sum(1)
    return {
        "targets": (1 - SMOOTHING) * tensors["votes"] + SMOOTHING * logits.softmax(1),
        # The replicator draws no absent class, so in a narrow roll alignment would erase them.
        "alignment_weight": tensors["alignment_weight"] * tensors["breadth"],
        "target_weights": weights / weights.mean(),
        "absence": (rare / (sizes + rare)).square(),
        "classifier.experience": (sizes / (sizes + WELL_TAUGHT)).mean(),
        # Nothing holds the tail to the absent classes, so it learns only from a broad roll.
        "tail_throttle": tensors["breadth"].square(),
    }


def loss(tensors: Tensors) -> dict[str, Tensor]:
    features = tensors["features"]
    outputs = alignment.extractor_loss(_corrected(features, tensors), tensors)
    classes = alignment.draw_classes(tensors["absence"], tensors["rehearsed_class"])
    logits = _corrected(_stand_ins(features, classes, tensors), tensors)
    targets = (1 - SMOOTHING) * classes + SMOOTHING / classes.shape[1]
    rehearsal = -(targets * logits.log_softmax(1)).sum() / tensors["step_size"]
    total = outputs["loss"] + tensors["rehearsal_weight"] * tensors["absence"].mean() * rehearsal
    return outputs | {"loss": total, "extractor_loss": total + 0}


def fold(tensors: Tensors) -> dict[str, Tensor]:
    change = tensors["correction.weight"] * _scale(tensors)
    shift = tensors["correction.bias"] - (change * tensors["feature_mean"]).sum(1)
    return {
        "classifier.weight": tensors["classifier.weight"] + change,
        "classifier.bias": tensors["classifier.bias"] + shift,
    }


def _scale(tensors: Tensors) -> Tensor:
    return FEATURE_LENGTH * tensors["feature_scale"]


def _shipped(features: Tensor, tensors: Tensors) -> Tensor:
    return F.linear(features, tensors["classifier.weight"], tensors["classifier.bias"])


def _corrected(features: Tensor, tensors: Tensors) -> Tensor:
    centred = (features - tensors["feature_mean"]) * _scale(tensors)
    correction = F.linear(centred, tensors["correction.weight"], tensors["correction.bias"])
    return _shipped(features, tensors) + correction


def _stand_ins(features: Tensor, classes: Tensor, tensors: Tensors) -> Tensor:
    """What this camera might make of an absent class.

    Fade a photo's features by half, then move them along the class's axis until it just leads.
    """
    faded = (features + tensors["feature_mean"].mean()) / 2
    logits = _shipped(faded, tensors)
    behind = logits.amax(1, keepdim=True) - (logits * classes).sum(1, keepdim=True)
    return faded + behind * (classes @ tensors["class_axes"])
