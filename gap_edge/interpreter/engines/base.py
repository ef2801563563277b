"""The seam between the loop and whatever computes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np


class Engine(ABC):
    @abstractmethod
    def run(self, graph: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Call a graph on the tensors that it names. An output may overwrite its own input."""

    def release(self) -> None:  # noqa: B027
        """Free what can be built again."""

    def save(self) -> dict[str, np.ndarray]:
        """Any state that lives in the engine, not in the run's tensors."""
        return {}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Take back what `save` gave."""
