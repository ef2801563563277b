"""The model that leaves a run, whatever the method: the tail, then one linear layer."""

import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.recipe import Call, Tensors
from gap_edge.method.source import Source


def deploy(tensors: Tensors) -> dict[str, Tensor]:
    """The bottleneck or adapter is folded into the head."""
    weight, bias = tensors["classifier.weight"], tensors["classifier.bias"]
    return {"logits": F.linear(tensors["features"], weight, bias)}


def infer(source: Source) -> Call:
    """From activations to logits, exactly as model.onnx computes them."""
    return Call([source.tail.infer, deploy])


def shipped_tensors(source: Source) -> dict[str, Tensor]:
    """What `infer` reads. A method leaves its result in these."""
    weight, bias = source.classifier()
    folded = {"classifier.weight": weight, "classifier.bias": bias}
    return {**source.tail.weights, **source.tail.statistics, **folded}
