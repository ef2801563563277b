"""How a method is written down: PyTorch pieces over named tensors, and a program that calls them.

A piece takes the run's tensors and returns those that it makes or replaces. The same pieces run
in PyTorch for experiments and are traced to ONNX for a bundle.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from gap_edge.bundle.manifest import Draw
from gap_edge.bundle.program import Method

Tensors = Mapping[str, Tensor]
Piece = Callable[[Tensors], dict[str, Tensor]]


@dataclass(frozen=True, eq=False)
class Each:
    """An elementwise piece, traced once and applied to many tensors.

    Each binding renames the piece's inputs and outputs. Other inputs are shared scalars.
    """

    piece: Piece
    bindings: Sequence[Mapping[str, str]]


@dataclass(frozen=True, eq=False)
class Call:
    """One graph of the bundle: pieces in order, each of which sees what the earlier ones made."""

    pieces: Sequence[Piece | Each]
    learns: Sequence[str] = ()
    """Weights. The call adds the gradient of its `loss` to `gradient/<weight>` for each."""
    keeps: Sequence[str] = ()
    """The call outputs what its last piece makes, what any piece replaces, and these."""


@dataclass(frozen=True)
class Recipe:
    """A method for one classifier. Names are shared by all the recipes of a bundle."""

    method: Method
    calls: Mapping[str, Call]
    tensors: Tensors
    """What the bundle ships. Each `gradient/<weight>` is added, as zeros."""
    draws: Mapping[str, Draw] = field(default_factory=dict)
