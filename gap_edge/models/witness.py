"""The witness's encoder: a frozen general network that sees the photos which the model sees."""

from importlib import resources
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.models import VisionTransformer
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from gap_edge.errors import InputError
from gap_edge.photos import Preprocessing

DEFAULT_WITNESS = "vit_small_patch14_dinov2.lvd142m"
PATCHES = 10
"""Along each side of a transformer's input. Its time grows with their square."""


class WitnessEncoder(nn.Module):
    """From images in the model's own preprocessing to features of unit length."""

    def __init__(self, name: str, preprocessing: Preprocessing) -> None:
        """`name` is timm's, or a folder with timm's config.json and weights."""
        super().__init__()
        self.name = name
        self.network = _load(name)
        config = self.network.pretrained_cfg
        self.licence = str(config.get("license") or "not stated")
        self._size = config["input_size"][1:]
        if isinstance(self.network, VisionTransformer):
            self._size = tuple(PATCHES * side for side in self.network.patch_embed.patch_size)
            self.network.set_input_size(self._size)
            _lighten(self.network)
        self.colours = _recolouring(preprocessing, config["mean"], config["std"])
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        shrinks = images.shape[2] > 2 * self._size[0]
        images = F.interpolate(images, self._size, mode="bilinear", antialias=shrinks)
        if not isinstance(self.network, VisionTransformer):
            return F.normalize(self.network(self.colours(images)))
        tokens = self.network.forward_features(self.colours(images))
        views = tokens[:, 0], tokens[:, self.network.num_prefix_tokens :].mean(1)
        return F.normalize(torch.cat([F.normalize(view) for view in views], 1))

    def fingerprint(self) -> float:
        """Tells whether a name or folder still holds the network that a head was fitted to."""
        return float(sum(weight.double().abs().sum() for weight in self.network.parameters()))

    def notice(self) -> str:
        """What must travel with the weights."""
        texts = [path.read_text(errors="replace") for path in Path(self.name).glob("LICEN[CS]E*")]
        if not texts and self.licence.lower() == "apache-2.0":
            texts = [resources.files(__package__).joinpath("Apache-2.0.txt").read_text()]
        said = (
            f"This bundle holds the network {Path(self.name).name}, with its weights rounded. "
            f"Its licence: {self.licence}."
        )
        return "\n\n".join([said, *texts])


class _LastBlock(nn.Module):
    """Only the patches' mean is wanted, so its perceptron, which is most of it, gets that alone."""

    def __init__(self, block: Block, own_tokens: int) -> None:
        super().__init__()
        self.block, self._own = block, own_tokens

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        tokens = tokens + block.ls1(block.attn(block.norm1(tokens)))
        few = torch.cat([tokens[:, : self._own], tokens[:, self._own :].mean(1, keepdim=True)], 1)
        return few + block.ls2(block.mlp(block.norm2(few)))


def _lighten(network: VisionTransformer) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.GELU):
            layer.approximate = "tanh"
    if isinstance(last := network.blocks[-1], Block):
        network.blocks[-1] = _LastBlock(last, network.num_prefix_tokens)


def _load(name: str) -> Any:
    try:
        source = f"local-dir:{name}" if Path(name).is_dir() else name
        return timm.create_model(source, pretrained=True, num_classes=0)
    except Exception as error:  # each hub client has its own family of errors
        raise InputError(
            f"The witness {name} could not be had ({str(error).strip().partition(chr(10))[0]}). "
            "Check the network, give --witness a folder that holds it, or add --witness none."
        ) from error


def _recolouring(given: Preprocessing, mean: list[float], std: list[float]) -> nn.Conv2d:
    """Undoes the model's channel order and normalisation, and applies the witness's."""
    order = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "grey": [0, 0, 0]}[given.channels]
    picks, spread = torch.eye(len(given.mean))[order], torch.tensor(std)
    layer = nn.Conv2d(len(given.mean), 3, 1)
    weight = picks * torch.tensor(given.std) / spread[:, None]
    bias = (picks @ torch.tensor(given.mean) - torch.tensor(mean)) / spread
    layer.load_state_dict({"weight": weight[:, :, None, None], "bias": bias})
    return layer
