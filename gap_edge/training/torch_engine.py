"""Runs a recipe's pieces in PyTorch, under the device's own loop. Autograd gives the gradients."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gap_edge.bundle.manifest import GRADIENT
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.feeds import Feeds
from gap_edge.interpreter.loop import Loop
from gap_edge.method.recipe import Call, Each, Piece, Recipe

Fetch = Callable[[str], Tensor]
Observer = Callable[[Piece, dict[str, Tensor]], object]


def starting_tensors(recipe: Recipe) -> dict[str, np.ndarray]:
    """All that a bundle ships for this recipe."""
    tensors = {name: value.detach().numpy().copy() for name, value in recipe.tensors.items()}
    learned = (name for call in recipe.calls.values() for name in call.learns)
    return tensors | {GRADIENT + name: np.zeros_like(tensors[name]) for name in learned}


def torch_loop(recipe: Recipe, roll: np.ndarray, batch_size: int = 256, **more: Any) -> Loop:
    """The recipe on these activations, with no export."""
    shipped, engine = starting_tensors(recipe), TorchEngine(recipe.calls)
    return Loop(recipe.method, recipe.draws, shipped, engine, roll, batch_size, **more)


class TorchEngine(Engine):
    """`observe` is shown each piece with the tensors that it read."""

    def __init__(self, calls: Mapping[str, Call], observe: Observer | None = None) -> None:
        self._calls = calls
        self._observe = observe

    def run(self, graph: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        call = self._calls[graph]

        def fetch(name: str) -> Tensor:
            tensor = torch.from_numpy(np.asarray(tensors[name]))
            return tensor.requires_grad_(name in call.learns)

        inputs = Feeds(fetch)
        made: dict[str, Tensor] = {}

        def latest(name: str) -> Tensor:
            return made[name] if name in made else inputs[name]

        with torch.set_grad_enabled(bool(call.learns)):
            for piece in call.pieces:
                last = self._apply(piece, latest)
                made.update(last)
        outputs = {
            name: value
            for name, value in made.items()
            if name in last or name in inputs.read or name in call.keeps
        }
        if call.learns:
            weights = [inputs[name] for name in call.learns]
            gradients = torch.autograd.grad(made["loss"], weights, materialize_grads=True)
            for name, gradient in zip(call.learns, gradients, strict=True):
                outputs[GRADIENT + name] = inputs[GRADIENT + name] + gradient
        return {name: value.detach().numpy() for name, value in outputs.items()}

    def _apply(self, piece: Piece | Each, fetch: Fetch) -> dict[str, Tensor]:
        if not isinstance(piece, Each):
            reads = Feeds(fetch)
            outputs = piece(reads)
            if self._observe:
                self._observe(piece, reads.read)
            return outputs
        outputs = {}
        for binding in piece.bindings:
            made = self._apply(piece.piece, _renamed(fetch, binding))
            outputs |= {binding[name]: value for name, value in made.items()}
        return outputs


def _renamed(fetch: Fetch, binding: Mapping[str, str]) -> Fetch:
    return lambda name: fetch(binding.get(name, name))
