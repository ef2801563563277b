"""Gradients of matrix products and convolution."""

import functools
import math

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, constant, dims, producer
from gap_edge.exporters.autodiff.registry import Gradients, rule
from gap_edge.exporters.autodiff.rules.shapes import unbroadcast
from gap_edge.exporters.autodiff.schedule import is_recomputed, recomputed
from gap_edge.exporters.autodiff.window import windows


@rule("Gemm")
def gemm(g: Builder, op: Op, dy: Value) -> Gradients:
    a, b, c = op.inputs[0], op.inputs[1], op.optional(2)
    flip_a, flip_b = op.attribute("transA", 0), op.attribute("transB", 0)
    product = functools.partial(g.Gemm, alpha=op.attribute("alpha", 1.0))
    dc, beta = c and unbroadcast(g, dy, c), op.attribute("beta", 1.0)
    return (
        product(b, dy, transA=flip_b, transB=1) if flip_a else product(dy, b, transB=1 - flip_b),
        product(dy, a, transA=1, transB=flip_a) if flip_b else product(a, dy, transA=1 - flip_a),
        g.Mul(dc, beta) if dc and beta != 1 else dc,
    )


@rule("MatMul")
def matmul(g: Builder, op: Op, dy: Value) -> Gradients:
    a, b = op.inputs
    # A vector is a matrix of one column on the right, and of one row on the left.
    if len(dims(b)) == 1:
        b, dy = g.Unsqueeze(b, [-1]), g.Unsqueeze(dy, [-1])
    if len(dims(a)) == 1:
        a, dy = g.Unsqueeze(a, [-2]), g.Unsqueeze(dy, [-2])
    # A recomputed operand is read first, so that its own gradient can take its room.
    da = _left_gradient(g, a, b, dy) if is_recomputed(b) else None
    db = _right_gradient(g, a, b, dy)
    da = da or _left_gradient(g, a, b, dy)
    return [
        g.Reshape(gradient, [-1]) if len(dims(x)) == 1 else gradient
        for gradient, x in zip((da, db), op.inputs, strict=True)
    ]


def _left_gradient(g: Builder, a: Value, b: Value, dy: Value) -> Value:
    return unbroadcast(g, g.MatMul(dy, g.flip(b)), a)


def _right_gradient(g: Builder, a: Value, b: Value, dy: Value) -> Value:
    if len(dims(b)) == 2:
        # One product over all rows, in place of one per batch entry and their sum.
        return g.Gemm(g.Flatten(a, axis=-1), g.Flatten(dy, axis=-1), transA=1)
    return unbroadcast(g, g.MatMul(_flipped(g, a), dy), b)


def _flipped(g: Builder, matrices: Value) -> Value:
    """Matrices that are weighted sums of fixed ones are summed again from their transposes."""
    view = producer(matrices, "Reshape")
    sums = view and producer(view.x, "Gemm")
    if not sums or sums.attributes or sums.optional(2) or dims(matrices)[:-2] != dims(sums.y)[:1]:
        return g.flip(matrices)
    if (terms := constant(sums.inputs[1])) is None:
        return g.flip(matrices)
    count, rows, columns = dims(matrices)
    terms = terms.reshape(-1, rows, columns).swapaxes(1, 2).reshape(terms.shape)
    return g.reshape(recomputed(g.Gemm(sums.x, terms)), (count, columns, rows))


@rule("Conv")
def convolution(g: Builder, op: Op, dy: Value) -> Gradients:
    """Right for any convolution, and slow. The lowerings replace the common ones beforehand."""
    x, weight = op.inputs[:2]
    axes, groups = windows(op), op.attribute("group", 1)
    if not axes:
        return None
    strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
    shared = {"pads": [a.before for a in axes] + [a.after for a in axes], "group": groups}
    leftover = [axis.leftover for axis in axes]
    dx = g.ConvTranspose(
        dy, weight, strides=strides, dilations=dilations, output_padding=leftover, **shared
    )

    # The weight's gradient is a convolution of x by dy, with the batch as each group's channels.
    per_group, sizes, spatial = dims(weight)[1], dims(x)[2:], range(2, len(dims(x)))
    swap = [1, 0, *spatial]
    grouped = g.reshape(x, (DYNAMIC, groups, per_group, math.prod(sizes)))
    swapped = g.reshape(g.transpose(grouped, [2, 1, 0, 3]), (per_group, DYNAMIC, *sizes))
    full = g.Conv(swapped, g.transpose(dy, swap), strides=dilations, dilations=strides, **shared)
    dweight = g.transpose(g.Slice(full, [0] * len(axes), dims(weight)[2:], list(spatial)), swap)
    return dx, dweight, g.sum(dy, [0, *spatial], keep=False)
