"""Passes that rewrite a forward graph so that it, and the gradient taken of it, run fast."""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import CommonSubexpressionEliminationPass

from gap_edge.exporters.lowerings.activations import pool_before_relu, recompute_hard_swish
from gap_edge.exporters.lowerings.batch_norm import (
    batch_norm_as_scale,
    bias_as_add,
    scale_weights,
    statistics_from_input,
)
from gap_edge.exporters.lowerings.depthwise import (
    depthwise_as_bands,
    depthwise_as_matrix,
    depthwise_as_tiles,
)
from gap_edge.exporters.lowerings.patches import convolution_as_patches
from gap_edge.exporters.lowerings.rewriting import Lowering, rewrite
from gap_edge.exporters.lowerings.scalars import match_scalar_rank
from gap_edge.exporters.lowerings.transposes import merge_transposed_axes, sink_transposes
from gap_edge.exporters.lowerings.winograd import winograd

PASSES: tuple[Lowering, ...] = (
    bias_as_add,
    batch_norm_as_scale,
    statistics_from_input,
    scale_weights,
    pool_before_relu,
    depthwise_as_matrix,
    depthwise_as_bands,
    depthwise_as_tiles,
    winograd,
    convolution_as_patches,
    sink_transposes,
    merge_transposed_axes,
    match_scalar_rank,
    recompute_hard_swish,
)


def lower(model: ir.Model, weights: Sequence[str], passes: Sequence[Lowering] = PASSES) -> ir.Model:
    """A copy of the model that computes the same outputs from the same inputs.

    Only nodes that depend on the inputs named in `weights` are rewritten.
    """
    model = model.clone()
    for lowering in passes:
        rewrite(model, weights, lowering)
    # ONNX Runtime would do this too, but may keep the later of two nodes and so upset the order.
    CommonSubexpressionEliminationPass()(model)
    return model
