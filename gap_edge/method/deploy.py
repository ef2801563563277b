"""The model that leaves a run, whatever the method: the tail, the head and a local correction."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.recipe import Call, Tensors
from gap_edge.method.source import Source


def correct(tensors: Tensors) -> dict[str, Tensor]:
    """The bottleneck or adapter is folded into the head. As shipped, the correction does nothing.

    Likeness says how much a photo resembles a class as the source showed it, and familiarity how
    much it resembles the roll that the model learned from.
    """
    features = tensors["features"]
    unit = unit_length(features)
    closeness = F.linear(unit, tensors["model.centroids"]).amax(1)
    plain = F.linear(features, tensors["classifier.weight"], tensors["classifier.bias"])
    edge = tensors["model.edges"].index_select(0, plain.argmax(1))
    familiarity = ((closeness - edge) / tensors["model.softness"]).sigmoid()
    correction = F.linear(unit, tensors["model.correction"], tensors["model.offset"])
    return {
        "unit_features": unit,
        "likeness": F.linear(unit, tensors["classifier.anchors"]).amax(1),
        "familiarity": familiarity,
        "plain": plain,
        "corrected": plain + familiarity[:, None] * correction,
    }


def weigh_trust(tensors: Tensors) -> dict[str, Tensor]:
    """Only a photo that both models agree on, and that is typical of its class, may get surer."""
    plain, corrected = tensors["plain"], tensors["corrected"]
    agreed = (plain.argmax(1) == corrected.argmax(1)).float()
    typical = above(tensors["likeness"], tensors["model.typical_likeness"], steepness=16)
    sure = plain.softmax(1).amax(1).clamp(max=1 - 1e-7)
    return {
        "trust": agreed * typical * tensors["familiarity"],
        "odds": sure.log() - (1 - sure).log(),
        "peak": corrected.softmax(1).amax(1),
    }


def tempered(posteriors: Tensor, peak: Tensor, odds: Tensor) -> Tensor:
    """Blended with a uniform posterior, until the best class has these log-odds at most."""
    chance = 1 / posteriors.shape[1]
    kept = ((odds.sigmoid() - chance + 1e-4) / (peak - chance + 1e-4)).clamp(max=1)[:, None]
    return kept * posteriors + (1 - kept) * chance


def answer(tensors: Tensors) -> dict[str, Tensor]:
    """The correction chooses the label, but confidence starts from the shipped model's.

    What a model has learned from its own labels makes it surer of everything, foreign photos too.
    """
    odds = tensors["odds"] + tensors["trust"] * tensors["model.boost"]
    posteriors = tempered(tensors["corrected"].softmax(1), tensors["peak"], odds)
    alike = above(tensors["likeness"], tensors["model.least_likeness"], steepness=4)
    has_learned = tensors["model.experience"] > 0
    return {
        "logits": torch.where(has_learned, (posteriors + 1e-30).log(), tensors["plain"]),
        "known": torch.where(has_learned, (alike + tensors["familiarity"]) / 2, alike),
    }


DEPLOY = (correct, weigh_trust, answer)


def infer(source: Source) -> Call:
    """From activations to `logits` and `known`, exactly as model.onnx computes them."""
    return Call([source.tail.infer, *DEPLOY])


def shipped_tensors(source: Source) -> dict[str, Tensor]:
    """What `infer` reads. A method leaves its result in these."""
    weight, bias = source.classifier()
    return {
        **source.tail.weights,
        **source.tail.statistics,
        "classifier.weight": weight,
        "classifier.bias": bias,
        "classifier.anchors": _anchors(source),
        "model.least_likeness": least_likeness(source),
        "model.correction": torch.zeros_like(weight),
        "model.offset": torch.zeros_like(bias),
        "model.boost": torch.zeros(1),
        "model.typical_likeness": torch.ones(()),
        "model.centroids": torch.zeros_like(weight),
        "model.edges": torch.zeros_like(bias),
        "model.softness": torch.ones(()),
        "model.experience": torch.zeros(()),
    }


def unit_length(features: Tensor) -> Tensor:
    return features / (features.square().sum(1, keepdim=True) + 1e-12).sqrt()


def above(likeness: Tensor, least: Tensor, steepness: float) -> Tensor:
    """From 0 to 1, and a half at `least`."""
    return (steepness * (likeness.clamp(min=1e-4) / least.clamp(min=1e-2)).log()).sigmoid()


def least_likeness(source: Source) -> Tensor:
    """That of made-up pictures, and a quarter of the way to the source images' if it is known."""
    junk = F.linear(unit_length(source.features(source.probes)), _anchors(source)).amax(1).mean()
    return (
        junk if source.centroids is None else junk.lerp(source.centroids.norm(dim=1).mean(), 0.25)
    )


def _anchors(source: Source) -> Tensor:
    """A direction for each class: its source images' or, failing those, its row of the head."""
    weight, _ = source.classifier()
    return unit_length(weight - weight.mean(0) if source.centroids is None else source.centroids)
