"""The reverse-mode pass: walk the forward nodes backwards and apply each one's rule."""

from collections.abc import Iterable, Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from gap_edge.exporters.autodiff.builder import Builder, with_shape_of
from gap_edge.exporters.autodiff.op import Op, producer, unexpanded
from gap_edge.exporters.autodiff.registry import RULES, NoGradientRule
from gap_edge.exporters.autodiff.schedule import schedule
from gap_edge.surgery.capture import LAYER

# Their gradient is zero wherever it exists.
_PIECEWISE_CONSTANT = {"Ceil", "Floor", "Round", "Sign"}


def add_gradients(model: ir.Model, loss: str, weights: Sequence[str]) -> ir.Model:
    """A copy of the model that also accumulates the gradient of its scalar output `out/<loss>`.

    Each input `w` in `weights` gains an input `gradient/<w>` and an output `out/gradient/<w>`,
    which is that input plus dloss/dw. Only one node reads the input, and the output depends on
    that node, so a host may bind both to one buffer. Nodes are in the order to run them in.
    """
    model = model.clone()
    graph = model.graph
    forward = list(graph)
    g = Builder(graph, "backward")
    inputs = {value.name: value for value in graph.inputs}
    active = depending_on((inputs[name] for name in weights), forward)

    gradients: dict[ir.Value, ir.Value] = {}
    for name in weights:
        weight = inputs[name]
        gradients[weight] = ir.Value(name=f"gradient/{name}", type=weight.type, shape=weight.shape)
        graph.inputs.append(gradients[weight])

    objective = {value.name: value for value in graph.outputs}[f"out/{loss}"]
    if objective in active:
        gradients[objective] = g.expand_like(g.constant(1.0), objective)
    for node in reversed(forward):
        arriving = [gradients.pop(output, None) for output in node.outputs]
        if any(arriving):
            for value, gradient in _apply_rule(g, node, arriving, active):
                gradients[value] = _accumulate(g, gradients.get(value), gradient)

    for name in weights:
        total = gradients[inputs[name]]
        total = g.Identity(total) if total.is_graph_input() else total
        total.name = f"out/gradient/{name}"
        graph.outputs.append(with_shape_of(total, inputs[name]))
    RemoveUnusedNodesPass()(model)
    earlier = set(forward)
    schedule(graph, [node for node in graph if node not in earlier])
    RemoveUnusedNodesPass()(model)
    return model


def depending_on(weights: Iterable[ir.Value], nodes: Iterable[ir.Node]) -> set[ir.Value]:
    """The values that change smoothly with the weights."""
    active = set(weights)
    for node in nodes:
        if node.op_type not in _PIECEWISE_CONSTANT and not active.isdisjoint(node.inputs):
            active.update(y for y in node.outputs if y.dtype and y.dtype.is_floating_point())
    return active


def _apply_rule(
    g: Builder, node: ir.Node, arriving: list[ir.Value | None], active: set[ir.Value]
) -> Iterable[tuple[ir.Value, ir.Value]]:
    while arriving[-1] is None:
        arriving.pop()
    result = RULES[node.op_type](g, Op(node), *arriving) if node.op_type in RULES else None
    leaving = dict(enumerate(result if isinstance(result, Sequence) else [result]))
    for index, value in enumerate(node.inputs):
        if value is not None and value in active:
            gradient = leaving.get(index)
            if gradient is None:
                raise NoGradientRule(node.op_type, node.metadata_props.get(LAYER, ""))
            yield value, with_shape_of(gradient, value)


def _accumulate(g: Builder, total: ir.Value | None, gradient: ir.Value) -> ir.Value:
    """total + gradient, without storing the gradient by itself where that can be avoided."""
    if total is None:
        return gradient
    if (gemm := producer(gradient, "Gemm")) and gemm.optional(2) is None and not gradient.uses():
        return with_shape_of(g.Gemm(*gemm.inputs, total, **gemm.attributes), total)
    return with_shape_of(g.Add(total, unexpanded(gradient)), total)
