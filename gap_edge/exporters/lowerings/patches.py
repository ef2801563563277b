"""Any 2-D convolution as a matrix product with its input's patches."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import DYNAMIC, Op
from gap_edge.exporters.lowerings.layouts import CHWN, Convolution, convolution, pick


def convolution_as_patches(g: Builder, op: Op) -> Value | None:
    """A plain 1x1 convolution's patches are its input as it stands, so it is just the product."""
    conv = convolution(op)
    if conv is None:
        return None
    product = g.Gemm if conv.groups == 1 else g.MatMul
    return CHWN.leave(g, product(*as_matrices(g, conv)), op.y)


def as_matrices(g: Builder, conv: Convolution) -> tuple[Value, Value]:
    """The weights and the patches. In CHWN, a patch falls in the order of PyTorch's weights."""
    rows, columns = conv.rows.taps()[:, None, :, None], conv.columns.taps()[:, None, :]
    patches = pick(g, conv.x, CHWN, rows, columns)
    groups = [conv.groups] if conv.groups > 1 else []
    fan_in = conv.inputs // conv.groups * conv.taps
    weight = g.reshape(conv.weight, (*groups, conv.outputs // conv.groups, fan_in))
    return weight, g.reshape(patches, (*groups, fan_in, DYNAMIC))
