import collections
import copy
import functools

import pytest
import timm
import torch
from torch import nn

from gap_edge.errors import CheckpointError
from gap_edge.importers import restore
from gap_edge.importers.outline import outline
from gap_edge.importers.recognising import FAMILIES
from gap_edge.models.architectures import create, lookup

SMALL = "shufflenet_v2_x0_5"


@functools.cache
def trained(arch):
    """A model whose statistics suit its weights, so that its answers depend on its input."""
    torch.manual_seed(0)
    model = create(arch, 5, pretrained=False)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model(images_for(arch))
    return model.eval()


def images_for(arch):
    side = 224 if "vit" in arch else 64
    return torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(1))


def weights(prefix="", arch=SMALL):
    return {prefix + key: value for key, value in trained(arch).state_dict().items()}


def other_weights(prefix=""):
    return {key: value * 2 for key, value in weights(prefix).items()}


def assert_same_answers(foreign, model):
    images = images_for(foreign.arch)
    with torch.no_grad():
        torch.testing.assert_close(foreign.model(images), model.eval()(images))


@pytest.mark.parametrize(
    "arch",
    [
        "resnet18",
        "mobilenet_v2",
        "mobilenet_v3_large",
        "efficientnet_b0",
        "regnet_x_400mf",
        "mobilenetv2_100",
        "convnext_atto",
    ],
)
def test_a_bare_state_dict_is_recognised(arch):
    foreign = restore(weights(arch=arch))
    assert (foreign.arch, foreign.classes) == (arch, 5)
    assert_same_answers(foreign, trained(arch))


def test_every_family_member_carries_the_family_mark():
    for mark, names in FAMILIES.items():
        for name in names:
            assert mark in outline(lookup(name)[0]).shapes, name


def test_timms_resnet_needs_no_arch_since_it_computes_what_torchvisions_does():
    assert_same_answers(restore(weights(arch="timm/resnet18")), trained("timm/resnet18"))


@pytest.mark.parametrize(
    ("arch", "twin"),
    [
        ("mobilenetv3_small_100", "tf_mobilenetv3_small_100"),
        ("vit_tiny_patch16_224", "deit_tiny_patch16_224"),
    ],
)
def test_keys_that_fit_different_models_ask_for_arch(arch, twin):
    with pytest.raises(CheckpointError, match=f"--arch {arch} or --arch {twin}"):
        restore(weights(arch=arch))
    assert_same_answers(restore(weights(arch=arch), arch), trained(arch))


def test_saved_arguments_settle_the_architecture():
    saved = {"state_dict": weights(arch="mobilenetv3_small_100")}
    saved["hyper_parameters"] = {"arch": "ours", "model_name": "tf_mobilenetv3_small_100"}
    assert restore(saved).arch == "tf_mobilenetv3_small_100"


def test_a_name_that_both_libraries_have_goes_by_the_keys():
    foreign = restore(weights(arch="timm/efficientnet_b0"), "efficientnet_b0")
    assert foreign.arch == "timm/efficientnet_b0"


def test_a_tag_selects_its_own_preprocessing():
    foreign = restore(weights(arch="resnet18"), "resnet18.a1_in1k")
    assert foreign.preprocessing.interpolation == "bicubic"


