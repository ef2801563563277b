"""The roll votes on its own labels, and so gives the prior of equation 3.

A round adds up three kinds of evidence for each photo, then spreads the result to its neighbours:

    the shipped logits, less the camera's bias
    + the log of each class's share
    + how well the photo fits each class's cluster, as one of Gaussians with a shared covariance

Nothing assumes that classes are equally common. Only as a roll shows many classes does its mean
logit count as bias, and only as it shows nearly all of them do their shares stop counting.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto.algebra import (
    TINY,
    deviation,
    inverse_root,
    mean,
    one_hot,
    perplexity,
    second_moments,
)
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.survey import blend

ROUNDS = 7
HOPS = 4
BALANCE_STEPS = 4


def vote_tensors(classes: int) -> dict[str, Tensor]:
    """What holds unless the user gives a prior."""
    return {"told_shares": torch.zeros(classes), "ruled_out": torch.zeros(classes)}


@step("told_shares", "ruled_out")
def take_prior(tuning: Tuning, given_prior: Tensor) -> tuple[Tensor, ...]:
    """Equal shares only name the classes. Unequal ones also say how common each is."""
    unequal = ((given_prior > 0) & (given_prior < given_prior.amax(0) * 0.999)).float().amax(0)
    return given_prior * unequal, (given_prior == 0).float() * -1e4


@step("scale", "own_votes", "votes")
def open_vote(
    tuning: Tuning, shipped_logits: Tensor, weights: Tensor, ruled_out: Tensor
) -> tuple[Tensor, ...]:
    """Scale the logits by their noise, so that a model which is always decisive is trusted."""
    best = shipped_logits.topk(2).values
    scale = tuning.margin_spread / (deviation(best[:, :1] - best[:, 1:], weights)[0] + 1e-4)
    votes = (scale * shipped_logits + ruled_out).softmax(1)
    return scale, votes, votes + 0


@step("votes")
def spread(
    tuning: Tuning, votes: Tensor, own_votes: Tensor, neighbours: Tensor, links: Tensor
) -> Tensor:
    """One hop."""
    return blend(own_votes, votes, neighbours, links, tuning.own_voice)


@step("members", "prior", "bias", "breadth")
def count(
    tuning: Tuning, votes: Tensor, weights: Tensor, shipped_logits: Tensor
) -> tuple[Tensor, ...]:
    varied, breadth = variety(tuning, mean(one_hot(votes.argmax(1), votes.shape[1]), weights))
    bias = varied * mean(shipped_logits, weights)
    return sharpened(tuning, votes), mean(votes, weights), bias, breadth


def sharpened(tuning: Tuning, votes: Tensor) -> Tensor:
    return ((votes + TINY).log() * tuning.sharpness).softmax(1)


def variety(tuning: Tuning, shares: Tensor) -> tuple[Tensor, Tensor]:
    """How much of the mean logit is bias, and breadth: 0 for one class, near 1 for all of many."""
    others = perplexity(shares) - 1
    varied = others / (others + tuning.bias_doubt)
    return varied, varied * others / (shares.shape[0] - 1)


@step("own_votes", "votes")
def weigh_evidence(
    tuning: Tuning,
    shipped_logits: Tensor,
    scale: Tensor,
    bias: Tensor,
    prior: Tensor,
    breadth: Tensor,
    members: Tensor,
    coordinates: Tensor,
    weights: Tensor,
    told_shares: Tensor,
    ruled_out: Tensor,
) -> tuple[Tensor, ...]:
    evidence = (
        scale * (shipped_logits - bias)
        + tuning.prior_weight * (1 - breadth) * (prior + tuning.least_share).log()
        + tuning.cluster_weight * _fits(tuning, F.normalize(coordinates), members, weights)
        + ruled_out
    )
    for _ in range(BALANCE_STEPS):  # Sinkhorn's, toward shares that the user told.
        excess = (mean(evidence.softmax(1), weights) + 1e-4) / (told_shares + 1e-4)
        evidence = evidence - told_shares.sum() * excess.log()
    votes = evidence.softmax(1)
    return votes, votes + 0


def _fits(tuning: Tuning, points: Tensor, members: Tensor, weights: Tensor) -> Tensor:
    """Each class's log-likelihood. A photo is left out of the means, or it would confirm itself."""
    counted = members * weights[:, None]
    sizes, sums = counted.sum(0), counted.T @ points
    means = sums / (sizes[:, None] + 2)
    between = (means * sizes[:, None]).T @ means / (weights.sum() + TINY)
    precision = points.shape[1] / tuning.shrinkage
    whiten = precision**0.5 * inverse_root(precision * (second_moments(points, weights) - between))
    points, sums = points @ whiten, sums @ whiten
    dots, squares = F.linear(points, sums), points.square().sum(1, keepdim=True)
    others = sizes - counted + 2
    mean_squares = sums.square().sum(1) - 2 * counted * dots + counted.square() * squares
    return (dots - counted * squares) / others - mean_squares / (2 * others.square())
