"""Turn PyTorch code over named tensors into an ONNX graph."""

import re
from collections.abc import Callable, Mapping, Sequence

import onnx_ir as ir
import torch
from torch import Tensor, nn

from gap_edge.bundle.manifest import OUTPUT
from gap_edge.exporters.cleanup import clean, fold_batch_norm, number_values
from gap_edge.exporters.translate import IR_VERSION, OPSET, translate
from gap_edge.method.recipe import Piece
from gap_edge.surgery.capture import LAYER, capture, quietly

__all__ = ["IR_VERSION", "OPSET", "layer_of", "trace", "trace_frozen"]

Sizes = tuple[int, ...]  # one dimension's size in each example


def trace(piece: Piece, examples: Sequence[Mapping[str, Tensor]]) -> ir.Model:
    """The piece as a graph with an input `x` per tensor read and an output `out/y` per result.

    A dimension whose size differs between the examples is dynamic, and dimensions that differ in
    the same way are one and the same, across traces too. `detach` leaves no mark in the graph: a
    value that must pass no gradient has to be an input.
    """
    names = list(examples[0])
    dynamic = [_dynamic_axes([example[name] for example in examples]) for name in names]
    results: list[str] = []

    def call(*tensors: Tensor) -> tuple[Tensor, ...]:
        _equate_dimensions(tensors, dynamic)
        outputs = piece(dict(zip(names, tensors, strict=True)))
        results[:] = outputs
        return tuple(outputs.values())

    # Fresh tensors, because torch.export merges inputs that are one object. The largest example
    # is the least likely to have a dimension of 1, which some ops treat as a special case.
    largest = max(examples, key=lambda example: sum(map(torch.numel, example.values())))
    blanks = tuple(torch.empty(largest[name].shape, dtype=largest[name].dtype) for name in names)
    shapes = (tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic),)
    model = _to_onnx(capture(_Function(call), blanks, shapes))
    _name_interface(model, names, results)
    _name_dimensions(model, dynamic)
    for value in [value for value in model.graph.inputs if not value.uses()]:
        model.graph.inputs.remove(value)
    return model


def trace_frozen(prefix: nn.Module, image_shape: Sequence[int]) -> ir.Model:
    """An inference graph from `images` to `out/activations` that holds its own weights."""
    images = torch.empty(2, *image_shape)
    model = _to_onnx(capture(prefix, (images,), ({0: torch.export.Dim.DYNAMIC},)))
    fold_batch_norm(model)
    _name_interface(model, ["images"], ["activations"])
    _name_dimensions(model, [{0: (2, 3)}])
    return model


def layer_of(node: ir.Node) -> str:
    """The name of the PyTorch layer that a traced node came from, or "" outside any."""
    return node.metadata_props.get(LAYER, "")


class _Function(nn.Module):
    """torch.export takes only modules."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.function(*tensors)


def _dynamic_axes(tensors: Sequence[Tensor]) -> dict[int, Sizes]:
    per_axis = zip(*(tensor.shape for tensor in tensors), strict=True)
    return {axis: sizes for axis, sizes in enumerate(per_axis) if len(set(sizes)) > 1}


def _equate_dimensions(tensors: Sequence[Tensor], dynamic: list[dict[int, Sizes]]) -> None:
    first: dict[Sizes, int] = {}
    for tensor, axes in zip(tensors, dynamic, strict=True):
        for axis, sizes in axes.items():
            torch._check(tensor.shape[axis] == first.setdefault(sizes, tensor.shape[axis]))


def _to_onnx(program: torch.export.ExportedProgram) -> ir.Model:
    with quietly():
        model = translate(program)
        clean(model)
    return model


def _name_interface(model: ir.Model, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    graph = model.graph
    for index, value in enumerate(graph.outputs):
        if value.producer() is None or value in graph.outputs[:index]:
            copy = ir.node("Identity", [value])
            copy.outputs[0].type, copy.outputs[0].shape = value.type, value.shape
            graph.append(copy)
            graph.outputs[index] = copy.outputs[0]
    number_values(model)
    for value, name in zip(graph.inputs, inputs, strict=True):
        value.name = name
    for value, name in zip(graph.outputs, outputs, strict=True):
        value.name = OUTPUT + name


def _name_dimensions(model: ir.Model, dynamic: list[dict[int, Sizes]]) -> None:
    """Name each dynamic dimension after its sizes, so that separate traces agree on it."""
    names = {
        str(value.shape[axis]): "n" + "_".join(map(str, sizes))
        for value, axes in zip(model.graph.inputs, dynamic, strict=True)
        for axis, sizes in axes.items()
        if value.shape is not None
    }
    symbol = re.compile(r"\w+")
    for value in (*model.graph.inputs, *(v for node in model.graph for v in node.outputs)):
        if value.shape is not None and value.shape.is_dynamic():
            value.shape = ir.Shape(
                size
                if isinstance(size, int) or size.value is None
                else symbol.sub(lambda match: names.get(match[0], match[0]), size.value)
                for size in value.shape
            )
