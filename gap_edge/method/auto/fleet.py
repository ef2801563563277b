"""Weigh the fleet's candidate against the roll's own student, and leave a contribution.

A fleet pools only each class's count and mean feature. A round is one step of EM: devices label
their photos with the pooled means, and send back the means of those labels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto import survey
from gap_edge.method.auto.algebra import TINY, mean
from gap_edge.method.auto.consistency import Links
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.vote import sharpened, variety

CONTRIBUTES = ("contribution.counts", "contribution.means")
LEAST_COUNT = 0.2
"""The mean of a class with less would tell of photos, and add nothing."""
MOST_OWN = 0.8


def fleet_tensors(classes: int, features: int) -> dict[str, Tensor]:
    """What holds outside a fleet. Merging replaces the first three."""
    return {
        "has_fleet": torch.tensor(False),
        "fleet.counts": torch.zeros(classes),
        "fleet.means": torch.zeros(classes, features),
        "from_fleet": torch.tensor(False),
    }


@step("fleet.correction", "fleet.offset")
def propose(
    tuning: Tuning,
    fleet_counts: Tensor,
    fleet_means: Tensor,
    classifier_weight: Tensor,
    classifier_bias: Tensor,
    lengths: Tensor,
    weights: Tensor,
    scale: Tensor,
) -> tuple[Tensor, ...]:
    """Two of the vote's kinds of evidence, from the fleet's photos: its clusters and its bias.

    Where the classes explain little of how photos differ, their means say little of a photo.
    """
    shares = fleet_counts / (fleet_counts.sum() + TINY)
    middle = (shares[None] @ fleet_means)[0]
    clusters = (fleet_means - middle) * (fleet_counts / (fleet_counts + 2))[:, None]
    variance = (1 - middle.square().sum()).clamp(min=1e-3)
    explained = (shares * clusters.square().sum(1)).sum() / variance
    say = (explained / tuning.fleet.clear_clusters).clamp(max=1).square()
    correction = say * tuning.fleet.precision / (variance * scale) * clusters
    mean_logits = (classifier_weight * middle).sum(1) * mean(lengths, weights) + classifier_bias
    bias = say * variety(tuning, shares)[0] * mean_logits
    return correction, -(correction * (middle + clusters / 2)).sum(1) - bias


@step("fleet.shifts")
def apply(
    tuning: Tuning, unit_features: Tensor, fleet_correction: Tensor, fleet_offset: Tensor
) -> Tensor:
    """For a batch."""
    return F.linear(unit_features, fleet_correction, fleet_offset)


@step("fleet.votes")
def vote(
    tuning: Tuning,
    shipped_logits: Tensor,
    fleet_shifts: Tensor,
    scale: Tensor,
    ruled_out: Tensor,
    neighbours: Tensor,
    links: Tensor,
) -> Tensor:
    votes = (scale * (shipped_logits + fleet_shifts) + ruled_out).softmax(1)
    return survey.blend(votes, votes, neighbours, links, tuning.own_voice)


@step("oddness")
def place(
    tuning: Tuning,
    fleet_votes: Tensor,
    fleet_counts: Tensor,
    fleet_means: Tensor,
    centre: Tensor,
    weights: Tensor,
) -> Tensor:
    """How far the roll lies from the other devices' photos of its classes, beyond chance."""
    mix, count = mean(sharpened(tuning, fleet_votes), weights), weights.sum() + TINY
    # The device's own part of the means hides that much of its offset.
    others = 1 - (mix * (mix * count / (fleet_counts + TINY)).clamp(max=MOST_OWN)).sum()
    return survey.oddness(centre, mix, fleet_means, others / count) / others.square()


@step("from_fleet")
def choose(
    tuning: Tuning,
    oddness: Tensor,
    fleet_counts: Tensor,
    fleet_shifts: Tensor,
    shipped_logits: Tensor,
    shifts: Tensor,
    neighbours: Tensor,
    links: Tensor,
    weights: Tensor,
    vetted: Tensor,
    blank: Tensor,
    unrecognised: Tensor,
    unshifted: Tensor,
) -> Tensor:
    """A few photos cannot prove a gain, but they can show another camera, or a clear loss."""
    roll, total = Links(neighbours, links, weights), fleet_counts.sum()
    labels = (shipped_logits + fleet_shifts).argmax(1)
    knows_more = total > weights.sum() + tuning.fewest_photos
    is_varied = total - fleet_counts.amax(0) > tuning.fewest_photos / 5
    is_worse = roll.removed(labels, shipped_logits.argmax(1)) < -tuning.least_gain
    # The student was fitted to these very links, so it must win clearly.
    own_lead = roll.removed((shipped_logits + shifts).argmax(1), labels)
    is_beaten = vetted & (own_lead > tuning.least_gain)
    is_odd = blank | unrecognised | unshifted | (oddness > tuning.most_oddness)
    return knows_more & is_varied & ~(is_odd | is_worse | is_beaten)


@step(
    "model.correction",
    "model.offset",
    "shifts",
    "votes",
    "members",
    "prior",
    "sizes",
    "taught_sizes",
    "vetted",
    "tail_throttle",
)
def adopt(
    tuning: Tuning,
    fleet_correction: Tensor,
    fleet_offset: Tensor,
    fleet_shifts: Tensor,
    fleet_votes: Tensor,
    fleet_counts: Tensor,
    weights: Tensor,
    from_fleet: Tensor,
) -> tuple[Tensor, ...]:
    """It takes the student's place. The tail stays as shipped, as the fleet's means assume."""
    return (
        *(each + 0 for each in (fleet_correction, fleet_offset, fleet_shifts, fleet_votes)),
        sharpened(tuning, fleet_votes),
        mean(fleet_votes, weights),
        fleet_counts + 0,
        fleet_counts + 0,
        from_fleet.float() > 0,
        from_fleet.float() * 0,
    )


@step(*CONTRIBUTES, "class_sums")
def contribute(
    tuning: Tuning,
    class_sums: Tensor,
    members: Tensor,
    weights: Tensor,
    blank: Tensor,
    unrecognised: Tensor,
    fleet_counts: Tensor,
    fleet_means: Tensor,
    from_fleet: Tensor,
) -> tuple[Tensor, ...]:
    """The fleet's correction applies to photos like the fleet's, so its sums replace the roll's."""
    counts = (members * weights[:, None]).sum(0)
    told = (~(blank | unrecognised) & (counts > LEAST_COUNT)).float()
    sums = torch.where(from_fleet, fleet_counts[:, None] * fleet_means, class_sums)
    return told * counts, class_sums * (told / (counts + TINY))[:, None], sums
