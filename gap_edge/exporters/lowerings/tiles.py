"""Cutting a convolution's output into square tiles, each computed from one patch of the input."""

import math
from dataclasses import replace

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.window import Window
from gap_edge.exporters.lowerings.layouts import Convolution, Layout, at_positions, pick

TILE = 4


def within_tile(window: Window) -> Window:
    """The window as one tile sees it, with the tile's patch as the whole input."""
    span = (TILE - 1) * window.stride + (window.kernel - 1) * window.dilation + 1
    return replace(window, size=span, outputs=TILE, before=0, after=0)


def cut_tiles(g: Builder, conv: Convolution, layout: Layout) -> Value:
    """The patches, with positions ordered by place in the patch and then by tile."""
    rows, columns = (
        np.arange(within_tile(window).size)[:, None] + window.taps()[0, ::TILE]
        for window in (conv.rows, conv.columns)
    )
    return pick(g, conv.x, layout, rows[:, None, :, None], columns[:, None, :])


def join_tiles(g: Builder, conv: Convolution, layout: Layout, tiles: Value) -> Value:
    """The output map, from positions ordered by place in the tile and then by tile."""
    sizes = conv.rows.outputs, conv.columns.outputs
    grid = (TILE, TILE, *(math.ceil(size / TILE) for size in sizes))
    row, column = np.indices(sizes).reshape(2, -1)
    places = np.ravel_multi_index((row % TILE, column % TILE, row // TILE, column // TILE), grid)
    return at_positions(g, tiles, layout, conv.outputs, math.prod(grid), places)
