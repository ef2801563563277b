"""Call generate_artifacts, and mend what it writes."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from gap_edge.bundle.manifest import OUTPUT
from gap_edge.errors import ExportError
from gap_edge.exporters.autodiff import NoGradientRule
from gap_edge.exporters.trace import IR_VERSION, layer_of
from gap_edge.interpreter.engines.ort_training import LEARNING_RATE, training_api
from gap_edge.method.optimizers import ADAM_BETAS, ADAM_EPSILON, ADAM_RATE
from gap_edge.surgery.capture import first_line, quietly

FILES = {
    "training": "training_model.onnx",
    "eval": "eval_model.onnx",
    "optimizer": "optimizer_model.onnx",
    "checkpoint": "checkpoint",
}
LOSS = OUTPUT + "loss"
_PYTORCH_ADAM = 0  # The default mode adds epsilon before correcting the bias.
_STDERR = 2
_NO_GRADIENT = re.compile(r"gradient builder has not been registered: (\w+)")


def generate(
    forward: ir.Model, weights: Sequence[str], tensors: Mapping[str, np.ndarray], adam: bool
) -> dict[str, bytes]:
    """The four files by role. Shipped arrays other than `weights` become frozen parameters."""
    api = training_api()
    from onnxruntime.training import artifacts, onnxblock

    model = forward.clone()
    parameters = _embed_parameters(model, weights, tensors)
    with _contained() as folder:
        paths = {role: Path(folder, name) for role, name in FILES.items()}
        optimizer = onnxblock.optim.AdamW(betas=ADAM_BETAS, eps=ADAM_EPSILON)
        try:
            artifacts.generate_artifacts(
                ir.to_proto(model),
                requires_grad=list(weights),
                frozen_params=[name for name in parameters if name not in weights],
                optimizer=optimizer if adam else artifacts.OptimType.SGD,
                artifact_directory=folder,
                loss_input_names=[LOSS],
                additional_output_names=[v.name for v in model.graph.outputs if v.name != LOSS],
            )
        except Exception as error:  # Its failures share no base class.
            raise _explained(error, model) from error
        _mend_optimizer(paths["optimizer"])
        if adam:
            state = api.CheckpointState.load_checkpoint(paths["checkpoint"])
            state.properties[LEARNING_RATE] = ADAM_RATE
            api.CheckpointState.save_checkpoint(state, paths["checkpoint"])
        return {role: path.read_bytes() for role, path in paths.items()}


@contextlib.contextmanager
def _contained() -> Iterator[str]:
    """Give generate_artifacts a folder of its own, and no console.

    It deletes any temp.onnx from the current folder, and its C++ side logs hundreds of lines at a
    level that cannot be set.
    """
    with contextlib.ExitStack() as undo, Path(os.devnull).open("wb") as nowhere, quietly():
        folder = undo.enter_context(tempfile.TemporaryDirectory())
        undo.enter_context(contextlib.chdir(folder))
        console = os.dup(_STDERR)
        undo.callback(os.close, console)
        undo.callback(os.dup2, console, _STDERR)
        os.dup2(nowhere.fileno(), _STDERR)
        yield folder


def _embed_parameters(
    model: ir.Model, weights: Sequence[str], tensors: Mapping[str, np.ndarray]
) -> list[str]:
    """generate_artifacts looks for parameters among the initializers."""
    names = []
    for value in list(model.graph.inputs):
        name = str(value.name)
        shipped = tensors.get(name)
        if shipped is None or shipped.dtype != np.float32 or value.shape != shipped.shape:
            continue
        if shipped.ndim or name in weights:
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(shipped, name=name)
            model.graph.register_initializer(value)
            names.append(name)
    return names


def _mend_optimizer(path: Path) -> None:
    model = ir.load(path)
    model.ir_version = IR_VERSION  # It gets the installed onnx's, which the runtime cannot load.
    for node in model.graph:
        if node.op_type == "AdamWOptimizer":
            node.attributes.add(ir.AttrInt64("adam_mode", _PYTORCH_ADAM))
    ir.save(model, path)


def _explained(error: Exception, model: ir.Model) -> ExportError:
    if found := _NO_GRADIENT.search(str(error)):
        layers = (layer_of(node) for node in reversed(model.graph) if node.op_type == found[1])
        return NoGradientRule(found[1], next(layers, ""))
    return ExportError(
        f"onnxruntime-training cannot differentiate this model: {first_line(error)}\n"
        "Try a shallower --depth, or --engine onnxruntime."
    )
