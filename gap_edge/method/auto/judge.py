"""Decide whether the vote is worth teaching, and then which model is to be used."""

import torch
from torch import Tensor

from gap_edge.method.auto.algebra import TINY, average, deviation, mean, one_hot
from gap_edge.method.auto.links import Links
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.survey import MIN_PHOTOS
from gap_edge.method.auto.verdicts import VERDICTS
from gap_edge.method.deploy import known_from


@step(
    "blank",
    "unusable",
    "shifts",
    "witness.shifts",
    "shipped.labels",
    "shipped.posteriors",
    "previous.labels",
    "previous.known",
    "previous.experience",
)
def screen(
    tuning: Tuning,
    shipped_logits: Tensor,
    weights: Tensor,
    uniqueness: Tensor,
    blankness: Tensor,
    witness_likeness: Tensor,
    junk_likeness: Tensor,
) -> tuple[Tensor, ...]:
    """Whether the roll shows the classes at all, and what holds with no earlier model."""
    blank = (blankness > tuning.blank_cosine).float().mean() > tuning.blank_share
    foreign = weights.sum() < (1 - tuning.most_foreign) * uniqueness.sum()
    junk = witness_likeness.topk(MIN_PHOTOS).values.mean() < junk_likeness
    labels, none = shipped_logits.argmax(1), torch.zeros_like(weights)
    shipped = labels, shipped_logits.softmax(1), labels + 0, none + 1, none
    return blank, blank | foreign | junk, 0 * shipped_logits, 0 * shipped_logits, *shipped


@step("unshifted")
def recognise(
    tuning: Tuning,
    witness_units: Tensor,
    witness_logits: Tensor,
    witness_centroids: Tensor,
    witness_skill: Tensor,
    weights: Tensor,
) -> Tensor:
    """On its source's own camera, the model knows better than a vote."""
    members = one_hot(witness_logits.argmax(1), witness_logits.shape[1])
    apart = witness_units - members @ witness_centroids
    offset = mean(apart, weights).square().sum() / (average(apart.square().sum(1), weights) + TINY)
    return (offset < tuning.most_oddness) & (witness_skill > 0)


@step("consistency", "mending", "too_few", "one_class", "trusted")
def vet(
    tuning: Tuning,
    roll: Links,
    votes: Tensor,
    shipped_labels: Tensor,
    witness_logits: Tensor,
    uniqueness: Tensor,
    unusable: Tensor,
    unshifted: Tensor,
) -> tuple[Tensor, ...]:
    """The vote against the shipped model, by how often photos that look alike get one label."""
    labels, classes = votes.argmax(1), votes.shape[1]
    # A model that gives all photos one answer has no disagreement to mend. It errs at least by the
    # variety that it lacks, where the witness sees that variety too.
    seen = torch.minimum(*(roll.variety(z.argmax(1), classes) for z in (votes, witness_logits)))
    lacking = (seen - roll.variety(shipped_labels, classes)).clamp(min=0)
    mending = roll.mends(labels, shipped_labels, lacking.square())
    consistency = roll.consistency(labels, classes)
    too_few = uniqueness.sum() < tuning.fewest_photos
    outside = (1 - mean(one_hot(labels, classes), roll.weights).amax(0)) * roll.weights.sum()
    one_class = _merges(tuning, roll, labels, shipped_labels, classes) | (
        outside < tuning.fewest_outside
    )
    gains = (consistency > tuning.least_consistency) & (mending > tuning.least_mending)
    trusted = gains & ~(too_few | one_class | unusable | unshifted)
    return consistency, mending, too_few, one_class, trusted


@step("teaches", "teaches_labels", "teaches_vote", "settled", "renews", "check_previous")
def plan(
    tuning: Tuning,
    weights: Tensor,
    votes: Tensor,
    shipped_labels: Tensor,
    previous_labels: Tensor,
    previous_experience: Tensor,
    model_sizes: Tensor,
    trusted: Tensor,
    blank: Tensor,
    has_labels: Tensor,
    has_check: Tensor,
    has_previous: Tensor,
) -> tuple[Tensor, ...]:
    """Which later stages are needed. None is taught that would lose even if it learned all."""
    best, old = (
        _gain(votes, each, shipped_labels, weights) for each in (votes.argmax(1), previous_labels)
    )
    lead = _lead(best, _experience(tuning, model_sizes), old, previous_experience.mean())
    settled = trusted & has_previous & (lead <= tuning.least_gain) & ~(has_labels | has_check)
    teaches = (trusted & ~settled) | has_check | (has_labels & ~blank)
    lessons = teaches & has_labels, teaches & ~has_labels
    return teaches, *lessons, settled, ~settled, has_check & has_previous


def _gain(votes: Tensor, labels: Tensor, shipped: Tensor, among: Tensor) -> Tensor:
    """In agreement with the vote."""
    change = one_hot(labels, votes.shape[1]) - one_hot(shipped, votes.shape[1])
    return average((votes * change).sum(1), among)


def _experience(tuning: Tuning, sizes: Tensor) -> Tensor:
    """The share of classes that a model learned from enough photos."""
    return (sizes / (sizes + tuning.full_class)).mean()


def _lead(gain: Tensor, experience: Tensor, old_gain: Tensor, old_experience: Tensor) -> Tensor:
    """A narrow roll flatters the model that learned it, so a gain counts by experience."""
    return gain - old_experience / (experience + TINY) * old_gain


def _merges(tuning: Tuning, roll: Links, labels: Tensor, shipped: Tensor, classes: int) -> Tensor:
    """To merge classes is consistent whichever of them is right."""
    return roll.variety(labels, classes) < tuning.least_variety * roll.variety(shipped, classes)


