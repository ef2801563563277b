"""From what `read_file` returned to a model that is ready to export."""

import torch

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers import hub, onnx_file, own_code, state_dict
from gap_edge.importers.foreign import Foreign, Settings
from gap_edge.importers.reading import HubFolder, OnnxFile


@torch.random.fork_rng(devices=[])
def examine(checkpoint: object, arch: str | None, settings: Settings) -> Foreign:
    """The classifier, with the user's `settings` for its preprocessing. It may be in `doubt`."""
    if isinstance(checkpoint, HubFolder | OnnxFile):
        is_folder = isinstance(checkpoint, HubFolder)
        found = (
            hub.load(checkpoint.path) if is_folder else onnx_file.load(checkpoint.path, settings)
        )
        if arch is not None and _bare(arch) != _bare(found.arch):
            raise InputError(f"{checkpoint.path} says what its model is. Leave out --arch.")
    elif arch is not None and own_code.is_code(arch):
        found = own_code.build(checkpoint, arch, settings)
    else:
        found = state_dict.rebuild(checkpoint, arch, settings)
    return found.told(settings)


def restore(checkpoint: object, arch: str | None = None) -> Foreign:
    """The one classifier that the checkpoint can mean."""
    found = examine(checkpoint, arch, {})
    if found.doubt:
        raise CheckpointError(found.doubt)
    return found


def _bare(arch: str) -> str:
    return arch.removeprefix("timm/").partition(".")[0]
