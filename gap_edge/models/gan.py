"""The replicator, and the perceptron that it and the discriminators are made of."""

from collections.abc import Mapping
from itertools import count, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

REPLICATOR_WIDTH = 128
LEAK = 0.2


def perceptron(weights: Mapping[str, Tensor], prefix: str, inputs: Tensor) -> Tensor:
    """A Perceptron's output, from its state dict, so that its weights can be a graph's inputs."""
    for layer in count():
        name = f"{prefix}layers.{layer}"
        if f"{name}.weight" not in weights:
            break
        inputs = F.leaky_relu(inputs, LEAK) if layer else inputs
        inputs = F.linear(inputs, weights[f"{name}.weight"], weights[f"{name}.bias"])
    return inputs


class Perceptron(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, inputs: Tensor) -> Tensor:
        return perceptron(dict(self.named_parameters()), "", inputs)


class Replicator(Perceptron):
    """G_c: from noise and a class to a posterior such as the source model gives for that class.

    Its layers correct a Gaussian over each class's logits. From scratch, a GAN takes many times as
    long to find their spread.
    """

    logit_means: Tensor
    logit_spreads: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__(2 * classes, *[REPLICATOR_WIDTH] * 3, classes)
        self.classes = classes
        self.register_buffer("logit_means", torch.zeros(classes, classes))
        self.register_buffer("logit_spreads", torch.zeros(classes, classes))

    @staticmethod
    def generate(
        weights: Mapping[str, Tensor], prefix: str, noise: Tensor, one_hot: Tensor
    ) -> Tensor:
        means = one_hot @ weights[f"{prefix}logit_means"]
        spreads = one_hot @ weights[f"{prefix}logit_spreads"]
        correction = perceptron(weights, prefix, torch.cat([noise, one_hot], 1))
        return (means + spreads * noise + correction).softmax(1)

    def sample(self, labels: Tensor) -> Tensor:
        noise, one_hot = torch.randn(len(labels), self.classes), F.one_hot(labels, self.classes)
        return self.generate(self.state_dict(keep_vars=True), "", noise, one_hot.float())
