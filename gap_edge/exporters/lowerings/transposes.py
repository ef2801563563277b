"""Removing the transposes that each lowered layer puts around itself."""

import math

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, dims, producer
from gap_edge.exporters.lowerings.layouts import CHWN, HWNC, Layout

_ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Neg", "Erf", "Identity"),
    *("Relu", "LeakyRelu", "PRelu", "Elu", "Clip", "Gelu", "Softplus"),
    *("Sigmoid", "Tanh", "HardSigmoid", "HardSwish"),
}


def sink_transposes(g: Builder, op: Op) -> Value | None:
    """Do an op in the layout that its input was computed in, and transpose its result instead.

    Each transpose back to NCHW thus moves on until it meets the next layer's, and they cancel.
    """
    layout = next(filter(None, map(_layout_of, op.inputs)), None)
    if layout is None:
        return None
    if op.type == "Transpose" and op.attribute("perm"):
        return g.transpose(op.x, op.attribute("perm"))
    if op.type in _ELEMENTWISE and len(dims(op.y)) == 4:
        operands = [x and _broadcast_into(g, layout, x) for x in op.node.inputs]
        return g.transpose(g.op(op.type, *operands, **op.attributes), layout.back)
    if op.type == "Concat":
        parts = (layout.enter(g, x) for x in op.inputs)
        return g.transpose(g.Concat(*parts, axis=layout.back[op.axis()]), layout.back)
    if op.type in ("ReduceMean", "GlobalAveragePool"):
        axes = op.reduced_axes() if op.type == "ReduceMean" else [2, 3]
        if axes:
            moved = sorted(layout.back[axis] for axis in axes)
            mean = g.transpose(g.reduce("ReduceMean", layout.enter(g, op.x), moved), layout.back)
            return mean if op.attribute("keepdims", 1) else g.Squeeze(mean, axes)
    return None


def _layout_of(value: Value) -> Layout | None:
    transpose = producer(value, "Transpose")
    order = transpose and tuple(transpose.attribute("perm", ()))
    return next((layout for layout in (CHWN, HWNC) if layout.back == order), None)


def _broadcast_into(g: Builder, layout: Layout, x: Value) -> Value:
    if set(dims(x)) <= {1}:
        return x
    missing = list(range(4 - len(dims(x))))
    return layout.enter(g, g.Unsqueeze(x, missing) if missing else x)


def merge_transposed_axes(g: Builder, op: Op) -> Value | None:
    """Write a change of layout as the transpose of one matrix, which has a vectorised kernel."""
    order = list(op.attribute("perm", ()))
    if op.type != "Transpose" or len(order) != 4 or dims(op.x).count(DYNAMIC) > 1:
        return None
    shape = dims(op.x)
    moved = [axis for axis in order if shape[axis] != 1]
    if moved == sorted(moved):
        return g.reshape(op.x, dims(op.y))
    split = order[0]
    if order != [*range(split, 4), *range(split)]:
        return None
    halves = shape[:split], shape[split:]
    matrix = g.reshape(op.x, [DYNAMIC if DYNAMIC in half else math.prod(half) for half in halves])
    return g.reshape(g.Transpose(matrix), dims(op.y))
