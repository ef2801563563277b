"""Without labels, decide between the new model, the shipped one and the adapted one in use.

The evidence is consistency: how often photos that look alike get the same label, beyond what
chance would give. A model gains nothing by confidence, or by putting the whole roll in one class.
"""

import torch
from torch import Tensor

from gap_edge.bundle.program import Verdict
from gap_edge.method import vote
from gap_edge.method.deploy import opinion
from gap_edge.method.neighbours import of_neighbours
from gap_edge.method.recipe import Tensors

VERDICTS = (
    Verdict(
        "adapted",
        "more-consistent",
        "The new model gives photos that look alike the same label more often than before.",
    ),
    Verdict(
        "in-use",
        "no-evidence",
        "The new model labels these photos no more consistently than the shipped one, so nothing "
        "shows a gain. The model in use stays.",
    ),
    Verdict(
        "in-use",
        "unrecognised",
        "These photos do not look like any of the model's classes, so the model in use stays. "
        "Check the folder and the camera.",
    ),
    Verdict(
        "in-use",
        "previous-as-good",
        "The new model is not clearly better than the adapted one in use, so that one stays.",
    ),
    Verdict(
        "in-use",
        "smaller-roll",
        "The adapted model in use learned from more classes or more photos than these, and still "
        "holds up, so it stays. To replace it, add photos or adapt into a new folder.",
    ),
    Verdict(
        "source",
        "previous-worse",
        "The adapted model in use does worse on these photos than the shipped one, and a new one "
        "shows no gain. The shipped model is back in use.",
    ),
    Verdict("adapted", "check-better", "The new model gets more of the labelled photos right."),
    Verdict(
        "in-use",
        "check-worse",
        "The new model gets fewer of the labelled photos right, so the model in use stays.",
    ),
    Verdict(
        "source",
        "check-prefers-source",
        "The shipped model gets more of the labelled photos right than either adapted one, so it "
        "is back in use.",
    ),
    Verdict(
        "in-use",
        "maybe-one-class",
        "These photos may all be of one class, and the new model gives that label to fewer of "
        "them. The model in use stays.",
    ),
)
ONE_CLASS = 2 / 3
"""A narrow roll in which one label has this share may hold that class alone."""
FREE_GAIN = 0.05
"""Smoothing labels over the links gains up to this much consistency, even if it fixes none."""
NOISE = 0.3
"""A gain must also exceed this over the root of the number of photos."""
UNSEEN_LOSS = 0.1
"""What the model in use is taken to be worth, in consistency, on classes that the roll lacks."""
UNSURE = 0.5
CLEAR_PEAK = 1.12


def guard_tensors(classes: int) -> dict[str, Tensor]:
    """What holds without labelled photos or an earlier model, and the peak of mere noise."""
    noise = torch.randn(4096, classes, generator=torch.Generator().manual_seed(0))
    unknown = ("shipped.right", "adapted.right", "previous.right", "previous.experience")
    return {name: torch.zeros(()) for name in unknown} | {"chance_peak": _peaks(noise).mean()}


def prepare(tensors: Tensors) -> dict[str, Tensor]:
    """Note what the shipped model makes of the roll. It stands in for an earlier model too."""
    logits = tensors["roll.logits"]
    members = vote.winners(tensors["votes"])
    peak = _peaks(logits - vote.background(logits, members, tensors)).mean()
    unsure = logits.softmax(1).amax(1).mean() < UNSURE
    return {
        "unrecognised": unsure & (peak < CLEAR_PEAK * tensors["chance_peak"]),
        "check_previous": tensors["has_check"] & tensors["has_previous"],
        "previous.labels": logits.argmax(1),
        **opinion(logits, "shipped."),
    }


def label(tensors: Tensors) -> dict[str, Tensor]:
    """For a batch. A sweep adds up scalars, so only its first batch gives the experience."""
    first = (tensors["rows"] == 0).float().sum()
    experience = tensors["classifier.experience"] * first
    return opinion(tensors["logits"]) | {"experience": experience}


