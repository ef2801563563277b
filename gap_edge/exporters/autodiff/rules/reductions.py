"""Gradients of reductions."""

import math
from collections.abc import Callable

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, dims
from gap_edge.exporters.autodiff.registry import Gradients, Rule, rule


def reduction(*op_types: str) -> Callable[[Rule], Rule]:
    """Register `rule(g, x, y, dy, axes)`, whose y and dy keep the reduced axes at size 1."""

    def register(function: Rule) -> Rule:
        @rule(*op_types)
        def with_kept_axes(g: Builder, op: Op, dy: Value) -> Gradients:
            axes, y = op.reduced_axes(), op.y
            if axes is None:
                return None
            if axes and not op.attribute("keepdims", 1):
                y, dy = g.Unsqueeze(y, axes), g.Unsqueeze(dy, axes)
            return function(g, op.x, y, dy, axes)

        return function

    return register


@reduction("ReduceSum")
def total(g: Builder, x: Value, y: Value, dy: Value, axes: list[int]) -> Gradients:
    return g.expand_like(dy, x)


@reduction("ReduceMean")
def mean(g: Builder, x: Value, y: Value, dy: Value, axes: list[int]) -> Gradients:
    sizes = [dims(x)[axis] for axis in axes]
    if DYNAMIC in sizes:
        count = g.ReduceProd(g.Cast(g.Gather(g.Shape(x), axes), to=x.dtype), keepdims=0)
        return g.expand_like(g.Div(dy, count), x)
    return g.expand_like(g.Div(dy, float(math.prod(sizes))), x)


@reduction("ReduceMax", "ReduceMin")
def extreme(g: Builder, x: Value, y: Value, dy: Value, axes: list[int]) -> Gradients:
    """Elements that tie share the gradient equally, as in `torch.amax`."""
    winners = g.mask(g.Equal(x, y))
    return g.Mul(winners, g.Div(dy, g.sum(winners, axes)))


@reduction("ReduceSumSquare")
def sum_of_squares(g: Builder, x: Value, y: Value, dy: Value, axes: list[int]) -> Gradients:
    return g.Mul(x, g.Mul(dy, 2.0))


@reduction("ReduceL2")
def norm(g: Builder, x: Value, y: Value, dy: Value, axes: list[int]) -> Gradients:
    """The gradient of a zero vector's norm is zero, as in PyTorch."""
    return g.Mul(x, g.Where(g.Greater(y, 0.0), g.Div(dy, y), 0.0))


@reduction("ReduceLogSumExp")
def log_sum_exp(g: Builder, x: Value, y: Value, dy: Value, axes: list[int]) -> Gradients:
    return g.Mul(dy, g.Exp(g.Sub(x, y)))
