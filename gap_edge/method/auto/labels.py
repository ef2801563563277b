"""Learn from a few labels, on top of whatever the unlabeled photos were trusted to teach.

A second correction is fitted to the labelled photos alone, each blended with its neighbours. The
more mistakes the labels show, the more it may do. Corrections show mistakes whatever the model's
accuracy, so the fewer labels it gets right, the more it is held to its answers on the whole roll.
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
    second_moments,
)
from gap_edge.method.auto.consistency import Links
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.student import CURVATURE, MOMENTUM, on_features
from gap_edge.method.auto.survey import blend
from gap_edge.method.auto.vote import sharpened

STEPS = 24
LEAST_RELIANCE = 0.1


def label_tensors() -> dict[str, Tensor]:
    """What holds without labels. A host of the first release does not set `has_labels`."""
    no = torch.tensor(False)
    return {"has_labels": no, "labels_fair": no.clone(), "labels_won": torch.zeros(())}


@step("answers", "vouched")
def take_labels(tuning: Tuning, given_labels: Tensor, shipped_logits: Tensor) -> tuple[Tensor, ...]:
    """A label of a class vouches for its photo, and one of no class against it."""
    answers = one_hot(given_labels, shipped_logits.shape[1])
    return answers, 2 * answers.sum(1) - (given_labels >= 0).float()


def fairness(answers: Tensor, labels: Tensor) -> Tensor:
    """1 if a model gets about as many right as by chance, and 0 if none, as of its corrections."""
    right = (answers * one_hot(labels, answers.shape[1])).sum()
    return (right / (0.7 * answers.sum() / answers.shape[1] + 1)).clamp(max=1).square()


@step("base", "fair", "error")
def appraise(
    tuning: Tuning,
    answers: Tensor,
    shipped_logits: Tensor,
    shifts: Tensor,
    vetted: Tensor,
    unshifted: Tensor,
    scale: Tensor,
    weights: Tensor,
) -> tuple[Tensor, ...]:
    """How often the base is wrong. Seldom, if only on its closest calls, whatever their count."""
    base = scale * (shipped_logits + vetted.float() * shifts)
    base = base - base.mean(1, keepdim=True)
    fair = torch.minimum(*(fairness(answers, each.argmax(1)) for each in (base, shipped_logits)))
    wrong = (answers * (1 - one_hot(base.argmax(1), base.shape[1]))).sum(1)
    best = base.topk(2).values
    margins = best[:, :1] - best[:, 1:]
    ranks = (1.7 * (margins - mean(margins, weights)) / deviation(margins, weights)).sigmoid()
    slips = torch.where(unshifted, tuning.labels.slips_at_source, tuning.labels.slips)
    counted = (wrong.sum() / (answers.sum() + 2) - slips).clamp(min=0)
    return base, fair, torch.minimum(counted, (2 * mean(ranks, wrong)[0]).square())


@step(
    "examples",
    "guesses",
    "restraint",
    "preconditioner",
    "fitted",
    "velocity",
    "reliance",
    "expected_reliance",
    "leeway",
)
def set_lesson(
    tuning: Tuning,
    answers: Tensor,
    inputs: Tensor,
    base: Tensor,
    fair: Tensor,
    error: Tensor,
    neighbours: Tensor,
    similarities: Tensor,
    links: Tensor,
    weights: Tensor,
) -> tuple[Tensor, ...]:
    """The restraint is the penalty's matrix. Reliance is the factor on the base's logits."""
    told, (width, classes) = tuning.labels, (inputs.shape[1], base.shape[1])
    closeness = similarities**tuning.sharpness
    examples, guesses = (blend(each, each, neighbours, closeness, 1.0) for each in (inputs, base))
    moments = second_moments(inputs, weights)
    # The roll's strong directions are the cheapest to use, and the constant the dearest.
    spread = moments[:-1, :-1] / (moments[:-1, :-1].square().sum() + TINY).sqrt()
    shape = F.pad(told.cheapening**0.5 * inverse_root(told.cheapening * spread), (0, 1, 0, 1))
    shape = shape + F.pad(torch.full((1, 1), told.constant_cost), (width - 1, 0, width - 1, 0))
    # Among many classes a label must outweigh more, and a wrong one misleads only about its own.
    penalty = told.penalty / (error * max(1, classes / 4) ** 0.5 + told.least_error).square()
    consistency = Links(neighbours, links, weights).consistency(base.argmax(1), classes)
    anchor = told.anchor * (1 - fair) * consistency.clamp(min=0) + told.least_anchor
    restraint = penalty * shape + anchor * moments
    curvature = CURVATURE * answers.sum() * second_moments(examples, answers.sum(1))
    root = inverse_root((restraint + curvature) / penalty - torch.eye(width))
    each_class = (answers.sum() / classes).clamp(max=5)
    reliance = told.reliance / (1 + told.doubt * error * fair * each_class)
    zeros = torch.zeros(width, classes)
    leeway = told.leeway * fair * (error + 0.02)
    preconditioner = root @ root / penalty
    return (
        examples,
        guesses,
        restraint,
        preconditioner,
        zeros,
        zeros + 0,
        reliance,
        reliance + 0,
        leeway,
    )


@step("fitted", "velocity", "reliance")
def descend(
    tuning: Tuning,
    answers: Tensor,
    examples: Tensor,
    guesses: Tensor,
    fair: Tensor,
    restraint: Tensor,
    preconditioner: Tensor,
    fitted: Tensor,
    velocity: Tensor,
    reliance: Tensor,
    expected_reliance: Tensor,
    leeway: Tensor,
) -> tuple[Tensor, ...]:
    """One step of logistic regression, in which a label counts as far as it is believable."""
    posteriors = (reliance * guesses + examples @ fitted).softmax(1)
    likelihood, noise = (answers * posteriors).sum(1, keepdim=True), tuning.labels.noise * fair
    belief = likelihood / (likelihood + noise / answers.shape[1] + TINY)
    errors = belief * (answers - posteriors)
    velocity = MOMENTUM * velocity + preconditioner @ (examples.T @ errors - restraint @ fitted)
    spread = (posteriors * (guesses - (posteriors * guesses).sum(1, keepdim=True)).square()).sum(1)
    slope = leeway * (errors * guesses).sum() + expected_reliance - reliance
    bend = leeway * (answers.sum(1) * spread).sum() + 1
    return fitted + velocity, velocity, (reliance + slope / (2 * bend)).clamp(min=LEAST_RELIANCE)


@step(
    "model.correction",
    "model.offset",
    "votes",
    "members",
    "prior",
    "sizes",
    "taught_sizes",
    "tail_throttle",
)
def fold(
    tuning: Tuning,
    answers: Tensor,
    examples: Tensor,
    guesses: Tensor,
    fitted: Tensor,
    reliance: Tensor,
    basis: Tensor,
    centre: Tensor,
    scale: Tensor,
    vetted: Tensor,
    weights: Tensor,
    sizes: Tensor,
    taught_sizes: Tensor,
    ruled_out: Tensor,
    model_correction: Tensor,
    model_offset: Tensor,
) -> tuple[Tensor, ...]:
    """The prior is counted anew over the whole roll, never over the labels, which are no sample.

    The tail stays as shipped, since it would move the features from under so few photos.
    """
    correction, offset = on_features(fitted / (reliance * scale), basis, centre)
    votes = sharpened(tuning, (reliance * guesses + examples @ fitted + ruled_out).softmax(1))
    votes = answers + (1 - answers.sum(1, keepdim=True)) * votes
    prior, kept = mean(votes, weights), vetted.float()
    return (
        kept * model_correction + correction,
        kept * model_offset + offset,
        votes,
        votes + 0,
        prior,
        torch.maximum(sizes, prior * weights.sum()),
        kept * taught_sizes + answers.sum(0),
        kept * 0,
    )
