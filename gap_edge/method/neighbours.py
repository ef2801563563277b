"""Which photos of a roll look alike, in memory that grows only linearly with the roll."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.recipe import Tensors

NEIGHBOURS = 16
SKETCH_WIDTH = 224
LOGIT_SKETCH_WIDTH = 32
LOGIT_SHARE = 0.15
"""How much of a similarity comes from the logits. The rest comes from the features."""
SAME_PHOTO = (0.8, 0.9)
"""The similarities at which a photo starts to count as a copy of another, and counts in full."""
LEAST_SPREAD = 0.05
"""Unit features that lie closer together than this differ by noise alone."""
WHITENING_STEPS = 7
SUMS = ("sum.features", "sum.squares", "sum.sketches", "sum.products")


def neighbour_tensors(classes: int, features: int) -> dict[str, Tensor]:
    """Fixed projections that keep per-photo tables narrow, and the sums that `describe` fills."""
    projection = _projection(features, SKETCH_WIDTH)
    width = projection.shape[1]
    return {
        "feature_projection": projection,
        "logit_projection": _projection(classes, LOGIT_SKETCH_WIDTH),
        "sum.features": torch.zeros(features),
        "sum.squares": torch.zeros(features),
        "sum.sketches": torch.zeros(width),
        "sum.products": torch.zeros(width, width),
    }


def describe(tensors: Tensors) -> dict[str, Tensor]:
    """For a batch: the logits and a sketch of the features. Adds to the roll's moments."""
    features, logits = tensors["features"], tensors["logits"]
    sketches = F.normalize(features @ tensors["feature_projection"])
    return {
        "roll.logits": logits - logits.mean(1, keepdim=True),
        "sketches": sketches.half(),
        "sum.features": tensors["sum.features"] + features.sum(0),
        "sum.squares": tensors["sum.squares"] + features.square().sum(0),
        "sum.sketches": tensors["sum.sketches"] + sketches.sum(0),
        "sum.products": tensors["sum.products"] + sketches.T @ sketches,
    }


def whiten(tensors: Tensors) -> dict[str, Tensor]:
    """Turn the sums into moments, and clear them for another survey.

    Whitening damps the roll's few strongest directions, which follow background and light.
    """
    logits = tensors["roll.logits"]
    count = torch.ones_like(logits[:, 0]).sum()
    mean = tensors["sum.sketches"] / count
    covariance = tensors["sum.products"] / count - mean[:, None] * mean
    identity = torch.eye(len(mean))
    variance = (covariance * identity).sum().clamp(min=LEAST_SPREAD**2)
    typical = (covariance.square().sum() / variance).clamp(min=1e-6)
    feature_mean = tensors["sum.features"] / count
    # A tenth of the mean stays in, or a roll of like photos would get a huge scale.
    spread = tensors["sum.squares"].sum() / count - 0.9 * feature_mean.square().sum()
    return {name: tensors[name] * 0 for name in SUMS} | {
        "feature_mean": feature_mean,
        "feature_scale": (spread + 1e-12).rsqrt(),
        "sketch_mean": mean,
        "whitening": _inverse_root(covariance / typical),
        # In a roll of few classes the mean is mostly signal, so only half of it goes.
        "logit_origin": logits.mean(0) / 2,
    }


def place(tensors: Tensors) -> dict[str, Tensor]:
    """For a batch: unit vectors whose dot product is the similarity of two photos."""
    rows = tensors["rows"]
    sketches = tensors["sketches"].index_select(0, rows).float() - tensors["sketch_mean"]
    looks = F.pad(sketches @ tensors["whitening"], (0, 1), value=LEAST_SPREAD)
    logits = tensors["roll.logits"].index_select(0, rows) - tensors["logit_origin"]
    parts = (
        F.normalize(looks) * (1 - LOGIT_SHARE) ** 0.5,
        F.normalize(logits @ tensors["logit_projection"]) * LOGIT_SHARE**0.5,
    )
    return {"points": torch.cat(parts, 1)}


def search(tensors: Tensors) -> dict[str, Tensor]:
    """For a batch: each photo's nearest others, and a weight by which a burst counts as one."""
    rows, points = tensors["rows"], tensors["points"]
    similarities = F.linear(points.index_select(0, rows), points)
    low, high = SAME_PHOTO
    copies = ((similarities - low) / (high - low)).clamp(0, 1).sum(1)
    itself = rows[:, None] == torch.arange(points.shape[0])
    nearest = similarities.masked_fill(itself, -1).topk(NEIGHBOURS)
    return {
        "neighbours": nearest.indices,
        "similarities": nearest.values.clamp(min=0),
        "uniqueness": 1 / copies.clamp(min=1),
    }


def of_neighbours(values: Tensor, tensors: Tensors) -> Tensor:
    """From one value a photo to the values of each photo's neighbours."""
    return values.index_select(0, tensors["neighbours"].flatten()).view(-1, NEIGHBOURS)


def _projection(size: int, width: int) -> Tensor:
    """Random orthonormal columns, which keep angles about as they are."""
    generator = torch.Generator().manual_seed(0)
    return torch.linalg.qr(torch.randn(size, min(size, width), generator=generator)).Q.contiguous()


def _inverse_root(matrix: Tensor) -> Tensor:
    """(I + matrix)^-½ by Newton's iteration, since ONNX has no eigendecomposition."""
    identity = torch.eye(len(matrix))
    root = identity / (1 + matrix.square().sum().sqrt()).sqrt()
    matrix = identity + matrix
    for _ in range(WHITENING_STEPS):
        root = root @ (1.5 * identity - 0.5 * root @ matrix @ root)
    return root
