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
SMOOTHING = 0.1
REHEARSAL_WEIGHT = 1.0
REHEARSED_BELOW = 2.0
"""A class with this many photos in the roll is rehearsed a quarter as often as an absent one."""
DEBIASING = 0.7


def student_tensors(weight: Tensor) -> dict[str, Tensor]:
    """`weight` takes features to logits. A step along an axis raises that class's logit by 1."""
    rows = weight - weight.mean(0)
    return {
        "correction.weight": torch.zeros_like(weight),
        "correction.bias": torch.zeros(len(weight)),
        "class_axes": rows / rows.square().sum(1, keepdim=True).clamp(min=vote.TINY),
        "alignment_weight": torch.tensor(ALIGNMENT_WEIGHT),
        "target_weight": torch.ones(()),
    }


def set_lessons(tensors: Tensors) -> dict[str, Tensor]:
    """From the closed vote to all that `loss` reads."""
    logits, uniqueness = tensors["shipped.logits"], tensors["uniqueness"]
    members = vote.winners(tensors["votes"])
    count = torch.ones_like(uniqueness).sum()
    mean, square = tensors["sum.features"] / count, tensors["sum.squares"].sum() / count
    sizes = tensors["prior"] * uniqueness.sum()
    return {
        "targets": (1 - SMOOTHING) * members + SMOOTHING * logits.softmax(1),
        "target_weights": uniqueness / uniqueness.mean(),
        "absence": (REHEARSED_BELOW / (sizes + REHEARSED_BELOW)).square(),
        "feature_mean": mean,
        # A tenth of the mean stays in, or a roll of like photos would make the steps huge.
        "feature_scale": (square - 0.9 * mean.square().sum() + vote.TINY).rsqrt(),
        "camera_bias": DEBIASING * vote.background(logits, members, tensors),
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
    total = outputs["loss"] + REHEARSAL_WEIGHT * tensors["absence"].mean() * rehearsal
    return outputs | {"loss": total, "extractor_loss": total + 0}


def fold(tensors: Tensors) -> dict[str, Tensor]:
    change = tensors["correction.weight"] * tensors["feature_scale"]
    shift = tensors["correction.bias"] - (change * tensors["feature_mean"]).sum(1)
    return {
        "classifier.weight": tensors["classifier.weight"] + change,
        "classifier.bias": tensors["classifier.bias"] - tensors["camera_bias"] + shift,
    }


def _shipped(features: Tensor, tensors: Tensors) -> Tensor:
    bias = tensors["classifier.bias"] - tensors["camera_bias"]
    return F.linear(features, tensors["classifier.weight"], bias)


def _corrected(features: Tensor, tensors: Tensors) -> Tensor:
    centred = (features - tensors["feature_mean"]) * tensors["feature_scale"]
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
