"""Fit the bottleneck and head to frozen features, leaving nothing of their random start.

Descent from random weights never corrects the directions in which the source images do not vary.
Another camera's photos do vary in them, and are then labelled partly by chance.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.models.classifier import BOTTLENECK_WIDTH, Bottleneck, Head
from gap_edge.training.supervised import LABEL_SMOOTHING

PENALTY = 0.1
"""On the squared weights, for features of unit length, against the sum of the images' losses."""
ITERATIONS = 50


@torch.no_grad()
def fit_probe(bottleneck: Bottleneck, head: Head, features: Tensor, labels: Tensor) -> None:
    """The bottleneck takes the principal components, and the head is a logistic regression."""
    mean = features.mean(0)
    centred = features - mean
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :BOTTLENECK_WIDTH]
    axes = F.pad(axes, (0, BOTTLENECK_WIDTH - axes.shape[1]))
    axes /= centred.norm(dim=1).mean().clamp(min=1e-6)
    components = centred @ axes

    weight, bias = torch.zeros_like(head.direction), torch.zeros_like(head.bias)
    _minimise(
        lambda: (
            F.cross_entropy(F.linear(components, weight, bias), labels)
            + PENALTY * weight.square().sum() / len(labels)
        ),
        weight,
        bias,
    )
    # The penalty chooses the boundaries well, but leaves the model unsure even of its own images.
    logits, sharpness = F.linear(components, weight, bias), bias.new_ones(())
    _minimise(
        lambda: F.cross_entropy(sharpness * logits, labels, label_smoothing=LABEL_SMOOTHING),
        sharpness,
    )

    # Embeddings of the size that BatchNorm gives, for which the paper's rates are meant.
    size = BOTTLENECK_WIDTH**0.5
    norm, variance = bottleneck.norm, (size * components).var(0)
    bottleneck.linear.load_state_dict({"weight": size * axes.T, "bias": -size * mean @ axes})
    norm.reset_parameters()
    norm.running_var = variance
    norm.weight.copy_((variance + norm.eps).sqrt())
    weight = sharpness * weight / size
    head.load_state_dict(
        {
            "direction": F.normalize(weight),
            "length": weight.norm(dim=1, keepdim=True),
            "bias": sharpness * bias,
        }
    )


def _minimise(loss: Callable[[], Tensor], *weights: Tensor) -> None:
    optimizer = torch.optim.LBFGS(
        [weight.requires_grad_() for weight in weights],
        max_iter=ITERATIONS,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    optimizer.step(evaluate)
