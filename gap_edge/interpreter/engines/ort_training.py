"""The `ort-training` engine: onnxruntime-training computes the gradients and takes Adam's steps."""

import importlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

from gap_edge.bundle.manifest import GRADIENT, OUTPUT, Graph
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import MissingDependencyError
from gap_edge.interpreter.engines.standard import StandardEngine
from gap_edge.interpreter.sessions import running, session_options

LEARNING_RATE = "learning_rate"
"""The checkpoint property that holds Adam's rate."""

Tensors = dict[str, np.ndarray]


def training_api() -> ModuleType:
    """onnxruntime.training.api, or an error that says how to get it."""
    try:
        return importlib.import_module("onnxruntime.training.api")
    except ImportError as error:
        raise MissingDependencyError(
            "The ort-training engine needs onnxruntime-training-cpu 1.19.2 and PyTorch, in an "
            f"environment of their own ({error}). In gap-edge's repository, run "
            "scripts/make-ort-training-env and then use .venv-ort-training/bin/gap-edge. "
            "Or export with --engine onnxruntime, which needs neither."
        ) from error


class OrtTrainingEngine(StandardEngine):
    """A graph with artifacts gives gradients if it has a loss, and is else an Adam update.

    Weights and gradients stay among the run's tensors, where other graphs read and write them.
    Adam's moments can be reached only through a checkpoint, so they are this engine's own state.
    """

    def __init__(self, bundle: Bundle, threads: int) -> None:
        training_api()
        super().__init__(bundle, threads)
        self._modules: dict[str, _Artifacts] = {}
        self._optimizers: dict[str, _Artifacts] = {}

    def run(self, graph: str, tensors: Mapping[str, np.ndarray]) -> Tensors:
        signature = self.bundle.manifest.graphs[graph]
        if not signature.artifacts:
            return super().run(graph, tensors)
        with running(f"the graph {graph!r} of {self.bundle.path}"):
            inputs = {name: np.asarray(tensors[name], order="C") for name in signature.inputs}
            if "loss" not in signature.outputs:
                return self._update(graph, inputs)
            if graph not in self._modules:
                self._modules[graph] = self._load(graph)
            return self._modules[graph].add_gradients(inputs)

    def release(self) -> None:
        super().release()
        self._modules.clear()

    def save(self) -> Tensors:
        return {graph: loaded.checkpoint() for graph, loaded in self._optimizers.items()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        with running(f"the saved optimizer of {self.bundle.path}"):
            self._optimizers = {graph: self._load(graph, saved[graph].tobytes()) for graph in saved}

    def _update(self, graph: str, inputs: Tensors) -> Tensors:
        """The one scalar input counts the steps. A method sets it to zero to start afresh."""
        ((counter, steps),) = ((name, value) for name, value in inputs.items() if not value.ndim)
        if steps == 0 or graph not in self._optimizers:
            self._optimizers[graph] = self._load(graph)
        return self._optimizers[graph].step(inputs) | {counter: np.asarray(steps + 1, steps.dtype)}

    def _load(self, graph: str, checkpoint: bytes | None = None) -> "_Artifacts":
        return _Artifacts(self.bundle, self.bundle.manifest.graphs[graph], self.threads, checkpoint)


class _Artifacts:
    """One graph's CheckpointState, Module and, for an update, Optimizer."""

    def __init__(self, bundle: Bundle, graph: Graph, threads: int, saved: bytes | None) -> None:
        api = training_api()
        with tempfile.TemporaryDirectory() as folder:  # The API loads only from files.

            def file(role: str, content: bytes | None = None) -> Path:
                path = Path(folder, role)
                path.write_bytes(content or bundle.read(graph.artifacts[role]))
                return path

            self._state = api.CheckpointState.load_checkpoint(file("checkpoint", saved))
            options = session_options(threads)
            options.enable_cpu_mem_arena = False
            self._module = api.Module(file("training"), self._state, session_options=options)
            if "loss" not in graph.outputs:
                self._optimizer = api.Optimizer(file("optimizer"), self._module)
                self._optimizer.set_learning_rate(self._state.properties[LEARNING_RATE])
        self._parameters = dict(iter(self._state.parameters))
        self._learned = {name: p for name, p in self._parameters.items() if p.requires_grad}

    def add_gradients(self, inputs: Tensors) -> Tensors:
        for name, parameter in self._parameters.items():
            parameter.data = inputs[name]
        self._module.lazy_reset_grad()
        results = self._module(*(inputs[name] for name in self._module.input_names()))
        results = results if isinstance(results, tuple) else (results,)
        names = (name.removeprefix(OUTPUT) for name in self._module.output_names())
        outputs = {name: np.array(values) for name, values in zip(names, results, strict=True)}
        for name, parameter in self._learned.items():
            total = outputs[GRADIENT + name] = inputs[GRADIENT + name]
            total += parameter.grad
        return outputs

    def step(self, inputs: Tensors) -> Tensors:
        for name, parameter in self._learned.items():
            parameter.data = inputs[name]
            parameter.grad[...] = inputs[GRADIENT + name]  # `grad` is a view of the buffer.
        self._optimizer.step()
        weights = {name: parameter.data.copy() for name, parameter in self._learned.items()}
        return weights | {GRADIENT + name: np.zeros_like(w) for name, w in weights.items()}

    def checkpoint(self) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "checkpoint")
            type(self._state).save_checkpoint(self._state, path, include_optimizer_state=True)
            return np.fromfile(path, np.uint8)
