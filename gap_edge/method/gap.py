"""GAP as published: equation 3 with a uniform prior and batch statistics, and no guard."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.bundle.manifest import Draw
from gap_edge.bundle.program import Block, Epoch, Method, Run, Sweep, Verdict
from gap_edge.method import alignment, optimizers
from gap_edge.method.deploy import infer, opinion, shipped_tensors
from gap_edge.method.necks import neck_of
from gap_edge.method.recipe import Call, Recipe, Tensors
from gap_edge.method.source import Source

RATE = 1e-2

METHOD = Method(
    blocks=(
        Block((Sweep(graph="infer", into="shipped."), Run(graph="gap_start"))),
        Block(
            (
                Epoch(
                    graph="gap_gradient",
                    updates=("gap_update", *alignment.UPDATES),
                    curves=("extractor_loss", "discriminator_loss"),
                ),
            ),
            rounds="epochs",
        ),
        Block((Run(graph="gap_fold"), Sweep(graph="infer", into="adapted."), Run(graph="gap_end"))),
    ),
    verdicts=(
        Verdict(
            "adapted",
            "unguarded",
            "GAP ran as published. It assumes that all classes are equally common, "
            "and nothing checked the result.",
        ),
    ),
    epochs=15,
    min_photos=16,
    min_batch_size=2,
)


def tail_rate(pretrained: bool) -> float:
    return RATE / 10 if pretrained else RATE


def gap(source: Source) -> Recipe:
    neck = neck_of(source)
    rates = dict.fromkeys(source.tail.weights, tail_rate(source.pretrained))
    rates |= dict.fromkeys(neck.weights, RATE)
    shared_calls, shared_tensors = alignment.alignment_parts(source.replicator)
    calls = {
        "infer": infer(source),
        "gap_start": Call([start]),
        "gap_gradient": Call([source.tail.train, neck.train, loss], learns=list(rates)),
        "gap_update": optimizers.sgd(rates),
        "gap_fold": Call([neck.fold]),
        "gap_end": Call([alignment.sample_replicas, end], keeps=["sampled_replicas"]),
    }
    head = source.head.state_dict(prefix="head.")
    dropout = {name: Draw(shape, per_photo=True) for name, shape in source.tail.noise.items()}
    return Recipe(
        METHOD,
        shared_calls | calls,
        shipped_tensors(source) | shared_tensors | neck.tensors | head,
        alignment.draws(source.replicator.classes) | neck.draws | dropout,
    )


def start(tensors: Tensors) -> dict[str, Tensor]:
    """A uniform prior, equal photos, and alignment alone."""
    posteriors = tensors["shipped.logits"].softmax(1)
    classes = posteriors.shape[1]
    return {
        "prior": torch.full((classes,), 1 / classes),
        "targets": posteriors,
        "target_weights": torch.ones_like(posteriors[:, 0]),
        "alignment_weight": torch.ones(()),
        "target_weight": torch.zeros(()),
    }


def loss(tensors: Tensors) -> dict[str, Tensor]:
    logits = F.linear(tensors["embeddings"], tensors["head.weight"], tensors["head.bias"])
    outputs = alignment.extractor_loss(logits, tensors)
    return outputs | {"extractor_loss": outputs["loss"] + 0}


def end(tensors: Tensors) -> dict[str, Tensor]:
    logits = tensors["adapted.logits"]
    opinions = opinion(tensors["shipped.logits"], "shipped.") | opinion(logits, "adapted.")
    old, new = opinions["shipped.labels"], opinions["adapted.labels"]
    return opinions | {
        "verdict": torch.zeros((), dtype=torch.int64),
        "class_mix": (new[:, None] == torch.arange(logits.shape[1])).float().mean(0),
        "changed_share": (new != old).float().mean(),
    }
