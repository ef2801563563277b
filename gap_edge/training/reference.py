"""Equation 3 as an ordinary PyTorch loop: the tests' oracle and the benchmarks' baseline."""

import copy
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from gap_edge.method import alignment, gap, optimizers
from gap_edge.method.losses import discriminator_loss, generator_losses
from gap_edge.method.necks import neck_of
from gap_edge.method.source import Source
from gap_edge.models.tail import Tail

Uniform = Callable[[str, int, tuple[int, ...]], Tensor]
"""Uniform noise, given its name, which discriminator step it is for (or -1) and its shape."""


def torch_uniform(name: str, turn: int, shape: tuple[int, ...]) -> Tensor:
    return torch.rand(shape).clamp(min=1e-7)


def train_forward(tail: Tail, activations: Tensor, uniform: Uniform = torch_uniform) -> Tensor:
    """The tail's features in training mode. Its running statistics move, as a module's would."""
    noise = {
        name: uniform(name, -1, (len(activations), *shape)).to(activations.device)
        for name, shape in tail.noise.items()
    }
    outputs = tail.train({**tail.weights, **tail.statistics, **noise, "activations": activations})
    _overwrite(tail.statistics, outputs)
    return outputs["features"]


class ReferenceLoop:
    """Adapts the source's own tail in place, and a copy of its bottleneck."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.neck = neck_of(source)
        self.tensors = copy.deepcopy(self.neck.tensors | source.head.state_dict(prefix="head."))
        self.discriminator = alignment.fresh_discriminator(source.replicator.classes)
        neck_weights = [self.tensors[name].requires_grad_() for name in self.neck.weights]
        self.extractor_optimizer = torch.optim.SGD(
            [{"params": neck_weights}, {"params": list(source.tail.weights.values())}],
            momentum=optimizers.MOMENTUM,
            weight_decay=optimizers.WEIGHT_DECAY,
        )
        self.discriminator_optimizer = discriminator_adam(self.discriminator)

    def step(self, activations: Tensor, progress: float, uniform: Uniform = torch_uniform) -> None:
        posteriors = self._posteriors(activations, uniform)
        decay = float(optimizers.decay(torch.tensor(progress)))
        rates = (gap.RATE, gap.tail_rate(self.source.pretrained))
        for group, rate in zip(self.extractor_optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * decay
        descend(self.extractor_optimizer, generator_losses(self.discriminator(posteriors)).mean())
        for turn in range(alignment.DISCRIMINATOR_STEPS):
            real = self.discriminator(self._replicas(turn, uniform))
            fake = self.discriminator(posteriors.detach())
            descend(self.discriminator_optimizer, discriminator_loss(real, fake))

    @torch.no_grad()
    def logits(self, activations: Tensor) -> Tensor:
        tail, folded = self.source.tail, self.neck.fold(self.tensors)
        features = tail.infer({**tail.weights, **tail.statistics, "activations": activations})
        return features["features"] @ folded["classifier.weight"].T + folded["classifier.bias"]

    def _posteriors(self, activations: Tensor, uniform: Uniform) -> Tensor:
        size = len(activations)
        inputs = {name: uniform(name, -1, (size, *d.shape)) for name, d in self.neck.draws.items()}
        inputs["features"] = train_forward(self.source.tail, activations, uniform)
        outputs = self.neck.train(self.tensors | inputs | {"step_size": torch.tensor(float(size))})
        _overwrite(self.tensors, outputs)
        logits = outputs["embeddings"] @ self.tensors["head.weight"].T + self.tensors["head.bias"]
        return logits.softmax(1)

    def _replicas(self, turn: int, uniform: Uniform) -> Tensor:
        replicator = self.source.replicator
        draws = alignment.step_draws(replicator.classes)
        noise = {name: uniform(name, turn, draw.shape) for name, draw in draws.items()}
        prior = {"prior": torch.full((replicator.classes,), 1 / replicator.classes)}
        weights = replicator.state_dict(prefix="replicator.")
        return alignment.replicate(noise | prior | weights)["replicas"]


def discriminator_adam(discriminator: torch.nn.Module) -> torch.optim.Adam:
    return torch.optim.Adam(discriminator.parameters(), optimizers.ADAM_RATE, optimizers.ADAM_BETAS)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, *more: torch.optim.Optimizer) -> None:
    """One step that touches these optimizers' own weights and no others."""
    stepping = (optimizer, *more)
    for each in stepping:
        each.zero_grad()
    loss.backward(inputs=[w for each in stepping for g in each.param_groups for w in g["params"]])
    for each in stepping:
        each.step()


@torch.no_grad()
def _overwrite(tensors: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
    for name in tensors.keys() & outputs.keys():
        tensors[name].data = outputs[name].detach()
