"""Tell which architecture a state dict belongs to."""

from collections.abc import Iterable

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers.contents import StateDict
from gap_edge.importers.matching import Match, match
from gap_edge.models.architectures import Architecture, lookup


def _each(pattern: str, *variants: object) -> list[str]:
    return [pattern.format(variant) for variant in variants]


_RESNEXTS = ["resnext50_32x4d", "resnext101_32x8d", "wide_resnet50_2", "wide_resnet101_2"]
_REGNET_SIZES = ("400mf", "800mf", "1_6gf", "3_2gf")
_TIMM_MOBILENETS = _each("mobilenetv3_{}", "large_100", "large_075", "small_100", "small_075")
_TIMM_EFFICIENTNETS = _each("efficientnet_{}", "b0", "b1", "b2", "b3", "b4", "lite0")
_VIT_SIZES = ("tiny", "small", "base")

# A key that marks a family, and its members. Only a marked family's members are built. timm's
# ResNets and DenseNets are left out, since torchvision's have the same keys and function.
FAMILIES = {
    "layer1.0.bn2.weight": [*_each("resnet{}", 18, 34, 50, 101, 152), *_RESNEXTS],
    "conv1.6.weight": _each("resnet{}d", 18, 26, 34, 50),
    "layer1.0.se.fc1.weight": ["seresnet50", "seresnext50_32x4d"],
    "features.1.conv.0.0.weight": ["mobilenet_v2"],
    "features.4.block.2.fc1.weight": _each("mobilenet_v3_{}", "large", "small"),
    "features.4.0.block.2.fc1.weight": [
        *_each("efficientnet_b{}", *range(8)),
        *_each("efficientnet_v2_{}", "s", "m"),
    ],
    "features.1.0.layer_scale": _each("convnext_{}", "tiny", "small", "base", "large"),
    "features.denseblock1.denselayer1.norm1.weight": _each("densenet{}", 121, 161, 169, 201),
    "features.0.bias": ["alexnet", *_each("vgg{}", 11, 16, 19, "11_bn", "16_bn", "19_bn")],
    "stage2.0.branch1.0.weight": _each("shufflenet_v2_x{}", "0_5", "1_0", "1_5", "2_0"),
    "layers.8.0.layers.0.weight": _each("mnasnet{}", "0_5", "0_75", "1_0", "1_3"),
    "trunk_output.block1.block1-0.proj.0.weight": [
        *_each("regnet_x_{}", *_REGNET_SIZES),
        *_each("regnet_y_{}", *_REGNET_SIZES),
    ],
    "inception3a.branch1.conv.weight": ["googlenet"],
    "Conv2d_1a_3x3.conv.weight": ["inception_v3"],
    "class_token": _each("vit_{}", "b_16", "b_32", "l_16", "l_32"),
    "features.1.0.attn.relative_position_bias_table": _each("swin_{}", "t", "s", "b"),
    "blocks.0.0.conv_dw.weight": [
        *_each("timm/{}", *_TIMM_MOBILENETS, *_TIMM_EFFICIENTNETS),
        *_each("tf_{}", *_TIMM_MOBILENETS, *_TIMM_EFFICIENTNETS),
        *_each("mobilenetv2_{}", "050", 100, 140),
        "mobilenetv3_small_050",
    ],
    "blocks.1.0.conv_exp.weight": _each("tf_efficientnetv2_{}", "b0", "b1", "b2", "b3", "s"),
    "blocks.2.0.pw_exp.conv.weight": _each("mobilenetv4_conv_{}", "small", "medium"),
    "stages.0.blocks.0.gamma": _each(
        "timm/convnext_{}", "atto", "femto", "pico", "nano", "tiny", "small", "base"
    ),
    "cls_token": [
        *_each("vit_{}_patch16_224", *_VIT_SIZES),
        *_each("deit_{}_patch16_224", *_VIT_SIZES),
        *_each("vit_{}_patch32_224", "small", "base"),
    ],
}

_FROM_PYTHON = "If you changed the model's layers or wrote it yourself, export it from Python."


def as_named(arch: str, tensors: StateDict) -> Match:
    """The match with the architecture that the user named."""
    best = _best(lookup(arch), tensors)
    if not best.faults:
        return best
    fitting = [found for found in _family_matches(tensors) if not found.faults]
    remedy = f"It fits {_choices(fitting)}." if fitting else f"Check --arch. {_FROM_PYTHON}"
    raise CheckpointError(f"The checkpoint is not a {arch}: {best.explain()}. {remedy}")


def recognise(tensors: StateDict, stated: Iterable[str]) -> Match:
    """The match with a name that the checkpoint states, or else the one common model that fits."""
    for name in stated:
        try:
            best = _best(lookup(name), tensors)
        except (InputError, CheckpointError):
            continue
        if not best.faults:
            return best
    matches = _family_matches(tensors)
    fitting = [found for found in matches if not found.faults]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise CheckpointError(
            "The checkpoint fits several architectures, which differ in what they compute or in "
            f"their preprocessing. Say which it is with {_choices(fitting)}."
        )
    nearest = min(matches, key=lambda found: found.faults, default=None)
    if nearest and nearest.faults < len(tensors) / 2:
        clue = f"It is close to {nearest.architecture}, but {nearest.explain()}"
    else:
        clue = f"Its keys start with {', '.join(list(tensors)[:2])}"
    raise CheckpointError(
        f"The checkpoint's architecture is not recognised. {clue}. If it is a torchvision or timm "
        f"model, name it with --arch. {_FROM_PYTHON}"
    )


def _family_matches(tensors: StateDict) -> list[Match]:
    return [
        match(lookup(name)[0], tensors)
        for mark, names in FAMILIES.items()
        if any(f".{key}".endswith(f".{mark}") for key in tensors)
        for name in names
    ]


def _best(architectures: list[Architecture], tensors: StateDict) -> Match:
    return min((match(each, tensors) for each in architectures), key=lambda found: found.faults)


def _choices(matches: list[Match]) -> str:
    return " or ".join(f"--arch {found.architecture}" for found in matches)
