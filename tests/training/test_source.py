import shutil

import pytest
import timm
import torch

from gap_edge import evaluate
from gap_edge.errors import CheckpointError
from gap_edge.training.checkpoint import restore_own
from gap_edge.training.source import train

ARCH = "test_efficientnet"


@pytest.fixture
def two_classes(digits, tmp_path, monkeypatch):
    """Eight images in two classes, and a tiny random network in place of a download."""
    for label in "01":
        (tmp_path / label).mkdir()
        for image in sorted((digits / "printed" / label).iterdir())[:4]:
            shutil.copy(image, tmp_path / label)

    def create(arch, classes, pretrained):
        torch.manual_seed(1)
        return timm.create_model(arch, num_classes=classes)

    monkeypatch.setattr("gap_edge.models.architectures.create", create)
    monkeypatch.setattr("gap_edge.training.replicator.STEPS", 2)
    return tmp_path, create(ARCH, 2, False).state_dict()


def test_lenet_learns_its_source(digits):
    assert evaluate(digits / "printed", digits / "model.gap").accuracy > 0.95


@pytest.mark.parametrize(
    ("depth", "learns"),
    [("bottleneck", []), ("tail", ["conv_head"]), ("all", ["conv_stem", "conv_head"])],
)
def test_depth_sets_what_learns(two_classes, depth, learns):
    folder, start = two_classes
    trained = train(folder, ARCH, depth=depth, epochs=2).checkpoint.classifier.backbone.state_dict()
    layers = ("conv_stem", "conv_head")
    assert [n for n in layers if not trained[f"{n}.weight"].equal(start[f"{n}.weight"])] == learns


def test_dtn_trains_the_same_from_one_seed_and_skips_a_broken_image(two_classes):
    folder, _ = two_classes
    (folder / "0" / "broken.png").write_bytes(b"")
    first, second = (train(folder, "dtn", epochs=2, seed=4) for _ in range(2))
    assert (first.images, len(first.skipped)) == (8, 1)
    assert first.checkpoint.classifier.head.weight.equal(second.checkpoint.classifier.head.weight)


def test_the_checkpoint_describes_itself_and_needs_no_pickled_code(digits):
    contents = torch.load(digits / "src.pt", weights_only=True)
    assert (contents["arch"], contents["classes"]) == ("lenet", tuple("0123456789"))
    assert contents["preprocessing"]["size"] == (28, 28)
    contents["classifier"]["head.bias"][0] = torch.nan
    with pytest.raises(CheckpointError, match=r"NaN or infinity in head\.bias"):
        restore_own(contents)
    with pytest.raises(CheckpointError, match="newer"):
        restore_own(contents | {"gap_edge_checkpoint": 2})
