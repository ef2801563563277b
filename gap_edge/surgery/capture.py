"""Capture a module as a graph of ATen ops, without PyTorch's console noise."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import traceback
from torch.fx.experimental import _config as shape_config

from gap_edge.errors import ExportError, GapEdgeError

LAYER = "layer"  # the key under which a node carries the name of its PyTorch layer


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back warnings and log records, which speak of PyTorch's internals, not the user's."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    # Without a handler on the root logger, a library's logging.info() would install one for good.
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(level)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Put the module in eval mode, and each of its layers back as it was afterwards."""
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training


def capture(
    module: nn.Module, inputs: tuple[Tensor, ...], dynamic_shapes: Any
) -> torch.export.ExportedProgram:
    """The module's graph in eval mode, valid also where a dynamic dimension is 1."""
    try:
        with (
            quietly(),
            evaluating(module),
            traceback.preserve_node_meta(),
            shape_config.patch(backed_size_oblivious=True),  # type: ignore[attr-defined]
        ):
            return torch.export.export(
                module,
                inputs,
                dynamic_shapes=dynamic_shapes,
                strict=False,
                prefer_deferred_runtime_asserts_over_guards=True,
            )
    except GapEdgeError:
        raise
    except Exception as error:  # The model's own code runs here, and may raise anything.
        raise ExportError(
            f"torch.export cannot capture the model: {first_line(error)}\n"
            "Its forward must take one batch of any size, and not branch on the values in it."
        ) from error


@contextmanager
def in_layer(name: str) -> Iterator[None]:
    """Mark the nodes captured meanwhile as this layer's. PyTorch 2.9 has no `annotate` for it."""
    notes = traceback.get_current_meta()
    outer = notes.get("custom", {})
    notes["custom"] = outer | {LAYER: name}
    try:
        yield
    finally:
        notes["custom"] = outer


def is_traced(tensor: Tensor) -> bool:
    return tensor.is_meta or torch.compiler.is_exporting()


def current_layer() -> str:
    return traceback.get_current_meta().get("custom", {}).get(LAYER, "")


def layer_of(node: torch.fx.Node) -> str:
    """The name of the innermost layer that made this node, or "" outside any."""
    if LAYER in node.meta.get("custom", {}):
        return node.meta["custom"][LAYER]
    return ["", *modules_of(node)][-1]


def modules_of(node: torch.fx.Node) -> list[str]:
    """The names of the modules that were running when this node was made, outermost first."""
    names = (name for name, _ in node.meta.get("nn_module_stack", {}).values())
    return [name for name in names if name and not name.startswith("_empty_nn_module_stack")]


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
