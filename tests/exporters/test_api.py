import copy

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms

from gap_edge import Classifier, Preprocessing, Settings, adapt
from gap_edge.errors import CheckpointError, ExportError, GapEdgeError, InputError
from gap_edge.exporters import assembly
from gap_edge.exporters.api import export_checkpoint, export_model
from gap_edge.method.gap import gap

SMALL = Preprocessing(size=(16, 16))
DIGITS = list("0123456789")


@pytest.fixture(autouse=True)
def short_replicator_fit(monkeypatch):
    monkeypatch.setattr("gap_edge.training.replicator.STEPS", 2)


@pytest.fixture
def one_method(monkeypatch):
    monkeypatch.setattr(assembly, "recipes", lambda source: {"gap": gap(source)})


def small_model(*first):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), *first, nn.ReLU()),
        nn.Sequential(nn.Conv2d(4, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)),
    )


def test_any_module_exports_with_its_compose_and_adapts(digits, tmp_path):
    model = small_model().train()
    before = copy.deepcopy(model.state_dict())
    compose = transforms.Compose(
        [transforms.Resize(18), transforms.CenterCrop(16), transforms.ToTensor()]
    )
    bundle = tmp_path / "model.gap"
    exported = export_model(model, DIGITS, compose, bundle, source_images=digits / "printed")
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert exported.source_accuracy < 0.3
    assert "Check the preprocessing and the order of the classes" in exported.notes[0]
    photo = digits / "camera_roll" / "0000.png"
    expected = model.eval()(compose(Image.open(photo).convert("RGB"))[None]).softmax(1)[0].detach()
    np.testing.assert_allclose(Classifier(bundle).predict(photo).probabilities, expected, atol=1e-5)
    record = adapt(digits / "camera_roll", bundle, tmp_path / "out", Settings(epochs=1, threads=1))
    assert record.outcome in ("adapted", "kept-source")
    assert record.reason_code != "diverged"


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()


def test_an_op_with_no_rule_is_named_with_its_layer_and_the_depth_that_works(tmp_path, one_method):
    with pytest.raises(ExportError, match=r"Sin in the layer '0\.1'.*--depth tail"):
        export_model(small_model(Sine()), DIGITS, SMALL, tmp_path / "model.gap", depth="all")
    assert not list(tmp_path.iterdir())


def test_a_wrong_gradient_fails_the_export_and_spares_the_old_bundle(
    tmp_path, monkeypatch, one_method
):
    add_gradients = assembly.add_gradients

    def wrong_sign(*arguments):
        model = add_gradients(*arguments)
        sums = [v.producer() for v in model.graph.outputs if v.name.startswith("out/gradient/")]
        next(node for node in sums if node.op_type == "Add").op_type = "Sub"
        return model

    monkeypatch.setattr(assembly, "add_gradients", wrong_sign)
    (tmp_path / "model.gap").write_text("old")
    with pytest.raises(ExportError, match="disagree on 'gradient/"):
        export_model(small_model(), DIGITS, SMALL, tmp_path / "model.gap")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.fixture(scope="module")
def resnet_weights():
    return torchvision.models.resnet18(num_classes=3).state_dict()


def test_a_bare_state_dict_exports_with_numbered_classes(tmp_path, resnet_weights, one_method):
    torch.save(resnet_weights, tmp_path / "plain.pt")
    (tmp_path / "small.txt").write_text("size: 32\n")
    exported = export_checkpoint(
        tmp_path / "plain.pt",
        tmp_path / "model.gap",
        preprocess=tmp_path / "small.txt",
        depth="bottleneck",
    )
    assert "numbered from 0 to 2" in " ".join(exported.notes)
    assert Classifier(tmp_path / "model.gap").classes == ("0", "1", "2")
    assert exported.manifest.preprocessing.size == (32, 32)


def test_a_bad_checkpoint_or_option_leaves_no_bundle(tmp_path, resnet_weights):
    good, cut, nan, out = (tmp_path / name for name in ("good.pt", "cut.pt", "nan.pt", "m.gap"))
    torch.save(resnet_weights, good)
    torch.save(resnet_weights | {"fc.bias": torch.full((3,), torch.nan)}, nan)
    cut.write_bytes(good.read_bytes()[:1_000_000])
    with pytest.raises(GapEdgeError, match="resnet50"):
        export_checkpoint(good, out, arch="resnet50")
    with pytest.raises(InputError, match="2 class names, but the model has 3"):
        export_checkpoint(good, out, classes=["cat", "dog"])
    with pytest.raises(CheckpointError, match=r"cut\.pt"):
        export_checkpoint(cut, out)
    with pytest.raises(CheckpointError, match="NaN"):
        export_checkpoint(nan, out)
    assert not out.exists()
