"""The shipped classifier, in the parts that a method works with."""

from dataclasses import dataclass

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
    pretrained: bool = True
    """False if the backbone was trained from scratch."""
    probes: Tensor | None = None
    """The activations of a few made-up photos."""

    def classifier(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that take pooled features straight to logits."""
        weight, bias = self.head.weight.detach(), self.head.bias.detach()
        if self.bottleneck is None:
            return weight, bias
        inner, shift = self.bottleneck.fold(self.bottleneck.state_dict())
        return weight @ inner, weight @ shift + bias