LAYOUTS = {
    "DataParallel": lambda: weights("module."),
    "compiled and parallel": lambda: {"model": weights("_orig_mod.module.")},
    "wrapper in the middle": lambda: {
        key.replace("stage2.", "stage2.module."): value for key, value in weights().items()
    },
    "with optimizer": lambda: {
        "model_state_dict": weights(),
        "optimizer_state_dict": {"state": {0: {"exp_avg": torch.ones(3, 3)}}},
        "loss": torch.tensor(0.1),
    },
    "Lightning": lambda: {
        "state_dict": weights("net.backbone.")
        | {"criterion.weight": torch.ones(5), "val_acc.tp": torch.zeros(5)}
    },
    "unusual key": lambda: {"run": {"best": weights()}},
    "in a tuple": lambda: (7, weights()),
    "saved twice": lambda: {"model": weights(), "state_dict": weights()},
    "AveragedModel": lambda: {"n_averaged": torch.tensor(4), **weights("module.")},
    "no step counters": lambda: {k: v for k, v in weights().items() if "num_batches" not in k},
    "sorted keys": lambda: dict(sorted(weights().items())),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_are_found_however_they_were_saved(layout):
    assert_same_answers(restore(LAYOUTS[layout]()), trained(SMALL))


@pytest.mark.parametrize(
    "saved",
    [
        lambda: {"state_dict_ema": other_weights(), "state_dict": weights()},
        lambda: {"state_dict": other_weights("model_ema.module.") | weights("model.")},
        lambda: {"ema": weights()},
    ],
)
def test_an_ema_is_used_only_if_it_is_all_there_is_and_the_notes_say_so(saved):
    foreign = restore(saved())
    assert_same_answers(foreign, trained(SMALL))
    assert "ema" in foreign.notes[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_becomes_float32(dtype):
    half = copy.deepcopy(trained(SMALL)).to(dtype)
    assert_same_answers(restore(half.state_dict()), half.float())


def named(**layers):
    return nn.Sequential(collections.OrderedDict(layers))


HEADS = {
    "dropout first": (SMALL, "fc", lambda: nn.Sequential(nn.Dropout(), nn.Linear(1024, 3))),
    "no bias": (SMALL, "fc", lambda: nn.Linear(1024, 3, bias=False)),
    "hidden layer": (
        SMALL,
        "fc",
        lambda: nn.Sequential(
            nn.Linear(1024, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3)
        ),
    ),
    "no activation": (SMALL, "fc", lambda: nn.Sequential(nn.Linear(1024, 8), nn.Linear(8, 3))),
    "named layers": (
        SMALL,
        "fc",
        lambda: named(fc1=nn.Linear(1024, 8), relu=nn.ReLU(), fc2=nn.Linear(8, 3)),
    ),
    "whole classifier": ("mobilenet_v3_large", "classifier", lambda: nn.Linear(960, 3)),
    "timm": ("convnext_atto", "head.fc", lambda: nn.Sequential(nn.Dropout(), nn.Linear(320, 3))),
}


@pytest.mark.parametrize("case", HEADS)
def test_attached_heads_are_rebuilt_and_a_guessed_activation_is_stated(case):
    arch, site, head = HEADS[case]
    model = copy.deepcopy(trained(arch))
    model.set_submodule(site, head())
    foreign = restore(model.state_dict())
    assert foreign.classes == 3
    assert_same_answers(foreign, model)
    has_relu = any(isinstance(layer, nn.ReLU) for layer in model.get_submodule(site).modules())
    assert any("ReLU" in note for note in foreign.notes) == has_relu


def test_a_head_beside_a_headless_backbone_is_joined_to_it():
    model = named(backbone=timm.create_model("convnext_atto", num_classes=0), out=nn.Linear(320, 3))
    assert_same_answers(restore(model.state_dict()), model)


def test_one_sigmoid_output_becomes_two_classes():
    model = copy.deepcopy(trained(SMALL))
    model.fc = nn.Linear(1024, 1)
    images = images_for(SMALL)
    posteriors = restore(model.state_dict()).model(images).softmax(1)
    torch.testing.assert_close(posteriors[:, 1:], model(images).sigmoid())


def test_class_names_saved_beside_the_weights_are_kept():
    saved = {"state_dict": weights(), "class_to_idx": dict(zip("edcba", range(5), strict=True))}
    assert restore(saved).class_names == list("edcba")
    assert restore({"state_dict": weights(), "classes": ["too", "few"]}).class_names is None


def test_restoring_leaves_the_random_generator_alone():
    saved, before = weights(), torch.get_rng_state()
    restore(saved)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_wrong_arch_names_the_right_one():
    with pytest.raises(CheckpointError, match=r"not a resnet34: it lacks .* --arch resnet18"):
        restore(weights(arch="resnet18"), "resnet34")


def without(*starts):
    return {key: value for key, value in weights().items() if not key.startswith(starts)}


REFUSED = {
    "NaN or infinite values in fc.bias": lambda: (
        weights() | {"fc.bias": torch.full((5,), torch.nan)}
    ),
    "lacks conv5.1.bias": lambda: without("conv5.1.bias"),
    "lacks a head": lambda: without("fc."),
    "also has attention.weight": lambda: weights() | {"attention.weight": torch.ones(8)},
    "also has metric_fc.weight": lambda: weights("net.") | {"metric_fc.weight": torch.ones(2, 5)},
    r"shape \(24, 1, 3, 3\) instead of": lambda: (
        weights() | {"conv1.0.weight": torch.ones(24, 1, 3, 3)}
    ),
    "different weights under 'first', 'second'": lambda: {
        "first": weights(),
        "second": other_weights(),
    },
    "not recognised.*from Python": lambda: nn.Sequential(nn.Linear(4, 2)).state_dict(),
    "no model weights": lambda: {"epoch": 3, "features": torch.ones(4, 4)},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_weights_that_do_not_make_the_whole_model_are_refused(cause):
    with pytest.raises(CheckpointError, match=cause):
        restore(REFUSED[cause]())
