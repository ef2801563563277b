"""Give every value its shape, and take shape arithmetic out of the graph where possible."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common


def infer_shapes(model: ir.Model) -> None:
    """PyTorch's shapes cover only the last node of each ATen op."""
    values = (value for node in model.graph for value in node.outputs)
    if any(value.shape is None or value.type is None for value in values):
        common.ShapeInferencePass(strict_mode=False)(model)


def fix_target_shapes(model: ir.Model) -> None:
    """Feed Reshape and Expand a constant shape wherever one serves every batch size."""
    for node in model.graph:
        if node.op_type not in ("Reshape", "Expand"):
            continue
        if _keeps_shape(node):
            _make_identity(node)
            continue
        before, after = node.inputs[0].shape if node.inputs[0] else None, node.outputs[0].shape
        if before is None or after is None:
            continue
        target = (_reshape_target if node.op_type == "Reshape" else _expand_target)(before, after)
        if target is not None:
            constant = ir.node("Constant", [], {"value": ir.tensor(np.array(target, np.int64))})
            constant.outputs[0].shape = ir.Shape([len(target)])
            constant.outputs[0].dtype = ir.DataType.INT64
            model.graph.insert_before(node, constant)
            node.replace_input_with(1, constant.outputs[0])
            node.attributes.pop("allowzero", None)


def measure_used_inputs(model: ir.Model) -> None:
    """PyTorch reads a size off any input that has it, even one that is otherwise unused."""
    used = [v for v in model.graph.inputs if any(n.op_type != "Shape" for n in v.consumers())]
    sources = {size: (v, axis) for v in reversed(used) for axis, size in enumerate(v.shape or ())}
    for node in model.graph:
        if node.op_type != "Shape" or (value := node.inputs[0]) is None or value.shape is None:
            continue
        sizes = value.shape[node.attributes.get_int("start", 0) : node.attributes.get_int("end")]
        if value.is_graph_input() and len(sizes) == 1 and sizes[0] in sources:
            source, axis = sources[sizes[0]]
            node.replace_input_with(0, source)
            node.attributes.add(ir.AttrInt64("start", axis))
            node.attributes.add(ir.AttrInt64("end", axis + 1))


def drop_full_slices(model: ir.Model) -> None:
    """PyTorch writes `x[:]` along a dynamic dimension as a Slice."""
    for node in model.graph:
        if node.op_type == "Slice" and _keeps_shape(node):
            steps = node.inputs[4] if len(node.inputs) > 4 else None
            known = None if steps is None else ir.convenience.get_const_tensor(steps)
            if steps is None or (known is not None and (known.numpy() == 1).all()):
                _make_identity(node)


def _keeps_shape(node: ir.Node) -> bool:
    before = node.inputs[0].shape if node.inputs[0] else None
    return before is not None and before == node.outputs[0].shape and not before.has_unknown_dim()


def _make_identity(node: ir.Node) -> None:
    node.op_type = "Identity"
    node.resize_inputs(1)
    node.attributes.clear()


def _reshape_target(before: ir.Shape, after: ir.Shape) -> list[int] | None:
    """Reshape reads -1 as the remaining size and 0 as the input's size on the same axis."""
    target = [size if isinstance(size, int) else -1 for size in after]
    if target.count(-1) > 1:
        for axis, (old, new) in enumerate(zip(before, after, strict=False)):
            if _same_symbol(old, new):
                target[axis] = 0
    return target if target.count(-1) <= 1 and 0 not in after else None


def _expand_target(before: ir.Shape, after: ir.Shape) -> list[int] | None:
    """Expand reads 1 as the input's size."""
    padded = [1] * (len(after) - len(before)) + list(before)
    target = []
    for old, new in zip(padded, after, strict=True):
        if not isinstance(new, int) and not _same_symbol(old, new):
            return None
        target.append(new if isinstance(new, int) else 1)
    return target


def _same_symbol(a: int | ir.SymbolicDim, b: int | ir.SymbolicDim) -> bool:
    return isinstance(a, ir.SymbolicDim) and a.value is not None and a == b
