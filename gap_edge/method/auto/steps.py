"""Pieces that say what they read and write."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from torch import Tensor

from gap_edge.method.auto.settings import Tuning
from gap_edge.method.recipe import Piece, Tensors

Step = Callable[[Tuning], Piece]
_GROUP = re.compile("^(shipped|adapted|previous|classifier|model|fleet)_")


def step(*writes: str) -> Callable[[Callable[..., Any]], Step]:
    """The function's parameters after the first name the tensors that it reads.

    `shipped_labels` reads `shipped.labels`. It returns the tensors of `writes`, in that order.
    """

    def declare(function: Callable[..., Any]) -> Step:
        _, *parameters = inspect.signature(function).parameters
        reads = [_GROUP.sub(r"\1.", name) for name in parameters]

        def tuned(tuning: Tuning) -> Piece:
            def piece(tensors: Tensors) -> dict[str, Tensor]:
                results = function(tuning, *(tensors[name] for name in reads))
                return dict(zip(writes, results if writes[1:] else [results], strict=True))

            return piece

        return tuned

    return declare
