"""Gradients of normalization layers. With batch statistics, BatchNorm arrives as primitive ops."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import Op, dims
from gap_edge.exporters.autodiff.registry import Gradients, rule
from gap_edge.exporters.autodiff.rules.shapes import unbroadcast


@rule("BatchNormalization")
def frozen_batch_norm(g: Builder, op: Op, dy: Value) -> Gradients:
    if op.attribute("training_mode"):
        return None
    x, scale, _, mean, variance = op.inputs
    rank = len(dims(x))
    per_channel, others = (*dims(scale), *[1] * (rank - 2)), [0, *range(2, rank)]
    deviation = g.Sqrt(g.Add(variance, op.attribute("epsilon", 1e-5)))
    centred = g.Sub(x, g.reshape(mean, per_channel))
    dscale = g.Div(g.sum(g.Mul(dy, centred), others, keep=False), deviation)
    dx = g.Mul(dy, g.reshape(g.Div(scale, deviation), per_channel))
    return dx, dscale, g.sum(dy, others, keep=False)


@rule("LayerNormalization")
def layer_norm(g: Builder, op: Op, dy: Value) -> Gradients:
    scale, bias = op.inputs[1], op.optional(2)
    axes = list(range(op.axis(-1), len(dims(op.x))))
    dx, normalized = _through_normalization(g, op, g.Mul(dy, scale), axes)
    return dx, unbroadcast(g, g.Mul(dy, normalized), scale), bias and unbroadcast(g, dy, bias)


@rule("InstanceNormalization")
def instance_norm(g: Builder, op: Op, dy: Value) -> Gradients:
    """PyTorch exports GroupNorm as this op too."""
    axes = list(range(2, len(dims(op.x))))
    scale = g.Reshape(op.inputs[1], [-1, *[1] * len(axes)])
    dx, normalized = _through_normalization(g, op, g.Mul(dy, scale), axes)
    dscale = g.sum(g.Mul(dy, normalized), [0, *axes], keep=False)
    return dx, dscale, g.sum(dy, [0, *axes], keep=False)


def _through_normalization(g: Builder, op: Op, dn: Value, axes: list[int]) -> tuple[Value, Value]:
    """For n = (x - mean) / deviation over these axes: dx given dn, and n itself."""
    centred = g.Sub(op.x, g.ReduceMean(op.x, axes))
    variance = g.ReduceMean(g.Mul(centred, centred), axes)
    deviation = g.Sqrt(g.Add(variance, op.attribute("epsilon", 1e-5)))
    normalized = g.Div(centred, deviation)
    along = g.Mul(normalized, g.ReduceMean(g.Mul(dn, normalized), axes))
    return g.Div(g.Sub(g.Sub(dn, g.ReduceMean(dn, axes)), along), deviation), normalized
