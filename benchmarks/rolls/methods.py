"""Every method of the grid. Ours are the product's own recipes, run by the device's own loop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.rolls import rivals
from gap_edge.fleet.pooling import Tensors
from gap_edge.interpreter.loop import initial_state
from gap_edge.method.auto import Tuning, auto
from gap_edge.method.deploy import DEPLOY, shipped_tensors
from gap_edge.method.gap import gap
from gap_edge.method.recipe import Recipe
from gap_edge.method.source import Source
from gap_edge.training.torch_engine import torch_loop

# Equation 3 changes no label at this depth, so it runs only where confidence is scored.
ALIGNED = "auto, with equation 3"
UNALIGNED = Tuning(aligns=False)
ABLATIONS = {
    "no whitening": replace(UNALIGNED, whitening=0),
    "bursts count in full": replace(UNALIGNED, copy_similarity=0.9999),
    "no photo is foreign": replace(UNALIGNED, foreign_below=0),
    "no neighbours in the vote": replace(UNALIGNED, own_voice=1e3),
    "no camera bias": replace(UNALIGNED, bias_doubt=1e6),
    "no class shares": replace(UNALIGNED, prior_weight=0),
    "no clusters": replace(UNALIGNED, cluster_weight=0),
    "no softening for the student": replace(UNALIGNED, strength=1),
    "no class mix in the model": replace(UNALIGNED, prior_kept=0),
    "the correction applies everywhere": replace(UNALIGNED, reach=100),
}


@dataclass(frozen=True)
class Result:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """What the run wrote. With none, this is the shipped model."""
    reason_code: str = ""
    use: str = "adapted"

    @property
    def adopted(self) -> bool:
        return self.use == "adapted"

    @torch.no_grad()
    def answers(self, source: Source, features: Tensor) -> dict[str, Tensor]:
        """`logits` and `known`, whether or not the guard adopted the model."""
        tensors = shipped_tensors(source) | self.tensors | {"features": features}
        for piece in DEPLOY:
            tensors |= piece(tensors)
        return tensors


def run_recipe(
    recipe: Recipe,
    features: Tensor,
    batch_size: int = 1024,
    seed: int = 0,
    labels: np.ndarray | None = None,
    fleet: Tensors | None = None,
    previous: Result | None = None,
) -> Result:
    """`fleet` replaces tensors that the bundle ships, and `previous` is the model in use."""
    loop = torch_loop(recipe, features.numpy(), batch_size)
    loop.shipped = {**loop.shipped, **(fleet or {})}
    in_use = previous.tensors.items() if previous else ()
    learned = {name: value.numpy() for name, value in in_use if name.startswith("model.")}
    loop.read_previous = learned.copy
    state = loop.finish(initial_state(seed, has_previous=bool(learned), labels=labels))
    tensors = {name: torch.from_numpy(np.asarray(value)) for name, value in state.tensors.items()}
    verdict = loop.verdict(state)
    return Result(tensors, verdict.reason_code, verdict.use)


def linear(classifier: rivals.Linear) -> Result:
    return Result(dict(zip(("classifier.weight", "classifier.bias"), classifier, strict=True)))


def _auto(tuning: Tuning, source: Source, features: Tensor) -> Result:
    return run_recipe(auto(source, tuning), features)


def _shot(source: Source, features: Tensor) -> Result:
    torch.manual_seed(0)
    return linear(rivals.shot(source, features))


RIVALS = ("SHOT", "GAP")
METHODS: dict[str, Callable[[Source, Tensor], Result]] = {
    "auto": partial(_auto, UNALIGNED),
    ALIGNED: partial(_auto, Tuning()),
    "SHOT": _shot,
    "GAP": lambda source, features: run_recipe(gap(source), features, batch_size=16),
    **{name: partial(_auto, tuning) for name, tuning in ABLATIONS.items()},
}
