"""Load a checkpoint file without running any code that it names."""

import os
import pickle
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import safetensors.torch
import torch

from gap_edge.errors import CheckpointError
from gap_edge.importers import inert_pickle

SAVE_AGAIN = "Where its code is at hand, run torch.save(model.state_dict(), 'weights.pt')."


@dataclass(frozen=True)
class HubFolder:
    path: Path


@dataclass(frozen=True)
class OnnxFile:
    path: Path


def read_file(path: str | os.PathLike[str]) -> object:
    """What a torch.save or safetensors file holds, with its tensors on the CPU.

    Objects other than tensors and plain data come back as inert dicts of their attributes. A
    folder or an ONNX file is only told apart here, and left to its own importer.
    """
    if Path(path).is_dir():
        return HubFolder(Path(path))
    try:
        with Path(path).open("rb") as file:
            return _read(file, path)
    except CheckpointError:
        raise
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise CheckpointError(
            f"{path} cannot be read: {error.strerror}. Give the path of a checkpoint file."
        ) from None
    except Exception as error:  # a damaged archive or pickle can fail in nearly any way
        raise CheckpointError(
            f"{path} is truncated or damaged, or is no checkpoint. Copy or save it again."
        ) from error


def _read(file: BinaryIO, path: str | os.PathLike[str]) -> object:
    start = file.read(64)
    if start[8:9] == b"{" and start[4:8] == bytes(4):
        return safetensors.torch.load_file(path)
    if start.startswith(b"\x08"):  # the first field of a model, its IR version
        return OnnxFile(Path(path))
    if start.startswith(b"PK"):
        _check_archive(file, path)
    elif start.startswith(b"version https://git-lfs"):
        raise CheckpointError(f"{path} is a Git LFS pointer. Fetch the file with `git lfs pull`.")
    elif not start.startswith(b"\x80"):
        raise CheckpointError(
            f"{path} is {'no checkpoint' if start else 'empty'}. Give an ONNX file, or one written "
            "by torch.save or safetensors."
        )
    with warnings.catch_warnings(action="ignore"):  # about pickle protocols, which we do read
        try:
            file.seek(0)
            return torch.load(file, "cpu", weights_only=True, mmap=False)
        except pickle.UnpicklingError:
            file.seek(0)
            return torch.load(file, "cpu", inert_pickle, weights_only=False, mmap=False)


def _check_archive(file: BinaryIO, path: str | os.PathLike[str]) -> None:
    with zipfile.ZipFile(file) as archive:
        members = {name.partition("/")[2] for name in archive.namelist()}
        if members & {"constants.pkl", "archive_format"}:
            raise CheckpointError(
                f"{path} is a TorchScript or torch.export program, which holds code. Save its "
                "weights alone: torch.save(model.state_dict(), 'weights.pt')."
            )
        if "data.pkl" not in members:
            raise CheckpointError(
                f"{path} is a zip file but no checkpoint. Give a file written by torch.save or "
                "safetensors."
            )
        # PyTorch would load flipped bits without a word. It can also be told to write no checksums.
        if (
            all(member.CRC for member in archive.infolist() if member.file_size)
            and archive.testzip()
        ):
            raise CheckpointError(f"{path} is damaged: it fails its checksum. Copy it again.")
