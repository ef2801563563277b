"""The paper's least-squares GAN losses: equations 2 and 3 have the same two lines."""

from torch import Tensor


def discriminator_loss(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """½ E[(D(real) - 1)²] + ½ E[D(fake)²]"""
    return ((real_scores - 1).square().mean() + fake_scores.square().mean()) / 2


def generator_losses(fake_scores: Tensor) -> Tensor:
    """½ (D(fake) - 1)², for each sample."""
    return (fake_scores - 1).square() / 2