def mark(tensors: Tensors) -> dict[str, Tensor]:
    """For a batch of labelled photos: how many the model gets right."""
    labels = tensors["check_labels"].index_select(0, tensors["rows"])
    return {"right": (tensors["logits"].argmax(1) == labels).float().sum()}


def judge(tensors: Tensors) -> dict[str, Tensor]:
    shipped, adapted = tensors["shipped.labels"], tensors["adapted.labels"]
    baseline = consistency(shipped, tensors)
    gain = consistency(adapted, tensors) - baseline
    previous_gain = consistency(tensors["previous.labels"], tensors) - baseline
    noise = NOISE / tensors["uniqueness"].sum().sqrt()
    # The new model is judged on the photos that it learned from, and knows no others. The less
    # they teach, beside what the model in use was taught, the less its lead on them means.
    taught = tensors["adapted.experience"] / (tensors["previous.experience"] + vote.TINY)
    taught = taught.clamp(max=1)
    bar = previous_gain + noise + (1 - taught) * UNSEEN_LOSS
    gains, leads = gain > FREE_GAIN + noise, taught.square() * gain > bar

    previous = tensors["has_previous"]
    right, shipped_right = tensors["adapted.right"], tensors["shipped.right"]
    in_use_right = torch.where(previous, tensors["previous.right"], shipped_right)
    best_right = torch.maximum(shipped_right, in_use_right)
    verdict = _first_that_holds(
        {
            "check-prefers-source": shipped_right > torch.maximum(right, in_use_right) + 1,
            "check-worse": right < best_right,
            "check-better": right > best_right + 1,
            "unrecognised": tensors["unrecognised"],
            "maybe-one-class": gains & _splits_what_may_be_one_class(shipped, adapted, tensors),
            "more-consistent": gains & leads,
            "previous-worse": previous & (bar + noise < 0) & (shipped_right >= in_use_right),
            "smaller-roll": gains & (gain > previous_gain + noise),
            "previous-as-good": gains,
        },
        otherwise="no-evidence",
    )
    return {
        "verdict": verdict,
        "class_mix": tensors["prior"] + 0,
        "changed_share": (adapted != shipped).float().mean(),
        "consistency_gain": gain,
    }


def consistency(labels: Tensor, tensors: Tensors) -> Tensor:
    """Cohen's kappa between the labels at the two ends of a link."""
    weights = tensors["links"] * tensors["uniqueness"][:, None]
    weights = weights / (weights.sum() + vote.TINY)
    agreement = (weights * (labels[:, None] == of_neighbours(labels, tensors)).float()).sum()
    members = (labels[:, None] == torch.arange(len(tensors["prior"]))).float()
    chance = (weights.sum(1, keepdim=True) * members).sum(0).square().sum()
    return (agreement - chance) / (1 - chance + 1e-3)


def _splits_what_may_be_one_class(shipped: Tensor, adapted: Tensor, tensors: Tensors) -> Tensor:
    """Kappa rewards giving two objects of one class a label each, so it is no evidence here."""
    classes = torch.arange(len(tensors["prior"]))
    old, new = ((labels[:, None] == classes).float().mean(0) for labels in (shipped, adapted))
    shrinks = ((old >= ONE_CLASS) & (new < old)).float().sum() > 0
    return shrinks & (tensors["breadth"] <= 0) & ~tensors["has_prior"]


def _peaks(logits: Tensor) -> Tensor:
    """How many standard deviations each photo's best class stands above its others."""
    centred = logits - logits.mean(1, keepdim=True)
    return centred.amax(1) / (centred.square().mean(1) + vote.TINY).sqrt()


def _first_that_holds(rules: dict[str, Tensor], otherwise: str) -> Tensor:
    codes = [verdict.reason_code for verdict in VERDICTS]
    verdict = torch.tensor(float(codes.index(otherwise)))
    for code, holds in reversed(rules.items()):
        verdict = torch.where(holds, float(codes.index(code)), verdict)
    return verdict.long()
