"""From a loaded checkpoint to a model that is ready to export."""

from dataclasses import dataclass

import torch
from torch import nn

from gap_edge.errors import CheckpointError
from gap_edge.importers import contents, recognising
from gap_edge.importers.matching import Match, some
from gap_edge.photos import Preprocessing


@dataclass(frozen=True)
class Foreign:
    """A float32 model in eval mode, and what was learned or assumed on the way to it."""

    model: nn.Module
    arch: str
    classes: int
    preprocessing: Preprocessing
    """The architecture's published settings. A checkpoint does not record its own."""
    notes: list[str]
    class_names: list[str] | None = None
    """Set if the checkpoint holds them."""


def restore(checkpoint: object, arch: str | None = None) -> Foreign:
    """The classifier in what `read_file` returned. Every one of its weights must be there."""
    tensors, notes = contents.own_weights(checkpoint)
    if any(tensor.is_quantized for tensor in tensors.values()):
        raise CheckpointError(
            "The checkpoint is quantized. Give the float model that it came from."
        )
    if arch is None:
        found = recognising.recognise(tensors, contents.stated_architectures(checkpoint))
        notes.append(f"Recognised {found.architecture.library}'s {found.architecture.name}.")
    else:
        found = recognising.as_named(arch, tensors)
    _check_values({key: tensor for key, tensor in tensors.items() if key not in found.ignored})
    if found.ignored:
        notes.append(f"Left out {some(found.ignored)}, as serving training alone.")
    if found.architecture.name in ("googlenet", "inception_v3"):
        notes.append("Assuming transform_input=True, as with torchvision's pretrained weights.")
    with torch.random.fork_rng(devices=[]):
        model, classes, head_notes = _build(found)
    return Foreign(
        model.eval(),
        str(found.architecture),
        classes,
        found.architecture.preprocessing(),
        notes + head_notes,
        contents.stated_classes(checkpoint, classes),
    )


def _build(found: Match) -> tuple[nn.Module, int, list[str]]:
    assert found.head is not None
    classes = max(found.head.outputs, 2)
    model = found.architecture.build(classes)
    head, notes = found.head.build()
    if found.architecture.name.startswith("convnext") and found.head_site == "classifier":
        head = nn.Sequential(nn.Flatten(), head)  # this one classifier is given feature maps
    model.set_submodule(found.head_site, head)
    # The match has shown that the body fills every key but the head's and the step counters.
    model.load_state_dict(model.state_dict() | found.body)
    return model, classes, notes


def _check_values(tensors: contents.StateDict) -> None:
    if hollow := [key for key, t in tensors.items() if t.is_meta or t.layout != torch.strided]:
        raise CheckpointError(
            f"The checkpoint has no dense values for {some(hollow)}. Save it from a plain model."
        )
    if broken := [key for key, tensor in tensors.items() if not tensor.float().isfinite().all()]:
        raise CheckpointError(
            f"The checkpoint holds NaN or infinite values in {some(broken)}, so its training "
            "diverged or overflowed half precision. Use an earlier checkpoint."
        )
