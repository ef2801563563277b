"""One loss graph, differentiated by each engine and by PyTorch."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision
from torch import nn

from gap_edge.exporters.autodiff import NoGradientRule, add_gradients
from gap_edge.exporters.lowerings import lower
from gap_edge.exporters.ort_training import ArtifactPacker
from gap_edge.exporters.packing import pack
from gap_edge.exporters.trace import trace
from gap_edge.interpreter.engines.ort_training import OrtTrainingEngine
from gap_edge.interpreter.engines.standard import StandardEngine
from gap_edge.method.recipe import Call
from gap_edge.models.digits import lenet
from gap_edge.surgery.cut import cut
from gap_edge.surgery.head import split_head
from gap_edge.training.torch_engine import TorchEngine

pytestmark = pytest.mark.usefixtures("training_package")


class Step:
    """The tail of a backbone under a linear loss, on all three engines."""

    def __init__(self, backbone, shape, depth, mode):
        prefix, self.tail = cut(backbone, shape, depth)
        self.activation_shape = prefix(torch.zeros(1, *shape)).shape[1:]
        self.width = backbone.eval()(torch.zeros(1, *shape)).shape[1]
        own = {k: v.detach().numpy() for k, v in (self.tail.weights | self.tail.statistics).items()}
        self.shipped = own | {f"gradient/{w}": np.zeros_like(own[w]) for w in self.tail.weights}

        def piece(tensors):
            outputs = getattr(self.tail, mode)(tensors)
            return outputs | {"loss": (outputs["features"] * tensors["direction"]).sum()}

        call = Call([piece], learns=list(self.tail.weights))
        examples = [{k: torch.from_numpy(v) for k, v in self.inputs(n).items()} for n in (2, 3)]
        forward = trace(piece, examples)
        members = Members()
        artifacts = ArtifactPacker(members, self.shipped).pack("step", call, forward)
        plain = pack(
            members, "plain", add_gradients(lower(forward, call.learns), "loss", call.learns)
        )
        self.engines = {
            "torch": TorchEngine({"step": call}),
            "onnxruntime": StandardEngine(members.bundle(plain), 1),
            "ort-training": OrtTrainingEngine(members.bundle(artifacts), 1),
        }

    def inputs(self, batch):
        random = np.random.default_rng(batch)
        draws = {name: random.random((batch, *shape)) for name, shape in self.tail.noise.items()}
        draws["activations"] = random.normal(size=(batch, *self.activation_shape))
        draws["direction"] = random.normal(size=(batch, self.width))
        return {name: values.astype(np.float32) for name, values in (self.shipped | draws).items()}

    def assert_engines_agree(self, batch):
        results = {name: e.run("step", self.inputs(batch)) for name, e in self.engines.items()}
        gradients = [values for name, values in results["torch"].items() if "gradient/" in name]
        # A bias before a normalisation has a gradient of zero, give or take rounding.
        floor = 1e-2 * max(map(np.linalg.norm, gradients))
        for a, b in (
            ("onnxruntime", "torch"),
            ("ort-training", "torch"),
            ("ort-training", "onnxruntime"),
        ):
            assert results[a].keys() == results[b].keys()
            for name, expected in results[b].items():
                scale = max(np.linalg.norm(expected), floor if "gradient/" in name else 1e-2)
                assert np.linalg.norm(results[a][name] - expected) < 1e-3 * scale, (a, b, name)


class Members(dict):
    """Stands in for a bundle's file, which would take a whole export to make."""

    def add(self, member, content):
        self[member] = content
        return member

    def bundle(self, graph):
        manifest = SimpleNamespace(graphs={"step": graph})
        return SimpleNamespace(
            path="memory", manifest=manifest, read=self.get, graph=lambda _: [self[graph.member]]
        )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_lenet_gradients_agree():
    step = Step(lenet(), (1, 28, 28), "all", "train")
    for batch in (1, 5):
        step.assert_engines_agree(batch)


@pytest.mark.parametrize("arch", ["resnet18", "mobilenet_v3_small"])
def test_tail_gradients_agree(arch):
    backbone, _ = split_head(torchvision.models.get_model(arch), (3, 64, 64))
    Step(backbone, (3, 64, 64), "tail", "train").assert_engines_agree(4)


def test_transformer_gradients_agree():
    model = torchvision.models.VisionTransformer(8, 4, 1, 2, 8, 16, num_classes=4)
    Step(split_head(model, (3, 8, 8))[0], (3, 8, 8), "all", "train").assert_engines_agree(4)


def test_frozen_batch_norm_stays_frozen():
    activations = nn.GELU("tanh"), nn.Softplus(), nn.SiLU(), nn.ReLU6()
    backbone = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), *activations, nn.Flatten())
    backbone(torch.randn(8, 3, 5, 5) * 5 + 3)
    step = Step(backbone, (3, 5, 5), "all", "infer")
    engine, inputs = step.engines["ort-training"], step.inputs(4)
    first = engine.run("step", inputs)
    # Under batch statistics a photo's features would depend on the others, and on earlier calls.
    inputs["activations"][1:] += 10
    second = engine.run("step", inputs)
    np.testing.assert_array_equal(second["features"][0], first["features"][0])
    for name in step.tail.statistics:
        assert name not in second
        np.testing.assert_array_equal(inputs[name], step.shipped[name])
    step.assert_engines_agree(4)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_rarer_ops_agree():
    def mix(x):
        extremes = x.amax(1, keepdim=True) + x.amin((2, 3))[..., None, None] + x.max()
        selected = torch.where(x > 0, x, x.square()).topk(1, dim=1).values + x.clamp(min=0.1)
        return extremes + selected + x * x.sign() + nn.functional.normalize(x)

    layers = nn.ELU(0.7), nn.PReLU(4), nn.GroupNorm(2, 4), Apply(mix)
    pools = nn.AvgPool2d(3, 1, 1), nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)
    backbone = nn.Sequential(nn.Conv2d(3, 4, 1), *layers, *pools, nn.Flatten())
    Step(backbone, (3, 4, 4), "all", "infer").assert_engines_agree(4)


def test_an_op_without_a_gradient_is_refused_with_its_layer():
    backbone = nn.Sequential(nn.Conv2d(1, 2, 1), Apply(lambda x: x.cumsum(1)), nn.Flatten())
    with pytest.raises(NoGradientRule) as refusal:
        Step(backbone, (1, 2, 2), "all", "infer")
    assert (refusal.value.op, refusal.value.layer) == ("CumSum", "1")
    assert "onnxruntime" in str(refusal.value.__cause__)
