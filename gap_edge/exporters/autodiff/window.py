"""The geometry of a sliding window, shared by convolutions and pools."""

from dataclasses import dataclass

import numpy as np

from gap_edge.exporters.autodiff.op import DYNAMIC, Op, dims


@dataclass(frozen=True)
class Window:
    """How a kernel slides along one spatial axis."""

    size: int
    outputs: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    def taps(self) -> np.ndarray:
        """(kernel, outputs): the position that each tap reads. Padding lies outside the size."""
        starts = np.arange(self.outputs) * self.stride - self.before
        return np.arange(self.kernel)[:, None] * self.dilation + starts

    def selection(self) -> np.ndarray:
        """(kernel, outputs, size): the taps as one-hot rows, all zero for padding."""
        return (self.taps()[..., None] == np.arange(self.size)).astype(np.float32)

    @property
    def leftover(self) -> int:
        """The padded positions past the reach of the last window."""
        return self.size + self.after - 1 - int(self.taps()[-1, -1])


def windows(op: Op) -> list[Window]:
    """One window per spatial axis of a Conv or pool; none if its geometry is not explicit."""
    sizes, outputs = dims(op.x)[2:], dims(op.y)[2:]
    if DYNAMIC in sizes + outputs or op.attribute("auto_pad", "NOTSET").startswith("SAME"):
        return []
    rank = len(sizes)
    kernel = op.attribute("kernel_shape") or dims(op.inputs[1])[2:]
    strides = op.attribute("strides", [1] * rank)
    dilations = op.attribute("dilations", [1] * rank)
    pads = op.attribute("pads", [0] * 2 * rank)
    axes = zip(sizes, outputs, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    return [Window(*axis) for axis in axes]
