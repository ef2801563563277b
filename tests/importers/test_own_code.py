import sys

import pytest
import torch
from torch import nn

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers import restore

LAYERS = (
    "nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 3)"
)
MODEL = nn.Sequential(
    nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 3)
).eval()


@pytest.fixture
def arch(tmp_path, monkeypatch):
    """A model.py that imports its neighbour, a script that reads its arguments as it loads."""
    (tmp_path / "my_training.py").write_text(
        "import argparse\nfrom torch import nn\nargparse.ArgumentParser().parse_args()\n"
        f"def Net():\n    return nn.Sequential({LAYERS})\n"
    )
    (tmp_path / "model.py").write_text(
        "from my_training import Net\ndef build():\n    return Net()\nnothing = dict\n"
    )
    yield f"{tmp_path / 'model.py'}:build"
    sys.modules.pop("my_training", None)


def weights(prefix=""):
    return {prefix + key: value for key, value in MODEL.state_dict().items()}


@pytest.mark.parametrize(
    "saved",
    [
        weights(),
        {"model": weights("module."), "opt": {"lr": 0.1}},
        {"state_dict": weights("net.") | {"criterion.weight": torch.ones(3)}},
    ],
)
def test_the_weights_load_into_the_users_module(arch, saved):
    path = list(sys.path)
    found = restore(saved, arch)
    images = torch.randn(2, *found.preprocessing.shape)
    torch.testing.assert_close(found.model(images), MODEL(images))
    assert (found.classes, found.preprocessing.channels, sys.path) == (3, "grey", path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"4.bias": None}, "lacks 4.bias"),
        ({"5.weight": torch.ones(3, 3)}, "also has 5.weight"),
        ({"4.bias": torch.ones(4)}, r"4.bias of shape \(4,\) instead of \(3,\)"),
        ({"4.bias": torch.full((3,), torch.nan)}, "NaN"),
    ],
)
def test_loading_is_strict(arch, change, cause):
    with pytest.raises(CheckpointError, match=cause):
        restore(weights() | change, arch)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (":build", "", "names no function"),
        (":build", ":make", "has no attribute 'make'"),
        (":build", ":nothing", "returns dict"),
        ("model.py", "other.py", "There is no file"),
    ],
)
def test_a_faulty_arch_names_the_cause(arch, old, new, cause):
    with pytest.raises(InputError, match=cause):
        restore(weights(), arch.replace(old, new))
