"""Name the inside of a graph so that nothing clashes with its inputs and outputs."""

import onnx_ir as ir


def number_values(model: ir.Model) -> None:
    """Name nodes, their results and constants by position."""
    graph = model.graph
    constants = list(graph.initializers.values())
    graph.initializers.clear()
    for index, constant in enumerate(constants):
        constant.name = f"Constant_{index}"
        graph.register_initializer(constant)
    for index, node in enumerate(graph):
        node.name = f"{node.op_type}_{index}"
        for position, value in enumerate(node.outputs):
            if value.name != "" and not value.is_graph_output():
                value.name = f"{node.name}_{position}"
