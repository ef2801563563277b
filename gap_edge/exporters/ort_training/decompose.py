"""Rewrite the ops that onnxruntime-training differentiates wrongly, or not at all."""

import math
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import dims

Attributes = Any  # onnx_ir keeps the type of a node's attributes private.


def decompose(model: ir.Model) -> None:
    g = Builder(model.graph, "decomposed")
    for node in list(model.graph):
        if rewrite := _REWRITES.get(node.op_type):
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


def _batch_norm(g: Builder, attributes: Attributes, x: ir.Value, *vectors: ir.Value) -> ir.Value:
    """Left whole, it is silently switched to batch statistics."""
    per_channel = [-1, *[1] * (len(dims(x)) - 2)]
    gain, shift, mean, variance = vectors
    scale = g.Div(gain, g.Sqrt(g.Add(variance, attributes.get_float("epsilon", 1e-5))))
    offset = g.Sub(shift, g.Mul(mean, scale))
    return g.Add(g.Mul(x, g.Reshape(scale, per_channel)), g.Reshape(offset, per_channel))


def _layer_norm(
    g: Builder, attributes: Attributes, x: ir.Value, gain: ir.Value, shift: ir.Value | None = None
) -> ir.Value:
    """Its gradient reads two outputs that the exported node lacks."""
    rank = len(dims(x))
    axes = list(range(attributes.get_int("axis", -1) % rank, rank))
    centred = g.Sub(x, g.ReduceMean(x, axes))
    variance = g.ReduceMean(g.Mul(centred, centred), axes)
    deviation = g.Sqrt(g.Add(variance, attributes.get_float("epsilon", 1e-5)))
    y = g.Mul(g.Div(centred, deviation), gain)
    return y if shift is None else g.Add(y, shift)


_REWRITES: dict[str, Callable[..., ir.Value]] = {
    "BatchNormalization": _batch_norm,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
    "LayerNormalization": _layer_norm,
    "Softplus": _softplus,
}
