"""Mark out where the correction applies.

Photos unlike those that it was learned from, be they of an absent class or of none, mostly keep the
shipped model's answer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto.algebra import TINY, deviation, mean
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step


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
    sizes: Tensor,
    taught_sizes: Tensor,
    best_likeness: Tensor,
    ruled_out: Tensor,
) -> tuple[Tensor, ...]:
    """Experience is the share of the classes that the model learned from enough photos of.

    There is an edge for each shipped label. To lose a label that the roll lacked, a photo must be
    as close as the roll's own usually are, or absent classes would be forgotten. A label that the
    user's prior rules out has no such claim.
    """
    centroids = class_sums / (class_sums.square().sum(1, keepdim=True) + 1e-2).sqrt()
    spread = deviation(closeness, weights)[0] + 1e-4
    presence = torch.where(ruled_out < 0, 1.0, sizes / (sizes + 1))
    edges = mean(closeness, weights) - tuning.reach * spread * presence
    experience = (taught_sizes / (taught_sizes + tuning.neighbours)).mean() + TINY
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
