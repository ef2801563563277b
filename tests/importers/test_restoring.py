import argparse
import collections
import copy
import functools

import pytest
import timm
import torch
from torch import nn

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers import examine, read_file, restore
from gap_edge.importers.look_alikes import TWINS, twins
from gap_edge.importers.matching import match
from gap_edge.importers.outline import Variant, outline
from gap_edge.importers.recognising import FAMILIES
from gap_edge.importers.transforms import from_compose
from gap_edge.models.architectures import create, lookup
from gap_edge.surgery.head import split_head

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
        "mobilenet_v3_large",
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
            assert mark in outline(lookup(name)[0], Variant()).shapes, name


def test_timms_resnet_needs_no_arch_since_it_computes_what_torchvisions_does():
    assert_same_answers(restore(trained("timm/resnet18").state_dict()), trained("timm/resnet18"))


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
        lambda: weights() | {k.replace(".", "_"): v for k, v in other_weights("ema_").items()},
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
    "no activation": (SMALL, "fc", lambda: nn.Sequential(nn.Linear(1024, 8), nn.Linear(8, 3))),
    "whole classifier": ("mobilenet_v3_large", "classifier", lambda: nn.Linear(960, 3)),
    "timm": ("convnext_atto", "head.fc", lambda: nn.Sequential(nn.Dropout(), nn.Linear(320, 3))),
}


@pytest.mark.parametrize("case", HEADS)
def test_attached_heads_are_rebuilt(case):
    arch, site, head = HEADS[case]
    model = copy.deepcopy(trained(arch))
    model.set_submodule(site, head())
    foreign = restore(model.state_dict())
    assert foreign.classes == 3
    assert_same_answers(foreign, model)


OPEN_HEADS = {
    "cosine": lambda: nn.Linear(1024, 3, bias=False),
    "follows fc.1": lambda: nn.Sequential(
        nn.Linear(1024, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3)
    ),
    "follows fc.0": lambda: nn.Sequential(nn.BatchNorm1d(1024), nn.ReLU(), nn.Linear(1024, 3)),
    "follows fc.fc1": lambda: named(fc1=nn.Linear(1024, 8), act=nn.GELU(), fc2=nn.Linear(8, 3)),
}


@pytest.mark.parametrize("cause", OPEN_HEADS)
def test_a_head_that_the_keys_leave_open_is_refused_and_is_among_the_candidates(cause):
    model = copy.deepcopy(trained(SMALL))
    model.fc = OPEN_HEADS[cause]().eval()
    found = examine(model.state_dict(), SMALL, {})
    assert cause in found.doubt
    assert found.doubt.endswith("def build():\n        return Net()")
    features = torch.randn(2, 1024)
    heads = [each.halves[1] for each in (found, *found.equals)]
    assert any(torch.allclose(head(features), model.fc(features)) for head in heads)


def test_a_last_layer_named_like_a_metric_keeps_its_bias():
    backbone = copy.deepcopy(trained(SMALL))
    backbone.fc = nn.Identity()
    model = named(backbone=backbone, metric_fc=nn.Linear(1024, 3))
    assert_same_answers(restore(model.state_dict()), model)


def test_a_blurred_twin_is_told_by_the_modules_that_torch_save_keeps(tmp_path):
    torch.save(trained("resnetblur18").state_dict(), tmp_path / "blur.pt")
    saved = read_file(tmp_path / "blur.pt")
    assert_same_answers(restore(saved), trained("resnetblur18"))
    with pytest.raises(InputError, match="saved from a resnetblur18, not a resnet18"):
        restore(saved, "resnet18")


@pytest.mark.parametrize(
    ("arch", "plain", "left"),
    [
        ("resnetblur50", "resnet50", ["resnetblur50"]),
        ("resnet50", "resnet50", ["resnet50"]),
        ("resnetaa50", "resnet50", ["resnet50", "resnetaa50"]),
        ("resnetaa50d", "resnet50d", ["resnet50d", "resnetaa50d"]),
        (
            "mobilenetv4_conv_blur_medium",
            "mobilenetv4_conv_medium",
            TWINS["mobilenetv4_conv_medium"],
        ),
    ],
)
def test_the_saved_modules_narrow_the_twins(arch, plain, left):
    saved = outline(lookup(arch)[0], Variant())
    tensors = {key: torch.empty(shape, device="meta") for key, shape in saved.shapes.items()}
    found = match(lookup(plain)[0], Variant(), tensors)
    assert [twin.architecture.name for twin in twins(found, saved.modules)] == left


def test_an_averaging_twin_is_told_by_its_statistics():
    saved = trained("resnetaa34d").state_dict()
    found = examine(saved, None, {})
    assert "--arch resnet34d or --arch resnetaa34d" in found.doubt
    assert_same_answers(found.equals[0], trained("resnetaa34d"))


