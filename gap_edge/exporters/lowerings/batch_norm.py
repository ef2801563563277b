"""BatchNorm with frozen statistics, as a scale and a shift that may still learn."""

import math

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import Op, dims, producer, used_once

USUAL_BATCH = 16


def batch_norm_as_scale(g: Builder, op: Op) -> Value | None:
    """Scale the weights of the convolution before it, or the map itself, whichever is smaller."""
    if op.type != "BatchNormalization" or op.attribute("training_mode"):
        return None
    x, gain, bias, mean, variance = op.inputs
    scale = g.Div(gain, g.Sqrt(g.Add(variance, op.attribute("epsilon", 1e-5))))
    positions = dims(x)[2:]
    ones = [1] * len(positions)
    conv = producer(x, "Conv") if used_once(x) else None
    if conv and math.prod(dims(conv.inputs[1])[1:]) <= USUAL_BATCH * math.prod(positions):
        weight = g.Mul(conv.inputs[1], g.reshape(scale, [*dims(scale), 1, *ones]))
        mean = g.Sub(mean, own_bias) if (own_bias := conv.optional(2)) else mean
        return g.Conv(conv.x, weight, g.Sub(bias, g.Mul(mean, scale)), **conv.attributes)
    shift, per_channel = g.Sub(bias, g.Mul(mean, scale)), [*dims(scale), *ones]
    return g.Add(g.Mul(x, g.reshape(scale, per_channel)), g.reshape(shift, per_channel))
