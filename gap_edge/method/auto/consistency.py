"""The guard's evidence: how often photos that look alike get the same label."""

from dataclasses import dataclass

from torch import Tensor

from gap_edge.method.auto.algebra import TINY, mean, one_hot
from gap_edge.method.auto.survey import of_neighbours


@dataclass(frozen=True)
class Links:
    neighbours: Tensor
    links: Tensor
    weights: Tensor

    def disagreement(self, labels: Tensor) -> Tensor:
        shares = self.links / (self.links.sum(1, keepdim=True) + TINY)
        differs = (labels[:, None] != of_neighbours(labels, self.neighbours)).float()
        return mean((shares * differs).sum(1, keepdim=True), self.weights)[0]

    def consistency(self, labels: Tensor, classes: int) -> Tensor:
        """Cohen's kappa between the labels at the two ends of a link."""
        mix = mean(one_hot(labels, classes), self.weights)
        return 1 - self.disagreement(labels) / (1 - mix.square().sum() + 1e-3)

    def removed(self, by: Tensor, of: Tensor) -> Tensor:
        """The share of one labelling's disagreements that another does not have."""
        before = self.disagreement(of)
        return (before - self.disagreement(by)) / (before + 1 / (self.weights.sum() + TINY))
