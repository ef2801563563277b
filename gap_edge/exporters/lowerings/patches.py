"""Any 2-D convolution as a matrix product with its input's patches."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op
from gap_edge.exporters.lowerings.layouts import CHWN, convolution, pick


def convolution_as_patches(g: Builder, op: Op) -> Value | None:
    """Gathered in CHWN, a patch's elements fall in the order that PyTorch keeps the weights in."""
    conv = convolution(op)
    if conv is None:
        return None
    rows, columns = conv.rows.taps()[:, None, :, None], conv.columns.taps()[:, None, :]
    patches = pick(g, conv.x, CHWN, rows, columns)
    fan_in = conv.inputs // conv.groups * conv.taps
    bias = conv.bias and g.reshape(conv.bias, (conv.outputs, 1))
    if conv.groups == 1:
        weight = g.reshape(conv.weight, (conv.outputs, fan_in))
        return CHWN.leave(g, g.Gemm(weight, g.reshape(patches, (fan_in, DYNAMIC)), bias), op.y)
    weight = g.reshape(conv.weight, (conv.groups, conv.outputs // conv.groups, fan_in))
    y = g.MatMul(weight, g.reshape(patches, (conv.groups, fan_in, DYNAMIC)))
    return CHWN.leave(g, g.Add(g.reshape(y, (conv.outputs, DYNAMIC)), bias) if bias else y, op.y)
