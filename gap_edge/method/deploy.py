"""The model that leaves a run, whatever the method: the tail, then one linear layer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.method.recipe import Call, Tensors
from gap_edge.method.source import Source


def deploy(tensors: Tensors) -> dict[str, Tensor]:
    """The bottleneck or adapter is folded into the head."""
    weight, bias = tensors["classifier.weight"], tensors["classifier.bias"]
    # This changes no logit. It keeps the figure in model.onnx, where the next run's guard finds it.
    bias = bias + 0 * tensors["classifier.experience"]
    return {"logits": F.linear(tensors["features"], weight, bias)}


def infer(source: Source) -> Call:
    """From activations to logits, exactly as model.onnx computes them."""
    return Call([source.tail.infer, deploy])


def opinion(logits: Tensor, model: str = "") -> dict[str, Tensor]:
    """What a run keeps of a model's view of each photo. A host finds it by these names."""
    return {f"{model}labels": logits.argmax(1), f"{model}posteriors": logits.softmax(1).half()}


def shipped_tensors(source: Source) -> dict[str, Tensor]:
    """What `infer` reads. A method leaves its result in these."""
    weight, bias = source.classifier()
    folded = {"weight": weight, "bias": bias, "experience": torch.zeros(())}
    classifier = {f"classifier.{name}": value for name, value in folded.items()}
    return {**source.tail.weights, **source.tail.statistics, **classifier}
