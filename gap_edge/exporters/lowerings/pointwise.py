"""A 1x1 convolution as one matrix product over the whole batch."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op
from gap_edge.exporters.lowerings.layouts import CHWN, HWNC, convolution, pick


def pointwise_as_gemm(g: Builder, op: Op) -> Value | None:
    """Either layout serves, so it takes the one that the network's other convolutions need."""
    conv = convolution(op)
    if conv is None or conv.taps != 1 or conv.groups != 1:
        return None
    weight = g.reshape(conv.weight, (conv.outputs, conv.inputs))
    positions = conv.rows.taps().T, conv.columns.taps()
    if any(node.op_type == "Conv" and Op(node).attribute("group", 1) > 1 for node in g.graph):
        x = g.reshape(pick(g, conv.x, CHWN, *positions), (conv.inputs, DYNAMIC))
        bias = conv.bias and g.reshape(conv.bias, (conv.outputs, 1))
        return CHWN.leave(g, g.Gemm(weight, x, bias), op.y)
    x = g.reshape(pick(g, conv.x, HWNC, *positions), (DYNAMIC, conv.inputs))
    return HWNC.leave(g, g.Gemm(x, weight, conv.bias, transB=1), op.y)
