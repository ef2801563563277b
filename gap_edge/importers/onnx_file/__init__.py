"""A classifier in a plain ONNX file, run by PyTorch so that it can be cut and differentiated."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
import torch
from torch import Tensor

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers import statements
from gap_edge.importers.foreign import ALL_SETTINGS, ONE_OUTPUT, Foreign, Settings, for_channels
from gap_edge.importers.onnx_file.network import Network
from gap_edge.photos import Preprocessing
from gap_edge.surgery.capture import first_line
from gap_edge.surgery.head import split_head
from gap_edge.userfiles.text import literal

OLDEST_OPSET = 9
_ONLY_ERRORS = 4


@dataclass(frozen=True)
class _Original:
    """The user's file in ONNX Runtime, for any number of (C, H, W) images."""

    session: Any
    batch: int
    channels_last: bool

    def __call__(self, images: Tensor) -> list[Tensor]:
        pixels = (images.permute(0, 2, 3, 1) if self.channels_last else images).numpy()
        name = self.session.get_inputs()[0].name
        feeds = ({name: np.repeat(photo[None], self.batch, 0)} for photo in pixels)
        try:
            batches = [self.session.run(None, feed) for feed in feeds]
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise CheckpointError(
                f"The ONNX file fails on images of shape {pixels.shape[1:]}: {first_line(error)}\n"
                "State its size with --preprocess."
            ) from error
        return [
            torch.from_numpy(np.stack([np.atleast_1d(output)[0] for output in outputs]))
            for outputs in zip(*batches, strict=True)
        ]


def load(path: Path, settings: Settings) -> Foreign:
    model, session = _open(path)
    batch, channels, size, channels_last = _layout(path, session)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    stated = {"size"} if size else set()
    size = size or statements.size({"img_size": _literals(metadata).get("imgsz")}) or (224, 224)
    fit: Any = "crop" if size[0] == size[1] else "stretch"
    defaults = Preprocessing(size, fit)
    if metadata.get("author") == "Ultralytics":
        if metadata.get("task") != "classify":
            raise CheckpointError(f"{path} is made to {metadata.get('task')}. Give a classifier.")
        defaults = Preprocessing(size, fit, mean=(0.0,) * 3, std=(1.0,) * 3)
        stated = set(ALL_SETTINGS)
    found = Foreign(
        torch.nn.Identity(),
        "onnx",
        0,
        for_channels(defaults, channels),
        f"{path} in ONNX Runtime",
        original := _Original(session, batch, channels_last),
        frozenset(stated | ({"channels"} if channels == 1 else set())),
    )
    shape = found.told(settings).preprocessing.shape
    outputs = zip(session.get_outputs(), original(torch.zeros(1, *shape)), strict=True)
    scores = {
        port.name: values.shape[1]
        for port, values in outputs
        if values.is_floating_point() and values.ndim > 1 and set(values.shape[2:]) <= {1}
    }
    if not scores:
        raise CheckpointError(
            f"{path} has no output with a score for each class. Give a classifier."
        )
    name = session.get_inputs()[0].name
    network = Network(model, name, list(scores), (batch, *shape), channels_last).eval()
    classes = split_head(network, shape)[1].out_features
    return replace(
        found,
        model=network,
        classes=classes,
        class_names=statements.classes(_literals(metadata), classes),
        assumed=[] if classes in scores.values() else [ONE_OUTPUT],
    )


def _open(path: Path) -> tuple[onnx.ModelProto, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), _ONLY_ERRORS
    try:
        model = onnx.load(path, format="protobuf")
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # protobuf, onnx and ONNX Runtime each have their own errors
        raise CheckpointError(
            f"ONNX Runtime cannot load {path}: {first_line(error)}\nCopy it again, with any file "
            "of weights that lay beside it."
        ) from error
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    if opset < OLDEST_OPSET:
        raise CheckpointError(f"{path} has opset {opset}. Export it with {OLDEST_OPSET} or later.")
    return onnx.inliner.inline_local_functions(model) if model.functions else model, session


def _layout(path: Path, session: Any) -> tuple[int, int, tuple[int, int] | None, bool]:
    """The batch, the channels, the size if it is fixed, and whether the channels come last."""
    ports = session.get_inputs()
    if len(ports) == 1 and len(ports[0].shape) == 4 and ports[0].type == "tensor(float)":
        batch, *rest = (n if isinstance(n, int) and n > 0 else 0 for n in ports[0].shape)
        channels_last = rest[0] not in (1, 3)
        channels, height, width = (rest[2], *rest[:2]) if channels_last else rest
        if channels in (1, 3):
            return (
                batch or 1,
                channels,
                (height, width) if height and width else None,
                channels_last,
            )
    takes = " and ".join(f"{port.type} {port.shape}" for port in ports)
    raise CheckpointError(
        f"{path} takes {takes}. Export it with one input: a batch of float32 images with 1 or 3 "
        "channels, NCHW or NHWC."
    )


def _literals(metadata: dict[str, str]) -> dict[str, object]:
    values = {}
    for key, text in metadata.items():
        with suppress(InputError):
            values[key] = literal(text)
    return values
