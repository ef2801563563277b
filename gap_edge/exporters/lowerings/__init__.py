"""Passes that rewrite a forward graph so that it, and its gradient, run fast."""

from collections.abc import Sequence

import onnx_ir as ir


def lower(model: ir.Model, weights: Sequence[str]) -> ir.Model:
    """A copy of the model that computes the same outputs from the same inputs."""
    return model.clone()
