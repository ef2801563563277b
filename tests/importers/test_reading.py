import argparse
import collections
import enum
import os
import pathlib
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from gap_edge.errors import CheckpointError
from gap_edge.importers import read_file, restore

WEIGHTS = {"fc.weight": torch.arange(600.0).reshape(20, 30), "fc.bias": torch.ones(20).half()}


class Stage(enum.Enum):
    FIT = 1


class Settings(dict):
    pass


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def assert_same_weights(loaded):
    torch.testing.assert_close(dict(loaded), WEIGHTS, rtol=0, atol=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}],
    ids=["zip", "protocol 5", "before PyTorch 1.6"],
)
def test_weights_load_beside_objects_that_weights_only_refuses(tmp_path, options):
    clutter = {
        "args": argparse.Namespace(model="resnet18", data=pathlib.Path("/data")),
        "best": np.float64(0.9),
        "confusion": np.eye(3),
        "history": collections.defaultdict(list, loss=[1.0]),
        "recent": collections.deque([1, 2]),
        "stages": {Stage.FIT: {1, 2}},
        "settings": Settings(rate=0.1),
        "criterion": nn.CrossEntropyLoss(torch.ones(3)),
    }
    model = collections.OrderedDict((key, nn.Parameter(value)) for key, value in WEIGHTS.items())
    torch.save({"model": model, **clutter}, tmp_path / "last.pt", **options)
    loaded = read_file(tmp_path / "last.pt")
    assert_same_weights(loaded["model"])
    assert loaded["args"]["model"] == "resnet18"


def test_pickled_code_does_not_run(tmp_path):
    torch.save({"model": WEIGHTS, "hook": MakesFolder(tmp_path / "ran")}, tmp_path / "last.pt")
    assert_same_weights(read_file(tmp_path / "last.pt")["model"])
    assert not (tmp_path / "ran").exists()


def test_the_format_is_told_by_content(tmp_path):
    safetensors.torch.save_file(WEIGHTS, tmp_path / "weights.pt")
    torch.save(WEIGHTS, tmp_path / "weights.safetensors")
    assert_same_weights(read_file(tmp_path / "weights.pt"))
    assert_same_weights(read_file(tmp_path / "weights.safetensors"))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: {"model": model, "epoch": 3}])
def test_a_whole_pickled_model_is_told_how_to_save_again(tmp_path, wrap, zipped):
    saved = wrap(nn.Sequential(nn.Linear(2, 2)))
    torch.save(saved, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(CheckpointError, match=r"whole pickled model.*state_dict\(\)"):
        restore(read_file(tmp_path / "model.pt"))


def test_torchscript_is_told_how_to_save_again(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(nn.Linear(2, 2), torch.ones(1, 2)).save(tmp_path / "model.pt")
    with pytest.raises(CheckpointError, match=r"TorchScript.*state_dict\(\)"):
        read_file(tmp_path / "model.pt")


@pytest.mark.parametrize("share", [0.05, 0.5, 0.99])
@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        safetensors.torch.save_file,
        lambda weights, path: torch.save(weights, path, _use_new_zipfile_serialization=False),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, save, share):
    path = tmp_path / "cut.pt"
    save(WEIGHTS, path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(CheckpointError, match="truncated"):
        read_file(path)


def test_a_flipped_bit_in_the_weights_is_refused(tmp_path):
    path = tmp_path / "flipped.pt"
    torch.save(WEIGHTS, path)
    data = bytearray(path.read_bytes())
    data[data.index(WEIGHTS["fc.weight"].numpy().tobytes()) + 100] ^= 1
    path.write_bytes(data)
    with pytest.raises(CheckpointError, match="checksum"):
        read_file(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"mug\nbike\n", "no checkpoint"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\5\6" + bytes(18), "zip file but no checkpoint"),
        (None, "No such file"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "src.pt").write_bytes(content)
    with pytest.raises(CheckpointError, match=cause):
        read_file(tmp_path / "src.pt")
