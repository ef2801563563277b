"""A 3x3 convolution by Winograd's method: 36 products per 4x4 outputs, in place of 144."""

import itertools

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op
from gap_edge.exporters.autodiff.schedule import recomputed
from gap_edge.exporters.autodiff.window import Window
from gap_edge.exporters.lowerings.layouts import HWNC, convolution
from gap_edge.exporters.lowerings.tiles import Tile, cut_tiles, join_tiles

KERNEL = 3
TILE = (4, 4)
# With fewer channels, the transforms cost more than the products save.
FEWEST_CHANNELS = 32
# Transformed, the weights would be four times their size: 38 MB at this many pairs of channels.
LARGE_KERNEL = 512 * 512
# This makes them a third smaller, which saves as much time as its further products take.
TILE_FOR_LARGE_KERNEL = (4, 2)
# These points, and infinity, lose less to rounding than the usual 0, 1, -1, 2, -2.
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)


def winograd(g: Builder, op: Op) -> Value | None:
    """Both gradients of these matrix products save the same share of the work."""
    conv = convolution(op)
    if conv is None or conv.groups != 1 or min(conv.inputs, conv.outputs) < FEWEST_CHANNELS:
        return None
    if not (_suits(conv.rows) and _suits(conv.columns)):
        return None
    tile = TILE_FOR_LARGE_KERNEL if conv.inputs * conv.outputs >= LARGE_KERNEL else TILE
    from_patch, from_kernel, to_tile = _transforms(tile)
    points = len(from_patch)
    weight = g.Gemm(from_kernel, g.reshape(conv.weight, (DYNAMIC, KERNEL**2)), transB=1)
    x = g.Gemm(from_patch, g.reshape(cut_tiles(g, conv, HWNC, tile), (points, DYNAMIC)))
    if not _is_last(op):
        weight, x = recomputed(weight), recomputed(x)
    products = g.MatMul(
        g.reshape(x, (points, DYNAMIC, conv.inputs)),
        g.flip(g.reshape(weight, (points, conv.outputs, conv.inputs))),
    )
    tiles = g.Gemm(to_tile, g.reshape(products, (points, DYNAMIC)))
    return HWNC.leave(g, join_tiles(g, conv, HWNC, tile, tiles), op.y)


def _transforms(tile: Tile) -> list[np.ndarray]:
    """The matrices for a patch, a kernel and the products, along both axes at once."""
    return [np.kron(*axes) for axes in zip(*map(_along_one_axis, tile), strict=True)]


def _along_one_axis(outputs: int) -> tuple[np.ndarray, ...]:
    span = outputs + KERNEL - 1

    def evaluation(terms: int) -> np.ndarray:
        """From a polynomial's coefficients to its values at the points."""
        return np.vstack([np.vander(_POINTS[: span - 1], terms, True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(span)).T.round(12), evaluation(KERNEL), evaluation(outputs).T


def _is_last(op: Op) -> bool:
    """The last layer's transformed operands are the first to be needed again, so they can stay."""
    assert op.node.graph is not None
    later = itertools.takewhile(lambda node: node is not op.node, reversed(op.node.graph))
    return not any((conv := convolution(Op(node))) and conv.taps > 1 for node in later)


def _suits(window: Window) -> bool:
    plain = (window.kernel, window.stride, window.dilation) == (KERNEL, 1, 1)
    return plain and window.outputs >= max(TILE)
