"""`--arch model.py:build`: the one way in which export runs a user's code."""

import importlib.util
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers import contents, statements
from gap_edge.importers.foreign import WRITE_MODEL_PY, Foreign, Settings, for_channels
from gap_edge.importers.outline import first_convolution
from gap_edge.photos import Preprocessing
from gap_edge.surgery.capture import first_line
from gap_edge.surgery.head import split_head


def is_code(arch: str) -> bool:
    return arch.endswith(".py") or arch.rpartition(":")[0].endswith(".py")


def build(checkpoint: object, arch: str, settings: Settings) -> Foreign:
    weights = contents.own_weights(checkpoint)
    model = _call(arch).float().cpu().eval()
    notes = weights.notes + load_strictly(model, weights.tensors, arch)
    first: Any = model.get_submodule(first_convolution(model) or "")
    channels = 1 if getattr(first, "in_channels", 3) == 1 else 3
    defaults = for_channels(Preprocessing(resize=256), channels)
    # A timm model carries the settings of its pretrained weights.
    published = getattr(model, "pretrained_cfg", {}) if channels == 3 else {}
    defaults, _ = statements.preprocessing(published, defaults)
    preprocessing, stated = statements.preprocessing(statements.arguments(checkpoint), defaults)
    stated |= {"channels"} if channels == 1 else set()
    found = Foreign(model, type(model).__name__, 0, preprocessing, f"your {arch}", model, stated)
    classes = split_head(model, found.told(settings).preprocessing.shape)[1].out_features
    names = statements.classes(checkpoint, classes)
    return replace(found, classes=classes, class_names=names, notes=notes)


def load_strictly(model: nn.Module, tensors: contents.StateDict, name: str) -> list[str]:
    """Fill every weight, wherever in a wrapper the model lay. Returns notes on what was left."""
    own = model.state_dict()
    keys = {contents.unwrap(key): key for key in own if not contents.is_counter(key)}
    first = next(iter(keys), "")
    prefixes = [key.removesuffix(first) for key in tensors if f".{key}".endswith(f".{first}")]
    prefix = max(prefixes, key=lambda at: sum(at + key in tensors for key in keys), default="")
    placed = {keys[key]: tensors[prefix + key] for key in keys if prefix + key in tensors}
    rest = {key: tensors[key] for key in tensors.keys() - {prefix + key for key in keys}}
    aids = sorted(contents.training_aids(rest, prefix))
    faults = {
        "lacks": [key for key in keys.values() if key not in placed],
        "also has": sorted(rest.keys() - set(aids)),
        "has": [
            f"{key} of shape {tuple(tensor.shape)} instead of {tuple(own[key].shape)}"
            for key, tensor in placed.items()
            if tensor.shape != own[key].shape
        ],
    }
    if any(faults.values()):
        listed = "; ".join(f"it {verb} {contents.some(at)}" for verb, at in faults.items() if at)
        raise CheckpointError(
            f"The checkpoint does not fit {name}: {listed}. That must describe the model as it "
            "was trained."
        )
    # Masks may rightly hold infinities.
    contents.check_values(
        {key: placed[key] for key in placed.keys() & dict(model.named_parameters())}
    )
    model.load_state_dict(own | placed)
    return [f"Left out {contents.some(aids)}, as serving training alone."] if aids else []


def _call(arch: str) -> nn.Module:
    file, _, function = arch.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"--arch {arch} names no function. {WRITE_MODEL_PY}")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path in --arch.")
    spec: Any = importlib.util.spec_from_file_location("gap_edge_user_model", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As when Python runs it: it finds its neighbours, and none of our arguments.
    sys.path.insert(0, str(path.parent))
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        spec.loader.exec_module(module)
        model = getattr(module, function)()
    except (Exception, SystemExit) as error:  # The user's own code runs here.
        raise InputError(
            f"{arch} fails with {type(error).__name__}: {first_line(error)}\n"
            f"{function}() must take no arguments and return the model."
        ) from error
    finally:
        sys.argv = arguments
        sys.path.remove(str(path.parent))
    if not isinstance(model, nn.Module):
        raise InputError(f"{arch} returns {type(model).__name__}. It must return the nn.Module.")
    return model
