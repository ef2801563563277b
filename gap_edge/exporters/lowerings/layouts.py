"""The two orders in which lowered layers keep a feature map, and moving between them.

In both, the batch lies inside the positions. The map is then a plain matrix of channels by
samples, or its transpose, and picking positions needs no index that depends on the batch size.
"""

from dataclasses import dataclass

import numpy as np
from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op, dims
from gap_edge.exporters.autodiff.schedule import recomputed
from gap_edge.exporters.autodiff.window import Window, windows


@dataclass(frozen=True)
class Layout:
    """An order of the axes N, C, H and W."""

    order: tuple[int, ...]

    @property
    def back(self) -> tuple[int, ...]:
        return tuple(self.order.index(axis) for axis in range(4))

    def enter(self, g: Builder, x: Value) -> Value:
        return g.transpose(x, self.order)

    def leave(self, g: Builder, result: Value, like: Value) -> Value:
        """A result in this order, however its axes are merged, as the NCHW map `like`."""
        return g.transpose(g.reshape(result, [dims(like)[axis] for axis in self.order]), self.back)


CHWN = Layout((1, 2, 3, 0))
HWNC = Layout((2, 3, 0, 1))


@dataclass(frozen=True)
class Convolution:
    """A 2-D Conv node with no bias, whose sizes, but for the batch, are known."""

    x: Value
    weight: Value
    inputs: int
    outputs: int
    groups: int
    rows: Window
    columns: Window

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel


def convolution(op: Op) -> Convolution | None:
    axes = windows(op) if op.type == "Conv" and not op.optional(2) else []
    if len(axes) != 2 or DYNAMIC in dims(op.x)[1:] + dims(op.inputs[1]):
        return None
    channels = dims(op.x)[1], dims(op.y)[1], op.attribute("group", 1)
    return Convolution(op.x, op.inputs[1], *channels, axes[0], axes[1])


def pick(g: Builder, x: Value, layout: Layout, rows: np.ndarray, columns: np.ndarray) -> Value:
    """The NCHW map x at these positions, in the layout. Positions outside the map give zeros."""
    _, channels, height, width = dims(x)
    count = height * width
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    positions = np.where(inside, rows * width + columns, count).ravel()
    return at_positions(g, layout.enter(g, x), layout, channels, count, positions)


def at_positions(
    g: Builder, x: Value, layout: Layout, channels: int, count: int, positions: np.ndarray
) -> Value:
    """Gather from the `count` positions of a map in the layout. Position `count` is zero."""
    if np.array_equal(positions, np.arange(count)):
        return x
    x = g.reshape(x, (channels, count, DYNAMIC) if layout is CHWN else (count, DYNAMIC, channels))
    axis = layout.order.index(2)
    if count in positions:
        x = recomputed(g.pad(x, axis, 0, 1))
    picked = g.Gather(x, positions, axis=axis)
    return recomputed(picked) if len(positions) > count else picked
