"""Every method of the grid. Ours are the product's own recipes, run by the device's own loop."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.rolls import rivals
from benchmarks.rolls.tasks import Task
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.method import neighbours, prior, student, vote
from gap_edge.method.auto import auto
from gap_edge.method.gap import gap
from gap_edge.method.recipe import Recipe
from gap_edge.method.source import Source
from gap_edge.training.torch_engine import TorchEngine, starting_tensors

Changes = list[tuple[Any, str, Any]]
TRAINING_ABLATIONS: dict[str, Changes] = {
    "no alignment term": [(student, "ALIGNMENT_WEIGHT", 0.0)],
    "alignment term alone": [(student, "TARGET_WEIGHT", 0.0)],
    "no rehearsal": [(student, "REHEARSAL_WEIGHT", 0.0)],
}
VOTE_ABLATIONS: dict[str, Changes] = {
    "vote": [],
    "no links": [(vote, "DAMPING", 0.0)],
    "no whitening": [(neighbours, "WHITENING_STEPS", 0)],
    "bursts count in full": [(neighbours, "SAME_PHOTO", (2.0, 3.0))],
    "no presence term": [(vote, "PRESENCE", (0.0, 0.0))],
    "no centroids": [(vote, "CENTROIDS", (0.0, 0.0))],
    "no balancing": [(vote, "BALANCE", 0.0)],
    "always cautious": [(vote, "BROAD", (2.0, 3.0))],
    "always bold": [(vote, "BROAD", (-2.0, -1.0))],
    "no trust in margins": [(prior, "MOST_TRUST", 0.0)],
    "no limit on stakes": [(prior, "STAKE", 1.0)],
}


@dataclass(frozen=True)
class Result:
    classifier: rivals.Linear | None = None
    labels: Tensor | None = None
    """The vote's own, when no model was trained."""
    reason_code: str = ""
    adopted: bool = True


def run_recipe(
    recipe: Recipe, engine: Engine, features: Tensor, seed: int, batch_size: int, until: str = ""
) -> dict[str, Tensor]:
    """All that the run wrote, up to the stage that calls the graph `until`."""
    cached = features.half().numpy()
    loop = Loop(recipe.method, recipe.draws, starting_tensors(recipe), engine, cached, batch_size)
    visits = loop.visits
    state = initial_state(seed)
    while not loop.finished(state) and visits[state.visit].stage.graph != until:
        loop.advance(state)
    return {name: torch.from_numpy(np.asarray(value)) for name, value in state.tensors.items()}


def _trained(
    write: Callable[[Source], Recipe], batch_size: int, task: Task, features: Tensor, seed: int
) -> Result:
    recipe = write(task.source)
    tensors = run_recipe(recipe, task.engine, features, seed, batch_size)
    verdict = recipe.method.verdicts[int(tensors["verdict"])]
    classifier = tensors["classifier.weight"], tensors["classifier.bias"]
    return Result(classifier, None, verdict.reason_code, verdict.use == "adapted")


def _voted(task: Task, features: Tensor, seed: int) -> Result:
    """In PyTorch, since the vote's settings are constants of an exported graph."""
    recipe = auto(task.source)
    engine = TorchEngine(recipe.calls)
    tensors = run_recipe(recipe, engine, features, seed, len(features), until="auto_gradient")
    return Result(labels=tensors["votes"].argmax(1))


def _rival(
    adapt: Callable[[Source, Tensor], rivals.Linear], task: Task, features: Tensor, seed: int
) -> Result:
    torch.manual_seed(seed)
    return Result(adapt(task.source, features))


def _changed(changes: Changes, method: Callable[..., Result], *arguments: Any) -> Result:
    with ExitStack() as stack:
        for module, name, value in changes:
            stack.enter_context(patch.object(module, name, value))
        return method(*arguments)


_auto = partial(_trained, auto, 16)
COMPARED: dict[str, Callable[[Task, Tensor, int], Result]] = {
    "BatchNorm statistics": partial(_rival, rivals.statistics_alone),
    "Tent": partial(_rival, rivals.tent),
    "SHOT": partial(_rival, rivals.shot),
    "GAP": partial(_trained, gap, 16),
    "auto": _auto,
}
BATCHES = {f"batch {size}": partial(_trained, auto, size) for size in (1, 4)}
METHODS = (
    COMPARED
    | BATCHES
    | {name: partial(_changed, change, _auto) for name, change in TRAINING_ABLATIONS.items()}
    | {name: partial(_changed, change, _voted) for name, change in VOTE_ABLATIONS.items()}
)
