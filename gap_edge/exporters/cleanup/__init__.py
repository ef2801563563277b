"""The passes that turn a fresh ONNX export into a lean graph. They leave its inputs alone."""

import onnx_ir as ir
from onnx_ir.passes import common

from gap_edge.exporters.cleanup.batch_norm import fold_batch_norm
from gap_edge.exporters.cleanup.constants import fold_constants, lift_constants
from gap_edge.exporters.cleanup.names import number_values
from gap_edge.exporters.cleanup.shapes import (
    drop_full_slices,
    fix_target_shapes,
    infer_shapes,
    measure_used_inputs,
)

__all__ = ["clean", "fold_batch_norm", "number_values"]

PASSES = (
    common.InlinePass(),
    fold_constants,
    fix_target_shapes,
    drop_full_slices,
    lift_constants,
    common.RemoveUnusedNodesPass(),
    measure_used_inputs,
    common.IdentityEliminationPass(),
    common.CommonSubexpressionEliminationPass(),
    common.RemoveUnusedNodesPass(),
    common.RemoveUnusedOpsetsPass(),
    infer_shapes,
)


def clean(model: ir.Model) -> None:
    """Run every pass, in place."""
    for run in PASSES:
        run(model)
