"""Keeping fewer and smaller maps around activations."""

from onnx_ir import Value

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import Op, producer, used_once
from gap_edge.exporters.autodiff.schedule import recomputed


def pool_before_relu(g: Builder, op: Op) -> Value | None:
    """The two commute, and the pooled map is the smaller one to rectify and to keep."""
    relu = producer(op.x, "Relu") if op.type == "MaxPool" and used_once(op.x) else None
    if relu is None:
        return None
    return g.Relu(with_shape_of(g.MaxPool(relu.x, **op.attributes), op.y))


def recompute_hard_swish(g: Builder, op: Op) -> Value | None:
    """Its own gradient needs its input, so the next layer's can do without its output."""
    return recomputed(g.HardSwish(op.x)) if op.type == "HardSwish" else None
