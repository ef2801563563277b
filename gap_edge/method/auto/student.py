"""Teach the vote to a linear correction of the logits.

The frozen head turns any change to a bottleneck into such a correction.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto.algebra import inverse_root, second_moments
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step

STEPS = 20
MOMENTUM = 0.7
CURVATURE = 0.3
"""About the most that cross-entropy has, by which Böhning's steps cannot overshoot far."""


@step("inputs", "start", "preconditioner", "fitted", "velocity")
def set_lesson(
    tuning: Tuning,
    coordinates: Tensor,
    weights: Tensor,
    shipped_logits: Tensor,
    scale: Tensor,
    bias: Tensor,
    prior: Tensor,
) -> tuple[Tensor, ...]:
    """The student is told the prior, so that it learns the classes and not how common they are."""
    inputs = F.pad(coordinates, (0, 1), value=1.0)
    start = tuning.strength * scale * (shipped_logits - bias) + (prior + tuning.least_share).log()
    curvature = CURVATURE * weights.sum() * second_moments(inputs, weights)
    root = inverse_root(curvature / tuning.penalty)
    zeros = torch.zeros(inputs.shape[1], prior.shape[0])
    return inputs, start, root @ root / tuning.penalty, zeros, zeros + 0


@step("fitted", "velocity")
def descend(
    tuning: Tuning,
    inputs: Tensor,
    start: Tensor,
    members: Tensor,
    weights: Tensor,
    preconditioner: Tensor,
    fitted: Tensor,
    velocity: Tensor,
) -> tuple[Tensor, ...]:
    """One step of logistic regression, on the whole roll at once."""
    errors = (members - (start + inputs @ fitted).softmax(1)) * weights[:, None]
    velocity = MOMENTUM * velocity + preconditioner @ (inputs.T @ errors - tuning.penalty * fitted)
    return fitted + velocity, velocity


@step("model.correction", "model.offset", "shifts", "sizes", "taught_sizes")
def fold(
    tuning: Tuning,
    fitted: Tensor,
    inputs: Tensor,
    weights: Tensor,
    basis: Tensor,
    centre: Tensor,
    scale: Tensor,
    bias: Tensor,
    prior: Tensor,
    told_shares: Tensor,
) -> tuple[Tensor, ...]:
    """Shifts are what the correction adds to the roll's logits. Told shares are trusted in full."""
    to_logits = (1 + told_shares.sum() * (1 / tuning.strength - 1)) / scale
    expected = tuning.prior_kept * (prior + tuning.least_share).log()
    constant = expected - tuning.strength * scale * bias
    fitted = to_logits * torch.cat([fitted[:-1], fitted[-1:] + constant])
    sizes = prior * weights.sum()
    return *on_features(fitted, basis, centre), inputs @ fitted, sizes, sizes + 0


def on_features(fitted: Tensor, basis: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """From weights on the survey's coordinates and a one, to those on unit features and a bias."""
    correction = (basis @ fitted[:-1]).T
    return correction, fitted[-1] - (correction * centre).sum(1)
