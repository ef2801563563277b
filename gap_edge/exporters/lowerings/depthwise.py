"""A depthwise convolution as one matrix product per channel.

ONNX Runtime has no fast depthwise kernel for weights that change, and none for their gradient.
These forms multiply many zeros, but in its matrix kernels, and so do their gradients. Which form
wastes least depends on the size of the map.
"""

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op
from gap_edge.exporters.autodiff.schedule import is_recomputed, recomputed
from gap_edge.exporters.autodiff.window import Window
from gap_edge.exporters.lowerings.layouts import CHWN, Convolution, convolution
from gap_edge.exporters.lowerings.tiles import cut_tiles, join_tiles, within_tile

WIDEST_FOR_MATRIX = 8
WIDEST_FOR_BANDS = 28
TILE = (4, 4)


def depthwise_as_matrix(g: Builder, op: Op) -> Value | None:
    """One matrix takes a channel's whole input map to its whole output map."""
    conv = _depthwise(op, WIDEST_FOR_MATRIX)
    if conv is None:
        return None
    y = _dense_product(g, conv, conv.rows, conv.columns, CHWN.enter(g, conv.x))
    return CHWN.leave(g, y, op.y)


def depthwise_as_bands(g: Builder, op: Op) -> Value | None:
    """A banded matrix mixes the rows, once per kernel column; the results are shifted and added.

    In this order, the backward pass needs only the input, and none of those larger results.
    """
    conv = _depthwise(op, WIDEST_FOR_BANDS)
    if conv is None:
        return None
    rows, columns = conv.rows, conv.columns
    places = np.einsum("ioh,jk->ijokh", rows.selection(), np.eye(columns.kernel))
    mixed = _product(g, conv, places.reshape(conv.taps, -1, rows.size), CHWN.enter(g, conv.x))
    mixed = g.reshape(mixed, (conv.inputs * rows.outputs, columns.kernel * columns.size, DYNAMIC))
    return CHWN.leave(g, g.MatMul(np.hstack(list(columns.selection())), mixed), op.y)


def depthwise_as_tiles(g: Builder, op: Op) -> Value | None:
    """One matrix takes each of a channel's patches to its tile of the output."""
    conv = _depthwise(op, np.inf)
    if conv is None:
        return None
    rows, columns = within_tile(conv, TILE)
    tiles = _dense_product(g, conv, rows, columns, cut_tiles(g, conv, CHWN, TILE))
    return CHWN.leave(g, join_tiles(g, conv, CHWN, TILE, tiles), op.y)


def _depthwise(op: Op, widest: float) -> Convolution | None:
    conv = convolution(op)
    if conv is None or not conv.groups == conv.inputs == conv.outputs > 1:
        return None
    return conv if max(conv.rows.size, conv.columns.size) <= widest else None


def _dense_product(g: Builder, conv: Convolution, rows: Window, columns: Window, x: Value) -> Value:
    places = np.einsum("ioh,jpw->ijophw", rows.selection(), columns.selection())
    return _product(g, conv, places.reshape(conv.taps, rows.outputs * columns.outputs, -1), x)


def _product(g: Builder, conv: Convolution, places: np.ndarray, x: Value) -> Value:
    """Multiply each channel by a matrix that holds its tap t wherever places[t] is 1."""
    taps, height, width = places.shape
    matrices = g.Gemm(g.reshape(conv.weight, (conv.inputs, taps)), places.reshape(taps, -1))
    x = g.reshape(x, (conv.inputs, width, DYNAMIC))
    matrices = matrices if is_recomputed(x) else recomputed(matrices)  # Whichever is the large one.
    return g.MatMul(g.reshape(matrices, (conv.inputs, height, width)), x)
