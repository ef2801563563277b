"""Rebuild, from its tensors alone, the head that someone put on a pretrained model."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, pairwise, product

import torch.nn.functional as F
from torch import Tensor, nn

from gap_edge.importers.contents import StateDict

_BATCH_NORM = {"weight", "bias", "running_mean", "running_var"}
_ACTIVATIONS = (nn.ReLU, nn.GELU, nn.SiLU, nn.Hardswish, nn.Tanh, nn.Sigmoid)
_SCALES = (8, 16, 32, 64)
_MOST_GAPS = 3


@dataclass(frozen=True)
class SavedHead:
    """Linear and BatchNorm layers in order, each by the name it was saved under."""

    layers: dict[str, StateDict]

    @classmethod
    def parse(cls, tensors: StateDict, width: int) -> "SavedHead | None":
        """The head that these tensors make, if they lead from `width` features to logits."""
        layers: dict[str, StateDict] = defaultdict(dict)
        for key, tensor in tensors.items():
            name, _, role = key.rpartition(".")
            layers[name][role] = tensor
        names = list(layers)
        if all(_position(name) is not None for name in names):
            names.sort(key=lambda name: _position(name) or 0)  # safetensors puts 10 before 2
        elif any(set(layer) == _BATCH_NORM for layer in layers.values()):
            return None  # only positions tell on which side of it the activation lies
        for name in names:
            layer = layers[name]
            if _is_linear(layer) and layer["weight"].shape[1] == width:
                width = len(layer["weight"])
            elif set(layer) != _BATCH_NORM:
                return None
            if any(
                t.shape != (width,) for role, t in layer.items() if t.ndim != 2 or role != "weight"
            ):
                return None
        if not names or not _is_linear(layers[names[-1]]) or not width:
            return None
        return cls({name: layers[name] for name in names})

    @property
    def outputs(self) -> int:
        return len(list(self.layers.values())[-1]["weight"])

    @property
    def gaps(self) -> list[str]:
        """The layers after which there is room for one without weights, such as an activation."""
        return [
            name
            for name, following in pairwise(self.layers)
            if (at := _position(name)) is None or _position(following) != at + 1
        ]

    def doubt(self) -> str | None:
        """What the tensors leave open."""
        if self.gaps:
            return f"does not record which activation follows {self.gaps[0]}, if any"
        if "bias" not in (last := list(self.layers.items())[-1])[1]:
            return f"has no bias in {last[0]}, which may be a linear head or a cosine one"
        return None

    def readings(self) -> dict[str, nn.Module]:
        """The usual heads that have these tensors, each under its description."""
        built = {
            name: _linear(layer) if _is_linear(layer) else _batch_norm(layer)
            for name, layer in self.layers.items()
        }
        gaps = self.gaps
        counts = range(len(gaps), 0, -1) if len(gaps) <= _MOST_GAPS else [len(gaps)]
        places = [chosen for count in counts for chosen in combinations(gaps, count)]
        heads: list[list[nn.Module]] = []
        for activation, chosen in [*product(_ACTIVATIONS, places), (nn.Identity, ())]:
            heads.append([])
            for name, module in built.items():
                heads[-1] += [module, activation()] if name in chosen else [module]
        last = heads[0][-1]
        if isinstance(last, nn.Linear) and last.bias is None:
            heads += [[*head[:-1], _Cosine(last, scale)] for head in heads for scale in _SCALES]
        return {
            ", ".join(map(_describe, head)): head[0] if len(head) == 1 else nn.Sequential(*head)
            for head in heads
        }


class _Cosine(nn.Module):
    def __init__(self, linear: nn.Linear, scale: float) -> None:
        super().__init__()
        self.weight, self.scale = linear.weight, scale

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.weight))


def _describe(module: nn.Module) -> str:
    return f"{module.scale} x cosine" if isinstance(module, _Cosine) else type(module).__name__


def _position(name: str) -> int | None:
    last = name.rpartition(".")[2]
    return int(last) if last.isdecimal() else None


def _is_linear(layer: StateDict) -> bool:
    return set(layer) in ({"weight"}, {"weight", "bias"}) and layer["weight"].ndim == 2


def _linear(layer: StateDict) -> nn.Module:
    outputs, inputs = layer["weight"].shape
    linear = nn.Linear(inputs, outputs, bias="bias" in layer)
    linear.load_state_dict(layer)
    return linear


def _batch_norm(layer: StateDict) -> nn.Module:
    norm = nn.BatchNorm1d(len(layer["weight"]))
    norm.load_state_dict(layer)
    return norm
