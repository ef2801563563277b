import copy
from types import SimpleNamespace

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.nn.utils.parametrizations import weight_norm
from torch.testing import assert_close

from gap_edge.errors import ExportError
from gap_edge.surgery.cut import cut
from gap_edge.surgery.head import agrees, split_head

SHAPE = (3, 32, 32)


def lenet(*end):
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(4, 6, 5), nn.Dropout2d(0.25), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(150, 5), *end),
    )


def tiny_vit():
    return timm.create_model("vit_tiny_patch16_224", img_size=32, depth=3, embed_dim=12)


def tiny_convnext():
    return timm.create_model("convnext_atto", depths=(1, 1, 1, 1), dims=(8, 8, 8, 8))


def inputs(tail, activations):
    noise = {name: torch.rand(len(activations), *shape) for name, shape in tail.noise.items()}
    return tail.weights | tail.statistics | noise | {"activations": activations}


@pytest.mark.parametrize(
    ("build", "first_weight"),
    [
        (lenet, "3.weight"),
        (torchvision.models.resnet18, "layer4.0.conv1.weight"),
        (torchvision.models.mobilenet_v3_small, "features.9.block.0.0.weight"),
        (tiny_convnext, "stages.3.downsample.0.weight"),
        (tiny_vit, "blocks.1.norm1.weight"),
    ],
)
def test_the_tail_is_the_last_stage_and_the_parts_make_the_model(build, first_weight):
    model = build().eval()
    backbone, head = split_head(model, SHAPE)
    prefix, tail = cut(backbone, SHAPE, "tail")
    assert next(iter(tail.weights)) == f"tail.{first_weight}"
    assert tail.weights[f"tail.{first_weight}"] is backbone.get_parameter(first_weight)
    for batch in (1, 3):
        images = torch.randn(batch, *SHAPE)
        assert_close(head(tail.infer(inputs(tail, prefix(images)))["features"]), model(images))


def test_the_other_depths_leave_one_part_empty():
    backbone, _ = split_head(lenet(), SHAPE)
    images = torch.randn(2, *SHAPE)
    prefix, tail = cut(backbone, SHAPE, "bottleneck")
    assert not tail.weights
    assert_close(tail.train(inputs(tail, prefix(images)))["features"], backbone(images))
    prefix, tail = cut(backbone, SHAPE, "all")
    assert len(tail.weights) == len(list(backbone.parameters()))
    assert_close(prefix(images), images)


def normalised():
    layers = nn.ReLU(inplace=True), nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=0.3)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.BatchNorm1d(16))


def test_training_matches_pytorch_and_mutates_nothing():
    backbone = normalised()
    twin = copy.deepcopy(backbone)
    tail = cut(backbone, SHAPE, "all").tail
    tensors = inputs(tail, torch.randn(4, *SHAPE))
    before = copy.deepcopy(tensors)
    result = tail.train(tensors)
    assert_close(tensors, before)
    assert backbone.training
    assert_close(result.pop("features"), twin(before["activations"]))
    assert_close(result, {name: twin.get_buffer(name.removeprefix("tail.")) for name in result})
    assert len(result) == 4


def test_training_on_one_photo_stays_finite():
    tail = cut(normalised(), SHAPE, "all").tail
    result = tail.train(inputs(tail, torch.randn(1, *SHAPE)))
    assert all(tensor.isfinite().all() for tensor in result.values())


def test_dropouts_read_the_noise():
    tail = cut(nn.Sequential(nn.Dropout2d(0.5), nn.Flatten(), nn.Dropout(0.2)), (2, 1, 2), "all")[1]
    assert tail.noise == {"tail.noise0": (2, 1, 1), "tail.noise1": (4,)}
    tensors = {
        "activations": torch.ones(1, 2, 1, 2),
        "tail.noise0": torch.tensor([0.4, 0.6]).view(1, 2, 1, 1),
        "tail.noise1": torch.tensor([[0.9, 0.9, 0.1, 0.3]]),
    }
    assert_close(tail.train(tensors)["features"], torch.tensor([[0, 0, 0, 2.5]]))
    assert_close(tail.infer(tensors)["features"], torch.ones(1, 4))


def test_a_batch_size_read_before_the_cut_still_holds_after_it():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(3, 2, 3, 2), nn.Conv2d(2, 2, 3, 2)

        def forward(self, images):
            batch = images.shape[0]
            return self.second(self.first(images)).view(batch * 2, -1).view(batch, -1)

    net = Net()
    prefix, tail = cut(net, SHAPE, "tail")
    images = torch.randn(5, *SHAPE)
    activations = prefix(images).contiguous(memory_format=torch.channels_last)
    assert list(tail.weights) == ["tail.second.weight", "tail.second.bias"]
    assert_close(tail.infer(inputs(tail, activations))["features"], net(images))


