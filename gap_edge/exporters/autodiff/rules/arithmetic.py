"""Gradients of elementwise arithmetic."""

import math

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import Op, unexpanded
from gap_edge.exporters.autodiff.registry import Gradients, rule
from gap_edge.exporters.autodiff.rules.shapes import unbroadcast


@rule("Add", "Sum")
def add(g: Builder, op: Op, dy: Value) -> Gradients:
    return [unbroadcast(g, dy, x) for x in op.inputs]


@rule("Sub")
def subtract(g: Builder, op: Op, dy: Value) -> Gradients:
    a, b = op.inputs
    return unbroadcast(g, dy, a), g.Neg(unbroadcast(g, dy, b))


@rule("Mul")
def multiply(g: Builder, op: Op, dy: Value) -> Gradients:
    a, b = op.inputs
    db = unbroadcast(g, g.Mul(dy, a), b)
    return (db if a is b else unbroadcast(g, g.Mul(dy, b), a)), db


@rule("Div")
def divide(g: Builder, op: Op, dy: Value) -> Gradients:
    a, b = op.inputs
    da = g.Div(dy, b)
    return unbroadcast(g, da, a), g.Neg(unbroadcast(g, g.Mul(da, op.y), b))


@rule("Pow")
def power(g: Builder, op: Op, dy: Value) -> Gradients:
    (base, exponent), dy = op.inputs, unexpanded(dy)
    p = exponent if exponent.dtype == base.dtype else g.Cast(exponent, to=base.dtype)
    lowered = base if op.setting(1) == 2 else g.Pow(base, g.Sub(p, 1.0))
    return (
        unbroadcast(g, g.Mul(g.Mul(dy, p), lowered), base),
        unbroadcast(g, g.Mul(g.Mul(dy, op.y), g.Log(base)), exponent),
    )


@rule("Neg")
def negate(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Neg(dy)


@rule("Abs")
def absolute(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, g.Sign(op.x))


@rule("Reciprocal")
def reciprocal(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Neg(g.Mul(dy, g.Mul(op.y, op.y)))


@rule("Sqrt")
def square_root(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Div(dy, g.Mul(op.y, 2.0))


@rule("Exp")
def exponential(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, op.y)


@rule("Log")
def logarithm(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Div(dy, op.x)


@rule("Erf")
def error_function(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Mul(dy, g.Mul(g.Exp(g.Neg(g.Mul(op.x, op.x))), 2 / math.sqrt(math.pi)))


@rule("Where")
def where(g: Builder, op: Op, dy: Value) -> Gradients:
    condition, a, b = op.inputs
    da, db = g.Where(condition, dy, 0.0), g.Where(condition, 0.0, dy)
    return None, unbroadcast(g, da, a), unbroadcast(g, db, b)


@rule("Min", "Max")
def extreme(g: Builder, op: Op, dy: Value) -> Gradients:
    """Operands that tie share the gradient equally, as in PyTorch."""
    winners = [g.mask(g.Equal(x, op.y)) for x in op.inputs]
    share = g.Div(dy, g.Sum(*winners))
    return [unbroadcast(g, g.Mul(share, won), x) for won, x in zip(winners, op.inputs, strict=True)]


@rule("Clip")
def clip(g: Builder, op: Op, dy: Value) -> Gradients:
    """No gradient passes at a fixed bound itself, as in PyTorch's ReLU6."""
    low, high = op.setting(1, -math.inf), op.setting(2, math.inf)
    if low is None or high is None:
        return g.Mul(dy, g.mask(g.Equal(op.x, op.y)))
    if low > -math.inf:
        dy = g.Mul(dy, g.above(op.y, low))
    return g.Mul(dy, g.below(op.y, high)) if high < math.inf else dy
