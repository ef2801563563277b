"""A method's program, unrolled for one roll."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from gap_edge.bundle.program import Epoch, Method, Run, Sweep

# A backward pass costs about two forward passes.
LEARNING_COST = 3


@dataclass(frozen=True)
class Visit:
    """One pass through one stage."""

    stage: Run | Sweep | Epoch
    steps: int
    step_size: int
    round: int
    rounds: int

    def progress(self, step: int) -> float:
        """How far through its block the run is, from 0 to 1."""
        return (self.round + step / self.steps) / self.rounds

    @property
    def step_cost(self) -> int:
        """In forward passes of one photo."""
        return self.step_size * (LEARNING_COST if isinstance(self.stage, Epoch) else 1)


def unroll(method: Method, counts: Mapping[str, int], batch_size: int, epochs: int) -> list[Visit]:
    """`counts` gives the number of photos in the roll and in the check set."""
    visits = []
    for block in method.blocks:
        rounds = epochs if block.rounds == "epochs" else block.rounds
        for round in range(rounds):
            for stage in block.stages:
                steps, size = 1, 1
                if isinstance(stage, Sweep):
                    steps, size = math.ceil(counts[stage.over] / batch_size), batch_size
                elif isinstance(stage, Epoch):
                    size = min(stage.step_size or batch_size, counts["roll"])
                    steps = max(counts["roll"] // size, stage.min_steps)
                visits.append(Visit(stage, steps, size, round, rounds))
    return visits
