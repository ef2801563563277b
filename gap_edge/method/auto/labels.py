"""A label decides its own photo's vote, and moves the votes of those that look like it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.auto.algebra import TINY, inverse_root, one_hot, second_moments, sharpened
from gap_edge.method.auto.links import Links
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.vote import scale_of

CONSTANT = 0.5
"""The input that stands for all photos alike, beside looks of unit length."""
TRUSTED_ODDS, OTHER_ODDS = (-4.0, 0.0, -1.0), (0.0, 0.0, -1.0)
"""The log-odds of the model, the vote and the witness as the base, before any label."""


@step("answers", "vouched")
def take_labels(given_labels: Tensor, shipped_logits: Tensor) -> tuple[Tensor, ...]:
    """A label of a class vouches for its photo, and one of no class against it."""
    answers = one_hot(given_labels, shipped_logits.shape[1])
    return answers, 2 * answers.sum(1) - (given_labels >= 0).float()


@step("contradict")
def doubt(
    tuning: Tuning,
    roll: Links,
    answers: Tensor,
    loyalty: Tensor,
    shipped_logits: Tensor,
    witness_logits: Tensor,
) -> Tensor:
    """Whether like photos have labels at random, or two classes have changed places.

    Rounds of corrections gather where classes meet, and look random. Most of them are old news.
    """
    given, classes = answers.sum(1), answers.shape[1]
    among = Links(roll.neighbours, roll.strengths * roll.across(given), roll.weights * given)
    ties = among.weights * among.strengths.sum(1)
    kappa = Links(among.neighbours, among.strengths, ties).consistency(answers.argmax(1), classes)
    at_random = (ties.sum() > tuning.fewest_outside) & (kappa < tuning.random_below)
    at_random = at_random & (loyalty < tuning.loyalty / 2)
    own, other = (
        roll.blend(one_hot(z.argmax(1), classes), 1.0) for z in (shipped_logits, witness_logits)
    )
    against = ((own * other > tuning.sure_from) * (given[:, None] - answers)).sum(0)
    most = against.sum() > (tuning.most_reversed * given.sum()).clamp(min=tuning.fewest_outside)
    return at_random | (most & (against.sum() - against.amax(0) > 1))


@step("base", "expected", "error", "anchor")
def choose_base(
    tuning: Tuning,
    roll: Links,
    answers: Tensor,
    votes: Tensor,
    trusted: Tensor,
    shipped_logits: Tensor,
    witness_logits: Tensor,
    ruled_out: Tensor,
) -> tuple[Tensor, ...]:
    """The model, the vote and the witness each count by how many labels they give.

    Labels that all contradict the model are corrections. They say nothing of how often it errs,
    so they choose no base, and the rest of the roll holds their fit back.
    """
    own, other = (
        (scale_of(tuning, z, roll.weights) * z + ruled_out).softmax(1)
        for z in (shipped_logits, witness_logits)
    )
    voices = own, votes, roll.blend(other, tuning.own_voice)
    count, classes = answers.sum(), answers.shape[1]

    def misses(voice: Tensor) -> Tensor:
        return count - (answers * one_hot(voice.argmax(1), classes)).sum()

    missed = torch.stack([misses(voice) for voice in voices])
    corrections = (torch.where(trusted, missed[1], missed[0]) / (count + TINY)).square()
    before = torch.where(trusted, torch.tensor(TRUSTED_ODDS), torch.tensor(OTHER_ODDS))
    shares = (before - tuning.miss_cost * (1 - corrections) * missed).softmax(0)
    base = (torch.stack(voices, 2) * shares).sum(2)
    error = (misses(base) / (count + 1) - tuning.slips).clamp(min=0)
    consistency = roll.consistency(base.argmax(1), classes).clamp(min=0)
    return base, base + 0, error, tuning.anchor * corrections * consistency.square()


@step("loyalty")
def weigh_previous(
    tuning: Tuning, answers: Tensor, base: Tensor, previous_labels: Tensor, has_previous: Tensor
) -> Tensor:
    """A model in use that learned earlier labels keeps a say, or each round would undo the last."""
    news = answers * (1 - one_hot(base.argmax(1), base.shape[1]))
    learned = (news * one_hot(previous_labels, base.shape[1])).sum() / (news.sum() + 1)
    return tuning.loyalty * learned * has_previous


@step("votes", "expected")
def spread(
    tuning: Tuning,
    roll: Links,
    answers: Tensor,
    base: Tensor,
    expected: Tensor,
    error: Tensor,
    anchor: Tensor,
    loyalty: Tensor,
    previous_labels: Tensor,
    looks: Tensor,
) -> tuple[Tensor, ...]:
    """Ridge regression of the answers' residuals. A label counts as far as it was expected.

    For the next round, it is expected by what the other labels make of its photo.
    """
    inputs = F.pad(F.normalize(roll.blend(looks, 1.0)), (0, 1), value=CONSTANT)
    given, residuals = answers.sum(1, keepdim=True), answers - base
    plausible = (answers * expected).sum(1, keepdim=True).square() + error.square()
    belief = given * plausible / (plausible + tuning.label_doubt)
    moments = (belief * inputs).T @ inputs + anchor * second_moments(inputs, roll.weights)
    whitened = inputs @ inverse_root(moments / tuning.label_ridge) / tuning.label_ridge**0.5
    fitted = whitened @ ((belief * whitened).T @ residuals)
    leverage = (belief * whitened.square()).sum(1, keepdim=True)
    by_others = (fitted - leverage * residuals) / (1 - leverage)
    expected = F.normalize((base + by_others).clamp(min=0), p=1)
    others = expected.lerp(one_hot(previous_labels, base.shape[1]), loyalty)
    return answers + (1 - given) * sharpened(others, tuning.label_power), expected
