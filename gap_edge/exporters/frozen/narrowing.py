"""Store the prefix's large weights in fewer bits. ONNX Runtime widens them once, as it loads."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass

from gap_edge.exporters.cleanup import infer_shapes, number_values
from gap_edge.exporters.frozen.network import Network
from gap_edge.method.probes import PROBES, probe_images

# Smaller tensors, such as biases and depthwise filters, would add much error and save little.
LEAST_VALUES = 8192
LEAST_SHORTENED = 100_000
# Rounding alone moves a tensor by under 2⁻¹¹. More means overflow, or values flushed toward zero.
MOST_ROUNDING = 2**-11
MOST_DRIFT = 0.01
PRODUCTS = {"Conv", "Gemm", "MatMul"}
FLOAT = ir.DataType.FLOAT


def halved_if_harmless(network: Network) -> Network:
    """Judged on made-up pictures alone, so that one checkpoint always gives one prefix."""
    prefix = in_halves(network.prefix)
    if len(prefix.graph) == len(network.prefix.graph):
        return network
    small = network.rounded_to(prefix)
    probes = probe_images(PROBES, network.preprocessing.shape)
    return small if network.answers(probes).drift(small.answers(probes)) <= MOST_DRIFT else network


def in_halves(prefix: ir.Model) -> ir.Model:
    """A copy with each large weight that half precision can hold in that."""
    prefix = prefix.clone()
    for _, weight, values in _large_weights(prefix.graph):
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float16)
        if np.abs(rounded - values).mean() <= MOST_ROUNDING * np.abs(values).mean():
            _store(prefix.graph, weight, rounded)
    return prefix


def in_bytes(prefix: ir.Model) -> ir.Model:
    """A copy with each large filter or matrix in int8, on a scale for each output channel."""
    prefix = prefix.clone()
    for node, weight, values in _large_weights(prefix.graph):
        if node.op_type in PRODUCTS and node.inputs[1] is weight:
            outputs_first = node.op_type == "Conv" or node.attributes.get_int("transB") == 1
            inner = tuple(range(1, values.ndim) if outputs_first else range(values.ndim - 1))
            _store(prefix.graph, weight, *_in_steps(values, inner, 127))
    return in_halves(prefix)


def in_int8(encoder: ir.Model) -> ir.Model:
    """A copy that multiplies by its matrices in int8.

    Each photo sets its own ranges, so no calibration can fail on a camera unlike the source.
    """
    encoder = encoder.clone()
    graph = encoder.graph
    for node in list(graph):
        if node.op_type == "MatMul" and (weight := node.inputs[1]) and weight.const_value:
            # With all 8 bits, sums saturate on x86 processors that lack VNNI.
            steps, sizes = _in_steps(weight.const_value.numpy(), (-2,), 64)
            tape = ir.tape.Tape()
            x, size, zero = tape.op_multi_out(
                "DynamicQuantizeLinear", node.inputs[:1], num_outputs=3
            )
            sums = tape.op("MatMulInteger", [x, _beside(graph, weight, "steps", steps), zero])
            size = tape.op("Mul", [size, _beside(graph, weight, "sizes", sizes.squeeze(-2))])
            y = tape.op("Mul", [tape.op("Cast", [sums], {"to": FLOAT}), size])
            ir.convenience.replace_nodes_and_values(
                graph, node, [node], tape.nodes, node.outputs, [y]
            )
    RemoveUnusedNodesPass()(encoder)
    number_values(encoder)
    infer_shapes(encoder)
    return in_halves(encoder)


def shortened(values: np.ndarray) -> np.ndarray:
    """A large float32 tensor at bfloat16's precision, which deflates to half its size."""
    if values.dtype != np.float32 or values.size < LEAST_SHORTENED:
        return values
    return torch.tensor(values).bfloat16().float().numpy()


def _large_weights(graph: ir.Graph) -> Iterator[tuple[ir.Node, ir.Value, np.ndarray]]:
    """Each with a node that reads it."""
    for node in list(graph):
        for weight in filter(None, dict.fromkeys(node.inputs)):
            tensor = weight.const_value if weight.is_initializer() else None
            if tensor is not None and tensor.dtype == FLOAT and tensor.size >= LEAST_VALUES:
                yield node, weight, tensor.numpy()


def _in_steps(
    values: np.ndarray, axes: tuple[int, ...], most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers up to `most`, and the size of a step, which is one along these axes."""
    sizes = (np.abs(values).max(axes, keepdims=True) / most).clip(min=1e-30)
    return (values / sizes).round().astype(np.int8), sizes


def _beside(graph: ir.Graph, weight: ir.Value, kind: str, values: np.ndarray) -> ir.Value:
    value = ir.val(f"{weight.name}_{kind}_{len(graph.initializers)}", const_value=ir.tensor(values))
    graph.register_initializer(value)
    return value


def _store(
    graph: ir.Graph,
    weight: ir.Value,
    narrow: np.ndarray,
    scales: np.ndarray | None = None,
) -> None:
    nodes = [ir.node("Cast", [_beside(graph, weight, "narrow", narrow)], {"to": FLOAT})]
    if scales is not None:
        factors = [nodes[0].outputs[0], _beside(graph, weight, "scales", scales)]
        nodes.append(ir.node("Mul", factors))
    for node in nodes:
        node.outputs[0].type, node.outputs[0].shape = weight.type, weight.shape
    graph.insert_before(min(weight.consumers(), key=list(graph).index), nodes)
    weight.replace_all_uses_with(nodes[-1].outputs[0])
    del graph.initializers[str(weight.name)]
