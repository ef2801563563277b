"""A 3x3 convolution by Winograd's F(4x4, 3x3): 36 products per 16 outputs, in place of 144."""

import itertools

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op
from gap_edge.exporters.autodiff.schedule import recomputed
from gap_edge.exporters.autodiff.window import Window
from gap_edge.exporters.lowerings.layouts import HWNC, convolution
from gap_edge.exporters.lowerings.tiles import TILE, cut_tiles, join_tiles

KERNEL = 3
SPAN = TILE + KERNEL - 1
# With fewer channels, the transforms cost more than the products save.
FEWEST_CHANNELS = 32
# Transformed, the weights are four times their size: 38 MB at this many pairs of channels.
LARGE_KERNEL = 512 * 512
# These points, and infinity, lose less to rounding than the usual 0, 1, -1, 2, -2.
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, along both axes of a tile."""
    one_axis = np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])
    return np.kron(one_axis, one_axis)


_INPUT_TRANSFORM = np.linalg.inv(_evaluation(SPAN)).T.round(12)
_WEIGHT_TRANSFORM = _evaluation(KERNEL)
_OUTPUT_TRANSFORM = _evaluation(TILE).T


def winograd(g: Builder, op: Op) -> Value | None:
    """Both gradients of these matrix products save the same share of the work."""
    conv = convolution(op)
    if conv is None or conv.groups != 1 or min(conv.inputs, conv.outputs) < FEWEST_CHANNELS:
        return None
    if not (_suits(conv.rows) and _suits(conv.columns)):
        return None
    x = g.Gemm(_INPUT_TRANSFORM, g.reshape(cut_tiles(g, conv, HWNC), (SPAN**2, DYNAMIC)))
    weight = g.Gemm(_WEIGHT_TRANSFORM, g.reshape(conv.weight, (DYNAMIC, KERNEL**2)), transB=1)
    if conv.inputs * conv.outputs >= LARGE_KERNEL and not _is_last(op):
        recomputed(weight)
    products = g.MatMul(
        g.reshape(x, (SPAN**2, DYNAMIC, conv.inputs)),
        g.flip(g.reshape(weight, (SPAN**2, conv.outputs, conv.inputs))),
    )
    tiles = g.Gemm(_OUTPUT_TRANSFORM, g.reshape(products, (SPAN**2, DYNAMIC)))
    y = g.reshape(join_tiles(g, conv, HWNC, tiles), (DYNAMIC, conv.outputs))
    return HWNC.leave(g, g.Add(y, conv.bias) if conv.bias else y, op.y)


def _is_last(op: Op) -> bool:
    """The last layer's transformed weights are needed again before any others, so they can stay."""
    assert op.node.graph is not None
    later = itertools.takewhile(lambda node: node is not op.node, reversed(op.node.graph))
    return not any((conv := convolution(Op(node))) and conv.taps > 1 for node in later)


def _suits(window: Window) -> bool:
    plain = (window.kernel, window.stride, window.dilation) == (KERNEL, 1, 1)
    return plain and window.outputs >= TILE
