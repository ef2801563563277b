"""Slow down the layers to which the logits are so sensitive that one rate would wreck them.

Under frozen BatchNorm, a step of one size moves the logits of some published backbones some twenty
times as far as those of others. The exporter measures this once, so it costs a device nothing.
"""

import torch
import torch.nn.functional as F

from gap_edge.method.source import Source

BUDGET = 4000.0
"""For the sum of the sensitivities. ResNet-18's and MobileNetV3-Large's tails have about 2,500."""


def rate_shares(source: Source) -> dict[str, float]:
    """The share of the full rate for each of the tail's weights."""
    shares = dict.fromkeys(source.tail.weights, 1.0)
    if not shares:
        return shares
    loads = _sensitivities(source, source.probes)
    while sum(loads.values()) > BUDGET:
        worst = max(loads, key=loads.__getitem__)
        loads[worst], shares[worst] = loads[worst] / 2, shares[worst] / 2
        if not shares[worst]:
            del loads[worst]
    return shares


@torch.enable_grad()
def _sensitivities(source: Source, activations: torch.Tensor) -> dict[str, float]:
    """The squared gradient of one photo's logits along a random direction, for each weight."""
    tail = source.tail
    weights = {name: weight.detach().requires_grad_() for name, weight in tail.weights.items()}
    features = tail.infer({**weights, **tail.statistics, "activations": activations})["features"]
    logits = F.linear(features, *source.classifier())
    noise = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    directions = F.normalize(noise - noise.mean(1, keepdim=True))
    gradients = torch.autograd.grad(
        logits, list(weights.values()), directions, materialize_grads=True
    )
    return {
        name: float(gradient.square().sum()) / len(logits)
        for name, gradient in zip(weights, gradients, strict=True)
    }
