"""Whole networks, traced, lowered and differentiated, take the steps that PyTorch takes."""

import functools

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

from gap_edge.exporters.autodiff import add_gradients
from gap_edge.exporters.lowerings import lower
from gap_edge.exporters.trace import trace
from gap_edge.models.digits import dtn, lenet
from gap_edge.surgery.cut import cut
from gap_edge.surgery.head import split_head
from tests.autodiff.harness import assert_close, run

models = torchvision.models
PHOTO = (3, 64, 64)
# Where a family has a setting for it, blocks that only repeat others are left out.
NETWORKS = {
    "lenet": (lambda: nn.Sequential(lenet(), nn.Linear(800, 5)), (1, 28, 28)),
    "dtn": (lambda: nn.Sequential(dtn(), nn.Linear(4096, 5)), (3, 32, 32)),
    "resnet18": (models.resnet18, PHOTO),
    # With full-strength branches, so deep a random network magnifies rounding chaotically.
    "resnet50": (lambda: models.resnet50(zero_init_residual=True), PHOTO),
    "mobilenet_v2": (models.mobilenet_v2, PHOTO),
    "mobilenet_v3": (lambda: timm.create_model("mobilenetv3_large_100"), PHOTO),
    "efficientnet_b0": (models.efficientnet_b0, PHOTO),
    "convnext": (lambda: timm.create_model("convnext_atto", depths=(1, 1, 1, 2)), PHOTO),
    "torchvision convnext": (
        lambda: models.ConvNeXt(
            [models.convnext.CNBlockConfig(*stage, 1) for stage in ((16, 32), (32, None))]
        ),
        PHOTO,
    ),
    "vit": (lambda: timm.create_model("vit_tiny_patch16_224", img_size=64, depth=3), PHOTO),
    "torchvision vit": (lambda: models.VisionTransformer(64, 16, 3, 2, 32, 64), PHOTO),
}


@functools.lru_cache(maxsize=1)
def backbone(name):
    """Random weights, of sizes that let a gradient reach every layer."""
    torch.manual_seed(0)
    create, shape = NETWORKS[name]
    network, _ = split_head(create(), shape)
    for parameter in network.parameters():
        if parameter.squeeze().ndim == 1:  # Biases and layer scales start at or near zero.
            parameter.data += 0.2 * torch.randn_like(parameter)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(8, *shape))
    return network.eval()


def check_step(name, depth, mode):
    shape = NETWORKS[name][1]
    prefix, tail = cut(backbone(name), shape, depth)

    def piece(tensors):
        results = getattr(tail, mode)(tensors)
        return results | {"loss": (results["features"] * tensors["probe"]).sum()}

    @torch.no_grad()
    def batch(size):
        images = torch.randn(size, *shape)
        noise = {name: torch.rand(size, *rest) for name, rest in tail.noise.items()}
        photos = {"activations": prefix(images), "probe": torch.randn_like(backbone(name)(images))}
        return photos | noise | tail.weights | tail.statistics

    torch.manual_seed(1)
    weights = list(tail.weights)
    model = add_gradients(lower(trace(piece, [batch(2), batch(3)]), weights), "loss", weights)

    def wrong_gradients(tensors):
        expected = piece(tensors)
        gradients = torch.autograd.grad(expected.pop("loss"), list(tail.weights.values()))
        actual = run(model, tensors)
        for key, value in expected.items():
            assert_close(actual[key], value, 1e-3, key)
        # Batch statistics cancel some biases, whose gradients are then nothing but rounding.
        floor = 0 if mode == "infer" else 1e-4 * np.median([each.norm() for each in gradients])
        return [
            key
            for key, gradient in zip(weights, gradients, strict=True)
            if not np.linalg.norm(actual[f"gradient/{key}"] - gradient.numpy())
            < 1e-2 * gradient.norm() + floor
        ]

    # A ReLU input that rounds to the other side of zero moves a few elements, so norms are
    # compared. On a 2x2 map, one can still move a norm by 1%. A wrong rule fails every batch.
    assert not (wrong_gradients(batch(4)) and wrong_gradients(batch(4)))


@pytest.mark.parametrize("depth", ["tail", "all"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_with_frozen_statistics_matches_pytorch(name, depth):
    check_step(name, depth, "infer")


@pytest.mark.parametrize(
    ("name", "depth"),
    [("lenet", "all"), ("dtn", "all"), ("resnet18", "tail"), ("mobilenet_v3", "tail")],
)
def test_a_step_with_batch_statistics_and_dropout_matches_pytorch(name, depth):
    check_step(name, depth, "train")
