"""What learns between the pooled features and the frozen head, under batch statistics."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.bundle.manifest import Draw
from gap_edge.method.recipe import Tensors
from gap_edge.method.source import Source
from gap_edge.models.classifier import Bottleneck

STATISTICS_MOMENTUM = 0.1


class BottleneckNeck:
    """The paper's bottleneck: a linear layer, BatchNorm and dropout."""

    def __init__(self, bottleneck: Bottleneck) -> None:
        self._bottleneck = bottleneck
        self.weights = [f"bottleneck.{name}" for name, _ in bottleneck.named_parameters()]
        self.tensors = bottleneck.state_dict(prefix="bottleneck.")
        del self.tensors["bottleneck.norm.num_batches_tracked"]
        noise = Draw((bottleneck.linear.out_features,), per_photo=True)
        self.draws = {"bottleneck.noise": noise} if bottleneck.dropout.p else {}

    def train(self, tensors: Tensors) -> dict[str, Tensor]:
        def own(name: str) -> Tensor:
            return tensors[f"bottleneck.{name}"]

        hidden = F.linear(tensors["features"], own("linear.weight"), own("linear.bias"))
        mean = hidden.mean(0)
        variance = (hidden - mean).square().mean(0)
        hidden = (hidden - mean) / (variance + self._bottleneck.norm.eps).sqrt()
        hidden = hidden * own("norm.weight") + own("norm.bias")
        if dropout := self._bottleneck.dropout.p:
            hidden = hidden * (own("noise") >= dropout).float() / (1 - dropout)
        unbiased = variance * tensors["step_size"] / (tensors["step_size"] - 1)
        return {
            "embeddings": hidden,
            "bottleneck.norm.running_mean": _track(own("norm.running_mean"), mean),
            "bottleneck.norm.running_var": _track(own("norm.running_var"), unbiased),
        }

    def fold(self, tensors: Tensors) -> dict[str, Tensor]:
        inner, shift = self._bottleneck.fold(tensors, "bottleneck.")
        return {
            "classifier.weight": tensors["head.weight"] @ inner,
            "classifier.bias": F.linear(shift, tensors["head.weight"], tensors["head.bias"]),
        }


class AdapterNeck:
    """For a model with no bottleneck: a linear map that starts as the identity.

    It acts on centred features, since an offset shared by all photos would collapse them into one
    class. The frozen head sees only its own row space, so the map writes to that space alone.
    """

    def __init__(self, head: torch.nn.Linear) -> None:
        basis = torch.linalg.qr(head.weight.detach().T).Q.T.contiguous()
        self.weights = ["adapter.weight"]
        self.tensors = {
            "adapter.weight": torch.zeros_like(basis),
            "adapter.basis": basis,
            "adapter.mean": torch.zeros(head.in_features),
            "adapter.seen": torch.zeros(()),
        }
        self.draws: dict[str, Draw] = {}

    def train(self, tensors: Tensors) -> dict[str, Tensor]:
        features = tensors["features"]
        mean = features.mean(0)
        change = F.linear(features - mean, tensors["adapter.weight"]) @ tensors["adapter.basis"]
        return {
            "embeddings": features + change,
            "adapter.mean": _track(tensors["adapter.mean"], mean),
            # Divides out the running mean's start at zero.
            "adapter.seen": _track(tensors["adapter.seen"], torch.ones(())),
        }

    def fold(self, tensors: Tensors) -> dict[str, Tensor]:
        change = tensors["head.weight"] @ tensors["adapter.basis"].T @ tensors["adapter.weight"]
        shift = F.linear(tensors["adapter.mean"] / tensors["adapter.seen"], change)
        return {
            "classifier.weight": tensors["head.weight"] + change,
            "classifier.bias": tensors["head.bias"] - shift,
        }


def neck_of(source: Source) -> BottleneckNeck | AdapterNeck:
    return BottleneckNeck(source.bottleneck) if source.bottleneck else AdapterNeck(source.head)


def _track(running: Tensor, batch: Tensor) -> Tensor:
    return running + STATISTICS_MOMENTUM * (batch.detach() - running)
