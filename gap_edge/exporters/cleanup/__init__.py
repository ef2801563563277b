"""The passes that turn a fresh ONNX export into a lean graph. They leave its inputs alone."""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript.rewriter import rewrite
from onnxscript.rewriter.rules.common import fuse_batchnorm_into_conv_rule

from gap_edge.exporters.cleanup.constants import fold_constants, lift_constants
from gap_edge.exporters.cleanup.names import number_values
from gap_edge.exporters.cleanup.shapes import (
    drop_full_slices,
    fix_target_shapes,
    infer_shapes,
    measure_used_inputs,
)

__all__ = ["clean", "fold_batch_norm", "infer_shapes", "number_values"]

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


def fold_batch_norm(model: ir.Model) -> None:
    """Merge each BatchNorm into the convolution before it, where all their weights are constant."""
    for index, node in enumerate(model.graph):
        # The rule passes over a shared bias, as the zeros of a convolution with none are by now.
        bias = node.inputs[2] if node.op_type == "Conv" and len(node.inputs) > 2 else None
        if bias is not None and bias.const_value is not None:
            own = ir.val(f"bias_{index}", const_value=ir.tensor(bias.const_value.numpy()))
            model.graph.register_initializer(own)
            node.replace_input_with(2, own)
    rewrite(model, [fuse_batchnorm_into_conv_rule])
