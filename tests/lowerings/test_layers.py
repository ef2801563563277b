"""Layers at the sizes that call for each form, fully lowered, give PyTorch's numbers."""

import pytest
import torch
from torch.nn import functional

from gap_edge.exporters.autodiff import add_gradients
from gap_edge.exporters.autodiff.op import dims
from gap_edge.exporters.lowerings import lower
from tests.autodiff.harness import assert_close, build, random_inputs, run
from tests.lowerings.test_passes import normalised

# Input and output channels, groups, the map's size, the kernel and the stride.
LAYERS = {
    "matrix": (4, 4, 4, 7, 5, 1),
    "bands": (4, 4, 4, 14, 5, 2),
    "tiles": (4, 4, 4, 30, 3, 2),
    "winograd": (32, 32, 1, 9, 3, 1),
    "winograd with a large kernel": (512, 512, 1, 7, 3, 1),
    "widening": (4, 24, 1, 6, 1, 1),
}


def lowered(shapes, forward):
    model = build(shapes, forward)
    return model, add_gradients(lower(model, list(shapes)), "loss", list(shapes))


def assert_as_in_pytorch(shapes, forward, reference, offset=0.0):
    model, step = lowered(shapes, forward)
    tensors = {name: torch.tensor(a) for name, a in random_inputs(model, batch=3).items()}
    tensors["x"] += offset
    actual = run(step, tensors)
    exact = [tensor.double().requires_grad_() for tensor in tensors.values()]
    y = reference(*exact)
    probe = torch.tensor(model.graph[-2].inputs[1].const_value.numpy())
    assert_close(actual["y"], y)
    for name, gradient in zip(tensors, torch.autograd.grad((y * probe).sum(), exact), strict=True):
        assert_close(actual[f"gradient/{name}"], gradient, name=name)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_convolution_with_batch_statistics_matches_pytorch(layer):
    inputs, outputs, groups, size, kernel, stride = LAYERS[layer]
    shapes = {
        "x": (None, inputs, size, size),
        "w": (outputs, inputs // groups, kernel, kernel),
        "gain": (1, outputs, 1, 1),
    }

    def forward(g, x, w, gain):
        y = g.Conv(x, w, group=groups, strides=[stride] * 2, pads=[kernel // 2] * 4)
        return g.Mul(normalised(g, y), gain)

    def reference(x, w, gain):
        y = functional.conv2d(x, w, None, stride, kernel // 2, groups=groups)
        return functional.batch_norm(y, None, None, gain.flatten(), training=True)

    # A variance from raw squares would lose its digits to an input so far from zero.
    assert_as_in_pytorch(shapes, forward, reference, offset=100.0 if kernel == 1 else 0.0)


def test_a_bias_and_a_scale_match_pytorch():
    assert_as_in_pytorch(
        {"x": (None, 3, 6, 6), "w": (4, 3, 3, 3), "b": (4,), "scale": (1, 4, 1, 1)},
        lambda g, x, w, b, scale: g.Add(g.Conv(x, w, b), g.Mul(g.Conv(x, w, [0.0] * 4), scale)),
        lambda x, w, b, scale: functional.conv2d(x, w, b) + functional.conv2d(x, w) * scale,
    )


def test_transformed_weights_wait_for_the_layer_before_them():
    shapes = {"x": (None, 128, 8, 8), "first": (128, 128, 3, 3), "second": (128, 128, 3, 3)}
    _, step = lowered(shapes, lambda g, x, a, b: g.Conv(g.Conv(x, a, pads=[1] * 4), b))
    transforms = [n for n in step.graph if n.op_type == "Gemm" and dims(n.outputs[0])[1] == 128**2]
    needed = {transforms[1]}
    for node in reversed(step.graph):
        if node in needed:
            needed.update(node.predecessors())
    assert transforms[0] in needed
