"""Turn PyTorch code over named tensors into an ONNX graph."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir
import torch
from torch import Tensor, nn

from gap_edge.bundle.manifest import OUTPUT
from gap_edge.exporters.cleanup import clean, fold_batch_norm, number_values
from gap_edge.exporters.record import PRIMES, record
from gap_edge.exporters.translate import IR_VERSION, OPSET
from gap_edge.method.recipe import Piece
from gap_edge.surgery.capture import LAYER, evaluating, quietly

__all__ = ["IR_VERSION", "OPSET", "layer_of", "trace", "trace_frozen"]

Sizes = tuple[int, ...]  # one dimension's size in each example


def trace(piece: Piece, examples: Sequence[Mapping[str, Tensor]]) -> ir.Model:
    """The piece as a graph with an input `x` per tensor read and an output `out/y` per result.

    A dimension whose size differs between the examples is dynamic, and dimensions that differ in
    the same way are one and the same, across traces too. `detach` leaves no mark in the graph: a
    value that must pass no gradient has to be an input.
    """
    names = list(examples[0])
    results: list[str] = []
    primes: dict[Sizes, int] = {}

    def blank(name: str) -> Tensor:
        per_axis = zip(*(example[name].shape for example in examples), strict=True)
        shape = [
            primes.setdefault(sizes, PRIMES[len(primes)]) if len(set(sizes)) > 1 else sizes[0]
            for sizes in per_axis
        ]
        return torch.empty(shape, dtype=examples[0][name].dtype, device="meta")

    def call(*tensors: Tensor) -> tuple[Tensor, ...]:
        outputs = piece(dict(zip(names, tensors, strict=True)))
        results[:] = outputs
        return tuple(outputs.values())

    blanks = [blank(name) for name in names]
    # Named after its sizes, so that separate traces agree on it.
    sizes = {prime: "n" + "_".join(map(str, sizes)) for sizes, prime in primes.items()}
    model = record(call, blanks, sizes)
    with quietly():
        clean(model)
    _name_interface(model, names, results)
    for value in [value for value in model.graph.inputs if not value.uses()]:
        model.graph.inputs.remove(value)
    return model


def trace_frozen(prefix: nn.Module, image_shape: Sequence[int]) -> ir.Model:
    """An inference graph from `images` to `out/activations` that holds its own weights."""
    examples = [{"images": torch.empty(count, *image_shape)} for count in (2, 3)]
    with evaluating(prefix):
        model = trace(lambda tensors: {"activations": prefix(tensors["images"])}, examples)
    fold_batch_norm(model)
    number_values(model)
    return model


def layer_of(node: ir.Node) -> str:
    """The name of the PyTorch layer that a traced node came from, or "" outside any."""
    return node.metadata_props.get(LAYER, "")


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
