"""Cut a large prefix into a chain of graphs, which a host can load one at a time.

While ONNX Runtime loads a graph, it holds about four copies of the weights.
"""

import math
from collections.abc import Iterator

import onnx_ir as ir

from gap_edge.bundle.manifest import OUTPUT
from gap_edge.exporters.compose import compose

PIECES = 5
LEAST_BYTES = 4_000_000
"""Of the whole prefix's weights. A smaller one is not worth cutting."""
# A cut before any other op could part nodes that ONNX Runtime fuses.
OPENERS = {"Conv", "DequantizeLinear", "Gemm", "LayerNormalization", "MatMul"}


def pieces(prefix: ir.Model) -> list[ir.Model]:
    """Each goes from `images` to `activations`. The prefix's other inputs are its weights."""
    graph = prefix.graph
    weights = {value: _nbytes(value) for value in graph.inputs if value.name != "images"}
    total = sum(weights.values())
    (images,), (activations,) = set(graph.inputs) - weights.keys(), graph.outputs
    ends, before = [images], 0
    for value, read in _narrows(graph, images, weights):
        if total >= LEAST_BYTES and read - before >= total / PIECES and read < total:
            ends, before = [*ends, value], read
    if len(ends) == 1:
        return []
    pairs = zip(ends, [*ends[1:], activations], strict=True)
    return [_between(prefix, start, end, list(weights)) for start, end in pairs]


def _narrows(
    graph: ir.Graph, images: ir.Value, weights: dict[ir.Value, int]
) -> Iterator[tuple[ir.Value, int]]:
    """Each value that all else passes through, and the bytes of the weights before it."""
    waiting = {images: set(images.consumers())}
    behind = {value: {value} for value in weights}
    read: set[ir.Value] = set()
    for node in graph:
        inputs = [value for value in node.inputs if value is not None]
        its = set().union(*(behind.get(value, ()) for value in inputs))
        if waiting.keys().isdisjoint(inputs):
            behind |= dict.fromkeys(node.outputs, its)
            continue
        read |= its
        waiting |= {value: set(value.consumers()) for value in node.outputs}
        waiting = {value: rest for value, nodes in waiting.items() if (rest := nodes - {node})}
        if len(waiting) == 1 and _may_start_a_piece(value := next(iter(waiting)), node):
            yield value, sum(weights[weight] for weight in read)


def _may_start_a_piece(value: ir.Value, last: ir.Node) -> bool:
    described = value.dtype is not None and value.shape is not None
    opens = any(node.op_type in OPENERS for node in value.consumers())
    return described and opens and value.producer() is last and last.op_type != "DequantizeLinear"


def _between(prefix: ir.Model, start: ir.Value, end: ir.Value, weights: list[ir.Value]) -> ir.Model:
    graph = ir.convenience.extract(prefix.graph, [start, *weights], [end])
    graph.inputs[0].name, graph.outputs[0].name = "images", OUTPUT + "activations"
    return compose([ir.Model(graph, ir_version=prefix.ir_version)], ["activations"])


def _nbytes(value: ir.Value) -> int:
    assert value.dtype is not None and value.shape is not None, value
    return int(value.dtype.itemsize * math.prod(value.shape.numpy()))
