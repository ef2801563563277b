"""A device on cached features, which keeps a model in use from run to run as a folder does."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from benchmarks.rolls.kinds import Roll
from benchmarks.rolls.methods import Result, run_recipe
from benchmarks.rolls.scores import score_labels
from benchmarks.rolls.sources import packaged
from gap_edge.asking.choice import TABLES, choose
from gap_edge.asking.questions import DEFAULT_COUNT
from gap_edge.fleet.pooling import Tensors
from gap_edge.method.auto import auto
from gap_edge.surgery.cut import Depth


@dataclass
class Device:
    roll: Roll
    depth: Depth | None = "bottleneck"
    """There a run takes a second or two. None is the default of `export`."""
    in_use: Result = field(default_factory=Result)

    def __post_init__(self) -> None:
        self.package = packaged(self.roll.task.model, self.depth)
        self.rows = self.roll.activations(self.package)

    def adapt(self, labels: np.ndarray | None = None, fleet: Tensors | None = None) -> Result:
        """Returns the run, adopted or not."""
        recipe = auto(self.package.source)
        run = run_recipe(recipe, self.rows, labels=labels, fleet=fleet, previous=self.in_use)
        self.in_use = {"adapted": run, "source": Result(), "in-use": self.in_use}[run.use]
        return run

    def ask(self, run: Result) -> np.ndarray:
        """The places in the roll that `gap-edge ask` would pick after this run."""
        tables = {name: run.tensors[name].numpy() for name in TABLES}
        return choose(tables, np.full(len(self.rows), -1), DEFAULT_COUNT)

    def predict(self, rows: Tensor) -> Tensor:
        return self.in_use.answers(self.package.source, rows)["logits"].argmax(1)

    def accuracy(self) -> float:
        later = self.roll.later_activations(self.package)
        return score_labels(self.predict(later), self.roll)["accuracy"]
