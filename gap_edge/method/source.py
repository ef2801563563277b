"""The shipped classifier, in the parts that a method works with."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gap_edge.models.classifier import Bottleneck
from gap_edge.models.gan import Replicator
from gap_edge.surgery.tail import Tail


@dataclass(frozen=True)
class Source:
    tail: Tail
    """From a cached activation to pooled features."""
    bottleneck: Bottleneck | None
    """None for a model that gap-edge did not train."""
    head: nn.Linear
    replicator: Replicator
    probes: Tensor
    """The activations of a few made-up pictures."""
    blanks: Tensor
    """The activations of what a covered or dead camera gives."""
    centroids: Tensor | None = None
    """Each class's mean of the source images' unit features, if those images were at hand."""
    pretrained: bool = True
    """False if the backbone was trained from scratch."""

    @torch.no_grad()
    def features(self, activations: Tensor) -> Tensor:
        tensors = {**self.tail.weights, **self.tail.statistics, "activations": activations}
        return self.tail.infer(tensors)["features"]

    def classifier(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that take pooled features straight to logits."""
        weight, bias = self.head.weight.detach(), self.head.bias.detach()
        if self.bottleneck is None:
            return weight, bias
        inner, shift = self.bottleneck.fold(self.bottleneck.state_dict())
        return weight @ inner, weight @ shift + bias


def class_centroids(features: Tensor, labels: Tensor) -> Tensor:
    """For `Source.centroids`. Every class must have an image."""
    members = F.one_hot(labels).float()
    return members.T @ F.normalize(features.float()) / members.sum(0)[:, None]
