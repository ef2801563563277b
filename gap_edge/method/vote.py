"""The roll votes on its own labels.

A round weighs each photo's own evidence, then spreads it to the photo's neighbours. The first
rounds are cautious: they can merge the labels of a class, but hardly split it. They show the
`breadth` of the roll, from 0 for one class to 1 for most of them. Later rounds assume, in
proportion to it, what GAP assumes outright: that a class with no votes is being overlooked.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.neighbours import NEIGHBOURS, of_neighbours
from gap_edge.method.recipe import Tensors

CAUTIOUS_ROUNDS = 3
BOLD_ROUNDS = 6
HOPS = 10
BROAD = (0.15, 0.6)
"""The shares of the classes in play at which breadth starts to rise from 0, and reaches 1."""
NARROW = 0.25
"""Up to this breadth, a roll says too little about the camera to be worth a second survey."""
MARGIN = 1.8
"""Logits are scaled so that the first class leads the second by this much, on average."""
SHARPNESS = (6.0, 2.0)
CLASS_SIZE = 8.0
"""A class with this many photos is as likely to be really there as not."""
CLASSMATES = 0.5
"""A photo listens to at most this share of its class, so that a rare class is not outvoted."""
FEWEST_LINKS = 1.0
ONE_WAY = 0.2
DAMPING = 0.92
# Each pair is a setting at breadth 0 and at breadth 1.
LINK_POWER = (1.5, 3.0)
OWN_VOICE = (0.24, 0.64)
CENTRING = (0.4, 0.6)
PRESENCE = (0.4, 0.0)
CENTROIDS = (0.0, 7.0)
BALANCE = 0.92
BALANCE_STEPS = 5
TINY = 1e-9


def vote_tensors(classes: int) -> dict[str, Tensor]:
    """What holds until the roll, or the user's prior, says otherwise."""
    return {
        "expected_prior": torch.full((classes,), 1 / classes),
        "prior_is_known": torch.zeros(()),
        "breadth": torch.zeros(()),
        "balance": torch.zeros(()),
    }


def open_vote(tensors: Tensors) -> dict[str, Tensor]:
    """Put the logits on one scale, whatever the model's temperature."""
    logits = tensors["roll.logits"]
    best = logits.topk(2).values
    scores = logits * MARGIN / (best[:, 0] - best[:, 1]).mean().clamp(min=TINY)
    centred = scores - CENTRING[0] * roll_mean(scores, tensors)
    return {"scores": scores, "votes": (centred + ruled_out(tensors)).softmax(1)}


def weigh(tensors: Tensors) -> dict[str, Tensor]:
    """Start a round: each photo's own evidence, and how much it listens to each neighbour."""
    members = winners(tensors["votes"], _setting(SHARPNESS, tensors))
    counted = members * tensors["uniqueness"][:, None]
    sizes = counted.sum(0)
    # Presence, not frequency: beyond a few photos, a class gains nothing by being common.
    presence = ((sizes + 0.5) / (sizes + 0.5 + CLASS_SIZE)).log()
    evidence = (
        _debiased(members, tensors)
        + _setting(CENTROIDS, tensors) * _centroid_similarities(counted, tensors["points"])
        + _setting(PRESENCE, tensors) * presence
        + ruled_out(tensors)
    )
    own = _balanced(evidence, tensors)
    links = _links((members * sizes).sum(1), tensors)
    return {"votes": own, "own_votes": own * (1 - links.sum(1, keepdim=True)), "links": links}


def spread(tensors: Tensors) -> dict[str, Tensor]:
    """One hop. It takes a neighbour at a time, so that no table is wider than the classes."""
    votes = tensors["own_votes"]
    for rank in range(NEIGHBOURS):
        heard = tensors["votes"].index_select(0, tensors["neighbours"][:, rank])
        votes = votes + tensors["links"][:, rank : rank + 1] * heard
    return {"votes": votes}


