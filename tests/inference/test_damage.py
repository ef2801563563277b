"""A damaged model is never used: the last good one is, and the caller is told."""

import json
import struct

import numpy as np
import pytest

from gap_edge import Classifier
from gap_edge.errors import BundleError, InputError

RED = np.full((4, 4, 3), (255, 0, 0), np.uint8)
GAIN = struct.pack("<f", 10)
DAMAGE = {
    "erased weights": lambda data: data.replace(GAIN, b"\xff" * 4),
    "one flipped bit": lambda data: data.replace(GAIN, struct.pack("<f", -10), 1),
    "a class's name": lambda data: data.replace(b"red", b"rad"),
    "cut short": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
}


@pytest.fixture
def folder(tmp_path, colour_model):
    """Its model calls a red photo "red", and the one before it "rouge"."""
    folder = tmp_path / "adapted"
    folder.mkdir()
    colour_model(("rouge", "vert")).rename(folder / "previous.onnx")
    for name in ("model.onnx", "spare.onnx"):
        colour_model().rename(folder / name)
    return folder


def spoil(path, damage="one flipped bit"):
    path.write_bytes(DAMAGE[damage](path.read_bytes()))


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_last_good_model_stands_in(folder, damage):
    assert Classifier(folder).warning is None
    for name, label in [("model.onnx", "red"), ("spare.onnx", "rouge")]:
        spoil(folder / name, damage)
        for named in (folder, folder / "model.onnx"):
            classifier = Classifier(named)
            assert classifier.predict(RED).label == label
            assert "damaged" in classifier.warning
    spoil(folder / "previous.onnx")
    with pytest.raises(BundleError, match="no good copy"):
        Classifier(folder)


def test_the_commands_say_so_on_stderr(folder, swatches, cli):
    spoil(folder / "model.onnx", "erased weights")
    options = ("--images", swatches(red=[(255, 0, 0)]), "--model", folder, "--json")
    predicted, scored = cli("predict", *options), cli("evaluate", *options)
    assert json.loads(predicted.stdout)["confidence"] == pytest.approx(1 / (1 + np.exp(-10)))
    scores = json.loads(scored.stdout)
    assert scores["accuracy"] == 1
    assert scores["warning"] in predicted.stderr
    assert scores["warning"] in scored.stderr


def test_refresh_follows_a_loss_and_its_repair(folder, colour_model):
    classifier = Classifier(folder)
    (folder / "model.onnx").unlink()
    assert classifier.refresh()
    assert "missing" in classifier.warning
    assert not classifier.refresh()
    colour_model(("rot", "grün")).rename(folder / "model.onnx")
    assert classifier.refresh()
    assert (classifier.predict(RED).label, classifier.warning) == ("rot", None)


def test_refresh_keeps_its_model_if_no_good_one_is_left(folder):
    classifier = Classifier(folder)
    for path in folder.iterdir():
        spoil(path, "cut short")
    with pytest.raises(BundleError):
        classifier.refresh()
    assert classifier.predict(RED).label == "red"


@pytest.mark.parametrize("name", ["adapted", "model.gap", "model.onnx", "."])
def test_no_model_at_all_names_the_remedy(tmp_path, name):
    with pytest.raises(InputError, match=r"There is no model .* `gap-edge adapt`"):
        Classifier(tmp_path / name)
