"""Without labels, decide between the new model, the shipped one and the adapted one in use.

The evidence is consistency: how often photos that look alike get the same label.
"""

import torch
from torch import Tensor

from gap_edge.bundle.program import Verdict
from gap_edge.method.auto.algebra import TINY, mean, one_hot
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.auto.survey import of_neighbours

BLANK = 0.85
"""A roll is blank if this share of it has this cosine to a made-up blank frame."""
VERDICTS = (
    Verdict(
        "source",
        "check-prefers-source",
        "The shipped model gets more of the labelled photos right than either adapted one, so it "
        "is back in use.",
    ),
    Verdict(
        "in-use",
        "check-worse",
        "The new model gets fewer of the labelled photos right, so the model in use stays.",
    ),
    Verdict("adapted", "check-better", "The new model gets more of the labelled photos right."),
    Verdict(
        "in-use",
        "blank-roll",
        "Nearly all of these photos are blank, so the model in use stays. Check whether the lens "
        "is covered or the camera is dead.",
    ),
    Verdict(
        "in-use",
        "too-few",
        "These photos are too few to tell whether a new model is better, counting those that are "
        "nearly the same as one. The model in use stays. A few hundred work best.",
    ),
    Verdict(
        "in-use",
        "unrecognised",
        "Most of these photos do not look like any of the model's classes, so the model in use "
        "stays. Check the folder and the camera, or leave out the photos that show nothing.",
    ),
    Verdict(
        "in-use",
        "maybe-one-class",
        "These photos seem to be all of one class, which shows nothing about telling classes "
        "apart. The model in use stays.",
    ),
    Verdict(
        "adapted",
        "more-consistent",
        "The new model gives photos that look alike the same label more often than before.",
    ),
    Verdict(
        "source",
        "previous-worse",
        "The adapted model in use does worse on these photos than the shipped one, and a new one "
        "shows no gain. The shipped model is back in use.",
    ),
    Verdict(
        "in-use",
        "previous-as-good",
        "The new model is not clearly better than the adapted one in use, or learned from fewer "
        "classes or photos, so that one stays.",
    ),
    Verdict(
        "in-use",
        "needs-labels",
        "The model's labels agree too little with what these photos look like, and unlabeled "
        "photos cannot mend that. The model in use stays. Labels from this camera are needed: add "
        "some to the training images.",
    ),
    Verdict(
        "in-use",
        "no-evidence",
        "The new model labels these photos little more consistently than the shipped one, so "
        "nothing shows a gain. The model in use stays.",
    ),
)
"""The first whose rule holds is given."""


def guard_tensors() -> dict[str, Tensor]:
    """What holds without labelled photos or an earlier model."""
    marks = ("shipped.right", "adapted.right", "previous.right")
    return {name: torch.zeros(()) for name in marks}


@step(
    "shipped.labels",
    "shipped.posteriors",
    "previous.labels",
    "previous.standing",
    "previous.familiarity",
    "check_previous",
)
def prepare(
    tuning: Tuning, shipped_logits: Tensor, has_check: Tensor, has_previous: Tensor
) -> tuple[Tensor, ...]:
    """The shipped model stands in for an earlier one, until the guard has seen that."""
    labels, none = shipped_logits.argmax(1), torch.zeros_like(shipped_logits[:, 0])
    return labels, shipped_logits.softmax(1), labels + 0, none, none + 0, has_check & has_previous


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


@step("consistency", "gain", "lead", "setback", "minority", "splits")
def measure(
    tuning: Tuning,
    shipped_labels: Tensor,
    adapted_labels: Tensor,
    previous_labels: Tensor,
    neighbours: Tensor,
    links: Tensor,
    weights: Tensor,
    prior: Tensor,
) -> tuple[Tensor, ...]:
    """Consistency is Cohen's kappa between the labels at the two ends of a link."""
    shares = links / (links.sum(1, keepdim=True) + TINY)

    def disagreement(labels: Tensor) -> Tensor:
        differs = (labels[:, None] != of_neighbours(labels, neighbours)).float()
        return mean((shares * differs).sum(1, keepdim=True), weights)[0]

    def removed(by: Tensor, of: Tensor) -> Tensor:
        return (of - by) / (of + 1 / (weights.sum() + TINY))

    shipped, adapted, previous = map(
        disagreement, (shipped_labels, adapted_labels, previous_labels)
    )
    mix = mean(one_hot(adapted_labels, prior.shape[0]), weights)
    consistency = 1 - adapted / (1 - mix.square().sum() + 1e-3)
    minority = (1 - mix.amax(0)) * weights.sum()
    old, new = (one_hot(each, prior.shape[0]).mean(0) for each in (shipped_labels, adapted_labels))
    splits = ((old > tuning.least_consistency) & (new < old)).float().sum()
    return (
        consistency,
        removed(adapted, shipped),
        removed(adapted, previous),
        removed(shipped, previous),
        minority,
        splits,
    )


@step("verdict")
def judge(
    tuning: Tuning,
    consistency: Tensor,
    gain: Tensor,
    lead: Tensor,
    setback: Tensor,
    minority: Tensor,
    splits: Tensor,
    weights: Tensor,
    uniqueness: Tensor,
    blankness: Tensor,
    best_likeness: Tensor,
    junk_likeness: Tensor,
    adapted_standing: Tensor,
    previous_standing: Tensor,
    has_previous: Tensor,
    shipped_right: Tensor,
    adapted_right: Tensor,
    previous_right: Tensor,
) -> Tensor:
    in_use_right = torch.where(has_previous, previous_right, shipped_right)
    best_right = torch.maximum(shipped_right, in_use_right)
    mostly_foreign = weights.sum() < tuning.least_consistency * uniqueness.sum()
    consistent = consistency > tuning.least_consistency
    # Giving one kind of the commonest class another label is consistent too, so that needs more.
    gains = consistent & (gain > tuning.least_gain * (1 + splits))
    # A narrow roll flatters the model that learned it, and says nothing of the classes it lacks.
    as_experienced = adapted_standing.sum() > (1 - tuning.least_gain) * previous_standing.sum()
    holds = {
        "check-prefers-source": shipped_right > torch.maximum(adapted_right, in_use_right) + 1,
        "check-worse": adapted_right < best_right,
        "check-better": adapted_right > best_right + 1,
        "blank-roll": (blankness > BLANK).float().mean() > BLANK,
        "too-few": uniqueness.sum() < tuning.fewest_photos,
        "unrecognised": mostly_foreign | (best_likeness < junk_likeness),
        "maybe-one-class": minority < tuning.fewest_photos / 5,
        "more-consistent": gains & (lead > tuning.least_gain) & as_experienced,
        "previous-worse": ~gains & (setback > tuning.least_gain) & (shipped_right >= in_use_right),
        "previous-as-good": gains,
        "needs-labels": ~consistent,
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
