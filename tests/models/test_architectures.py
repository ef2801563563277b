import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from gap_edge.errors import InputError
from gap_edge.models import architectures
from gap_edge.models.architectures import create, lookup, published_preprocessing


@pytest.mark.parametrize(
    ("arch", "library"),
    [
        ("resnet18", "torchvision"),
        ("torchvision/resnet18", "torchvision"),
        ("timm/resnet18", "timm"),
        ("resnet18.a1_in1k", "timm"),
        ("mobilenetv3_large_100", "timm"),
    ],
)
def test_a_name_selects_its_library(arch, library):
    architecture = lookup(arch)[0]
    assert architecture.library == library
    assert lookup(str(architecture))[0] == architecture


@pytest.mark.parametrize(
    ("arch", "hint"),
    [("ResNet-18", "resnet18"), ("resnet18.a9", r"resnet18\.a1_in1k"), ("raft_small", "not a")],
)
def test_an_unknown_name_gets_suggestions(arch, hint):
    with pytest.raises(InputError, match=hint):
        create(arch, 3, pretrained=False)


@pytest.mark.parametrize(
    "arch", ["resnet18", "efficientnet_b0", "vit_tiny_patch16_224.augreg_in21k"]
)
def test_published_preprocessing_is_the_librarys_own(arch):
    if "." in arch:
        config = timm.data.resolve_data_config(timm.get_pretrained_cfg(arch).to_dict())
        theirs = timm.data.create_transform(**config)
    else:
        theirs = torchvision.models.get_model_weights(arch).IMAGENET1K_V1.transforms()
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 421, 3), np.uint8))
    np.testing.assert_allclose(published_preprocessing(arch).apply(image), theirs(image), atol=1e-6)


@pytest.mark.parametrize("classes", [3, 1000])
def test_pretrained_torchvision_weights_fill_all_but_the_head(monkeypatch, classes):
    published = torchvision.models.shufflenet_v2_x0_5().state_dict()
    monkeypatch.setattr(architectures, "_download_torchvision_weights", lambda name: published)
    state = create("shufflenet_v2_x0_5", classes, pretrained=True).state_dict()
    changed = [key for key in state if not torch.equal(state[key], published[key])]
    assert changed == ["fc.weight", "fc.bias"]


def test_a_failed_download_is_a_message(monkeypatch):
    def offline(name):
        raise OSError("no route to host")

    monkeypatch.setattr(architectures, "_download_torchvision_weights", offline)
    with pytest.raises(InputError, match=r"could not be fetched \(no route to host\)"):
        create("resnet18", 3, pretrained=True)
