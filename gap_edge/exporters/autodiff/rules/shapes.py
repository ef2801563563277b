"""Gradients of ops that only rearrange or repeat their input."""

import itertools

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, dims, producer
from gap_edge.exporters.autodiff.registry import Gradients, rule


def unbroadcast(g: Builder, gradient: Value, x: Value) -> Value:
    """Sum a gradient over the axes that x was broadcast along. Dynamic axes never broadcast."""
    full, own = dims(gradient), dims(x)
    added = len(full) - len(own)
    if full[added:] == own:
        return g.sum(gradient, range(added), keep=False)
    # Axes that were of size 1 all along are summed too: ONNX Runtime is slow if they are left.
    ones = [axis for axis, size in enumerate(own, added) if size == 1]
    total = g.sum(gradient, [*range(added), *ones])
    return g.reshape_like(total, x) if added else total


@rule("Identity")
def identity(g: Builder, op: Op, dy: Value) -> Gradients:
    return dy


@rule("Cast")
def cast(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.Cast(dy, to=op.x.dtype)


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(g: Builder, op: Op, dy: Value) -> Gradients:
    return g.reshape_like(dy, op.x)


@rule("Transpose")
def transpose(g: Builder, op: Op, dy: Value) -> Gradients:
    axes = list(range(len(dims(op.x))))
    order = list(op.attribute("perm", axes[::-1]))
    product = producer(dy, "MatMul")
    if product and order == axes[:-2] + axes[:-3:-1] and all(dims(x)[1:] for x in product.inputs):
        # A product can be computed transposed, which saves a pass over the result.
        return g.MatMul(*(g.flip(x) for x in reversed(product.inputs)))
    return g.transpose(dy, np.argsort(order).tolist())


@rule("Expand")
def expand(g: Builder, op: Op, dy: Value) -> Gradients:
    return unbroadcast(g, dy, op.x)


@rule("Concat")
def concatenate(g: Builder, op: Op, dy: Value) -> Gradients:
    axis = op.axis()
    sizes = [dims(x)[axis] for x in op.inputs]
    if DYNAMIC not in sizes:
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [g.slice(dy, axis, start, end) for start, end in edges]
    lengths = [g.Shape(x, start=axis, end=axis + 1) for x in op.inputs]
    bounds = itertools.pairwise(itertools.accumulate(lengths, g.Add, initial=g.constant([0])))
    return [g.Slice(dy, start, end, [axis]) for start, end in bounds]


@rule("Split")
def split(g: Builder, op: Op, *dys: Value | None) -> Gradients:
    parts = [dy or g.zeros_like(y) for y, dy in itertools.zip_longest(op.node.outputs, dys)]
    return g.Concat(*parts, axis=op.axis())


@rule("Pad")
def pad(g: Builder, op: Op, dy: Value) -> Gradients:
    pads, axes = op.setting(1), op.setting(3, range(len(dims(op.x))))
    if op.attribute("mode", "constant") != "constant" or pads is None or axes is None:
        return None
    if min(pads) < 0:
        return g.Pad(dy, np.negative(pads), None, op.optional(3))
    padded = producer(dy, "Pad")
    if padded and padded.setting(1) == pads and not (op.optional(3) or padded.optional(3)):
        return padded.x
    ends = [-after or np.iinfo(np.int64).max for after in pads[len(axes) :]]
    return g.Slice(dy, pads[: len(axes)], ends, list(axes))
