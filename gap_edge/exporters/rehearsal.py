"""Run each method once in PyTorch, on made-up photos, to learn what its graphs take and give."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from torch import Tensor

from gap_edge.bundle.program import Epoch, Method
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.feeds import Feeds
from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.interpreter.schedule import Visit
from gap_edge.method.recipe import Piece, Recipe
from gap_edge.training.torch_engine import TorchEngine

# Two runs, in which every size that a host may vary is different.
BATCH_SIZES = (6, 5)
CHECK_SIZES = (6, 5)
EXTRA_PHOTOS = 3
JITTER = 0.1


@dataclass(frozen=True)
class Exchange:
    """One call of a graph, as PyTorch answered it."""

    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]


@dataclass
class Rehearsal:
    examples: dict[Piece, list[dict[str, Tensor]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    exchanges: dict[str, Exchange] = field(default_factory=dict)


def roll_sizes(methods: Sequence[Method]) -> tuple[int, int]:
    stages = [stage for method in methods for stage in method.stages()]
    steps = [stage.step_size or 1 for stage in stages if isinstance(stage, Epoch)]
    least = min(method.min_photos for method in methods)
    most = max(*(method.min_photos for method in methods), *steps, least)
    return least, most + EXTRA_PHOTOS


def rehearse(
    recipes: Sequence[Recipe], tensors: Mapping[str, np.ndarray], activations: np.ndarray
) -> Rehearsal:
    rehearsal = Rehearsal()
    # A prefix may map all made-up photos to one point, where batch statistics are only rounding.
    jitter = np.random.default_rng(0).normal(0, JITTER, activations.shape)
    activations = (activations + jitter).astype(activations.dtype)
    classes = len(tensors["classifier.bias"])
    counts = roll_sizes([recipe.method for recipe in recipes])
    for count, batch_size, checks in zip(counts, BATCH_SIZES, CHECK_SIZES, strict=True):
        examples: dict[Piece, dict[str, Tensor]] = {}
        roll, check = activations[:count], activations[-checks:]
        for recipe in recipes:
            engine = _Recorder(TorchEngine(recipe.calls, examples.setdefault), rehearsal.exchanges)
            loop = Loop(recipe.method, recipe.draws, tensors, engine, roll, batch_size, check=check)
            loop.visits = [_shortened(visit) for visit in loop.visits if visit.round == 0]
            labels = np.arange(count) % (classes + 2) - 1
            state = initial_state(0, np.ones(classes), np.arange(checks) % classes, True, labels)
            while state.visit < len(loop.visits):
                loop.advance(state)
        for piece, example in examples.items():
            rehearsal.examples[piece].append({k: value.detach() for k, value in example.items()})
    return rehearsal


def _shortened(visit: Visit) -> Visit:
    """Never skipped, and a single step if it is an epoch."""
    stage = msgspec.structs.replace(visit.stage, when=None)
    steps = 1 if isinstance(stage, Epoch) else visit.steps
    return dataclasses.replace(visit, stage=stage, steps=steps)


class _Recorder(Engine):
    def __init__(self, engine: Engine, exchanges: dict[str, Exchange]) -> None:
        self._engine = engine
        self._exchanges = exchanges

    def run(self, graph: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        feeds = Feeds(tensors.__getitem__)
        outputs = self._engine.run(graph, feeds)
        self._exchanges.setdefault(graph, Exchange(feeds.read, outputs))
        return outputs
