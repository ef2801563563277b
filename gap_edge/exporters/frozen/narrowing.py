"""Store the prefix's large weights in fewer bits. ONNX Runtime widens them once, as it loads."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
import torch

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
            scales = (np.abs(values).max(inner, keepdims=True) / 127).clip(min=1e-30)
            _store(prefix.graph, weight, (values / scales).round().astype(np.int8), scales)
    return in_halves(prefix)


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


def _store(
    graph: ir.Graph,
    weight: ir.Value,
    narrow: np.ndarray,
    scales: np.ndarray | None = None,
) -> None:
    def constant(kind: str, values: np.ndarray) -> ir.Value:
        value = ir.val(f"{weight.name}_{kind}", const_value=ir.tensor(values))
        graph.register_initializer(value)
        return value

    nodes = [ir.node("Cast", [constant("narrow", narrow)], {"to": FLOAT})]
    if scales is not None:
        nodes.append(ir.node("Mul", [nodes[0].outputs[0], constant("scales", scales)]))
    for node in nodes:
        node.outputs[0].type, node.outputs[0].shape = weight.type, weight.shape
    graph.insert_before(min(weight.consumers(), key=list(graph).index), nodes)
    weight.replace_all_uses_with(nodes[-1].outputs[0])
    del graph.initializers[str(weight.name)]
