"""Scalars of the same rank as the tensors that they meet."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import Op


def match_scalar_rank(g: Builder, op: Op) -> Value | None:
    """It matters most to an update, in which a rate meets the weights of 1x1 convolutions."""
    operands = g.at_full_rank(op.type, op.inputs)
    if operands == op.inputs:
        return None
    return with_shape_of(g.op(op.type, *operands), op.y)
