"""All that a run needs to go on. Saving it is resuming."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class State:
    seed: int
    tensors: dict[str, np.ndarray] = field(default_factory=dict)
    """What the host gave and the graphs wrote. Any other tensor is still as shipped."""
    visit: int = 0
    """The stage that the run is at, counting each round of a block anew."""
    step: int = 0
    """The next batch or step within that stage."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    diverged: bool = False
