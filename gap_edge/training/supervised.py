"""The paper's supervised loop, for the bottleneck and head and whatever else learns with them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method import gap, optimizers
from gap_edge.models.classifier import Bottleneck, Head
from gap_edge.progress import OnProgress, tracked
from gap_edge.training.adversary import Adversary
from gap_edge.training.steps import descend

BATCH_SIZE = 32
LABEL_SMOOTHING = 0.1
PRETRAINED_EPOCHS, SCRATCH_EPOCHS = 5, 30
# A small set gets more epochs, or the new layers would not settle. An adversary takes longer.
MIN_STEPS, MIN_ADVERSARIAL_STEPS = 150, 1000


@dataclass(frozen=True)
class Extractor:
    """What comes before the bottleneck. By default, nothing."""

    forward: Callable[[Tensor], Tensor] = lambda features: features
    weights: Sequence[Tensor] = ()
    rate: float = 0.0


def usual_epochs(images: int, from_scratch: bool = False, adversarial: bool = False) -> int:
    least = MIN_ADVERSARIAL_STEPS if adversarial else MIN_STEPS
    usual = SCRATCH_EPOCHS if from_scratch else PRETRAINED_EPOCHS
    return max(usual, math.ceil(least / max(images // BATCH_SIZE, 1)))


def fit(
    extractor: Extractor,
    bottleneck: Bottleneck,
    head: Head,
    inputs: Tensor,
    labels: Tensor,
    epochs: int,
    adversary: Adversary | None = None,
    *,
    batch_size: int = BATCH_SIZE,
    smoothing: float = LABEL_SMOOTHING,
    on_progress: OnProgress | None = None,
) -> None:
    device = head.bias.device
    others = [adversary.to(device).optimizer()] if adversary else []
    groups = [*bottleneck.parameters(), *head.parameters()], extractor.weights
    optimizer = torch.optim.SGD(
        [{"params": weights} for weights in groups],
        momentum=optimizers.MOMENTUM,
        weight_decay=optimizers.WEIGHT_DECAY,
        nesterov=True,
    )
    order = batches(len(labels), epochs, batch_size)
    total = len(order)
    bottleneck.train()
    for step, rows in enumerate(tracked(order, total, "Training", on_progress)):
        for group, rate in zip(optimizer.param_groups, (gap.RATE, extractor.rate), strict=True):
            group["lr"] = rate * float(optimizers.decay(torch.tensor(step / total)))
        batch = inputs[rows]
        if adversary:
            batch = torch.cat([batch, adversary.draw_targets(len(rows))])
        embeddings = bottleneck(extractor.forward(batch.float().to(device)))
        logits, truth = head(embeddings), labels[rows].to(device)
        loss = F.cross_entropy(logits[: len(rows)], truth, label_smoothing=smoothing)
        if adversary:
            loss = loss + adversary(embeddings, logits, len(rows), step / total)
        descend(optimizer, loss, *others)
    bottleneck.eval()


def batches(count: int, epochs: int, size: int = BATCH_SIZE) -> list[Tensor]:
    """An epoch's last, short batch is dropped, unless it is the only one."""
    shuffles = (torch.randperm(count).split(size) for _ in range(epochs))
    return [rows for epoch in shuffles for rows in epoch[: max(count // size, 1)]]
