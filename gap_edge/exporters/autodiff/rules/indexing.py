"""Gradients of ops that pick elements: each pick's gradient is added back where it came from."""

import functools
import math

import numpy as np
from onnx_ir import Shape, Value

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, constant, dims, producer
from gap_edge.exporters.autodiff.registry import Gradients, rule


@rule("Gather")
def gather(g: Builder, op: Op, dy: Value) -> Gradients:
    x, indices = op.inputs
    axis, shape, fixed = op.axis(), dims(x), constant(indices)
    picks = math.prod(dims(indices)) if DYNAMIC not in dims(indices) else DYNAMIC
    flat = (*shape[:axis], picks, *shape[axis + 1 :])
    if flat.count(DYNAMIC) <= 1:
        dy = g.reshape(dy, flat)
    else:
        sizes = g.Shape(x, end=axis), [picks], g.Shape(x, start=axis + 1)
        dy = g.Reshape(dy, g.Concat(*sizes, axis=0))
        dy.shape = Shape([None if size == DYNAMIC else size for size in flat])
    if fixed is not None and shape[axis] != DYNAMIC:
        # Padding may be picked very often, and its gradient would only be thrown away.
        padding = _padding_at_end(x, axis)
        dx = _gather_back(g, dy, axis, fixed.ravel() % shape[axis], shape[axis] - padding)
        return g.pad(dx, axis, 0, padding)
    along_axis = g.Reshape(indices, [-1 if i == axis else 1 for i in range(len(shape))])
    return _scatter_back(g, x, g.expand_like(along_axis, dy), dy, axis)


@rule("Slice")
def slice_(g: Builder, op: Op, dy: Value) -> Gradients:
    starts, ends = op.setting(1), op.setting(2)
    count = dims(op.inputs[1])[0]
    axes, steps = op.setting(3, range(count)), op.setting(4, [1] * count)
    if axes is None or steps is None:
        return None
    if starts is None or ends is None or any(dims(op.x)[axis] == DYNAMIC for axis in axes):
        return any_selection(g, op, dy)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = dims(op.x)[axis]
        picked = np.arange(size)[start:end:step]
        if step == 1 and picked.size:
            dy = g.pad(dy, axis, picked[0], size - 1 - picked[-1])
        else:
            dy = _gather_back(g, dy, axis, picked, size)
    return dy


@rule("GatherND")
def any_selection(g: Builder, op: Op, dy: Value) -> Gradients:
    """Select from the elements' own numbers in the same way, to learn where each one came from."""
    numbers = with_shape_of(g.Reshape(g.Range(0, g.Size(op.x), 1), g.shape_of(op.x)), op.x)
    picked = g.op(op.type, numbers, *op.node.inputs[1:], **op.attributes)
    x, picked, dy = (g.Reshape(value, [-1]) for value in (op.x, picked, dy))
    return g.reshape_like(_scatter_back(g, x, picked, dy, 0), op.x)


@rule("GatherElements")
def gather_elements(g: Builder, op: Op, dy: Value) -> Gradients:
    return _scatter_back(g, op.x, op.inputs[1], dy, op.axis())


@rule("TopK")
def top_k(g: Builder, op: Op, dy: Value) -> Gradients:
    return _scatter_back(g, op.x, op.node.outputs[1], dy, op.axis(-1))


def _padding_at_end(x: Value, axis: int) -> int:
    pad = producer(x, "Pad")
    if pad is None or pad.attribute("mode", "constant") != "constant" or pad.optional(3):
        return 0
    pads = pad.setting(1)
    return max(pads[len(dims(x)) + axis], 0) if pads else 0


def _scatter_back(g: Builder, x: Value, indices: Value, dy: Value, axis: int) -> Value:
    return g.ScatterElements(g.zeros_like(x), indices, dy, axis=axis, reduction="add")


def _gather_back(g: Builder, dy: Value, axis: int, indices: np.ndarray, size: int) -> Value:
    """Invert fixed indices at export. Gather copies whole rows, where a scatter moves elements.

    Rows that were picked equally often are summed together; a last Gather puts them in order.
    Picks of rows past `size` are dropped.
    """
    counts = np.bincount(indices, minlength=size)[:size]
    picks = np.argsort(indices, kind="stable")
    first_pick = np.cumsum(counts) - counts
    if counts.max() <= 1:
        sums, place = dy, np.full(size, len(indices))
        place[counts > 0] = picks[: counts.sum()]
    else:
        groups, place, filled = [], np.full(size, np.count_nonzero(counts)), 0
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            terms = (g.Gather(dy, picks[first_pick[rows] + i], axis=axis) for i in range(count))
            groups.append(functools.reduce(g.Add, terms))
            place[rows] = filled + np.arange(len(rows))
            filled += len(rows)
        sums = g.Concat(*groups, axis=axis)
    # Rows that were never picked read one added row of zeros.
    return g.Gather(g.pad(sums, axis, 0, int(counts.min() == 0)), place, axis=axis)
