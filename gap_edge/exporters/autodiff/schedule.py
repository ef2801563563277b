"""Keeping a step's memory low, by computing operands only when they are needed.

File order is not enough for that. ONNX Runtime merges equal nodes, puts off the nodes that it has
fused, and meanwhile runs whatever else is ready. So the order that matters is written into the
graph, as dependencies that move no data.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import onnx_ir as ir

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, constant, dims, producer

_RECOMPUTE = "recompute"
_WAIT = "wait"
_VIEWS = {"Reshape", "Flatten", "Unsqueeze", "Transpose"}
_LARGE_MAP = 4096  # elements per photo
_LARGE_WEIGHTS = 500_000


def recomputed(value: ir.Value) -> ir.Value:
    """Mark a forward value that is better computed again than kept for the backward pass."""
    return _marked(value, _RECOMPUTE)


def is_recomputed(value: ir.Value) -> bool:
    node = value.producer()
    if node is None or _RECOMPUTE in node.metadata_props:
        return node is not None
    return node.op_type in _VIEWS and is_recomputed(Op(node).x)


def schedule(graph: ir.Graph, backward: Sequence[ir.Node]) -> None:
    """Repeat marked values where they are read, and hold back work that could start too soon."""
    forward = list(graph)[: len(graph) - len(backward)]
    order = _Order(Builder(graph, "late"))
    for node in backward:
        order.place(Op(node))
    order.awaited = {}
    for node in forward:
        order.place_forward(Op(node))


def without_waits(model: ir.Model) -> ir.Model:
    """A copy whose shapes can be inferred from its inputs' alone, which waiting views prevent."""
    model = model.clone()
    for node in model.graph:
        if _WAIT in node.metadata_props:
            node.op_type = "Identity"
            node.resize_inputs(1)
    return model


class _Order:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self.successors = {a.outputs[0]: b for a, b in itertools.pairwise(g.graph)}
        self.gradients: set[ir.Value] = set()
        self.copies: dict[ir.Value, ir.Value] = {}
        self.signals: dict[ir.Value, ir.Value] = {}
        # What held-back work waits for: the latest gradient, and the latest batched product.
        self.awaited: dict[str, ir.Value] = {}

    def place_forward(self, op: Op) -> None:
        """A large value that comes from weights alone waits for the layer before it."""
        if op.type in _VIEWS or op.y.shape is None or op.y.dtype != ir.DataType.FLOAT:
            return
        if _is_large_map(op.y):
            self.awaited["map"] = op.y
        elif op.type == "Gemm" and math.prod(dims(op.y)) >= _LARGE_WEIGHTS:
            self.g.cursor = op.node
            op.node.replace_input_with(0, self._held_back(op.x))

    def place(self, op: Op) -> None:
        self.g.cursor = op.node
        is_early = self.gradients.isdisjoint(op.inputs)
        for index, value in enumerate(op.node.inputs):
            if value is not None and self.awaited and is_recomputed(value):
                op.node.replace_input_with(index, self._again(value))
        op = Op(op.node)
        is_product = op.type == "MatMul"
        if is_product or (is_early and op.type not in _VIEWS and _is_large_map(op.y)):
            # A transposed operand is left alone, so that it can still be fused into the product.
            plain = (x for x in op.inputs if constant(x) is None and not producer(x, "Transpose"))
            if held := next(plain, None):
                view = self._held_back(held) if is_product else self._again(held)
                op.node.replace_input_with(op.node.inputs.index(held), view)
                self.copies[op.y] = op.y
        if not is_early or not self.awaited:
            self.gradients.add(op.y)
            is_empty = 0 in (op.y.shape or ())
            if op.y.dtype == ir.DataType.FLOAT and op.type not in _VIEWS and not is_empty:
                self.awaited["gradient"] = op.y
        if op.type == "MatMul":
            self.awaited["product"] = op.y

    def _again(self, value: ir.Value) -> ir.Value:
        """The value as the backward pass reads it. Readers share it, so equal nodes can merge."""
        if value not in self.copies:
            if (node := value.producer()) is not None and is_recomputed(value):
                inputs = [x and self._again(x) for x in node.inputs]
                copy = with_shape_of(self.g.op(node.op_type, *inputs, **Op(node).attributes), value)
            else:
                copy = self._held_back(value) if constant(value) is None else value
            self.copies[value] = self.copies[copy] = copy
        return self.copies[value]

    def _held_back(self, value: ir.Value) -> ir.Value:
        """A view of the value that has to wait. Reshape reads a size of 0 as "unchanged"."""
        if not self.awaited or value.shape is None or not dims(value):
            return value
        signals = map(self._signal, dict.fromkeys(self.awaited.values()))
        zeros = self.g.Expand(functools.reduce(self.g.Add, signals), [len(dims(value))])
        return with_shape_of(_marked(self.g.Reshape(value, zeros), _WAIT), value)

    def _signal(self, value: ir.Value) -> ir.Value:
        """A zero that is known only once the value is. No number is less than itself, even NaN."""
        if value not in self.signals:
            g, cursor = self.g, self.g.cursor
            # Any later, and the value would be kept for this alone.
            g.cursor = self.successors[value]
            first = g.Gather(g.Reshape(value, [-1]), 0)
            self.signals[value] = g.Cast(g.Less(first, first), to=ir.DataType.INT64)
            g.cursor = cursor
        return self.signals[value]


def _is_large_map(value: ir.Value) -> bool:
    shape = () if value.shape is None else dims(value)
    return DYNAMIC in shape and abs(math.prod(shape)) >= _LARGE_MAP


def _marked(value: ir.Value, mark: str) -> ir.Value:
    node = value.producer()
    assert node is not None
    node.metadata_props[mark] = "yes"
    return value
