"""A device on cached features, which keeps a model in use from run to run as a folder does."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from benchmarks.rolls.methods import UNALIGNED, Result, run_recipe
from gap_edge.fleet.pooling import Tensors
from gap_edge.method.auto import auto
from gap_edge.method.source import Source


@dataclass
class Device:
    source: Source
    features: Tensor
    in_use: Result = field(default_factory=Result)

    def adapt(self, labels: np.ndarray | None = None, fleet: Tensors | None = None) -> Result:
        """Returns the run, adopted or not."""
        recipe = auto(self.source, UNALIGNED)
        run = run_recipe(recipe, self.features, labels=labels, fleet=fleet, previous=self.in_use)
        self.in_use = {"adapted": run, "source": Result(), "in-use": self.in_use}[run.use]
        return run

    def predict(self, features: Tensor) -> Tensor:
        return self.in_use.answers(self.source, features)["logits"].argmax(1)
