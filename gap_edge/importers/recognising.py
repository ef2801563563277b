"""Tell which architecture a state dict belongs to."""

from collections.abc import Iterable
from contextlib import suppress

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers.contents import StateDict
from gap_edge.importers.foreign import WRITE_MODEL_PY
from gap_edge.importers.matching import Match, match
from gap_edge.importers.outline import Variant
from gap_edge.models.architectures import lookup


def _each(pattern: str, *variants: object) -> list[str]:
    return [pattern.format(variant) for variant in variants]


_RESNEXTS = ["resnext50_32x4d", "resnext101_32x8d", "wide_resnet50_2", "wide_resnet101_2"]
_REGNET_SIZES = ("400mf", "800mf", "1_6gf", "3_2gf")
_TIMM_MOBILENETS = _each("mobilenetv3_{}", "large_100", "large_075", "small_100", "small_075")
_TIMM_EFFICIENTNETS = _each("efficientnet_{}", "b0", "b1", "b2", "b3", "b4", "lite0")
_OTHERWISE = f"Is it a model that you changed, or wrote yourself? {WRITE_MODEL_PY}"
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


def named(arch: str, variant: Variant, tensors: StateDict) -> Match:
    """The best match with an architecture of this name, in the library that the variant is for."""
    architectures = lookup(arch)
    if variant.timm_options is not None and "/" not in arch:
        architectures = architectures[-1:]
    matches = [match(each, variant, tensors) for each in architectures]
    return min(matches, key=lambda found: found.faults)


def as_stated(names: Iterable[str], variant: Variant, tensors: StateDict) -> Match | None:
    """The match with the first of a checkpoint's names for its model that fits."""
    for name in names:
        with suppress(InputError, CheckpointError):
            if not (found := named(name, variant, tensors)).faults:
                return found
    return None


def as_named(arch: str, variant: Variant, tensors: StateDict) -> Match:
    """The match with the architecture that the user named."""
    best = named(arch, variant, tensors)
    if not best.faults:
        return best
    fitting = [found for found in _family_matches(variant, tensors) if not found.faults]
    remedy = f"It fits {choices(fitting)}." if fitting else _remedy(best, tensors)
    raise CheckpointError(f"The checkpoint is not a {arch}: {_clue(best, tensors)}. {remedy}")


def recognise(variant: Variant, tensors: StateDict) -> list[Match]:
    """The common models that fit, of which there is at least one."""
    matches = _family_matches(variant, tensors)
    if fitting := [found for found in matches if not found.faults]:
        return fitting
    nearest = min(matches, key=lambda found: found.faults, default=None)
    like = (
        f"It is close to {nearest.architecture}, but" if _is_near(nearest) and nearest else "Here"
    )
    raise CheckpointError(
        f"The checkpoint's architecture is not recognised. {like} {_clue(nearest, tensors)}. If it "
        f"is a torchvision or timm model, name it with --arch. {_remedy(nearest, tensors)}"
    )


def choices(matches: list[Match]) -> str:
    return " or ".join(f"--arch {found.architecture}" for found in matches)


def _family_matches(variant: Variant, tensors: StateDict) -> list[Match]:
    matches = []
    for mark, names in FAMILIES.items():
        for name in names if any(f".{key}".endswith(f".{mark}") for key in tensors) else ():
            with suppress(CheckpointError):  # It cannot be built at this size, say.
                architecture = lookup(name)[0 if variant.timm_options is None else -1]
                matches.append(match(architecture, variant, tensors))
    return matches


def _is_near(found: Match | None) -> bool:
    """Whether its faults say more than that a few names happen to be alike."""
    return found is not None and len(found.body) > len(found.missing)


def _clue(found: Match | None, tensors: StateDict) -> str:
    if found and _is_near(found):
        return found.explain()
    numbered = all(key.partition(".")[0].isdecimal() for key in tensors)
    form = ", as those of an nn.Sequential do" if numbered else ""
    return f"its keys start with {', '.join(list(tensors)[:2])}{form}"


def _remedy(found: Match | None, tensors: StateDict) -> str:
    if found and found.misshapen and all("pos_emb" in fault for fault in found.misshapen):
        return "It was trained on images of another size. State that size with --preprocess."
    if any(".embeddings." in key or ".embedder." in key for key in tensors):
        return f"For a Hugging Face model, give the folder of save_pretrained. {_OTHERWISE}"
    return _OTHERWISE
