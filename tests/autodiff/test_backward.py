import numpy as np
import onnx
import onnx_ir as ir
import pytest

from gap_edge.exporters.autodiff import NoGradientRule, add_gradients, without_waits
from gap_edge.exporters.autodiff.schedule import recomputed
from tests.autodiff.harness import assert_close, build, op_types, random_inputs, run, session

SHAPES = {"x": (None, 6), "w": (6, 6), "b": (6,)}


def tied_layers(g, x, w, b):
    return g.Gemm(g.Tanh(g.Gemm(x, w, b)), w, b, transB=1)


def test_gradients_add_up_in_one_buffer_bound_to_input_and_output():
    model = add_gradients(build(SHAPES, tied_layers), "loss", ["w", "b"])
    tensors = random_inputs(model, batch=3)
    from_zero = run(model, {name: tensors[name] for name in SHAPES})
    before = {name: tensors[name].copy() for name in ("gradient/w", "gradient/b")}

    runner = session(model)
    binding = runner.io_binding()
    for name, values in tensors.items():
        binding.bind_cpu_input(name, values)
        if name in before:
            address = values.ctypes.data
            binding.bind_output(f"out/{name}", "cpu", 0, np.float32, values.shape, address)
    runner.run_with_iobinding(binding)
    runner.run_with_iobinding(binding)

    for name, start in before.items():
        assert_close(tensors[name], start + 2 * from_zero[name])


def test_a_matrix_product_adds_straight_into_the_gradient():
    model = add_gradients(build(SHAPES, tied_layers), "loss", ["w"])
    assert model.graph.outputs[-1].producer().op_type == "Gemm"
    assert "Add" not in op_types(model)


def test_the_model_given_is_left_as_it_was():
    model = build({"x": (None, 2, 4, 4)}, lambda g, x: g.MaxPool(x, kernel_shape=[2, 2]))
    before = ir.to_proto(model)
    add_gradients(model, "loss", ["x"])
    assert ir.to_proto(model) == before


def test_a_weight_that_the_loss_ignores_keeps_its_gradient():
    model = build(SHAPES, lambda g, x, w, b: g.Add(g.Gemm(x, w), g.Floor(b)))
    model = add_gradients(model, "loss", ["w", "b"])
    tensors = random_inputs(model, batch=2)
    np.testing.assert_array_equal(run(model, tensors)["gradient/b"], tensors["gradient/b"])


def test_an_op_without_a_rule_is_refused_with_its_layer():
    model = build(SHAPES, lambda g, x, w, b: g.Sin(g.Gemm(x, w, b)))
    model.graph[1].metadata_props["layer"] = "blocks.3.wave"
    with pytest.raises(NoGradientRule, match=r"Sin op in layer blocks\.3\.wave") as refusal:
        add_gradients(model, "loss", ["w"])
    assert (refusal.value.op, refusal.value.layer) == ("Sin", "blocks.3.wave")


def test_a_variant_that_a_rule_declines_is_refused_too():
    model = build(SHAPES, lambda g, x, w, b: g.Pad(g.Gemm(x, w), [0, 1, 0, 1], mode="reflect"))
    with pytest.raises(NoGradientRule, match="Pad"):
        add_gradients(model, "loss", ["w"])


def test_an_op_needs_no_rule_ahead_of_the_weights():
    model = build(SHAPES, lambda g, x, w, b: g.Gemm(g.Sin(x), w, b))
    assert op_types(add_gradients(model, "loss", ["w"])).count("Gemm") == 2


def test_a_marked_value_is_computed_again_and_gives_the_same_gradients():
    def stepped(mark):
        model = build(SHAPES, lambda g, x, w, b: g.Gemm(mark(g.Erf(g.Add(x, b))), w))
        return add_gradients(model, "loss", ["w", "b"])

    kept, again = stepped(lambda value: value), stepped(recomputed)
    assert (op_types(kept).count("Erf"), op_types(again).count("Erf")) == (1, 2)
    tensors = random_inputs(kept, batch=3)
    actual = run(again, tensors)
    for name, expected in run(kept, tensors).items():
        np.testing.assert_array_equal(actual[name], expected)

    proto = ir.to_proto(without_waits(again))
    del proto.graph.value_info[:]
    shapes = {
        value.name: value.type
        for value in onnx.shape_inference.infer_shapes(proto).graph.value_info
    }
    copy = [node for node in proto.graph.node if node.op_type == "Erf"][1]
    assert shapes[copy.output[0]].tensor_type.shape.dim[1].dim_value == 6
