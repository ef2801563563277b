"""Move the tail's BatchNorm statistics toward the roll's own, as far as the roll is broad.

In a roll of few classes the statistics describe those classes and not the camera. Each photo is
normalised by the running statistics, so the result does not depend on the batch size.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gap_edge.method.recipe import Call, Tensors
from gap_edge.surgery.tail import Tail

STRENGTH = 0.9
"""Below 1, so that a channel which this roll never stirs keeps some of its variance."""
RATES = (0.4, 0.03)
"""At first the statistics move fast, since each layer's input waits on the layers before it."""


def recalibration_parts(tail: Tail) -> tuple[dict[str, Call], dict[str, Tensor]]:
    """A call that observes a batch, one that ends a step, and the tensors that they start from."""
    names = list(tail.statistics)
    means, variances = names[::2], names[1::2]
    widths = [len(tail.statistics[name]) for name in means]

    def observe(tensors: Tensors) -> dict[str, Tensor]:
        with _NormInputs() as seen:
            tail.infer(tensors)
        inputs = [seen.by_mean[id(tensors[name])] for name in means]
        flat = [x.flatten(2) if x.ndim > 2 else x[:, :, None] for x in inputs]
        return {
            "observed.means": torch.cat([x.mean(2) for x in flat], 1),
            "observed.squares": torch.cat([(x * x).mean(2) for x in flat], 1),
        }

    def update(tensors: Tensors) -> dict[str, Tensor]:
        mean = tensors["observed.means"].mean(0)
        variance = (tensors["observed.squares"].mean(0) - mean.square()).clamp(min=0)
        strength = STRENGTH * tensors["breadth"]
        rate = RATES[1] + (RATES[0] - RATES[1]) * (1 - tensors["progress"]).square()
        moved: dict[str, Tensor] = {}
        for group, kind, observed in ((means, "means", mean), (variances, "variances", variance)):
            goal = strength * observed + (1 - strength) * tensors[f"shipped.{kind}"]
            now = _joined(tensors, group)
            moved |= dict(zip(group, (now + rate * (goal - now)).split(widths), strict=True))
        return moved

    shipped = {
        "shipped.means": _joined(tail.statistics, means),
        "shipped.variances": _joined(tail.statistics, variances),
    }
    return {"auto_observe": Call([observe]), "auto_recalibrate": Call([update])}, shipped


def _joined(tensors: Tensors, names: Sequence[str]) -> Tensor:
    return torch.cat([tensors[name] for name in names])


class _NormInputs(TorchFunctionMode):
    """Notes what goes into each BatchNorm, under the identity of its running mean."""

    def __init__(self) -> None:
        super().__init__()
        self.by_mean: dict[int, Tensor] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.ops.aten.batch_norm.default:
            self.by_mean[id(args[3])] = args[0]
        return func(*args, **(kwargs or {}))