@pytest.mark.parametrize("end", [nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_the_head_may_be_normalised_and_followed_by_a_softmax(end):
    model = lenet(end)
    weight_norm(model[8])
    before = copy.deepcopy(model.state_dict())
    backbone, head = split_head(model, SHAPE)
    prefix, _ = cut(backbone, SHAPE, "bottleneck")
    assert model.training
    assert_close(model.state_dict(), before)
    images = torch.randn(3, *SHAPE)
    assert_close(head(prefix(images)), model.eval()[:-1](images))


class Ending(nn.Module):
    def __init__(self, end):
        super().__init__()
        self.body, self.fc, self.other, self.end = (
            lenet()[:-1],
            nn.Linear(150, 5),
            nn.Linear(150, 7),
            end,
        )

    def forward(self, images):
        return self.end(self, self.body(images))


def cosine(net, x):
    return 30 * F.linear(F.normalize(x), F.normalize(net.fc.weight))


def one_logit(net, x):
    return x @ net.fc.weight[:1].T + 1


def two_logits(net, x):
    return torch.cat([0 * one_logit(net, x), one_logit(net, x)], 1)


ENDS = {
    "cosine": (cosine, cosine),
    "temperature, in place": (lambda net, x: net.fc(x).div_(3), lambda net, x: net.fc(x) / 3),
    "probabilities and logits": (lambda net, x: ((z := net.fc(x)).softmax(1), z), None),
    "features and logits": (lambda net, x: (x, net.fc(x)), None),
    "object": (lambda net, x: SimpleNamespace(logits=net.fc(x), extra=x), None),
    "dict": (lambda net, x: {"features": x, "logits": net.fc(x)}, None),
    "convolution": (
        lambda net, x: F.conv2d(x[..., None, None], net.fc.weight[..., None, None], net.fc.bias),
        None,
    ),
    "one logit": (one_logit, two_logits),
    "one sigmoid": (lambda net, x: one_logit(net, x).sigmoid().squeeze(1), two_logits),
}


@pytest.mark.parametrize("case", ENDS)
def test_the_head_is_found_in_whatever_the_model_returns(case):
    end, logits = ENDS[case]
    model, images = Ending(end).eval(), torch.randn(3, *SHAPE)
    backbone, head = split_head(model, SHAPE)
    features = model.body(images)
    expected = logits(model, features) if logits else model.fc(features)
    assert_close(
        head(cut(backbone, SHAPE, "bottleneck").prefix(images)).softmax(1), expected.softmax(1)
    )


def test_a_graph_with_no_blocks_is_cut_before_its_last_inverted_residual():
    def block(width):
        wide = 3 * width
        return (
            nn.Conv2d(width, wide, 1),
            nn.Conv2d(wide, wide, 3, 2, groups=wide),
            nn.Conv2d(wide, 4, 1),
        )

    flat = nn.Sequential(*block(3), *block(4), nn.Conv2d(4, 4, 1), nn.MaxPool2d(2), nn.Flatten())
    assert next(iter(cut(flat, SHAPE, "tail").tail.weights)) == "tail.3.weight"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lenet(nn.Sigmoid()), "not that of its last linear layer, '8'"),
        (Ending(lambda net, x: (net.fc(x), net.other(x))), "several linear layers"),
        (
            Ending(lambda net, x: x.view(-1, 5, 30).sum(2) + net.fc(x)),
            "not that of its last linear layer, 'fc'",
        ),
        (lenet()[:-1], "no linear layer"),
        (nn.Sequential(nn.Flatten(), nn.Linear(7, 2)), r"fails on .* \(3, 32, 32\)"),
    ],
)
def test_a_model_without_a_usable_head_is_refused(model, message):
    with pytest.raises(ExportError, match=message):
        split_head(model, SHAPE)


@pytest.mark.parametrize("form", [torch.clone, lambda z: z.softmax(1), lambda z: z.log_softmax(1)])
def test_a_confident_model_agrees_with_its_own_logits_alone(form):
    logits = torch.tensor([[30.0, 0, -10]])
    assert agrees([form(logits)], logits)
    assert not agrees([form(logits)], torch.tensor([[30.0, 1, -10]]))


@pytest.mark.parametrize(
    ("name", "side", "first_weight"),
    [
        ("resnet18", 224, "layer4.1.conv1.weight"),
        ("mobilenet_v3_large", 224, "features.16.0.weight"),
        ("mobilenet_v3_small", 128, "features.9.block.0.0.weight"),
    ],
)
def test_the_top_is_what_is_cheap_of_the_tail_and_at_least_a_block(name, side, first_weight):
    shape = (3, side, side)
    backbone, _ = split_head(torchvision.models.get_model(name).eval(), shape)
    assert next(iter(cut(backbone, shape, "top").tail.weights)) == f"tail.{first_weight}"


def test_a_layer_whose_result_is_unused_is_no_part_of_the_tail():
    class TwoHeads(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.other, self.last = (
                nn.Conv2d(3, 4, 8),
                nn.BatchNorm1d(4),
                nn.Linear(4, 4),
            )

        def forward(self, images):
            pooled = self.conv(images).flatten(1)
            F.dropout(self.other(pooled), training=self.training)
            return self.last(pooled)

    tail = cut(TwoHeads(), (3, 8, 8), "all").tail
    assert {name.split(".")[1] for name in tail.weights} == {"conv", "last"}
    assert not tail.statistics
