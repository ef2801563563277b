"""Write a method's learning steps as onnxruntime-training artifacts."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np
import onnx_ir as ir

from gap_edge.bundle.manifest import GRADIENT, Graph, Port, WorkingBytes
from gap_edge.bundle.writer import BundleWriter
from gap_edge.exporters.ort_training.artifacts import FILES, generate
from gap_edge.exporters.ort_training.decompose import decompose
from gap_edge.exporters.packing import pack
from gap_edge.method.recipe import Call

# The names under which method/optimizers.py keeps Adam's state.
ADAM_STEPS = "adam.steps"
ADAM_MEAN = "adam.mean/"
# A Module holds the weights, their gradients and a call's new gradients. Loading takes one more.
WEIGHT_COPIES = 4


class ArtifactPacker:
    """Takes a bundle's calls in the order in which its programs first make them."""

    def __init__(self, writer: BundleWriter, tensors: Mapping[str, np.ndarray]) -> None:
        self._writer = writer
        self._tensors = tensors
        self._by_weights: dict[frozenset[str], dict[str, str]] = {}

    def pack(self, name: str, call: Call, forward: ir.Model) -> Graph | None:
        """None for a call that is a plain graph on both engines."""
        if call.learns:
            return self._gradients(name, list(call.learns), forward)
        reads = [str(value.name) for value in forward.graph.inputs]
        weights = [read.removeprefix(ADAM_MEAN) for read in reads if read.startswith(ADAM_MEAN)]
        artifacts = self._by_weights.get(frozenset(weights))
        if artifacts is None or not all(GRADIENT + weight in reads for weight in weights):
            return None
        ports = self._ports([*weights, *(GRADIENT + weight for weight in weights), ADAM_STEPS])
        return Graph(artifacts["optimizer"], ports, ports, artifacts=artifacts)

    def _gradients(self, name: str, weights: list[str], forward: ir.Model) -> Graph:
        adam = all(ADAM_MEAN + weight in self._tensors for weight in weights)
        forward = forward.clone()
        decompose(forward)
        files = generate(forward, weights, self._tensors, adam)
        artifacts = {
            role: self._writer.add(f"artifacts/{name}/{FILES[role]}", content)
            for role, content in files.items()
        }
        self._by_weights[frozenset(weights)] = artifacts
        graph = pack(self._writer, name, forward)
        gradients = self._ports([GRADIENT + weight for weight in weights])
        return msgspec.structs.replace(
            graph,
            inputs=graph.inputs | gradients,
            outputs=graph.outputs | gradients,
            in_place=tuple(gradients),
            artifacts=artifacts,
            working_bytes=_working_bytes(forward, graph.working_bytes, len(files["checkpoint"])),
        )

    def _ports(self, names: list[str]) -> dict[str, Port]:
        return {name: Port("float32", self._tensors[name].shape) for name in names}


def _working_bytes(forward: ir.Model, alone: WorkingBytes, weights: int) -> WorkingBytes:
    """An upper bound, as if the backward pass kept every value of the forward one."""
    shapes = (value.shape for node in forward.graph for value in node.outputs)
    batched = (shape for shape in shapes if shape is not None and shape.is_dynamic())
    kept = 4 * sum(math.prod(size for size in shape if isinstance(size, int)) for shape in batched)
    return WorkingBytes(WEIGHT_COPIES * weights + kept, kept, alone.per_roll_photo)
