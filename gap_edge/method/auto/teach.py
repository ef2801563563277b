"""One loop trains the extractor under the frozen head, with its shipped statistics.

    loss = cross-entropy with the vote + equation 3 + mimicry + rehearsal + drift

Mimicry is the error in predicting the photo's point, which says more of what the witness sees than
a label can. Rehearsal teaches the classes that the roll lacks from made-up features: the source's
class, moved to this camera, and varied as the photo varies from its own class. Those say
nothing to the extractor, so the more classes are lacking, the less its features may drift.

The extractor ends in a linear layer, which `fold` multiplies into the head.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.bundle.manifest import Draw
from gap_edge.method import alignment
from gap_edge.method.auto.algebra import TINY, average, mean, one_hot, sharpened
from gap_edge.method.auto.settings import Tuning
from gap_edge.method.auto.steps import step
from gap_edge.method.deploy import unit_length
from gap_edge.method.recipe import Piece, Tensors
from gap_edge.method.source import Source

DRAWS = {"rehearsed_class": Draw((1,), per_photo=True)}
STUDENT = {"student.weight": 1.0, "student.bias": 1.0, "student.mimic": 1 / 20}
"""Each with its share of the rate, as large as what it must come to give."""
LEAST_SIZE = 1e-3
MANY_WEIGHTS = 40


def student_tensors(classes: int, features: int, points: int) -> dict[str, Tensor]:
    shapes = (classes, features), (classes,), (points, features)
    return {name: torch.zeros(shape) for name, shape in zip(STUDENT, shapes, strict=True)}


def rates(tuning: Tuning, source: Source) -> dict[str, float]:
    """Steps are relative to a weight's size, to a power of 2, and smaller where more add up."""
    weights = source.tail.weights
    share = tuning.extractor_rate / max(len(weights) / MANY_WEIGHTS, 1) ** 0.5
    sizes = {k: float(w.detach().square().mean().sqrt()) + LEAST_SIZE for k, w in weights.items()}
    own = {name: share * 2 ** round(math.log2(size)) for name, size in sizes.items()}
    return own | {name: tuning.bottleneck_rate * part for name, part in STUDENT.items()}


@step("targets", "prior", "members", "lesson_weights", "held")
def set_targets(
    tuning: Tuning,
    votes: Tensor,
    answers: Tensor,
    foreign: Tensor,
    uniqueness: Tensor,
    weights: Tensor,
    burst: Tensor,
) -> tuple[Tensor, ...]:
    """A foreign photo's target is uniform. A labelled one is never held out."""
    classes, given, doubt = votes.shape[1], answers.sum(1), foreign[:, None]
    targets = (1 - doubt) * sharpened(votes, tuning.target_power) + doubt / classes
    members, counted = one_hot(votes.argmax(1), classes), uniqueness + tuning.label_weight * given
    held = (burst % tuning.held_out == 1).float() * (1 - given)
    counted = counted * (1 - held)
    return targets, mean(votes, weights), members, counted / (counted.mean() + TINY), held


@step("student.start", "student.offset", "student.centre", "student.spread")
def set_start(
    tuning: Tuning,
    classifier_weight: Tensor,
    classifier_bias: Tensor,
    shipped_logits: Tensor,
    units: Tensor,
    lengths: Tensor,
    weights: Tensor,
    say: Tensor,
) -> tuple[Tensor, ...]:
    """The last layer sees features about the roll's mean, at a distance of 1."""
    sureness = average(shipped_logits.square().mean(1).sqrt(), weights) + TINY
    softer = (tuning.start_spread * (1 - say) / sureness).clamp(max=1)
    centre = mean(units, weights * lengths) * average(lengths, weights)
    variance = average(lengths.square(), weights) - centre.square().sum()
    spread = (variance.clamp(min=0) + 1e-4 * centre.square().sum() + TINY).sqrt()
    return softer * classifier_weight, softer * classifier_bias, centre, spread


@step("sizes", "absence", "class_means", "made_up")
def set_rehearsal(
    tuning: Tuning,
    members: Tensor,
    answers: Tensor,
    weights: Tensor,
    units: Tensor,
    lengths: Tensor,
    student_centre: Tensor,
    classifier_anchors: Tensor,
    ruled_out: Tensor,
) -> tuple[Tensor, ...]:
    sizes = (members * weights[:, None]).sum(0)
    shown = (sizes + tuning.label_weight * answers.sum(0)) / tuning.absent_below
    class_means = (members * lengths[:, None]).T @ units / (members.sum(0)[:, None] + TINY)
    apart = classifier_anchors - mean(classifier_anchors, sizes)
    made_up = student_centre + tuning.class_kept * average(lengths, weights) * apart
    return sizes, (ruled_out == 0) / (1 + shown**4), class_means, made_up


def loss(tuning: Tuning) -> Piece:
    def piece(tensors: Tensors) -> dict[str, Tensor]:
        def rows_of(table: str) -> Tensor:
            return tensors[table].index_select(0, tensors["rows"])

        def student(features: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
            inputs = (features - tensors["student.centre"]) / tensors["student.spread"]
            logits = F.linear(features, tensors["student.start"], tensors["student.offset"])
            logits = logits + F.linear(inputs, tensors["student.weight"], tensors["student.bias"])
            return inputs, logits, -(targets * logits.log_softmax(1)).sum(1)

        inputs, logits, imitation = student(tensors["features"], rows_of("targets"))
        mimicry = (F.linear(inputs, tensors["student.mimic"]) - rows_of("points")).square().sum(1)

        absence = tensors["absence"]
        absent = alignment.draw_classes(absence, tensors["rehearsed_class"])
        shipped = rows_of("units") * rows_of("lengths")[:, None]
        variation = shipped - rows_of("members") @ tensors["class_means"]
        *_, rehearsal = student(absent @ tensors["made_up"] + variation, absent)
        drift = ((tensors["features"] - shipped) / tensors["student.spread"]).square().sum(1)
        lacking = absence.sum() / (1 - absence).sum().clamp(min=1)
        keeping = tuning.rehearsal * lacking.sqrt() * rehearsal + tuning.tether * lacking * drift

        known = 1 - rows_of("foreign")
        more = imitation + tuning.mimicry * mimicry + known * keeping
        return alignment.extractor_loss(
            logits.softmax(1), rows_of("lesson_weights"), tensors, more, tuning.alignment * known
        )

    return piece


@step("classifier.weight", "classifier.bias")
def fold(
    student_start: Tensor,
    student_offset: Tensor,
    student_weight: Tensor,
    student_bias: Tensor,
    student_centre: Tensor,
    student_spread: Tensor,
) -> tuple[Tensor, ...]:
    weight = student_weight / student_spread
    return student_start + weight, student_offset + student_bias - (weight * student_centre).sum(1)


@step("class_sums")
def gather(
    features: Tensor, rows: Tensor, members: Tensor, weights: Tensor, class_sums: Tensor
) -> Tensor:
    """For a batch: the new features of each class, by which the model will know its photos."""
    counted = members.index_select(0, rows) * weights.index_select(0, rows)[:, None]
    return class_sums + counted.T @ unit_length(features)


@step("model.sizes")
def count_photos(sizes: Tensor, from_fleet: Tensor, fleet_counts: Tensor) -> Tensor:
    return sizes + from_fleet.float() * fleet_counts


@step("model.centroids")
def remember(tuning: Tuning, class_sums: Tensor, sizes: Tensor) -> Tensor:
    return class_sums * ((sizes > tuning.crowd) / (sizes + 1))[:, None]
