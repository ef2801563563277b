"""Rebuild, from its tensors alone, the head that someone put on a pretrained model."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gap_edge.importers.contents import StateDict

_BATCH_NORM = {"weight", "bias", "running_mean", "running_var"}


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

    def build(self) -> tuple[nn.Module, list[str]]:
        """The head as a module, and notes on what its tensors could not tell."""
        modules: list[nn.Module] = []
        last_position, activation_due = None, False
        for name, layer in self.layers.items():
            position = _position(name)
            adjacent = last_position is not None and position == last_position + 1
            if activation_due and not adjacent:
                modules.append(nn.ReLU())
                activation_due = False
            modules.append(_linear(layer) if _is_linear(layer) else _batch_norm(layer))
            last_position, activation_due = position, activation_due or _is_linear(layer)
        notes = []
        if any(isinstance(module, nn.ReLU) for module in modules):
            notes.append(
                f"The head is taken to be {', '.join(type(m).__name__ for m in modules)}. A "
                "checkpoint does not record activations: if yours was not ReLU, export the model "
                "from Python."
            )
        if self.outputs == 1:
            notes.append("The model has one output, which is read as a sigmoid for class 1 of 2.")
            modules[-1] = _linear(_as_two_classes(list(self.layers.values())[-1]))
        return modules[0] if len(modules) == 1 else nn.Sequential(*modules), notes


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


def _as_two_classes(layer: StateDict) -> dict[str, Tensor]:
    """softmax(-z / 2, z / 2) is (1 - sigmoid(z), sigmoid(z))."""
    return {role: torch.cat([-tensor, tensor]).float() / 2 for role, tensor in layer.items()}
