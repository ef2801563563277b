"""A model as export would package it, and a camera's photos as its bundle would cache them."""

from dataclasses import dataclass
from functools import cache, cached_property

import onnx_ir as ir
import torch
from torch import Tensor

from benchmarks import plain_finetune
from benchmarks.rolls.kept import kept
from benchmarks.rolls.models import Model, run_on
from gap_edge.exporters.api import DEFAULT_DEPTH
from gap_edge.exporters.frozen.narrowing import in_int8
from gap_edge.exporters.frozen.network import Frozen
from gap_edge.exporters.trace import trace_frozen
from gap_edge.method.probes import PROBES, blank_images, probe_images
from gap_edge.method.source import Source, Witness, class_centroids
from gap_edge.models.gan import Replicator
from gap_edge.models.witness import DEFAULT_WITNESS, WitnessEncoder
from gap_edge.surgery.cut import Depth
from gap_edge.training.replicator import fit_replicator, posteriors_from_head
from gap_edge.training.witness import LEAST_SKILL, fit_witness

SEEN_AS = plain_finetune.PREPROCESSING
"""One pass of the witness serves all models, so `train`'s sees fewer pixels than in a bundle."""


@dataclass(frozen=True)
class Packaged:
    model: Model
    depth: Depth
    witnessed: bool
    source_images: bool

    def rows(self, camera: str, rows: object = slice(None)) -> Tensor:
        cut = self.model.activations(camera, self.depth)[rows].float()
        if self.source.witness is None:
            return cut
        return torch.cat([cut.flatten(1), seen(camera)[rows].float()], 1)

    @cached_property
    @torch.no_grad()
    def source(self) -> Source:
        model, (prefix, tail) = self.model, self.model.cut(self.depth)
        _, bottleneck, head = model.trained
        made_up = probe_images(PROBES, model.preprocessing.shape), blank_images(model.preprocessing)
        features = model.activations(model.origin)[model.seen_rows()].float()
        labels, centroids = model.seen_labels(), None

        @torch.enable_grad()
        def replicator() -> Replicator:
            if not self.source_images:
                return fit_replicator(*posteriors_from_head(head))
            logits = head(bottleneck(features) if bottleneck else features)
            return fit_replicator(logits.softmax(1).detach(), labels)

        if self.source_images:
            centroids = class_centroids(features, labels)
        return Source(
            tail,
            bottleneck,
            head,
            kept(f"replicator-{model}-{self.source_images}", replicator),
            *map(prefix, made_up),
            centroids,
            model.recipe != "lenet",
            _witness(model) if self.witnessed else None,
        )


@cache
def packaged(
    model: Model, depth: Depth | None = None, witness: bool = True, source_images: bool = True
) -> Packaged:
    """By default, as the commands would."""
    small = model.recipe == "lenet"
    depth = depth or ("all" if small else DEFAULT_DEPTH)
    return Packaged(model, depth, witness and source_images and not small, source_images)


def seen(camera: str) -> Tensor:
    return kept(f"witness-{camera}", lambda: run_on(_encoder(), camera, SEEN_AS))


def _witness(model: Model) -> Witness | None:
    def fit() -> Witness:
        features = seen(model.origin)[model.seen_rows()].float()
        probes = kept(
            "witness-probes", lambda: Frozen(_encoder())(probe_images(PROBES, SEEN_AS.shape))
        )
        return fit_witness(DEFAULT_WITNESS, 0.0, features, model.seen_labels(), probes)

    witness = kept(f"head-of-the-witness-{Model('any', model.origin, model.subset)}", fit)
    return witness if witness.skill >= LEAST_SKILL else None


@cache
def _encoder() -> ir.Model:
    return in_int8(trace_frozen(WitnessEncoder(DEFAULT_WITNESS, SEEN_AS), SEEN_AS.shape))
