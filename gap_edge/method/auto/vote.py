"""The roll votes on its own labels, and so gives the prior of equation 3.

A round adds up three kinds of evidence for each photo, then shares the result with its neighbours:

    both witnesses' logits, by their say, less the camera's bias
    + the log of each class's share
    + how well the photo fits each class's cluster, as one of Gaussians with a shared covariance

Nothing assumes that classes are equally common. Only as a roll shows many classes does its mean
logit count as bias, and only as it shows nearly all of them do their shares stop counting.
"""

import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto import algebra
from gap_edge.method.auto.algebra import TINY, deviation, mean, one_hot
from gap_edge.method.auto.links import Links
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step

BALANCE_STEPS = 4


@step("told_shares", "ruled_out")
def take_prior(given_prior: Tensor) -> tuple[Tensor, ...]:
    """Equal shares only name the classes. Unequal ones also say how common each is."""
    unequal = ((given_prior > 0) & (given_prior < given_prior.amax(0) * 0.999)).float().amax(0)
    return given_prior * unequal, (given_prior == 0).float() * -1e4


def scale_of(tuning: Tuning, logits: Tensor, weights: Tensor) -> Tensor:
    """By their noise, so that a witness which is always decisive is trusted."""
    best = logits.topk(2).values
    return tuning.margin_spread / (deviation(best[:, 0] - best[:, 1], weights) + 1e-4)


def breadth(tuning: Tuning, shares: Tensor) -> tuple[Tensor, Tensor]:
    """How much of the mean logit is bias, and a share that is near 1 only for all of many."""
    others = (-(shares * (shares + TINY).log()).sum()).exp() - 1
    bias = others / (others + tuning.bias_doubt)
    return bias, bias * others / (shares.shape[0] - 1)


@step("testimony", "votes")
def open_vote(
    tuning: Tuning,
    roll: Links,
    shipped_logits: Tensor,
    shifts: Tensor,
    witness_logits: Tensor,
    witness_shifts: Tensor,
    say: Tensor,
    ruled_out: Tensor,
) -> tuple[Tensor, ...]:
    """Shifts are what a fleet adds to the logits."""
    own, other = (
        scale_of(tuning, z, roll.weights) * z
        for z in (shipped_logits + shifts, witness_logits + witness_shifts)
    )
    testimony = own + say * (other - own)
    return testimony, roll.blend((testimony + ruled_out).softmax(1), tuning.own_voice)


@step("votes")
def count(
    tuning: Tuning,
    roll: Links,
    votes: Tensor,
    testimony: Tensor,
    points: Tensor,
    told_shares: Tensor,
    ruled_out: Tensor,
) -> Tensor:
    bias, broad = breadth(tuning, mean(one_hot(votes.argmax(1), votes.shape[1]), roll.weights))
    members = algebra.sharpened(votes, tuning.cluster_power)
    evidence = (
        (testimony - bias * mean(testimony, roll.weights))
        + (1 - broad) * (mean(votes, roll.weights) + tuning.least_share).log()
        + tuning.cluster_weight * _fits(tuning, points, members, roll.weights)
        + ruled_out
    )
    for _ in range(BALANCE_STEPS):  # Sinkhorn's, toward shares that the user told.
        excess = (mean(evidence.softmax(1), roll.weights) + 1e-4) / (told_shares + 1e-4)
        evidence = evidence - told_shares.sum() * excess.log()
    return roll.blend(evidence.softmax(1), tuning.own_voice)


def _fits(tuning: Tuning, points: Tensor, members: Tensor, weights: Tensor) -> Tensor:
    """Each class's log-likelihood. A photo is left out of the means, or it would confirm itself."""
    counted = members * weights[:, None]
    sizes, sums = counted.sum(0), counted.T @ points
    means = sums / (sizes[:, None] + 2)
    between = (means * sizes[:, None]).T @ means / (weights.sum() + TINY)
    within, precision = (
        algebra.second_moments(points, weights) - between,
        points.shape[1] / tuning.shrinkage,
    )
    whiten = precision**0.5 * algebra.inverse_root(precision * within)
    points, sums = points @ whiten, sums @ whiten
    dots, squares = F.linear(points, sums), points.square().sum(1, keepdim=True)
    others = sizes - counted + 2
    mean_squares = sums.square().sum(1) - 2 * counted * dots + counted.square() * squares
    return (dots - counted * squares) / others - mean_squares / (2 * others.square())
