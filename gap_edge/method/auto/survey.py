"""Place each photo among the others, in memory that grows only linearly with the roll.

Each round finds the roll's principal directions a little better, by a step of subspace iteration,
and weighs the photos anew, so that neither a burst nor foreign photos decide those directions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto.algebra import TINY, inverse_root, mean, orthonormal, second_moments
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.deploy import above

ROUNDS = 3
MIN_PHOTOS = 16


def survey_tensors(tuning: Tuning, features: int) -> dict[str, Tensor]:
    width = min(tuning.width, features)
    start = torch.randn(features, width, generator=torch.Generator().manual_seed(0))
    return {
        "next_basis": torch.linalg.qr(start).Q.contiguous(),
        "unit_sum": torch.zeros(features),
        "product_sum": torch.zeros(features, width),
    }


@step("shipped.logits", "likeness", "blankness", "lengths", "weights", "vouched")
def look(
    tuning: Tuning,
    features: Tensor,
    logits: Tensor,
    likeness: Tensor,
    unit_features: Tensor,
    blanks: Tensor,
) -> tuple[Tensor, ...]:
    """For a batch: what the shipped model makes of it."""
    return (
        logits - logits.mean(1, keepdim=True),
        likeness + 0,
        F.linear(unit_features, blanks).amax(1),
        (features * unit_features).sum(1, keepdim=True),
        torch.ones_like(likeness),
        torch.zeros_like(likeness),
    )


@step("projections", "unit_sum", "product_sum")
def project(
    tuning: Tuning,
    unit_features: Tensor,
    rows: Tensor,
    weights: Tensor,
    next_basis: Tensor,
    unit_sum: Tensor,
    product_sum: Tensor,
) -> tuple[Tensor, ...]:
    """For a batch: its place in the basis, and its part of the sums that improve the basis."""
    projections = unit_features @ next_basis
    weighed = unit_features * weights.index_select(0, rows)[:, None]
    return projections, unit_sum + weighed.sum(0), product_sum + weighed.T @ projections


@step("coordinates", "looks", "centre", "basis", "next_basis", "unit_sum", "product_sum")
def place(
    tuning: Tuning,
    projections: Tensor,
    weights: Tensor,
    next_basis: Tensor,
    unit_sum: Tensor,
    product_sum: Tensor,
) -> tuple[Tensor, ...]:
    """Coordinates are (unit features - centre) @ basis. Looks are unit vectors to link by."""
    centre, middle = unit_sum / (weights.sum() + TINY), mean(projections, weights)
    spread = (mean((projections - middle).square(), weights).sum() + 1e-6).sqrt()
    coordinates = (projections - middle) / spread
    covariance = second_moments(coordinates, weights)
    damping = inverse_root(tuning.whitening * covariance / (covariance.square().sum() + TINY))
    improved = orthonormal(product_sum - unit_sum[:, None] * middle)
    looks = F.normalize(coordinates @ damping)
    return coordinates, looks, centre, next_basis / spread, improved, unit_sum * 0, product_sum * 0


@step("neighbours", "similarities", "uniqueness")
def search(tuning: Tuning, rows: Tensor, looks: Tensor) -> tuple[Tensor, ...]:
    """For a batch: each photo's nearest others, and a weight by which a burst counts as one."""
    similarities = F.linear(looks.index_select(0, rows), looks)
    copies = 2 * (similarities - tuning.copy_similarity) / (1 - tuning.copy_similarity)
    itself = rows[:, None] == torch.arange(looks.shape[0])
    nearest = similarities.masked_fill(itself, -1).topk(tuning.neighbours)
    return nearest.indices, nearest.values.clamp(min=0), 1 / copies.clamp(0, 1).sum(1).clamp(min=1)


@step("links", "weights", "foreign", "best_likeness")
def weigh(
    tuning: Tuning,
    neighbours: Tensor,
    similarities: Tensor,
    uniqueness: Tensor,
    likeness: Tensor,
    likeness_tells: Tensor,
    vouched: Tensor,
) -> tuple[Tensor, ...]:
    """Photos that, with their neighbours, resemble no class are foreign, and lose their say.

    A label overrules that for its photo, and in part for those that look like it.
    """
    closeness = similarities**tuning.sharpness
    around = likeness + (closeness * of_neighbours(likeness, neighbours)).sum(1)
    around = around / (1 + closeness.sum(1))
    best = around.topk(MIN_PHOTOS).values.mean()
    least = tuning.foreign_below * likeness_tells * best
    hearsay = (closeness * of_neighbours(vouched, neighbours)).sum(1).clamp(-1, 1)
    known = (above(around, least, steepness=16) + 2 * vouched + hearsay).clamp(0, 1)
    weights = uniqueness * known
    return closeness * of_neighbours(weights, neighbours), weights, 1 - known, best


def oddness(centre: Tensor, mix: Tensor, means: Tensor, chance: Tensor) -> Tensor:
    """The roll's offset from these class means, as a share of the variance within classes.

    `chance` is what its own photos' spread would give.
    """
    within = (1 - (mix * means.square().sum(1)).sum()).clamp(min=1e-3)
    return (centre - (mix[None] @ means)[0]).square().sum() / within - chance


def of_neighbours(values: Tensor, neighbours: Tensor) -> Tensor:
    """From one value a photo to the values of each photo's neighbours."""
    return values.index_select(0, neighbours.flatten()).view(-1, neighbours.shape[1])


def blend(own: Tensor, others: Tensor, neighbours: Tensor, links: Tensor, voice: float) -> Tensor:
    """Each photo's row, averaged with its neighbours'. One at a time, so no table is any wider."""
    heard = voice * own
    for rank in range(neighbours.shape[1]):
        heard = heard + links[:, rank : rank + 1] * others.index_select(0, neighbours[:, rank])
    return heard / (voice + links.sum(1, keepdim=True))
