"""Each pass, alone, must change a graph and yet give the plain graph's values and gradients."""

import onnx
import onnx_ir as ir
import pytest

from gap_edge.exporters import lowerings
from gap_edge.exporters.autodiff import add_gradients
from gap_edge.exporters.lowerings import PASSES, lower
from gap_edge.exporters.lowerings.layouts import CHWN, HWNC
from tests.autodiff.cases import Draw
from tests.autodiff.harness import assert_close, build, op_types, random_inputs, run

SEEDS = range(8)


def convolution(d, inputs, outputs, groups=1, sizes=(5, 8), **fixed):
    """A Conv whose geometry is random, but for what is fixed."""
    settings = {
        "kernel_shape": d.ints(1, 3, 2),
        "strides": d.ints(1, 3, 2),
        "dilations": d.ints(1, 2, 2),
        "pads": d.ints(0, 2, 4),
        "group": groups,
    } | fixed
    shapes = {
        "x": (None, inputs, *d.ints(*sizes, 2)),
        "w": (outputs, inputs // groups, *settings["kernel_shape"]),
    }
    return shapes, lambda g, *operands: g.Conv(*operands, **settings)


def depthwise(*sizes):
    return lambda d: convolution(d, 3, 3, 3, sizes, kernel_shape=d.ints(2, 5, 2), dilations=[1, 1])


def any_convolution(d):
    pointwise = {"kernel_shape": [1, 1]}
    plain = pointwise | {"strides": [1, 1], "pads": [0] * 4}
    return convolution(d, 4, 8, d.turn(1, 2, 4), **d.turn({}, plain, {}, pointwise))


def biased(d):
    shapes, conv = convolution(d, 3, 4)
    return shapes | {"b": (4,)}, conv


def scaled_map(d):
    shapes, conv = convolution(d, 4, 6, d.turn(1, 2))
    return shapes | {"scale": (1, 6, 1, 1)}, lambda g, x, w, scale: g.Mul(conv(g, x, w), scale)


def normalised(g, y):
    centred = g.Sub(y, g.ReduceMean(y, [0, 2, 3]))
    return g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [0, 2, 3]), 1e-5)))


def widened(d):
    inputs = d.int(2, 5)
    shapes = {"x": (None, inputs, *d.ints(2, 6, 2)), "w": (3 * inputs, inputs, 1, 1)}
    return shapes, lambda g, x, w: normalised(g, g.Conv(x, w))


def batch_norm(d):
    shapes, conv = convolution(d, 3, 4)

    def forward(g, scale, bias, *operands):
        statistics = d.normal([4]), d.positive([4])
        return g.BatchNormalization(conv(g, *operands), scale, bias, *statistics, epsilon=0.1)

    return {"scale": (4,), "bias": (4,)} | shapes, forward


def pooled_relu(d):
    settings = {"kernel_shape": d.ints(2, 3, 2), "strides": d.ints(1, 2, 2), "pads": [1] * 4}
    return {"x": (None, 3, 7, 8)}, lambda g, x: g.MaxPool(g.Relu(x), **settings)


def after_a_layout(d):
    layout = d.turn(CHWN, HWNC)

    def forward(g, x, other, per_channel):
        x = g.Transpose(x, perm=layout.back)
        y = g.Concat(g.Clip(g.Mul(g.Add(other, x), per_channel), None, 1.0), x, axis=d.int(1, 3))
        return d.turn(
            lambda: g.Mul(y, g.Sigmoid(g.GlobalAveragePool(y))),
            lambda: g.ReduceMean(y, [-1, -2], keepdims=0),
            lambda: g.Transpose(g.Sub(y, g.ReduceMean(y, [0, 2, 3])), perm=[0, 2, 3, 1]),
        )()

    shape = (None, 3, 4, 5)
    shapes = {"x": [shape[axis] for axis in layout.order], "other": shape, "c": (3, 1, 1)}
    return shapes, forward


def transposed(d):
    order = d.turn(CHWN.order, HWNC.order, CHWN.back)
    shape = d.turn((None, 3, 4, 5), (None, 3, 1, 1))
    return {"x": shape}, lambda g, x: g.Transpose(x, perm=order)


