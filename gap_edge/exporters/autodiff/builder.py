"""Writing nodes into a graph: `g.Mul(x, 2.0)` adds a Mul and gives its output, with its shape."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from gap_edge.exporters.autodiff.op import DYNAMIC, constant, dims, producer

# Shape inference reads a constant only for axes, pads and shapes, which are this short.
_LONGEST_SETTING = 16
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}


class Builder:
    """Adds nodes to a graph: before `cursor`, or at the end while that is None.

    An operand may be a value, None for one left out, or numbers, which become an initializer.
    """

    def __init__(self, graph: ir.Graph, prefix: str) -> None:
        self.graph = graph
        self.cursor: ir.Node | None = None
        taken = {*ir.convenience.create_value_mapping(graph), *(node.name for node in graph)}
        names = (f"{prefix}{number}" for number in itertools.count())
        self._names = (name for name in names if name not in taken)
        self._constants: dict[tuple[Any, ...], ir.Value] = {}

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return functools.partial(self.op, op_type)

    def op(self, op_type: str, *operands: Any, **attributes: Any) -> ir.Value:
        inputs = [
            operand if operand is None or isinstance(operand, ir.Value) else self.constant(operand)
            for operand in operands
        ]
        inputs = self.at_full_rank(op_type, inputs)
        name = self.name()
        node = ir.node(op_type, inputs, attributes, outputs=[ir.Value(name=name)], name=name)
        if self.cursor is None:
            self.graph.append(node)
        else:
            node.metadata_props.update(self.cursor.metadata_props)
            self.graph.insert_before(self.cursor, node)
        _infer_output(node, self.graph.opset_imports[""])
        return node.outputs[0]

    def at_full_rank(self, op_type: str, inputs: list[Any]) -> list[Any]:
        """The inputs, with a scalar reshaped where ONNX Runtime would broadcast it 50 times slower.

        That is where it has no axes and the other operand's last axis has, or may have, size 1.
        """
        if op_type not in _ARITHMETIC or any(x.shape is None for x in inputs):
            return inputs
        shape = max(map(dims, inputs), key=len)
        if len(shape) < 3 or shape[-1] > 1:
            return inputs
        return [x if dims(x) else self.Reshape(x, [1] * len(shape)) for x in inputs]

    def name(self) -> str:
        """A name that the graph does not use yet."""
        return next(self._names)

    def constant(self, numbers: Any) -> ir.Value:
        """Floats as float32 and integers as int64. Equal constants are stored once."""
        array = np.asarray(numbers)
        is_float = array.dtype.kind == "f" and array.size > 0
        array = array.astype(np.float32 if is_float else np.int64, order="C")
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            tensor = ir.tensor(array, name=self.name())
            value = ir.val(tensor.name, tensor.dtype, array.shape, const_value=tensor)
            self.graph.register_initializer(value)
            self._constants[key] = value
        return self._constants[key]

    def reshape(self, x: ir.Value, shape: Sequence[int]) -> ir.Value:
        """Reshape, where at most one size is DYNAMIC. Two in a row become one."""
        if dims(x) != tuple(shape) and (earlier := producer(x, "Reshape")):
            x = earlier.x if dims(earlier.x).count(DYNAMIC) <= 1 else x
        return x if dims(x) == tuple(shape) else self.Reshape(x, list(shape))

    def transpose(self, x: ir.Value, order: Sequence[int]) -> ir.Value:
        """Transpose. Two in a row become one, or none."""
        if (earlier := producer(x, "Transpose")) and earlier.attribute("perm"):
            x, order = earlier.x, [earlier.attribute("perm")[axis] for axis in order]
        return x if list(order) == sorted(order) else self.Transpose(x, perm=list(order))

    def flip(self, matrices: ir.Value) -> ir.Value:
        """Transpose the last two axes."""
        if (fixed := constant(matrices)) is not None:
            return self.constant(fixed.swapaxes(-1, -2))
        *batch, rows, columns = range(len(dims(matrices)))
        return self.transpose(matrices, [*batch, columns, rows])

    def slice(self, x: ir.Value, axis: int, start: int, end: int) -> ir.Value:
        return self.Slice(x, [start], [end], [axis])

    def pad(self, x: ir.Value, axis: int, before: int, after: int, fill: float = 0.0) -> ir.Value:
        pads = np.zeros((2, len(dims(x))), np.int64)
        pads[:, axis] = before, after
        return self.Pad(x, pads.ravel(), fill) if pads.any() else x

    def sum(self, x: ir.Value, axes: Sequence[int], keep: bool = True) -> ir.Value:
        return self.reduce("ReduceSum", x, axes, keep) if axes else x

    def reduce(self, op_type: str, x: ir.Value, axes: Sequence[int], keep: bool = True) -> ir.Value:
        """Threads share out a leading reduction by columns, so a map first keeps many of those."""
        if list(axes) == [0, 1, 2] and len(dims(x)) == 4 and dims(x)[0] > 1:
            x = self.op(op_type, x, [0, 1])
        return self.op(op_type, x, list(axes), keepdims=int(keep))

    def shape_of(self, x: ir.Value) -> ir.Value:
        return self.Shape(x) if DYNAMIC in dims(x) else self.constant(dims(x))

    def reshape_like(self, x: ir.Value, like: ir.Value) -> ir.Value:
        if dims(like).count(DYNAMIC) <= 1:
            return self.reshape(x, dims(like))
        return with_shape_of(self.Reshape(x, self.Shape(like)), like)

    def expand_like(self, x: ir.Value, like: ir.Value) -> ir.Value:
        if dims(x) == dims(like):
            return x
        return with_shape_of(self.Expand(x, self.shape_of(like)), like)

    def zeros_like(self, like: ir.Value) -> ir.Value:
        return with_shape_of(self.ConstantOfShape(self.shape_of(like)), like)

    def above(self, x: ir.Value, threshold: float) -> ir.Value:
        """1.0 where x > threshold, else 0.0."""
        return self._step(x, threshold, 1.0)

    def below(self, x: ir.Value, threshold: float) -> ir.Value:
        """1.0 where x < threshold, else 0.0."""
        return self._step(x, threshold, -1.0)

    def _step(self, x: ir.Value, threshold: float, sign: float) -> ir.Value:
        # A HardSigmoid so steep that no normal float lies on its slope. It is one vectorised pass,
        # where a comparison and a Cast are two. A power of two keeps the product exact.
        exponent = min(126, 30 - math.frexp(threshold)[1]) if threshold else 126
        slope = sign * 2.0**exponent
        return self.HardSigmoid(x, alpha=slope, beta=-slope * threshold)

    def mask(self, condition: ir.Value) -> ir.Value:
        return self.Cast(condition, to=ir.DataType.FLOAT)


def with_shape_of(value: ir.Value, like: ir.Value) -> ir.Value:
    """Record a shape that inference cannot see."""
    value.shape = like.shape
    return value


def _infer_output(node: ir.Node, opset: int) -> None:
    types, settings = {}, {}
    for value in filter(None, node.inputs):
        assert value.name is not None
        types[value.name] = ir.serde.serialize_value(value).type
        contents = constant(value) if value.dtype == ir.DataType.INT64 else None
        if contents is not None and contents.size <= _LONGEST_SETTING:
            settings[value.name] = onnx.numpy_helper.from_array(contents)
    schema = onnx.defs.get_schema(node.op_type, opset)
    proto = ir.serde.serialize_node(node)
    (inferred,) = onnx.shape_inference.infer_node_outputs(schema, proto, types, settings).values()
    node.outputs[0].type = ir.serde.deserialize_type_proto_for_type(inferred)
    node.outputs[0].shape = ir.serde.deserialize_type_proto_for_shape(inferred)
