"""A few values of a tensor, and how far from them a correct host may land."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

SAMPLES = 64
OF_CHANGE = 2e-2
OF_INT8 = 0.2
"""In an int8 prefix one flipped rounding spreads, so correct runtimes differ by up to 7%."""
OF_VALUE = 1e-5
OF_SPREAD = 10
FLOOR = 1e-7


@dataclass(frozen=True)
class Sample:
    dtype: str
    shape: tuple[int, ...]
    stride: int
    values: np.ndarray

    @classmethod
    def of(cls, tensor: np.ndarray) -> Self:
        # An odd stride does not keep to one column of a matrix.
        stride = tensor.size // SAMPLES | 1
        values = tensor.reshape(-1)[::stride].astype(np.float64)
        return cls(tensor.dtype.name, tensor.shape, stride, values)

    def distance(self, other: "Sample | None") -> float:
        """Over the finite values. No sample, or one of another shape, counts as zeros."""
        theirs = other.values if other and other.shape == self.shape else 0.0
        with np.errstate(invalid="ignore"):
            gaps = self.values - theirs
        return float(np.linalg.norm(gaps[np.isfinite(gaps)]))

    def equals(self, other: "Sample | None") -> bool:
        return other is not None and np.array_equal(self.values, other.values, equal_nan=True)


class Expected(msgspec.Struct, frozen=True):
    dtype: str
    shape: tuple[int, ...]
    stride: int
    values: list[float | None]
    """Every `stride`-th value in row-major order. None stands for any that is not finite."""
    tolerance: float
    """For the Euclidean distance from `values`."""

    @classmethod
    def of(
        cls,
        sample: Sample,
        start: Sample | None = None,
        rivals: Iterable[Sample | None] = (),
        share: float = OF_CHANGE,
    ) -> Self:
        """`start` is the tensor as shipped, and `rivals` what other rounding made of it.

        A weight barely moves in a few steps, so it is held to a share of its change.
        """
        spread = max((sample.distance(rival) for rival in rivals), default=0.0)
        change, size = sample.distance(start), sample.distance(None)
        tolerance = share * change + OF_VALUE * size + OF_SPREAD * spread + FLOOR
        values = [float(f"{v:.9g}") if np.isfinite(v) else None for v in sample.values]
        return cls(sample.dtype, sample.shape, sample.stride, values, float(f"{tolerance:.3g}"))
