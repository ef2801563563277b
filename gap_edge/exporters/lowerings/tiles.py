"""Cutting a convolution's output into tiles, each computed from one patch of the input."""

import math
from dataclasses import replace

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.window import Window
from gap_edge.exporters.lowerings.layouts import Convolution, Layout, at_positions, pick

Tile = tuple[int, int]  # rows and columns


def within_tile(conv: Convolution, tile: Tile) -> list[Window]:
    """The windows as one tile sees them, with the tile's patch as the whole input."""
    patches = []
    for window, size in zip((conv.rows, conv.columns), tile, strict=True):
        span = (size - 1) * window.stride + (window.kernel - 1) * window.dilation + 1
        patches.append(replace(window, size=span, outputs=size, before=0, after=0))
    return patches


def cut_tiles(g: Builder, conv: Convolution, layout: Layout, tile: Tile) -> Value:
    """The patches, with positions ordered by place in the patch and then by tile."""
    rows, columns = (
        np.arange(patch.size)[:, None] + window.taps()[0, :: patch.outputs]
        for window, patch in zip((conv.rows, conv.columns), within_tile(conv, tile), strict=True)
    )
    return pick(g, conv.x, layout, rows[:, None, :, None], columns[:, None, :])


def join_tiles(g: Builder, conv: Convolution, layout: Layout, tile: Tile, tiles: Value) -> Value:
    """The output map, from positions ordered by place in the tile and then by tile."""
    sizes = conv.rows.outputs, conv.columns.outputs
    grid = (*tile, math.ceil(sizes[0] / tile[0]), math.ceil(sizes[1] / tile[1]))
    which, within = np.divmod(np.indices(sizes).reshape(2, -1), np.array(tile)[:, None])
    places = np.ravel_multi_index((*within, *which), grid)
    return at_positions(g, tiles, layout, conv.outputs, math.prod(grid), places)
