"""Gradients of activation functions.

Where it can, a rule reads the output and not the input: the next layer keeps the output anyway.
"""

import math

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import Op
from gap_edge.exporters.autodiff.registry import Gradients, rule
from gap_edge.exporters.autodiff.rules.shapes import unbroadcast


@rule("Relu")
def relu(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, g.above(op.y, 0.0))


@rule("LeakyRelu")
def leaky_relu(g: Builder, op: Op, dy: Value) -> Gradients:
    slope = op.attribute("alpha", 0.01)
    return g.Mul(dy, g.Add(g.Mul(g.above(op.x, 0.0), 1 - slope), slope))


@rule("PRelu")
def parametric_relu(g: Builder, op: Op, dy: Value) -> Gradients:
    x, slope = op.inputs
    positive = g.Mul(dy, g.above(x, 0.0))
    negative = g.Sub(dy, positive)
    return g.Add(positive, g.Mul(negative, slope)), unbroadcast(g, g.Mul(negative, x), slope)


@rule("Elu")
def elu(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Where(g.Greater(op.x, 0.0), dy, g.Mul(dy, g.Add(op.y, op.attribute("alpha", 1.0))))


@rule("Sigmoid")
def sigmoid(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, g.Mul(op.y, g.Sub(1.0, op.y)))


@rule("Tanh")
def tanh(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, g.Sub(1.0, g.Mul(op.y, op.y)))


@rule("Softplus")
def softplus(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, g.Sigmoid(op.x))


@rule("HardSigmoid")
def hard_sigmoid(g: Builder, op: Op, dy: Value) -> Gradients:
    on_slope = g.Mul(g.above(op.y, 0.0), g.below(op.y, 1.0))
    return g.Mul(dy, g.Mul(on_slope, op.attribute("alpha", 0.2)))


@rule("HardSwish")
def hard_swish(g: Builder, op: Op, dy: Value) -> Gradients:
    """The slope is 0 up to -3, 1 from 3, and x / 3 + 1 / 2 between."""
    gate = g.HardSigmoid(op.x, alpha=1 / 6, beta=0.5)
    # -x / 6 between, and 0 outside: each threshold clears one side.
    falling = g.Mul(g.ThresholdedRelu(op.x, alpha=-3.0), -1 / 6)
    return g.Mul(dy, g.Sub(gate, g.ThresholdedRelu(falling, alpha=-0.5)))


@rule("Gelu")
def gelu(g: Builder, op: Op, dy: Value) -> Gradients:
    """For y = x * gate(x), the slope is gate + x * gate'."""
    x, square = op.x, g.Mul(op.x, op.x)
    if op.attribute("approximate") == "tanh":
        scale, cubic = 2 * math.sqrt(2 / math.pi), 0.044715
        gate = g.Sigmoid(g.Mul(x, g.Add(g.Mul(square, scale * cubic), scale)))
        inner_slope = g.Add(g.Mul(square, 3 * scale * cubic), scale)
        gate_slope = g.Mul(g.Mul(gate, g.Sub(1.0, gate)), inner_slope)
    else:
        gate = g.Add(g.Mul(g.Erf(g.Mul(x, math.sqrt(0.5))), 0.5), 0.5)
        gate_slope = g.Mul(g.Exp(g.Mul(square, -0.5)), 1 / math.sqrt(2 * math.pi))
    return g.Mul(dy, g.Add(gate, g.Mul(x, gate_slope)))


@rule("Softmax")
def softmax(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(op.y, g.Sub(dy, g.sum(g.Mul(dy, op.y), [op.axis(-1)])))


@rule("LogSoftmax")
def log_softmax(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Sub(dy, g.Mul(g.Exp(op.y), g.sum(dy, [op.axis(-1)])))
