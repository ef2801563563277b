"""The `onnxruntime` engine: the exporter wrote the gradients, so every graph is plain inference."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from gap_edge.bundle.manifest import OUTPUT, Graph
from gap_edge.bundle.reader import Bundle
from gap_edge.interpreter import heap
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.sessions import open_session, running, session_options

LIGHT_BYTES_PER_PHOTO = 64_000
LIGHT_INPUT_BYTES = 8_000_000


class StandardEngine(Engine):
    def __init__(self, bundle: Bundle, threads: int) -> None:
        self.bundle = bundle
        self.threads = threads
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}

    def run(self, graph: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        signature = self.bundle.manifest.graphs[graph]
        with running(f"the graph {graph!r} of {self.bundle.path}"):
            inputs = {name: np.asarray(tensors[name], order="C") for name in signature.inputs}
            session = self._sessions.get(graph) or self._open(graph, inputs)
            binding = session.io_binding()
            for name, values in inputs.items():
                binding.bind_cpu_input(name, values)
            fresh = [name for name in signature.outputs if name not in signature.in_place]
            for name in fresh:
                binding.bind_output(OUTPUT + name)
            outputs = {name: inputs[name] for name in signature.in_place}
            for name, values in outputs.items():
                binding.bind_output(
                    OUTPUT + name, "cpu", 0, values.dtype.type, values.shape, values.ctypes.data
                )
            session.run_with_iobinding(binding)
            # Copies, because a view would not outlive the binding.
            results = zip(fresh, binding.get_outputs_as_ortvaluevector(), strict=False)
            return outputs | {name: value.numpy().copy() for name, value in results}

    def release(self) -> None:
        self._sessions = {}
        heap.trim()

    def _open(self, graph: str, inputs: Mapping[str, np.ndarray]) -> onnxruntime.InferenceSession:
        signature = self.bundle.manifest.graphs[graph]
        reads_photos = not {"images", "activations"}.isdisjoint(signature.inputs)
        if reads_photos:
            self.release()  # Such a graph starts a new phase, which needs the last one's memory.
        options = session_options(1 if _is_light(signature, inputs) else self.threads)
        # Without an arena, every large value is paged in anew on each step. But arenas keep their
        # peaks, so only the graphs that work on photos or weights have one.
        options.enable_cpu_mem_arena = reads_photos or bool(signature.in_place)
        session = self._sessions[graph] = open_session(b"".join(self.bundle.graph(graph)), options)
        heap.trim()
        return session


def _is_light(graph: Graph, inputs: Mapping[str, np.ndarray]) -> bool:
    """Whether threads would wait for one another longer than they work."""
    held = sum(values.nbytes for name, values in inputs.items() if name != "activations")
    return graph.working_bytes.per_batch_photo < LIGHT_BYTES_PER_PHOTO and held < LIGHT_INPUT_BYTES
