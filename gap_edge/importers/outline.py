"""An architecture's keys and shapes, found without allocating or initialising its weights."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from gap_edge.errors import CheckpointError
from gap_edge.models.architectures import Architecture


@dataclass(frozen=True)
class Outline:
    shapes: dict[str, tuple[int, ...]]
    head_sites: dict[str, int]
    """The modules that people replace with their own head, and the features that enter each."""


@functools.cache
def outline(architecture: Architecture) -> Outline:
    with torch.random.fork_rng(devices=[]), _Weightless():
        model = architecture.build(classes=2)
    linears = {name: m for name, m in model.named_modules() if isinstance(m, nn.Linear)}
    heads = [name for name, linear in linears.items() if linear.out_features == 2]
    if not heads:
        raise CheckpointError(
            f"{architecture} does not end in a linear layer, which gap-edge needs as its head."
        )
    sites = {heads[-1]: linears[heads[-1]].in_features}
    parent = heads[-1].rpartition(".")[0]
    if architecture.library == "torchvision" and parent in ("classifier", "heads"):
        sites[parent] = next(m.in_features for n, m in linears.items() if n.startswith(parent))
    return Outline({key: tuple(t.shape) for key, t in model.state_dict().items()}, sites)


class _Weightless(TorchFunctionMode):
    """Puts layers' weights on the meta device, and skips filling them.

    A plain `torch.device("meta")` would also take the small tensors from which some models work
    out their widths, and its initialisers are slow.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.empty:
            kwargs["device"] = "meta"
        target = args[0] if args else kwargs.get("tensor")
        in_place = func.__name__.endswith("_") and not func.__name__.endswith("__")
        if in_place and isinstance(target, torch.Tensor) and target.is_meta:
            return target
        return func(*args, **kwargs)
