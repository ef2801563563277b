"""Gradients of pooling layers."""

import math

import numpy as np
from onnx_ir import DataType, Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, dims
from gap_edge.exporters.autodiff.registry import Gradients, rule
from gap_edge.exporters.autodiff.window import Window, windows


@rule("MaxPool")
def max_pool(g: Builder, op: Op, dy: Value) -> Gradients:
    if op.attribute("storage_order"):
        return None
    # The forward node is asked for the winners' positions too, so its input need not be kept.
    op.node.resize_outputs(2)
    winners = op.node.outputs[1]
    winners.name = winners.name or g.name()
    winners.dtype, winners.shape = DataType.INT64, op.y.shape
    zeros, winners, dy = (g.Reshape(value, [-1]) for value in (g.zeros_like(op.x), winners, dy))
    return g.reshape_like(g.ScatterElements(zeros, winners, dy, reduction="add"), op.x)


@rule("AveragePool")
def average_pool(g: Builder, op: Op, dy: Value) -> Gradients:
    """Averaging is one fixed matrix on the rows and one on the columns."""
    axes = windows(op)
    if len(axes) != 2:
        return None
    rows, columns = (_averaging(axis, op.attribute("count_include_pad", 0)) for axis in axes)
    return g.MatMul(rows.T, g.MatMul(dy, columns))


def _averaging(window: Window, count_padding: bool) -> np.ndarray:
    members = window.selection().sum(axis=0)
    padded_counts = (window.taps() < window.size + window.after).sum(axis=0)
    return members / (padded_counts if count_padding else members.sum(axis=1))[:, None]


@rule("GlobalAveragePool")
def global_average_pool(g: Builder, op: Op, dy: Value) -> Gradients:
    sizes = dims(op.x)[2:]
    return None if DYNAMIC in sizes else g.expand_like(g.Mul(dy, 1 / math.prod(sizes)), op.x)
