"""The paper's classifier: a backbone, a bottleneck and a weight-normalised head."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gap_edge.errors import InputError
from gap_edge.models import architectures
from gap_edge.models.digits import DIGIT_NETS
from gap_edge.photos import Preprocessing

BOTTLENECK_WIDTH = 256


class Bottleneck(nn.Module):
    def __init__(self, features: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(features, BOTTLENECK_WIDTH)
        self.norm = nn.BatchNorm1d(BOTTLENECK_WIDTH)
        self.dropout = nn.Dropout(dropout)
        nn.init.xavier_normal_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.dropout(self.norm(self.linear(features)))

    def fold(self, state: Mapping[str, Tensor], prefix: str = "") -> tuple[Tensor, Tensor]:
        """The weight and bias of the one linear layer that `state` amounts to at inference."""
        norm, linear = f"{prefix}norm.", f"{prefix}linear."
        scale = state[norm + "weight"] / (state[norm + "running_var"] + self.norm.eps).sqrt()
        shift = (state[linear + "bias"] - state[norm + "running_mean"]) * scale
        return scale[:, None] * state[linear + "weight"], shift + state[norm + "bias"]


class Head(nn.Module):
    """A linear layer whose rows learn their length and their direction apart."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        direction = nn.init.xavier_normal_(torch.empty(classes, BOTTLENECK_WIDTH))
        self.direction = nn.Parameter(direction)
        self.length = nn.Parameter(direction.norm(dim=1, keepdim=True))
        self.bias = nn.Parameter(torch.zeros(classes))

    @property
    def weight(self) -> Tensor:
        return self.length * F.normalize(self.direction, dim=1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return F.linear(embeddings, self.weight, self.bias)

    def as_linear(self) -> nn.Linear:
        linear = nn.Linear(BOTTLENECK_WIDTH, len(self.bias))
        linear.load_state_dict({"weight": self.weight, "bias": self.bias})
        return linear


class SourceClassifier(nn.Module):
    def __init__(
        self, arch: str, classes: int, preprocessing: Preprocessing, pretrained: bool
    ) -> None:
        super().__init__()
        self.backbone = _backbone(arch, classes, pretrained).eval()
        with torch.no_grad():
            features = self.backbone(torch.zeros(1, *preprocessing.shape)).shape[1]
        self.bottleneck = Bottleneck(features, dropout=0.5 if arch in DIGIT_NETS else 0.0)
        self.head = Head(classes)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.bottleneck(self.backbone(images)))


def _backbone(arch: str, classes: int, pretrained: bool) -> nn.Module:
    if arch in DIGIT_NETS:
        return DIGIT_NETS[arch]()
    model = architectures.create(arch, classes, pretrained)
    heads = [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear) and layer.out_features == classes
    ]
    if not heads:
        raise InputError(f"{arch} does not end in a linear layer. Choose another --arch.")
    model.set_submodule(heads[-1], nn.Identity())
    return model
