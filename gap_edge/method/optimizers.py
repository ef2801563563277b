"""The updates, as graphs, so that every engine and host takes the same step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from gap_edge.bundle.manifest import GRADIENT
from gap_edge.method.recipe import Call, Each, Tensors

MOMENTUM = 0.9
WEIGHT_DECAY = 1e-3
ADAM_RATE = 1e-3
ADAM_BETAS = (0.5, 0.999)
ADAM_EPSILON = 1e-8
WARM_UP = 0.15


def decay(progress: Tensor) -> Tensor:
    """The paper's schedule, η / η₀ = (1 + 10p)^-0.75."""
    return (1 + 10 * progress) ** -0.75


def sgd(rates: Mapping[str, float]) -> Call:
    """SGD with momentum and weight decay, given each weight's starting rate."""
    groups = _groups(rates)

    def schedule(tensors: Tensors) -> dict[str, Tensor]:
        decayed = decay(tensors["progress"])
        return {name: rate * decayed for rate, name in groups.items()}

    bindings = [
        {"weight": name, "velocity": GRADIENT + name, "rate": groups[rate]}
        for name, rate in rates.items()
    ]
    return Call([schedule, Each(_descend, bindings)])


def _descend(tensors: Tensors) -> dict[str, Tensor]:
    # Gradients are added straight onto the momentum, so a weight needs one buffer, not two.
    velocity = tensors["velocity"] + WEIGHT_DECAY * tensors["weight"]
    weight = tensors["weight"] - tensors["rate"] * velocity
    return {"weight": weight, "velocity": MOMENTUM * velocity}


def rise_and_fall(progress: Tensor) -> Tensor:
    return torch.minimum(0.05 + progress / WARM_UP, (1 - progress) / (1 - WARM_UP)).clamp(max=1)


@dataclass(frozen=True)
class Adam:
    name: str
    """Goes before the names of its state."""
    betas: tuple[float, float]
    epsilon: float

    def tensors(self, weights: Tensors) -> dict[str, Tensor]:
        return {f"{self.name}.steps": torch.zeros(())} | {
            f"{self.name}.{moment}/{name}": torch.zeros_like(weight)
            for name, weight in weights.items()
            for moment in ("mean", "square")
        }

    def update(
        self, rates: Mapping[str, float], schedule: Callable[[Tensor], Tensor] | None = None
    ) -> Call:
        """`schedule` scales the rates by the run's progress."""
        groups = _groups(rates)

        def count(tensors: Tensors) -> dict[str, Tensor]:
            steps = tensors[f"{self.name}.steps"] + 1
            first, second = ((1 - torch.tensor(b) ** steps) / (1 - b) for b in self.betas)
            scale = second.sqrt() / first * (schedule(tensors["progress"]) if schedule else 1)
            counted = {f"{self.name}.steps": steps, "epsilon": self.epsilon * second.sqrt()}
            return counted | {name: rate * scale for rate, name in groups.items()}

        bindings = [
            {"weight": name, "gradient": GRADIENT + name, "rate": groups[rate]}
            | {moment: f"{self.name}.{moment}/{name}" for moment in ("mean", "square")}
            for name, rate in rates.items()
        ]
        return Call([count, Each(self._step, bindings)])

    def _step(self, tensors: Tensors) -> dict[str, Tensor]:
        """The moments are sums, which the rate turns into means. That saves two passes."""
        gradient, (first, second) = tensors["gradient"], self.betas
        mean = first * tensors["mean"] + gradient
        square = second * tensors["square"] + gradient * gradient
        weight = tensors["weight"] - tensors["rate"] * mean / (square.sqrt() + tensors["epsilon"])
        return {"weight": weight, "mean": mean, "square": square, "gradient": gradient * 0}


DISCRIMINATOR = Adam("adam", ADAM_BETAS, ADAM_EPSILON)
STUDENT = Adam("moment", (0.9, 0.99), 1e-6)


def _groups(rates: Mapping[str, float]) -> dict[float, str]:
    return {rate: f"rate.{index}" for index, rate in enumerate(sorted(set(rates.values())))}
