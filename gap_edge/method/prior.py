"""From the vote to each photo's label and the class prior, risking little on any one guess."""

import torch
from torch import Tensor

from gap_edge.method.recipe import Tensors
from gap_edge.method.vote import TINY, one_hot, roll_mean, ruled_out, winners

DOUBT = 0.1
"""If the vote disputes this share of the labels, it counts as much as the shipped model."""
MOST_TRUST = 9.0
LARGE_BURST = 0.02
BURST_TRUST = 100.0
"""A burst is one guess counted many times. Each 1% of the roll past a large one adds 1 to trust."""
STAKE = 0.03
"""The share of the roll that may be lost if the vote is wrong about one class."""
HEDGE = 0.5
"""How much of the gain expected in the other classes may be staked as well."""


def take_prior(tensors: Tensors) -> dict[str, Tensor]:
    """Equal shares only name the classes. Unequal ones also say how common each is."""
    prior = tensors["given_prior"]
    unequal = ((prior > 0) & (prior < prior.amax(0) * 0.999)).float().amax(0)
    return {"expected_prior": prior + 0, "prior_is_known": unequal}


def estimate_prior(tensors: Tensors) -> dict[str, Tensor]:
    """The prior is the share of each class among the winners, even those too risky to teach."""
    logits = tensors["roll.logits"] + ruled_out(tensors)
    votes = (tensors["votes"] + TINY).log() + _trust(logits, tensors) * logits
    at_risk = _too_much_at_stake(one_hot(logits), one_hot(votes))
    at_risk = at_risk & (tensors["prior_is_known"] == 0)
    return {
        "votes": torch.where(at_risk, logits.softmax(1), winners(votes.softmax(1))),
        "prior": roll_mean(one_hot(votes), tensors),
    }


def _trust(logits: Tensor, tensors: Tensors) -> Tensor:
    """The fewer labels the vote disputes, the likelier it is that the vote is the one in error."""
    differs = tensors["votes"].argmax(1, keepdim=True) != logits.argmax(1, keepdim=True)
    disputed = roll_mean(differs.float(), tensors)
    odds = (1 - disputed) / (disputed + 0.01) * DOUBT / (1 - DOUBT)
    copies = 1 / tensors["uniqueness"][:, None]
    burst_share = copies / torch.ones_like(copies).sum()
    burst_trust = BURST_TRUST * (burst_share - LARGE_BURST).clamp(min=0)
    return (odds.square() + burst_trust).clamp(max=MOST_TRUST)


def _too_much_at_stake(old: Tensor, new: Tensor) -> Tensor:
    """Which photos keep their label, because very many would move from it to one other.

    If that old label were the right one, they would all be lost together.
    """
    moves = new.T @ old / old.sum() * (1 - torch.eye(old.shape[1]))
    stayed = (new * old).sum(0) / old.sum()
    hoped = moves.sum(1) * stayed / (stayed + moves.amax(1) + TINY)
    risky = moves > STAKE + HEDGE * (hoped.sum() - hoped)[:, None]
    return ((new @ risky.float()) * old).sum(1, keepdim=True) > 0