def measure_breadth(tensors: Tensors) -> dict[str, Tensor]:
    """How many classes are in play, of all classes and of those that the user named."""
    in_play = _perplexity(roll_mean(one_hot(tensors["votes"]), tensors)) - 1
    expected = tensors["expected_prior"]
    low, high = BROAD

    def share_of(classes: Tensor | int) -> Tensor:
        return ((in_play / (classes - 1 + 1e-3) - low) / (high - low)).clamp(0, 1)

    balance = torch.maximum(share_of(_perplexity(expected)), tensors["prior_is_known"])
    breadth = share_of(len(expected))
    return {"breadth": breadth, "is_broad": breadth > NARROW, "balance": BALANCE * balance}


def winners(votes: Tensor, sharpness: Tensor | float = SHARPNESS[0]) -> Tensor:
    """Nearly one-hot, except where the vote is close."""
    return ((votes + TINY).log() * sharpness).softmax(1)


def one_hot(scores: Tensor) -> Tensor:
    return (scores.argmax(1, keepdim=True) == torch.arange(scores.shape[1])).float()


def background(scores: Tensor, members: Tensor, tensors: Tensors) -> Tensor:
    """Each class's mean score on the photos of other classes: the camera's bias toward it."""
    weights = tensors["uniqueness"][:, None] * (1 - members) + 1e-3
    return (weights * scores).sum(0) / weights.sum(0)


def ruled_out(tensors: Tensors) -> Tensor:
    """Added to logits, it removes the classes that the user's prior leaves out."""
    return (tensors["expected_prior"] == 0).float() * -1e4


def roll_mean(table: Tensor, tensors: Tensors) -> Tensor:
    """Over the roll, in which a burst counts once."""
    weights = tensors["uniqueness"]
    return (weights[None] @ table)[0] / weights.sum()


def _debiased(members: Tensor, tensors: Tensors) -> Tensor:
    """Take out each class's bias and, in a broad roll, even out how far its score swings."""
    scores = tensors["scores"]
    swing = (roll_mean((scores - roll_mean(scores, tensors)).square(), tensors) + 1e-6).sqrt()
    centred = scores - _setting(CENTRING, tensors) * background(scores, members, tensors)
    evened = centred / swing ** tensors["breadth"]
    return evened * (scores.square().mean() / (evened.square().mean() + TINY)).sqrt()


def _centroid_similarities(counted: Tensor, points: Tensor) -> Tensor:
    """The cosine to each class's centroid, less the photo itself, which would confirm its label."""
    sums = counted.T @ points
    dots = F.linear(points, sums)
    squares = sums.square().sum(1) - 2 * counted * dots + counted.square()
    return (dots - counted) / (squares.clamp(min=0) + 1).sqrt()


def _balanced(evidence: Tensor, tensors: Tensors) -> Tensor:
    """Sinkhorn's steps, damped, so that the class shares move part of the way to those expected."""
    expected = tensors["expected_prior"]
    floor = 1e-3 / len(expected)
    votes, shift = evidence.softmax(1), torch.zeros(())
    for _ in range(BALANCE_STEPS):
        excess = (roll_mean(votes, tensors) + floor) / (expected + floor)
        shift = tensors["balance"] * (shift - excess.log())
        votes = (evidence + shift).softmax(1)
    return votes


def _links(class_sizes: Tensor, tensors: Tensors) -> Tensor:
    """Each row sums to less than 1, and the rest is the photo's own voice."""
    similarities = tensors["similarities"]
    uniqueness = of_neighbours(tensors["uniqueness"], tensors)
    ranks = uniqueness @ torch.ones(NEIGHBOURS, NEIGHBOURS).triu(1)
    heard = ranks < (CLASSMATES * class_sizes).clamp(min=FEWEST_LINKS)[:, None]
    farthest = torch.where(heard, similarities, 1.0).amin(1)
    mutual = similarities >= of_neighbours(farthest, tensors) - 1e-5
    links = (2 * similarities) ** _setting(LINK_POWER, tensors) * uniqueness * heard.float()
    links = torch.where(mutual, links, ONE_WAY * links)
    return DAMPING * links / (links.sum(1, keepdim=True) + _setting(OWN_VOICE, tensors))


def _setting(ends: tuple[float, float], tensors: Tensors) -> Tensor:
    return ends[0] + (ends[1] - ends[0]) * tensors["breadth"]


def _perplexity(shares: Tensor) -> Tensor:
    return (-(shares * (shares + TINY).log()).sum()).exp()
