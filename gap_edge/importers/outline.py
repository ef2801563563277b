"""An architecture's keys and shapes, found without allocating or initialising its weights."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import timm
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from gap_edge.errors import CheckpointError
from gap_edge.importers.contents import is_counter
from gap_edge.importers.foreign import WRITE_MODEL_PY
from gap_edge.models.architectures import Architecture
from gap_edge.surgery.capture import first_line


@dataclass(frozen=True)
class Outline:
    shapes: dict[str, tuple[int, ...]]
    head_sites: dict[str, int]
    """The modules that people replace with their own head, and the features that enter each."""
    modules: frozenset[str]
    first_convolution: str | None


@dataclass(frozen=True)
class Variant:
    """How a checkpoint's model departs from its architecture's defaults."""

    size: tuple[int, int] | None = None
    timm_options: tuple[tuple[str, Any], ...] | None = None
    """Set if timm's training script or hub wrote the checkpoint."""

    @classmethod
    def of(cls, arguments: Mapping[Any, Any], size: tuple[int, int] | None) -> "Variant":
        if "gp" not in arguments:
            return cls(size)
        options = {"global_pool": arguments["gp"], **(arguments.get("model_kwargs") or {})}
        # The checkpoint is not to name other files, or ask for downloads.
        kept = (
            (key, tuple(value) if isinstance(value, list) else value)
            for key, value in options.items()
            if value is not None and not re.search("pretrained|path|_dir|num_classes", str(key))
        )
        return cls(size, tuple(kept))

    def __hash__(self) -> int:
        return hash(repr(self))

    def build(self, architecture: Architecture, classes: int) -> nn.Module:
        options: dict[str, Any] = dict(self.timm_options or ())
        if self.size and architecture.library == "timm":
            config = timm.get_pretrained_cfg(architecture.name)
            if config and config.fixed_input_size:
                options.setdefault("img_size", self.size)
        elif self.size and architecture.name.startswith("vit_"):
            options["image_size"] = self.size[0]
        try:
            return architecture.build(classes, **options)
        except Exception as error:  # Each model checks its options in its own way.
            raise CheckpointError(
                f"{architecture} cannot be built with {options}: {first_line(error)}. "
                + WRITE_MODEL_PY
            ) from error


@functools.cache
def outline(architecture: Architecture, variant: Variant) -> Outline:
    with _Weightless():
        model = variant.build(architecture, classes=2)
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
    shapes = {key: tuple(t.shape) for key, t in model.state_dict().items() if not is_counter(key)}
    return Outline(shapes, sites, frozenset(dict(model.named_modules())), first_convolution(model))


def first_convolution(model: nn.Module) -> str | None:
    """The name of the layer that takes the photo's channels."""
    layers = (name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d))
    return next(layers, None)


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
