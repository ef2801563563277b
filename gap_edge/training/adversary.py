"""Section 6: with the source at hand, align the two domains' posteriors by gradient reversal."""

import math

import torch
from torch import Tensor, nn

from gap_edge.method.alignment import fresh_discriminator
from gap_edge.method.losses import discriminator_loss
from gap_edge.training.steps import discriminator_adam

DISTILLATION_TEMPERATURE = 2.0


class Adversary(nn.Module):
    """A discriminator that learns beside the classifier, and sends it reversed gradients."""

    def __init__(
        self, targets: Tensor, classes: int, distill: bool = False, odds: Tensor | None = None
    ) -> None:
        """`targets` holds what the frozen layers made of the unlabeled target images.

        `odds` says how often to draw each, if not equally.
        """
        super().__init__()
        self._targets = targets
        self._odds = torch.ones(len(targets)) if odds is None else odds
        self.discriminator = fresh_discriminator(classes)
        self._temperature = DISTILLATION_TEMPERATURE if distill else 1.0

    def draw_targets(self, count: int) -> Tensor:
        return self._targets[torch.multinomial(self._odds, count, replacement=True)]

    def optimizer(self) -> torch.optim.Optimizer:
        # Under the paper's SGD, the discriminator learns too slowly to align anything.
        return discriminator_adam(self.discriminator)

    def forward(self, embeddings: Tensor, logits: Tensor, sources: int, progress: float) -> Tensor:
        """The loss of a batch whose first `sources` rows are source images."""
        posteriors = (logits / self._temperature).softmax(1)
        scores = self.discriminator(reverse_gradient(posteriors, progress))
        return discriminator_loss(scores[:sources], scores[sources:])


def reverse_gradient(values: Tensor, progress: float) -> Tensor:
    """The same values. The gradient is negated, and fades in as in DANN."""
    strength = math.tanh(5 * progress)
    return values.detach() - strength * (values - values.detach())
