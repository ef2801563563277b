"""Biases and BatchNorm as steps of their own, and moving the costly ones off the large maps."""

import math

from onnx_ir import DataType, Value

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import Op, constant, dims, producer, used_once
from gap_edge.exporters.lowerings.layouts import Convolution, convolution
from gap_edge.exporters.lowerings.patches import as_matrices

USUAL_BATCH = 16
# Normalising one channel of a map takes about as long as this many entries of a covariance.
ENTRIES_PER_CHANNEL = 48
_ALL_BUT_CHANNELS = [0, 2, 3]


def bias_as_add(g: Builder, op: Op) -> Value | None:
    """A Gemm could add the bias too, but does so on one thread."""
    bias = op.optional(2) if op.type == "Conv" else None
    if bias is None:
        return None
    y = with_shape_of(g.Conv(*op.inputs[:2], **op.attributes), op.y)
    fixed = constant(bias)  # PyTorch traces zeros where there is no bias.
    return g.Add(y, g.reshape(bias, _per_channel(y))) if fixed is None or fixed.any() else y


def batch_norm_as_scale(g: Builder, op: Op) -> Value | None:
    """With frozen statistics. With the batch's, it is traced in this form already."""
    if op.type != "BatchNormalization" or op.attribute("training_mode"):
        return None
    x, gain, bias, mean, variance = op.inputs
    scale = g.Div(gain, g.Sqrt(g.Add(variance, op.attribute("epsilon", 1e-5))))
    shift, per_channel = g.Sub(bias, g.Mul(mean, scale)), _per_channel(x)
    return g.Add(g.Mul(x, g.reshape(scale, per_channel)), g.reshape(shift, per_channel))


def statistics_from_input(g: Builder, op: Op) -> Value | None:
    """A widening 1x1 convolution's mean and variance follow from its narrow input's.

    So it is the input that is centred, and the wide map is left with a scale and a shift.
    """
    if op.type == "Sub":
        whole, mean = map(_widening, op.inputs)
        if whole and mean and whole.weight is mean.weight:
            return g.Conv(g.Sub(whole.x, mean.x), whole.weight)
    elif op.type == "ReduceMean" and dims(op.y) == _per_channel(op.x):
        if conv := _widening(op.x):
            return g.Conv(g.ReduceMean(conv.x, _ALL_BUT_CHANNELS), conv.weight)
        square = producer(op.x, "Pow")
        if square and square.setting(1) == 2 and (conv := _widening(square.x)):
            return g.reshape(_mean_square(g, conv), dims(op.y))
    return None


def scale_weights(g: Builder, op: Op) -> Value | None:
    """Scale a convolution's weights in place of its map, if they are the smaller."""
    conv = producer(op.x, "Conv") if op.type == "Mul" and used_once(op.x) else None
    if conv is None or conv.optional(2) or dims(op.inputs[1]) != _per_channel(conv.y):
        return None
    channels, *fan_in = dims(conv.inputs[1])
    if math.prod(fan_in) > USUAL_BATCH * math.prod(dims(conv.y)[2:]):
        return None
    scale = g.reshape(op.inputs[1], [channels, *[1] * len(fan_in)])
    return g.Conv(conv.x, g.Mul(conv.inputs[1], scale), **conv.attributes)


def _per_channel(x: Value) -> tuple[int, ...]:
    return tuple(size if axis == 1 else 1 for axis, size in enumerate(dims(x)))


def _widening(y: Value) -> Convolution | None:
    """The plain 1x1 convolution that gives y, if its input's covariance is the cheaper way."""
    conv = convolution(op) if (op := producer(y, "Conv")) else None
    if conv is None or conv.taps != 1 or conv.groups != 1:
        return None
    if any(w.stride != 1 or w.outputs != w.size for w in (conv.rows, conv.columns)):
        return None
    return conv if conv.inputs**2 <= ENTRIES_PER_CHANNEL * (conv.outputs - conv.inputs) else None


def _mean_square(g: Builder, conv: Convolution) -> Value:
    """The diagonal of W C W', where C is the mean of x x'."""
    weight, x = as_matrices(g, conv)
    squares = g.sum(g.Mul(g.Gemm(weight, g.Gemm(x, x, transB=1)), weight), [1])
    count = g.Cast(g.Div(g.Size(x), conv.inputs), to=DataType.FLOAT)
    return g.Relu(g.Div(squares, count))  # Rounding could take it below zero.
