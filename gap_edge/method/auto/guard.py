"""Decide between the new model, the shipped one and the adapted one in use."""

import torch
from torch import Tensor

from gap_edge.method.auto.algebra import TINY, mean, one_hot
from gap_edge.method.auto.consistency import Links
from gap_edge.method.auto.labels import fairness
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.survey import oddness
from gap_edge.method.auto.verdicts import VERDICTS
from gap_edge.method.source import Source

BLANK = 0.85
"""A roll is blank if this share of it has this cosine to a made-up blank frame."""


def guard_tensors(source: Source) -> dict[str, Tensor]:
    """What holds without a check set or an earlier model. Lengths make class means of anchors."""
    marks = ("shipped.right", "adapted.right", "previous.right")
    unknown = torch.zeros(source.head.out_features)
    lengths = unknown if source.centroids is None else source.centroids.norm(dim=1)
    return {"anchor_lengths": lengths} | {name: torch.zeros(()) for name in marks}


@step("unshifted")
def locate(
    tuning: Tuning,
    shipped_labels: Tensor,
    weights: Tensor,
    centre: Tensor,
    likeness: Tensor,
    classifier_anchors: Tensor,
    anchor_lengths: Tensor,
) -> Tensor:
    """On photos like the source's, the source's true labels have taught more than a vote can."""
    mix = mean(one_hot(shipped_labels, anchor_lengths.shape[0]), weights)
    means = classifier_anchors * anchor_lengths[:, None]
    distance = oddness(centre, mix, means, 1 / (weights.sum() + TINY))
    usual = (mix * anchor_lengths).sum()
    as_typical = mean(likeness[:, None], weights)[0] > (1 - tuning.most_oddness) * usual
    return (usual > 0) & as_typical & (distance < tuning.most_oddness)


@step("blank", "unrecognised")
def screen(
    tuning: Tuning,
    weights: Tensor,
    uniqueness: Tensor,
    blankness: Tensor,
    best_likeness: Tensor,
    junk_likeness: Tensor,
) -> tuple[Tensor, ...]:
    """Whether the roll shows the classes at all."""
    mostly_foreign = weights.sum() < tuning.least_consistency * uniqueness.sum()
    blank = (blankness > BLANK).float().mean() > BLANK
    return blank, mostly_foreign | (best_likeness < junk_likeness)


@step(
    "shipped.labels",
    "shipped.posteriors",
    "adapted.labels",
    "previous.labels",
    "previous.standing",
    "previous.familiarity",
    "check_previous",
)
def prepare(
    tuning: Tuning, shipped_logits: Tensor, shifts: Tensor, has_check: Tensor, has_previous: Tensor
) -> tuple[Tensor, ...]:
    """Until the real models have labelled the roll: the student, and the shipped one as in use."""
    labels, none = shipped_logits.argmax(1), torch.zeros_like(shipped_logits[:, 0])
    taught = (shipped_logits + shifts).argmax(1)
    check_previous = has_check & has_previous
    return labels, shipped_logits.softmax(1), taught, labels + 0, none, none + 0, check_previous


@step("labels", "posteriors", "familiarity", "standing")
def label(
    tuning: Tuning, logits: Tensor, familiarity: Tensor, model_experience: Tensor
) -> tuple[Tensor, ...]:
    """For a batch. A model's standing is its experience, as far as that applies to these photos."""
    return logits.argmax(1), logits.softmax(1), familiarity + 0, familiarity * model_experience


@step("right")
def mark(tuning: Tuning, logits: Tensor, rows: Tensor, check_labels: Tensor) -> Tensor:
    """For a batch of labelled photos: how many the model gets right."""
    return (logits.argmax(1) == check_labels.index_select(0, rows)).float().sum()


@step("consistency", "gain", "splits", "gains", "too_few", "one_class")
def measure(
    tuning: Tuning,
    shipped_labels: Tensor,
    adapted_labels: Tensor,
    neighbours: Tensor,
    links: Tensor,
    weights: Tensor,
    uniqueness: Tensor,
    prior: Tensor,
    unshifted: Tensor,
) -> tuple[Tensor, ...]:
    """The new model against the shipped one."""
    roll, classes = Links(neighbours, links, weights), prior.shape[0]
    consistency = roll.consistency(adapted_labels, classes)
    gain = roll.removed(adapted_labels, shipped_labels)
    # Giving one kind of the commonest class another label is consistent too, so that needs more.
    old, new = (one_hot(each, classes).mean(0) for each in (shipped_labels, adapted_labels))
    splits = ((old > tuning.least_consistency) & (new < old)).float().sum()
    gains = (consistency > tuning.least_consistency) & (gain > tuning.least_gain * (1 + splits))
    before, mix = (
        mean(one_hot(each, classes), weights) for each in (shipped_labels, adapted_labels)
    )
    # To merge classes is consistent whichever of them is right.
    merges = 1 - mix.square().sum() < tuning.least_variety * (1 - before.square().sum())
    one_class = merges | ((1 - mix.amax(0)) * weights.sum() < tuning.fewest_photos / 5)
    too_few = uniqueness.sum() < tuning.fewest_photos
    return consistency, gain, splits, gains & ~unshifted, too_few, one_class