@step("labels", "posteriors", "known", "fit", "experience")
def label(
    tuning: Tuning, logits: Tensor, known: Tensor, fit: Tensor, model_sizes: Tensor
) -> tuple[Tensor, ...]:
    """For a batch."""
    experience = 0 * fit + _experience(tuning, model_sizes)
    return logits.argmax(1), logits.softmax(1), known + 0, fit + 0, experience


@step("model.least_fit")
def mark_out(adapted_fit: Tensor, weights: Tensor) -> Tensor:
    """Where foreign photos begin. Later photos will fit less well than those that it learned."""
    return known_from(average(adapted_fit, weights), deviation(adapted_fit, weights))


@step("right", "marked")
def mark(logits: Tensor, known: Tensor, rows: Tensor, check_labels: Tensor) -> tuple[Tensor, ...]:
    """For a batch of labelled photos: how many the model gets right, or knows to be of no class."""
    truth = check_labels.index_select(0, rows)
    right = (logits.argmax(1) == truth) | ((truth == logits.shape[1]) & (known < 0.5))
    return right.float().sum(), (truth >= 0).float().sum()


@step("held_gain", "lead", "setback", "as_experienced", "labels_won", "one_answer", "is_news")
def compare(
    tuning: Tuning,
    roll: Links,
    votes: Tensor,
    answers: Tensor,
    held: Tensor,
    shipped_labels: Tensor,
    adapted_labels: Tensor,
    previous_labels: Tensor,
    adapted_experience: Tensor,
    previous_experience: Tensor,
    drift: Tensor,
) -> tuple[Tensor, ...]:
    classes = votes.shape[1]
    gain, old_gain = (
        _gain(votes, each, shipped_labels, roll.weights)
        for each in (adapted_labels, previous_labels)
    )
    new, old = adapted_experience.mean(), previous_experience.mean()
    met = answers * (one_hot(adapted_labels, classes) - one_hot(previous_labels, classes))
    differs = (adapted_labels != previous_labels).float().sum() > 0
    return (
        _gain(votes, adapted_labels, shipped_labels, held * roll.weights),
        _lead(gain, new, old_gain, old),
        -old_gain,
        new > tuning.least_experience * old * (1 - drift),
        met.sum(),
        _merges(tuning, roll, votes.argmax(1), shipped_labels, classes),
        differs | (tuning.least_experience * new > old),
    )


@step("verdict")
def judge(
    tuning: Tuning,
    blank: Tensor,
    unusable: Tensor,
    unshifted: Tensor,
    too_few: Tensor,
    one_class: Tensor,
    consistency: Tensor,
    mending: Tensor,
    trusted: Tensor,
    witness_skill: Tensor,
    held_gain: Tensor,
    lead: Tensor,
    setback: Tensor,
    as_experienced: Tensor,
    is_news: Tensor,
    labels_won: Tensor,
    one_answer: Tensor,
    contradict: Tensor,
    settled: Tensor,
    from_fleet: Tensor,
    has_labels: Tensor,
    has_previous: Tensor,
    shipped_right: Tensor,
    adapted_right: Tensor,
    previous_right: Tensor,
) -> Tensor:
    in_use_right = torch.where(has_previous, previous_right, shipped_right)
    best_right = torch.maximum(shipped_right, in_use_right)
    # The few held-out photos often miss a gain, so a good witness's clear vote counts too.
    credit = (witness_skill * (mending - tuning.least_mending) / 2).clamp(max=tuning.clear_loss)
    gains = trusted & (held_gain + credit > tuning.least_gain)
    consistent = consistency > tuning.least_consistency
    holds = {
        "check-prefers-source": shipped_right > torch.maximum(adapted_right, in_use_right) + 1,
        "check-worse": adapted_right < best_right,
        "check-better": adapted_right > best_right + 1,
        "blank-roll": blank,
        "labels-one-answer": has_labels & one_answer,
        "labels-contradict": contradict,
        "labels-disagree": labels_won < 0,
        "learned-labels": (labels_won > 0) & as_experienced,
        "fleet-better": from_fleet
        & ~trusted
        & (mending > 0)
        & is_news
        & as_experienced
        & (lead > -tuning.least_gain),
        "too-few": too_few & ~from_fleet,
        "unrecognised": unusable,
        "maybe-one-class": one_class & ~from_fleet,
        "more-consistent": gains & (lead > tuning.least_gain),
        "previous-worse": consistent
        & (setback > tuning.clear_loss)
        & (shipped_right >= in_use_right),
        "previous-as-good": has_previous & (gains | settled | from_fleet),
        "no-shift": unshifted,
        "needs-labels": ~consistent,
    }
    verdict = torch.tensor(len(holds), dtype=torch.float32)
    for index in reversed(range(len(holds))):
        verdict = torch.where(holds[VERDICTS[index].reason_code], float(index), verdict)
    return verdict.long()


@step("class_mix", "changed_share", "foreign_share", "drift")
def summarise(
    shipped_labels: Tensor,
    adapted_labels: Tensor,
    votes: Tensor,
    foreign: Tensor,
    weights: Tensor,
    previous_known: Tensor,
) -> tuple[Tensor, ...]:
    """For the record, in which every photo of a burst counts."""
    return (
        mean(one_hot(votes.argmax(1), votes.shape[1]), 1 - foreign),
        (adapted_labels != shipped_labels).float().mean(),
        (foreign > 0.5).float().mean(),
        average((previous_known < 0.5).float(), weights),
    )
