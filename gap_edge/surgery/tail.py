"""The part of a backbone that learns, as a function of named tensors."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from gap_edge.surgery.capture import is_traced
from gap_edge.surgery.stretch import Stretch, StretchRun

aten = torch.ops.aten
_DROPOUTS = (aten.dropout.default, aten.dropout_.default)
_CHANNEL_DROPOUTS = (aten.feature_dropout.default, aten.feature_dropout_.default)


class Tail:
    """Runs from `activations` to `features`, reading all that can change from its argument.

    `weights` and `statistics` hold the backbone's own tensors, so that training them trains the
    backbone. `noise` gives the shape, per photo, of each uniform draw that a dropout reads.
    """

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch
        self.weights: dict[str, nn.Parameter] = {
            f"tail.{name}": tensor
            for name, tensor in stretch.tensors.items()
            if isinstance(tensor, nn.Parameter)
        }
        self.statistics: dict[str, Tensor] = {}
        self.noise: dict[str, tuple[int, ...]] = {}
        self._noise_names: dict[fx.Node, str] = {}
        for node in stretch.graph.nodes:
            if node.target is aten.batch_norm.default:
                for name in _statistics_of(node):
                    self.statistics[f"tail.{name}"] = stretch.tensors[name]
            elif (shape := _noise_shape(node, stretch)) is not None:
                self._noise_names[node] = f"tail.noise{len(self.noise)}"
                self.noise[self._noise_names[node]] = shape

    def infer(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The features, with frozen statistics and no dropout."""
        run = _FrozenRun(self._stretch, self._own_names(tensors))
        return {"features": run.run(tensors["activations"])}

    def train(self, tensors: Mapping[str, Tensor], frozen: bool = False) -> dict[str, Tensor]:
        """The features with dropout and, unless statistics are `frozen`, the new running ones."""
        noise = {node: tensors[name] for node, name in self._noise_names.items()}
        run = _TrainingRun(self._stretch, self._own_names(tensors), noise, frozen)
        features = run.run(tensors["activations"])
        new = {name: run.tensors[name.removeprefix("tail.")] for name in self.statistics}
        return {"features": features} | ({} if frozen else new)

    def _own_names(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        names = (*self.weights, *self.statistics)
        return self._stretch.tensors | {name.removeprefix("tail."): tensors[name] for name in names}


def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running: tuple[Tensor, ...],
    momentum: float,
    eps: float,
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Training-mode BatchNorm, and the next running mean and variance if it is given any.

    A traced graph gets primitive ops, because torch.onnx writes the fused op in inference mode.
    They also serve a single value per channel, which the fused op refuses.
    """
    count = x.shape[0] * math.prod(x.shape[2:])
    if not is_traced(x) and count > 1:
        running = tuple(statistic.clone() for statistic in running)
        means, variances = running or (None, None)
        return functional.batch_norm(
            x, means, variances, weight, bias, True, momentum, eps
        ), running

    axes, per_channel = (0, *range(2, x.ndim)), (1, -1, *[1] * (x.ndim - 2))
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    variance = centred.square().mean(axes, keepdim=True)
    scale = (1 if weight is None else weight.reshape(per_channel)) / (variance + eps).sqrt()
    y = centred * scale if bias is None else centred * scale + bias.reshape(per_channel)
    if running:
        n = torch.scalar_tensor(count, dtype=x.dtype)
        observed = (mean, variance * (n / (n - 1).clamp(min=1)))
        running = tuple(
            old + momentum * (new.detach().flatten() - old)
            for old, new in zip(running, observed, strict=True)
        )
    return y, running


class _FrozenRun(StretchRun):
    def compute(self, node: fx.Node) -> Any:
        if node.target is aten.batch_norm.default and not _statistics_of(node):
            return self.normalise(node)  # With nothing to freeze, PyTorch uses the batch's too.
        return super().compute(node)

    def normalise(self, node: fx.Node) -> Tensor:
        (x, weight, bias, _, _, _, momentum, eps, _), _ = self.fetch_args_kwargs_from_env(node)
        names = _statistics_of(node)
        running = tuple(self.tensors[name] for name in names)
        y, running = batch_norm(x, weight, bias, running, momentum, eps)
        self.tensors.update(zip(names, running, strict=True))
        return y


class _TrainingRun(_FrozenRun):
    def __init__(
        self,
        stretch: Stretch,
        tensors: dict[str, Tensor],
        noise: dict[fx.Node, Tensor],
        frozen: bool,
    ) -> None:
        super().__init__(stretch, tensors)
        self.noise, self.frozen = noise, frozen

    def compute(self, node: fx.Node) -> Any:
        if node.target is aten.batch_norm.default and not self.frozen:
            return self.normalise(node)
        if node in self.noise:
            (x, rate, _), _ = self.fetch_args_kwargs_from_env(node)
            return x * ((self.noise[node] >= rate).to(x.dtype) / (1 - rate))
        return super().compute(node)


def _statistics_of(norm: fx.Node) -> list[str]:
    return [str(node.target) for node in norm.args[3:5] if isinstance(node, fx.Node)]


def _noise_shape(node: fx.Node, stretch: Stretch) -> tuple[int, ...] | None:
    """None for all but dropouts, and for one whose input has no leading axis of photos."""
    if node.target not in _DROPOUTS + _CHANNEL_DROPOUTS or node.args[1] in (0, 1):
        return None
    shape = stretch.shape_per_photo(node)
    if shape is not None and node.target in _CHANNEL_DROPOUTS:
        return (shape[0], *[1] * (len(shape) - 1))
    return shape
