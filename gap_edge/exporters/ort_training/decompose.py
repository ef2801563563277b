"""Rewrite the ops that onnxruntime-training differentiates wrongly, or not at all."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import dims

Attributes = Any  # onnx_ir keeps the type of a node's attributes private.


def decompose(model: ir.Model) -> None:
    g = Builder(model.graph, "decomposed")
    for node in list(model.graph):
        rewrite = _REWRITES.get(node.op_type)
        if rewrite and node.outputs[0].dtype == ir.DataType.FLOAT:
            g.cursor, old = node, node.outputs[0]
            new = rewrite(g, node.attributes, *node.inputs)
            old.replace_all_uses_with(new, replace_graph_outputs=True)
            model.graph.remove(node, safe=True)
            new.name, new.shape = old.name, old.shape
    RemoveUnusedNodesPass()(model)


def _hard_sigmoid(g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    slope, offset = attributes.get_float("alpha", 0.2), attributes.get_float("beta", 0.5)
    return g.Clip(g.Add(g.Mul(x, slope), offset), 0.0, 1.0)


def _hard_swish(g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    return g.Mul(x, g.Clip(g.Add(g.Mul(x, 1 / 6), 0.5), 0.0, 1.0))


def _gelu(g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    if attributes.get_string("approximate", "none") == "tanh":
        cubic = g.Add(x, g.Mul(g.Mul(g.Mul(x, x), x), 0.044715))
        gate = g.Tanh(g.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        gate = g.Erf(g.Mul(x, math.sqrt(0.5)))
    return g.Mul(x, g.Add(g.Mul(gate, 0.5), 0.5))


def _softplus(g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    # Not Relu(x), whose gradient at zero would not match that of Abs.
    size = g.Abs(x)
    return g.Add(g.Mul(g.Add(x, size), 0.5), g.Log(g.Add(g.Exp(g.Neg(size)), 1.0)))


def _elu(g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    below = g.Sub(g.Exp(g.Sub(x, g.Relu(x))), 1.0)
    return g.Add(g.Relu(x), g.Mul(below, attributes.get_float("alpha", 1.0)))


def _prelu(g: Builder, attributes: Attributes, x: ir.Value, slope: ir.Value) -> ir.Value:
    return g.Add(g.Relu(x), g.Mul(g.Sub(x, g.Relu(x)), slope))


def _batch_norm(g: Builder, attributes: Attributes, x: ir.Value, *vectors: ir.Value) -> ir.Value:
    """Left whole, it is silently switched to batch statistics."""
    gain, shift, mean, variance = vectors
    scale = g.Div(gain, g.Sqrt(g.Add(variance, attributes.get_float("epsilon", 1e-5))))
    offset = g.Sub(shift, g.Mul(mean, scale))
    return g.Add(g.Mul(x, _per_channel(g, scale, x)), _per_channel(g, offset, x))


def _layer_norm(
    g: Builder, attributes: Attributes, x: ir.Value, gain: ir.Value, shift: ir.Value | None = None
) -> ir.Value:
    """Its gradient reads two outputs that the exported node lacks."""
    first = attributes.get_int("axis", -1) % len(dims(x))
    y = g.Mul(_standardise(g, attributes, x, first), gain)
    return y if shift is None else g.Add(y, shift)


def _instance_norm(g: Builder, attributes: Attributes, x: ir.Value, *vectors: ir.Value) -> ir.Value:
    gain, shift = (_per_channel(g, vector, x) for vector in vectors)
    return g.Add(g.Mul(_standardise(g, attributes, x, 2), gain), shift)


def _standardise(g: Builder, attributes: Attributes, x: ir.Value, first_axis: int) -> ir.Value:
    axes = list(range(first_axis, len(dims(x))))
    centred = g.Sub(x, g.ReduceMean(x, axes))
    variance = g.ReduceMean(g.Mul(centred, centred), axes)
    return g.Div(centred, g.Sqrt(g.Add(variance, attributes.get_float("epsilon", 1e-5))))


def _per_channel(g: Builder, vector: ir.Value, x: ir.Value) -> ir.Value:
    return g.Reshape(vector, [-1, *[1] * (len(dims(x)) - 2)])


def _average_pool(g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    """A depthwise convolution, since the pool's own gradient crashes on a dynamic batch."""
    _, channels, *sizes = dims(x)
    kernel, strides, pads = map(attributes.get_ints, ("kernel_shape", "strides", "pads"))
    shape = dims(g.op("AveragePool", x, **{name: a.value for name, a in attributes.items()}))
    counts, ends = [], []
    for axis, size in enumerate(sizes):
        starts = np.arange(shape[2 + axis]) * strides[axis] - pads[axis]
        stops = starts + kernel[axis]
        padding = pads[axis :: len(sizes)] if attributes.get_int("count_include_pad") else (0, 0)
        counts.append(np.minimum(stops, size + padding[1]) - np.maximum(starts, -padding[0]))
        ends.append(max(int(stops[-1]) - size, 0))
    ones = np.ones((channels, 1, *kernel))
    sums = g.Conv(x, ones, group=channels, strides=strides, pads=[*pads[: len(sizes)], *ends])
    return g.Mul(sums, 1 / reduce(np.multiply.outer, counts))


def _extreme(
    op_type: str, g: Builder, attributes: Attributes, x: ir.Value, axes: ir.Value | None = None
) -> ir.Value:
    """The mean of the elements that win. No gradient passes the comparison that finds them."""
    wins = g.Equal(x, g.op(op_type, x, axes, keepdims=1))
    keep = attributes.get_int("keepdims", 1)
    total = g.ReduceSum(g.Where(wins, x, 0.0), axes, keepdims=keep)
    return g.Div(total, g.ReduceSum(g.mask(wins), axes, keepdims=keep))


def _whole(op_type: str, g: Builder, attributes: Attributes, x: ir.Value) -> ir.Value:
    """The result is a whole number, and no gradient passes an integer."""
    return g.Cast(g.Cast(g.op(op_type, x), to=ir.DataType.INT64), to=ir.DataType.FLOAT)


_REWRITES: dict[str, Callable[..., ir.Value]] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Elu": _elu,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "PRelu": _prelu,
    "ReduceMax": partial(_extreme, "ReduceMax"),
    "ReduceMin": partial(_extreme, "ReduceMin"),
    "Softplus": _softplus,
    **{op_type: partial(_whole, op_type) for op_type in ("Ceil", "Floor", "Round", "Sign")},
}
