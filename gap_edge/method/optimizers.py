"""The updates, as graphs, so that every engine and host takes the same step."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from gap_edge.bundle.manifest import GRADIENT
from gap_edge.method.recipe import Call, Each, Tensors

MOMENTUM = 0.9
WEIGHT_DECAY = 1e-3
ADAM_RATE = 1e-3
ADAM_BETAS = (0.5, 0.999)
ADAM_EPSILON = 1e-8


def decay(progress: Tensor) -> Tensor:
    """The paper's schedule, η / η₀ = (1 + 10p)^-0.75."""
    return (1 + 10 * progress) ** -0.75


def sgd(rates: Mapping[str, float], throttles: Mapping[str, str] | None = None) -> Call:
    """SGD with momentum and weight decay, given each weight's starting rate.

    `throttles` names, for some of the weights, a scalar tensor that scales that rate.
    """
    settings = {name: (rate, (throttles or {}).get(name, "")) for name, rate in rates.items()}
    groups = {group: f"rate.{index}" for index, group in enumerate(sorted(set(settings.values())))}

    def schedule(tensors: Tensors) -> dict[str, Tensor]:
        decayed = decay(tensors["progress"])
        return {
            name: rate * decayed * tensors[throttle] if throttle else rate * decayed
            for (rate, throttle), name in groups.items()
        }

    bindings = [
        {"weight": name, "velocity": GRADIENT + name, "rate": groups[group]}
        for name, group in settings.items()
    ]
    return Call([schedule, Each(_descend, bindings)])


def _descend(tensors: Tensors) -> dict[str, Tensor]:
    # Gradients are added straight onto the momentum, so a weight needs one buffer, not two.
    velocity = tensors["velocity"] + WEIGHT_DECAY * tensors["weight"]
    weight = tensors["weight"] - tensors["rate"] * velocity
    return {"weight": weight, "velocity": MOMENTUM * velocity}


def adam(weights: Sequence[str]) -> Call:
    bindings = [
        {"weight": name, "gradient": GRADIENT + name}
        | {moment: f"adam.{moment}/{name}" for moment in ("mean", "square")}
        for name in weights
    ]
    return Call([_count_adam_steps, Each(_adam, bindings)])


def adam_tensors(weights: Tensors) -> dict[str, Tensor]:
    return {"adam.steps": torch.zeros(())} | {
        f"adam.{moment}/{name}": torch.zeros_like(weight)
        for name, weight in weights.items()
        for moment in ("mean", "square")
    }


def _count_adam_steps(tensors: Tensors) -> dict[str, Tensor]:
    steps = tensors["adam.steps"] + 1
    first, second = (1 - torch.tensor(beta) ** steps for beta in ADAM_BETAS)
    return {
        "adam.steps": steps,
        "adam.rate": ADAM_RATE * second.sqrt() / first,
        "adam.epsilon": ADAM_EPSILON * second.sqrt(),
    }


def _adam(tensors: Tensors) -> dict[str, Tensor]:
    gradient, (first, second) = tensors["gradient"], ADAM_BETAS
    mean = first * tensors["mean"] + (1 - first) * gradient
    square = second * tensors["square"] + (1 - second) * gradient * gradient
    step = tensors["adam.rate"] * mean / (square.sqrt() + tensors["adam.epsilon"])
    weight = tensors["weight"] - step
    return {"weight": weight, "mean": mean, "square": square, "gradient": gradient * 0}
