"""Applying one lowering to a graph."""

from collections.abc import Callable, Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from gap_edge.exporters.autodiff.backward import depending_on
from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import Op

# Writes another way to compute the op's output, or gives None to leave the op as it is.
Lowering = Callable[[Builder, Op], ir.Value | None]


def rewrite(model: ir.Model, weights: Sequence[str], lowering: Lowering) -> None:
    """Offer the lowering, in order, each node that depends on the weights. Works in place."""
    graph = model.graph
    active = depending_on((value for value in graph.inputs if value.name in weights), graph)
    g = Builder(graph, f"{lowering.__name__}_")
    for node in list(graph):
        first, *others = node.outputs
        if first in active and not any(y.uses() or y.is_graph_output() for y in others):
            g.cursor = node
            if (replacement := lowering(g, Op(node))) is not None:
                _replace(g, first, replacement)
    RemoveUnusedNodesPass()(model)


def _replace(g: Builder, old: ir.Value, new: ir.Value) -> None:
    if old.is_graph_output():
        # A value that is already in use, or is an input, must keep its name.
        is_fresh = new.producer() is not None and not new.uses() and not new.is_graph_output()
        new = new if is_fresh else g.Identity(new)
        new.name, old.name = old.name, new.name
    old.replace_all_uses_with(with_shape_of(new, old), replace_graph_outputs=True)
