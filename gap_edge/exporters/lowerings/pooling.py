"""Max pooling ahead of the activation."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import Op, producer, used_once


def pool_before_relu(g: Builder, op: Op) -> Value | None:
    """The two commute, and the pooled map is the smaller one to rectify and to keep."""
    relu = producer(op.x, "Relu") if op.type == "MaxPool" and used_once(op.x) else None
    return relu and g.Relu(with_shape_of(g.MaxPool(relu.x, **op.attributes), op.y))
