"""The gradient rules, by family. Importing a family registers its rules."""

from gap_edge.exporters.autodiff.rules import (
    activations,
    arithmetic,
    indexing,
    linear,
    normalization,
    pooling,
    reductions,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "indexing",
    "linear",
    "normalization",
    "pooling",
    "reductions",
    "shapes",
]