def scaled(d):
    def forward(g, w, rate):
        product = ir.node("Mul", [rate, w], outputs=[ir.val("product", w.dtype, w.shape)])
        g.graph.append(product)
        return product.outputs[0]

    return {"w": (*d.ints(2, 4, 2), 1, 1), "rate": ()}, forward


CASES = {
    lowerings.bias_as_add: biased,
    lowerings.batch_norm_as_scale: batch_norm,
    lowerings.statistics_from_input: widened,
    lowerings.scale_weights: scaled_map,
    lowerings.pool_before_relu: pooled_relu,
    lowerings.depthwise_as_matrix: depthwise(5, 8),
    lowerings.depthwise_as_bands: depthwise(9, 28),
    lowerings.depthwise_as_tiles: depthwise(29, 40),
    lowerings.winograd: lambda d: convolution(
        d, 32, 40, sizes=(6, 15), kernel_shape=[3, 3], strides=[1, 1], dilations=[1, 1]
    ),
    lowerings.convolution_as_patches: any_convolution,
    lowerings.sink_transposes: after_a_layout,
    lowerings.merge_transposed_axes: transposed,
    lowerings.match_scalar_rank: scaled,
    lowerings.recompute_hard_swish: lambda d: (
        {"x": (None, 5), "w": (5, 4)},
        lambda g, x, w: g.Gemm(g.HardSwish(g.Mul(x, 3.0)), w),
    ),
}


def assert_equal_to_plain(model, passes, batch):
    weights = [value.name for value in model.graph.inputs]
    plain = add_gradients(model, "loss", weights)
    fast = add_gradients(lower(model, weights, passes), "loss", weights)
    assert op_types(fast) != op_types(plain)
    onnx.checker.check_model(ir.to_proto(fast), full_check=True)
    tensors = random_inputs(model, batch)
    actual, expected = run(fast, tensors), run(plain, tensors)
    for name in expected.keys() - {"loss"}:
        assert_close(actual[name], expected[name], name=name)


def test_every_pass_has_a_row_in_the_table():
    assert set(PASSES) == CASES.keys()


@pytest.mark.parametrize("lowering", CASES, ids=lambda lowering: lowering.__name__)
def test_a_pass_keeps_values_and_gradients(lowering):
    for seed in SEEDS:
        draw = Draw(seed)
        assert_equal_to_plain(build(*CASES[lowering](draw)), [lowering], draw.turn(3, 1, 2))


def inverted_residual(g, x, expand, depthwise, squeeze, project):
    y = g.HardSwish(g.Conv(g.HardSwish(g.Conv(x, expand)), depthwise, group=8, pads=[1] * 4))
    y = g.Mul(y, g.HardSigmoid(g.Conv(g.GlobalAveragePool(y), squeeze)))
    return g.Add(x, g.Conv(y, project))


def bottleneck(g, x, narrow, middle, widen):
    y = g.Relu(g.Conv(g.Relu(g.Conv(x, narrow)), middle, pads=[1] * 4))
    return g.Relu(g.Add(x, g.Conv(y, widen)))


BLOCKS = {
    inverted_residual: [(None, 4, 7, 7), (8, 4, 1, 1), (8, 1, 3, 3), (8, 8, 1, 1), (4, 8, 1, 1)],
    bottleneck: [(None, 4, 7, 7), (32, 4, 1, 1), (32, 32, 3, 3), (4, 32, 1, 1)],
}


def block_model(block):
    return build({f"x{index}": shape for index, shape in enumerate(BLOCKS[block])}, block)


@pytest.mark.parametrize(("block", "around_winograd"), [(inverted_residual, 0), (bottleneck, 2)])
def test_a_block_changes_layout_only_at_its_ends_and_around_winograd(block, around_winograd):
    model = block_model(block)
    assert_equal_to_plain(model, PASSES, batch=2)
    model.graph.outputs.pop()  # The loss would need a transpose of its own.
    lowered = lower(model, [value.name for value in model.graph.inputs])
    changes = [n for n in lowered.graph if n.op_type == "Transpose" and "perm" not in n.attributes]
    assert len(changes) == 2 + around_winograd
    assert "Conv" not in op_types(lowered)


def test_layers_ahead_of_the_weights_and_the_model_given_are_left_alone():
    model = block_model(bottleneck)
    before = ir.to_proto(model)
    assert op_types(lower(model, ["x3"])).count("Conv") == 2
    assert ir.to_proto(model) == before
