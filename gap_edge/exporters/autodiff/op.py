"""Reading a graph: a node's operands and attributes, and a value's shape."""

from typing import Any

import numpy as np
import onnx_ir as ir

Dims = tuple[int, ...]
DYNAMIC = -1


def dims(value: ir.Value) -> Dims:
    """The shape, with DYNAMIC for each size that is known only at run time."""
    assert value.shape is not None, f"{value.name} has no shape"
    return tuple(size if isinstance(size, int) else DYNAMIC for size in value.shape)


def constant(value: ir.Value) -> np.ndarray | None:
    """The value's contents, if they are fixed at export."""
    tensor = None if value.is_graph_input() else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


class Op:
    """A node as rules and lowerings read it: `x` is its first input and `y` its first output."""

    def __init__(self, node: ir.Node) -> None:
        self.node = node
        self.type = node.op_type
        self.inputs = [value for value in node.inputs if value is not None]
        self.y = node.outputs[0]

    @property
    def x(self) -> ir.Value:
        return self.inputs[0]

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: attribute.value for name, attribute in self.node.attributes.items()}

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def optional(self, index: int) -> ir.Value | None:
        """An input that may be left out."""
        return self.node.inputs[index] if index < len(self.node.inputs) else None

    def setting(self, index: int, default: Any = None) -> Any:
        """A constant input as Python numbers: `default` if left out, None if it is computed."""
        value = self.optional(index)
        if value is None:
            return default
        contents = constant(value)
        return None if contents is None else contents.tolist()

    def axis(self, default: int = 0) -> int:
        """The `axis` attribute, counted from the front."""
        return self.attribute("axis", default) % len(dims(self.x))

    def reduced_axes(self) -> list[int] | None:
        """The axes of a reduction, counted from the front; None if they are computed."""
        rank, axes = len(dims(self.x)), self.setting(1, [])
        if axes == [] and not self.attribute("noop_with_empty_axes"):
            return list(range(rank))
        return None if axes is None else sorted(axis % rank for axis in axes)


def producer(value: ir.Value, op_type: str) -> Op | None:
    """The op that computes the value, if it is of that type."""
    node = value.producer()
    return Op(node) if node is not None and node.op_type == op_type else None


def unexpanded(value: ir.Value) -> ir.Value:
    """What the value is an expansion of, for an op that would broadcast it anyway."""
    expansion = producer(value, "Expand")
    return expansion.x if expansion else value


def used_once(value: ir.Value) -> bool:
    return len(value.uses()) == 1 and not value.is_graph_output()
