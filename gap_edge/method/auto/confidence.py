"""Equation 3, with the vote's prior, sets how much surer the adapted model may be.

The discriminator compares the roll's posteriors with the replicator's, and the boost to the odds
of trusted photos learns to fool it. A bundle's tail learns too, also from the vote's labels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method import alignment
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.deploy import tempered, unit_length
from gap_edge.method.recipe import Tensors

STEP_SIZE = 16
RATE = 5.0


@step("roll.trust", "roll.odds", "roll.peak")
def note(tuning: Tuning, trust: Tensor, odds: Tensor, peak: Tensor) -> tuple[Tensor, ...]:
    """For a batch."""
    return trust + 0, odds + 0, peak + 0


@step("target_weights", "tail_throttle")
def open_alignment(tuning: Tuning, weights: Tensor, breadth: Tensor) -> tuple[Tensor, ...]:
    """Nothing holds the tail to absent classes, so it learns only from a broad roll."""
    return weights / (weights.mean() + 1e-6), breadth.square()


def loss(tensors: Tensors) -> dict[str, Tensor]:
    def rows_of(table: str) -> Tensor:
        return tensors[table].index_select(0, tensors["rows"])

    features = tensors["features"]
    logits = F.linear(features, tensors["classifier.weight"], tensors["classifier.bias"])
    logits = logits + F.linear(
        unit_length(features), tensors["model.correction"], tensors["model.offset"]
    )
    imitation = -(rows_of("members") * (tensors["scale"] * logits).log_softmax(1)).sum(1)
    odds = rows_of("roll.odds") + rows_of("roll.trust") * tensors["model.boost"]
    posteriors = tempered(logits.softmax(1), rows_of("roll.peak"), odds)
    return alignment.extractor_loss(posteriors, rows_of("target_weights"), tensors, imitation)


@step("model.boost")
def close_alignment(tuning: Tuning, model_boost: Tensor) -> Tensor:
    """A model that is surer than its replicator stays so, or fewer photos would be accepted."""
    return torch.relu(model_boost)