def test_what_the_keys_cannot_show_is_listed_as_assumed():
    model, preprocessing = restore(weights(arch="resnet18")).assumed
    assert "resnet18, not resnetblur18, with its usual pooling and activations" in model
    assert "size, fit, mean, std" in preprocessing


def test_timms_arguments_are_obeyed_and_may_not_be_contradicted(tmp_path):
    model = copy.deepcopy(trained("timm/resnet18"))
    model.global_pool.pool = nn.AdaptiveMaxPool2d(1)
    args = argparse.Namespace(
        model="resnet18", img_size=128, input_size=None, mean=[0.5] * 3, std=[0.5] * 3,
        interpolation="bicubic", crop_pct=None, gp="max", model_kwargs={},
    )  # fmt: skip
    torch.save({"state_dict": model.state_dict(), "args": args}, tmp_path / "last.pth.tar")
    saved = read_file(tmp_path / "last.pth.tar")
    found = examine(saved, None, {"size": (128, 128)})
    assert_same_answers(found, model)
    config = timm.data.resolve_data_config(vars(args), model=model)
    assert found.preprocessing == from_compose(timm.data.create_transform(**config))
    with pytest.raises(InputError, match=r"gives size as \(224, 224\).* states \(128, 128\)"):
        examine(saved, None, {"size": (224, 224)})
    with pytest.raises(InputError, match="saved from a timm/resnet18, not a resnetblur18"):
        examine(saved, "resnetblur18", {})


def test_a_saved_mean_may_be_for_pixels_up_to_255():
    saved = {"state_dict": weights(), "hyper_parameters": {"mean": [51, 51, 51], "std": 127.5}}
    found = restore(saved, SMALL).preprocessing
    assert (found.mean, found.std) == ((0.2,) * 3, (0.5,) * 3)


def test_a_first_layer_of_one_channel_takes_grey_photos():
    model = copy.deepcopy(trained(SMALL))
    model.conv1[0] = nn.Conv2d(1, 24, 3, 2, 1, bias=False)
    found = examine(model.state_dict(), SMALL, {"mean": (0.5,), "std": (0.25,)})
    assert (found.preprocessing.channels, found.preprocessing.shape[0]) == ("grey", 1)
    images = images_for(SMALL)[:, :1]
    torch.testing.assert_close(found.model(images), model(images))
    with pytest.raises(InputError, match="channels as rgb"):
        examine(model.state_dict(), SMALL, {"channels": "rgb"})


def test_a_vit_of_another_size_takes_the_size_from_the_preprocessing():
    arch = "vit_tiny_patch16_224"
    model = timm.create_model(arch, img_size=(32, 64), num_classes=3).eval()
    with pytest.raises(CheckpointError, match="State that size with --preprocess"):
        restore(model.state_dict(), arch)
    images = torch.randn(1, 3, 32, 64)
    found = examine(model.state_dict(), arch, {"size": (32, 64)})
    torch.testing.assert_close(found.model(images), model(images))


def test_children_in_a_sequential_are_not_mistaken_for_a_misshapen_model():
    saved = nn.Sequential(*trained("resnet18").children()).state_dict()
    with pytest.raises(CheckpointError, match=r"keys start with 0.weight.*Sequential.*model.py"):
        restore(saved, "resnet18")


def test_a_head_beside_a_headless_backbone_is_joined_to_it():
    model = named(backbone=timm.create_model("convnext_atto", num_classes=0), out=nn.Linear(320, 3))
    assert_same_answers(restore(model.state_dict()), model)


def test_one_sigmoid_output_becomes_two_classes():
    model = copy.deepcopy(trained(SMALL))
    model.fc = nn.Linear(1024, 1)
    images = images_for(SMALL)
    posteriors = nn.Sequential(*split_head(restore(model.state_dict()).model, (3, 64, 64)))(
        images
    ).softmax(1)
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
    "also has temperature": lambda: weights() | {"temperature": torch.tensor(2.0)},
    r"shape \(24, 3, 5, 5\) instead of": lambda: (
        weights() | {"conv1.0.weight": torch.ones(24, 3, 5, 5)}
    ),
    "quantization-aware": lambda: weights() | {"fc.weight_fake_quant.scale": torch.ones(1)},
    "different weights under 'first', 'second'": lambda: {
        "first": weights(),
        "second": other_weights(),
    },
    "not recognised.*model.py:build": lambda: nn.Sequential(nn.Linear(4, 2)).state_dict(),
    "no model weights": lambda: {"epoch": 3, "features": torch.ones(4, 4)},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_weights_that_do_not_make_the_whole_model_are_refused(cause):
    with pytest.raises(CheckpointError, match=cause):
        restore(REFUSED[cause]())
