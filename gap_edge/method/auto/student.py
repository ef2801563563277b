"""Teach the vote to a linear correction of the logits, and mark out where it applies.

The frozen head turns any change to a bottleneck into such a correction. Photos unlike the roll's,
be they of an absent class or of none, mostly keep the shipped model's answer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto.algebra import TINY, deviation, inverse_root, mean, second_moments
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step

STEPS = 20
MOMENTUM = 0.7
CURVATURE = 0.3
"""About the most that cross-entropy has, by which Böhning's steps cannot overshoot far."""


@step("inputs", "start", "preconditioner", "fitted", "velocity", "class_sums")
def set_lesson(
    tuning: Tuning,
    coordinates: Tensor,
    weights: Tensor,
    shipped_logits: Tensor,
    scale: Tensor,
    bias: Tensor,
    prior: Tensor,
    model_centroids: Tensor,
) -> tuple[Tensor, ...]:
    """The student is told the prior, so that it learns the classes and not how common they are."""
    inputs = F.pad(coordinates, (0, 1), value=1.0)
    start = tuning.strength * scale * (shipped_logits - bias) + (prior + tuning.least_share).log()
    curvature = CURVATURE * weights.sum() * second_moments(inputs, weights)
    root = inverse_root(curvature / tuning.penalty)
    zeros = torch.zeros(inputs.shape[1], prior.shape[0])
    return inputs, start, root @ root / tuning.penalty, zeros, zeros + 0, model_centroids * 0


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


@step("class_sums")
def gather(
    tuning: Tuning,
    unit_features: Tensor,
    rows: Tensor,
    members: Tensor,
    weights: Tensor,
    class_sums: Tensor,
) -> Tensor:
    """For a batch."""
    return class_sums + _counted(members, weights, rows).T @ unit_features


@step("closeness")
def compare(
    tuning: Tuning,
    unit_features: Tensor,
    rows: Tensor,
    members: Tensor,
    weights: Tensor,
    class_sums: Tensor,
) -> Tensor:
    """For a batch: the cosine to the nearest centroid, as if each photo were a later one."""
    own, dots = _counted(members, weights, rows), F.linear(unit_features, class_sums)
    squares = class_sums.square().sum(1) - 2 * own * dots + own.square()
    return ((dots - own) / (squares.clamp(min=0) + 1e-2).sqrt()).amax(1, keepdim=True)


@step("model.correction", "model.offset")
def fold(
    tuning: Tuning,
    fitted: Tensor,
    basis: Tensor,
    centre: Tensor,
    scale: Tensor,
    bias: Tensor,
    prior: Tensor,
    told_shares: Tensor,
) -> tuple[Tensor, ...]:
    """From the student's coordinates and scale to the model's. Told shares are trusted in full."""
    to_logits = (1 + told_shares.sum() * (1 / tuning.strength - 1)) / scale
    correction = (basis @ fitted[:-1]).T
    expected = tuning.prior_kept * (prior + tuning.least_share).log()
    offset = fitted[-1] - (correction * centre).sum(1) - tuning.strength * scale * bias + expected
    return to_logits * correction, to_logits * offset


@step(
    "model.centroids",
    "model.edges",
    "model.softness",
    "model.least_likeness",
    "model.typical_likeness",
    "model.experience",
)
def mark_out(
    tuning: Tuning,
    class_sums: Tensor,
    closeness: Tensor,
    weights: Tensor,
    prior: Tensor,
    best_likeness: Tensor,
    ruled_out: Tensor,
) -> tuple[Tensor, ...]:
    """Experience is the share of the classes that the roll had enough photos of.

    There is an edge for each shipped label. To lose a label that the roll lacked, a photo must be
    as close as the roll's own usually are, or absent classes would be forgotten. A label that the
    user's prior rules out has no such claim.
    """
    centroids = class_sums / (class_sums.square().sum(1, keepdim=True) + 1e-2).sqrt()
    spread = deviation(closeness, weights)[0] + 1e-4
    sizes = prior * weights.sum()
    presence = torch.where(ruled_out < 0, 1.0, sizes / (sizes + 1))
    edges = mean(closeness, weights) - tuning.reach * spread * presence
    experience = (sizes / (sizes + tuning.neighbours)).mean() + TINY
    return (
        centroids,
        edges,
        spread / 2,
        tuning.foreign_below * best_likeness,
        (1 + tuning.foreign_below) / 2 * best_likeness,
        experience,
    )


def _counted(members: Tensor, weights: Tensor, rows: Tensor) -> Tensor:
    return members.index_select(0, rows) * weights.index_select(0, rows)[:, None]
