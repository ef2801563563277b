"""Equation 2: a conditional least-squares GAN learns to replicate the source posteriors."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from gap_edge.method.losses import discriminator_loss, generator_losses
from gap_edge.models.gan import REPLICATOR_WIDTH, Perceptron, Replicator
from gap_edge.progress import OnProgress, tracked
from gap_edge.training.steps import descend

STEPS = 600
BATCH_SIZE = 64
RATE = 3e-4
# What label smoothing of 0.1 leaves on the true class.
SYNTHETIC_PEAK = 0.9
SYNTHETIC_NOISE = 0.05
SYNTHETIC_PER_CLASS = 32


def fit_replicator(
    posteriors: Tensor, labels: Tensor, on_progress: OnProgress | None = None
) -> Replicator:
    """Every class must have a posterior. Classes are drawn equally often, as in the paper."""
    classes = posteriors.shape[1]
    counts = labels.bincount(minlength=classes)
    replicator = Replicator(classes)
    logits = posteriors.clamp(min=1e-12).log()
    logits -= logits.mean(1, keepdim=True)
    means = replicator.logit_means.index_add_(0, labels, logits).div_(counts[:, None])
    squares = (logits - means[labels]).square()
    replicator.logit_spreads.index_add_(0, labels, squares).div_(counts[:, None]).sqrt_()
    critic = Perceptron(2 * classes, *[REPLICATOR_WIDTH] * 3, 1)
    averaged = AveragedModel(replicator, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    train_replicator, train_critic = (
        torch.optim.Adam(network.parameters(), RATE, betas=(0.5, 0.999), fused=True)
        for network in (replicator, critic)
    )

    def score(batch: Tensor, asked: Tensor) -> Tensor:
        # The root spreads out the small probabilities, which carry the relations between classes.
        return critic(torch.cat([(batch + 1e-8).sqrt(), F.one_hot(asked, classes)], 1))

    order = torch.multinomial(1 / counts[labels], STEPS * BATCH_SIZE, replacement=True)
    for rows in tracked(order.split(BATCH_SIZE), STEPS, "Fitting the replicator", on_progress):
        asked = labels[rows]
        replicas = replicator.sample(asked)
        real, fake = score(posteriors[rows], asked), score(replicas.detach(), asked)
        descend(train_critic, discriminator_loss(real, fake))
        descend(train_replicator, generator_losses(score(replicas, asked)).mean())
        averaged.update_parameters(replicator)
    replicator.load_state_dict(averaged.module.state_dict())
    return replicator


def posteriors_from_head(head: nn.Linear) -> tuple[Tensor, Tensor]:
    """Stand-ins for source posteriors, and their labels, when there are no source images.

    A typical photo of a class lies along that class's row of the head, so the rows' cosines say
    which classes it would be confused with.
    """
    rows = head.weight.detach()
    rows = F.normalize(rows - rows.mean(0), dim=1)
    labels = torch.arange(len(rows)).repeat(SYNTHETIC_PER_CLASS)
    logits = (rows @ rows.T)[labels] + SYNTHETIC_NOISE * torch.randn(len(labels), len(rows))
    low, high = math.log(1e-2), math.log(1e3)
    for _ in range(20):
        middle = (low + high) / 2
        posteriors = (logits * math.exp(middle)).softmax(1)
        low, high = (middle, high) if posteriors.amax(1).mean() < SYNTHETIC_PEAK else (low, middle)
    return posteriors, labels
