"""Put a graph into a bundle, with the description that a host calls it by."""

from collections.abc import Collection
from typing import cast

import onnx_ir as ir

from gap_edge.bundle.manifest import GRADIENT, OUTPUT, DataType, Graph, Port
from gap_edge.bundle.writer import BundleWriter
from gap_edge.exporters.footprint import working_bytes

ELEMENTWISE = {"Add", "Sub", "Mul", "Div"}


def pack(
    writer: BundleWriter, name: str, model: ir.Model, constants: Collection[str] = ()
) -> Graph:
    """Inputs named in `constants` are left for the host to append as initializers."""
    graph = model.graph
    inputs = {str(value.name): value for value in graph.inputs}
    outputs = {str(value.name).removeprefix(OUTPUT): value for value in graph.outputs}
    in_place = tuple(
        name
        for name in outputs
        if name in inputs
        and (name.startswith(GRADIENT) or _is_spent_before(inputs[name], outputs[name]))
    )
    appended = tuple(name for name in inputs if name in constants)
    folded = _made_of(graph, appended) if appended else set()
    working = working_bytes(model, {OUTPUT + name for name in in_place} | folded)
    for constant in appended:
        graph.inputs.remove(inputs.pop(constant))
    for node in graph:
        # Stack traces would put the exporting machine's paths into the bundle.
        node.metadata_props.clear()
        node.doc_string = None
    return Graph(
        writer.add(f"graphs/{name}.onnx", ir.to_proto(model).SerializeToString()),
        {name: _port(value) for name, value in inputs.items()},
        {name: _port(value) for name, value in outputs.items()},
        appended,
        in_place,
        working_bytes=working,
    )


def _made_of(graph: ir.Graph, constants: Collection[str]) -> set[str]:
    """The values that follow from constants alone, which ONNX Runtime computes as it loads."""
    known = {*constants, *graph.initializers}
    for node in graph:
        if all(value is None or value.name in known for value in node.inputs):
            known.update(str(value.name) for value in node.outputs)
    return known


def _port(value: ir.Value) -> Port:
    assert value.dtype is not None and value.shape is not None, value
    sizes = tuple(size if isinstance(size, int) else None for size in value.shape)
    return Port(cast(DataType, value.dtype.numpy().name), sizes)


def _is_spent_before(old: ir.Value, new: ir.Value) -> bool:
    """Whether every read of `old` must come before the elementwise op that writes `new`."""
    writer = new.producer()
    if writer is None or old.shape != new.shape or old.dtype != new.dtype:
        return False
    # Other ops might hand on a view of `old`, to be read later.
    if any(node.op_type not in ELEMENTWISE for node in (writer, *old.consumers())):
        return False
    before, pending = {writer}, [writer]
    while pending:
        fresh = set(pending.pop().predecessors()) - before
        before |= fresh
        pending += fresh
    return before.issuperset(old.consumers())