@step("vetted")
def vet(
    tuning: Tuning,
    gains: Tensor,
    too_few: Tensor,
    one_class: Tensor,
    blank: Tensor,
    unrecognised: Tensor,
) -> Tensor:
    """Whether the student would replace the shipped model. Labels build on it only if so."""
    return gains & ~(too_few | one_class | blank | unrecognised)


@step("lead", "setback", "as_experienced", "is_news")
def contrast(
    tuning: Tuning,
    shipped_labels: Tensor,
    adapted_labels: Tensor,
    previous_labels: Tensor,
    adapted_standing: Tensor,
    previous_standing: Tensor,
    neighbours: Tensor,
    links: Tensor,
    weights: Tensor,
) -> tuple[Tensor, ...]:
    """The new model and the shipped one against the one in use."""
    roll = Links(neighbours, links, weights)
    # A narrow roll flatters the model that learned it, and says nothing of the classes it lacks.
    new, old, most = adapted_standing.sum(), previous_standing.sum(), 1 - tuning.least_gain
    differs = (adapted_labels != previous_labels).float().sum() > 0
    return (
        roll.removed(adapted_labels, previous_labels),
        roll.removed(shipped_labels, previous_labels),
        new > most * old,
        differs | (most * new > old),
    )


@step("labels_won", "labels_fair")
def tally(
    tuning: Tuning,
    given_labels: Tensor,
    adapted_labels: Tensor,
    previous_labels: Tensor,
    answers: Tensor,
) -> tuple[Tensor, ...]:
    """Corrections are all mistakes of the model in use, so getting more right shows little."""
    new, old = ((each == given_labels).float().sum() for each in (adapted_labels, previous_labels))
    return new - old, fairness(answers, previous_labels) > 0.5


@step("verdict")
def judge(
    tuning: Tuning,
    consistency: Tensor,
    gains: Tensor,
    lead: Tensor,
    setback: Tensor,
    as_experienced: Tensor,
    is_news: Tensor,
    blank: Tensor,
    too_few: Tensor,
    unrecognised: Tensor,
    one_class: Tensor,
    unshifted: Tensor,
    from_fleet: Tensor,
    labels_won: Tensor,
    labels_fair: Tensor,
    has_previous: Tensor,
    shipped_right: Tensor,
    adapted_right: Tensor,
    previous_right: Tensor,
) -> Tensor:
    in_use_right = torch.where(has_previous, previous_right, shipped_right)
    best_right = torch.maximum(shipped_right, in_use_right)
    as_consistent = lead > -tuning.least_gain
    holds = {
        "check-prefers-source": shipped_right > torch.maximum(adapted_right, in_use_right) + 1,
        "check-worse": adapted_right < best_right,
        "check-better": adapted_right > best_right + 1,
        "blank-roll": blank,
        "labels-disagree": labels_won < 0,
        "learned-labels": (labels_won > 0) & as_experienced & (labels_fair | as_consistent),
        "fleet-better": from_fleet & is_news & as_experienced & as_consistent,
        "too-few": too_few & ~from_fleet,
        "unrecognised": unrecognised,
        "maybe-one-class": one_class & ~from_fleet,
        "more-consistent": gains & (lead > tuning.least_gain) & as_experienced & ~from_fleet,
        "previous-worse": ~gains & (setback > tuning.least_gain) & (shipped_right >= in_use_right),
        "previous-as-good": gains | from_fleet,
        "no-shift": unshifted,
        "needs-labels": consistency <= tuning.least_consistency,
    }
    verdict = torch.tensor(len(holds), dtype=torch.float32)
    for index in reversed(range(len(holds))):
        verdict = torch.where(holds[VERDICTS[index].reason_code], float(index), verdict)
    return verdict.long()


@step("class_mix", "changed_share", "foreign_share", "drift")
def summarise(
    tuning: Tuning,
    shipped_labels: Tensor,
    adapted_labels: Tensor,
    votes: Tensor,
    foreign: Tensor,
    weights: Tensor,
    previous_familiarity: Tensor,
) -> tuple[Tensor, ...]:
    """For the record, in which every photo of a burst counts."""
    return (
        mean(one_hot(votes.argmax(1), votes.shape[1]), 1 - foreign),
        (adapted_labels != shipped_labels).float().mean(),
        (foreign > 0.5).float().mean(),
        1 - mean(previous_familiarity[:, None], weights)[0],
    )
